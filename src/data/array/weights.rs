//! The weights of a dense array's cells.

use std::borrow::Cow;

use rayon::prelude::*;

use super::Data;
use crate::data::describe_shape;
use crate::{Error, Result};

/// Weights that a thread checks at a time.
const PIECE: usize = 1 << 12;

impl<'a> Data<'a> {
    /// The array with a weight for each cell's squared residual. A cell whose weight is 0 or NaN is
    /// missing, whatever it holds. The weights are copied only if their memory order is another.
    pub fn with_weights(self, weights: impl Into<Data<'a>>) -> Result<Self> {
        let weights = if self.is_streamed() { weights.into().streamed() } else { weights.into() };
        if self.sparse.is_some() || weights.sparse.is_some() {
            let [data, weights] =
                [self, weights].map(|array| array.dense("--weights", "leave them out"));
            return data?.with_weights(weights?);
        }
        if weights.shape() != self.shape() {
            let [theirs, ours] = [&weights, &self].map(|array| describe_shape(&array.shape()));
            return Err(Error::Input(format!(
                "the weights are {theirs}, but the data are {ours}; give a weight for each cell"
            )));
        }
        let heaviest = weights.greatest_weight()?;
        let cells = if weights.modes == self.modes {
            weights
        } else if self.is_streamed() {
            return Err(Error::Input(
                "the weights are stored in another order than the data, and there is no memory to \
                 copy them; save both in C order"
                    .into(),
            ));
        } else {
            let copy = weights.to_ndarray()?.permuted_axes(self.modes.clone());
            let cells = Box::new(copy.iter().copied().collect::<Cow<'_, [f64]>>());
            Self::new(self.extents.clone(), self.modes.clone(), cells)
        };
        Ok(self.with_checked_weights(cells, heaviest))
    }

    /// `weights` are in the cells' order, and none is above `heaviest`.
    pub(crate) fn with_checked_weights(self, weights: Self, heaviest: f64) -> Self {
        Self { weights: Some((weights.cells, heaviest)), ..self }
    }

    /// Checks these cells as weights.
    pub(crate) fn greatest_weight(&self) -> Result<f64> {
        let cells = self.cell_count();
        let of_piece = |first: usize| {
            let piece = &mut [0.0; PIECE][..PIECE.min(cells - first)];
            self.read(first, piece);
            let wrong = piece.iter().position(|&weight| weight < 0.0 || weight.is_infinite());
            let Some(place) = wrong else { return Ok(piece.iter().copied().fold(0.0, f64::max)) };
            Err(Error::Input(format!(
                "the weight of cell {:?} is {}; weights must be finite and at least 0",
                self.index_of(first + place),
                piece[place]
            )))
        };
        let pieces: Vec<_> = (0..cells).into_par_iter().step_by(PIECE).map(of_piece).collect();
        pieces.into_iter().try_fold(f64::MIN_POSITIVE, |most, piece| Ok(most.max(piece?)))
    }
}
