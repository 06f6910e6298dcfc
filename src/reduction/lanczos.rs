//! The SVD of a sparse unfolding, by the block Lanczos method with thick restarts (Wu and Simon, 2000).
//!
//! A sparse pass costs in proportion to its columns, so narrow blocks reach a polynomial of higher
//! degree in `S = Y Yᵀ` for the same work. A sweep adds such blocks to the Ritz vectors that the
//! last one kept, and takes the best of that space.

use ndarray::{Array1, Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

use super::one_mode::OneMode;
use super::state::carry;
use super::subspace::{Step, add_product, orthonormal_complement};
use crate::backend::{Backend, Block, columns_of};
use crate::random::{Generator, normal};
use crate::search::Place;
use crate::{Result, linalg};

/// Columns in a block.
const WIDTH: usize = 4;
/// A sweep adds at least so many blocks.
const BLOCKS: usize = 10;
/// A Ritz vector has converged once its residual is this share of its value.
const RESIDUAL: f64 = 1e-7;
/// Values this close may be one that is repeated.
const TIE: f64 = 1e-6;

/// What one sweep leaves for the next.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    /// The Ritz vectors, and their values as shares of the sum of squares.
    kept: Option<Block<'static>>,
    values: Array1<f64>,
    /// The block that comes next, which is orthogonal to them.
    next: Option<Block<'static>>,
    width: usize,
    random: Generator,
}

/// Orthonormal columns U, of which so many are `filled`, and `Uᵀ S U`.
struct Space<'a> {
    backend: &'a dyn Backend,
    columns: Block<'static>,
    filled: usize,
    projected: Array2<f64>,
}

impl Space<'_> {
    /// Returns the block's first column.
    fn append(&mut self, block: &Block<'_>) -> Result<usize> {
        let first = self.filled;
        self.filled += block.shape()[1];
        self.backend.accumulate(&mut self.columns, &[0, first], block, &[0, 0], block.shape())?;
        Ok(first)
    }

    /// Takes from `image` its part in the span of `known`, which are the columns from `first` on,
    /// and notes that part for the columns from `own` on. Returns its sum of squares.
    fn remove(
        &mut self,
        image: &mut Block<'static>,
        known: Option<&Block<'_>>,
        first: usize,
        own: usize,
    ) -> Result<f64> {
        let (backend, known) = (self.backend, known.unwrap_or(&self.columns));
        let overlap = backend.read_matrix(&backend.gram(known, image, 1)?)?;
        let mut place =
            self.projected.slice_mut(s![first..first + overlap.nrows(), own..self.filled]);
        place += &overlap;
        add_product(backend, image, known, &-&overlap).and(Ok(overlap.pow2().sum()))
    }

    /// Orthonormal columns for what `image` adds, and random ones where that is less than `width`.
    fn complement(
        &self,
        image: Option<Block<'static>>,
        width: usize,
        random: &mut Generator,
    ) -> Result<Option<Block<'static>>> {
        let (backend, size) = (self.backend, self.columns.shape()[0]);
        let found = image.map(|image| orthonormal_complement(backend, image, &[&self.columns]));
        let found = found.transpose()?.flatten();
        let lacking = width
            .min(size - self.filled)
            .saturating_sub(found.as_ref().map_or(0, |own| own.shape()[1]));
        if lacking == 0 {
            return Ok(found);
        }
        let known: Vec<_> = [&self.columns].into_iter().chain(&found).collect();
        let drawn = orthonormal_complement(
            backend,
            backend.write_matrix(&normal(random, (size, lacking)))?,
            &known,
        )?;
        let blocks: Vec<_> = found.iter().chain(&drawn).collect();
        (!blocks.is_empty()).then(|| crate::backend::concatenate(backend, &blocks, 1)).transpose()
    }
}

impl Memory {
    pub fn new(random: Generator) -> Self {
        Self { kept: None, values: Array1::zeros(0), next: None, width: WIDTH, random }
    }

    pub fn carried(&self, backend: &dyn Backend, to: Place) -> Result<Self> {
        let [kept, next] =
            [&self.kept, &self.next].map(|own| own.as_ref().map(|own| carry(backend, own, to)));
        let (values, random) = (self.values.clone(), self.random.clone());
        Ok(Self {
            kept: kept.transpose()?,
            values,
            next: next.transpose()?,
            width: self.width,
            random,
        })
    }

    /// Improves on the leading `rank` vectors of the `points`, whose sum of squares is `squares`.
    pub fn sweep(&mut self, points: &OneMode<'_>, rank: usize, squares: f64) -> Result<Step> {
        let (backend, size, width) = (points.backend(), points.size(), self.width);
        let (keep, unit) =
            (rank + (rank / 2).max(2 * width), if squares > 0.0 { squares } else { 1.0 });
        let room = size.min(keep + (rank / 2).max(BLOCKS * width));
        let columns = backend.zeros(backend.real(), &[size, room])?;
        let mut space =
            Space { backend, columns, filled: 0, projected: Array2::zeros((room, room)) };
        self.kept.take().iter().try_for_each(|kept| space.append(kept).map(drop))?;
        space.projected.diag_mut().slice_mut(s![..space.filled]).assign(&self.values);
        let before: f64 = self.values.iter().take(rank).sum();
        if space.filled == 0 {
            self.next = space.complement(None, width, &mut self.random)?;
        }

        // The Gram matrix of what S adds to the last block, whose first column goes with it.
        let (mut rest, mut last) = ((Array2::zeros((0, 0)), space.filled), None);
        while let Some(block) = self.next.take_if(|next| space.filled + next.shape()[1] <= room) {
            let own = space.append(&block)?;
            let shrink = backend.write_matrix(&(Array2::eye(block.shape()[1]) / unit))?;
            let mut image = points.scatter_times(&backend.mode_product(&block, 1, &shrink)?)?;
            // But for rounding, only the last two blocks overlap with it.
            last.iter()
                .try_for_each(|last| space.remove(&mut image, Some(last), rest.1, own).map(drop))?;
            space.remove(&mut image, Some(&block), own, own)?;
            let removed = space.remove(&mut image, None, 0, own)?;
            let gram = backend.read_matrix(&backend.gram(&image, &image, 1)?)?;
            let (values, vectors) = linalg::eigen(&gram)?;
            let least = (backend.real().epsilon().sqrt() * values[0]).max(removed) * 1e4;
            self.next = match values.len() == width
                && values[width - 1] > least
                && space.filled + width <= size
            {
                true => Some(backend.mode_product(
                    &image,
                    1,
                    &backend.write_matrix(&(vectors / values.sqrt()))?,
                )?),
                false => space.complement(Some(image), width, &mut self.random)?,
            };
            (rest, last) = ((gram, own), Some(block));
        }

        // Only the upper triangle was noted in full.
        let filled = space.filled;
        let (values, vectors) =
            linalg::eigen(&space.projected.slice(s![..filled, ..filled]).t().to_owned())?;
        let ends = vectors.slice(s![rest.1.., ..rank]);
        let converged =
            self.next.is_none() || has_converged(&values, ends, &rest.0, backend.real().epsilon());
        let mut turn = Array2::zeros((room, keep.min(filled)));
        turn.slice_mut(s![..filled, ..]).assign(&vectors.slice(s![.., ..keep.min(filled)]));
        let kept = backend.mode_product(&space.columns, 1, &backend.write_matrix(&turn)?)?;
        let (basis, explained) =
            (columns_of(backend, &kept, 0..rank)?, values.slice(s![..rank]).sum());
        (self.kept, self.values) = (Some(kept), values.slice(s![..turn.ncols()]).to_owned());

        // A block finds no more copies of a repeated value than it has columns.
        let leading = values.as_slice().expect("it is contiguous");
        let tied = |run: &[f64]| {
            run[width - 1] > (run[0] * (1.0 - TIE)).max(values[rank - 1] * (1.0 + TIE) + TIE * TIE)
        };
        if self.next.is_some() && leading[..rank].windows(width).any(tied) {
            (self.kept, self.values, self.width) = (None, Array1::zeros(0), rank.min(4 * width));
            return Ok(Step {
                basis,
                gain: unit * explained,
                explained: unit * explained,
                optimal: false,
            });
        }
        // The loss settles long before the vectors do, and must not end the fit.
        let gain = if converged {
            (explained - before).max(0.0)
        } else {
            (explained - before).max(RESIDUAL)
        };
        Ok(Step { basis, gain: unit * gain, explained: unit * explained, optimal: converged })
    }
}

/// A Ritz vector's residual is its part in the last block, `ends`, times what S adds to that block.
fn has_converged(
    values: &Array1<f64>,
    ends: ArrayView2<'_, f64>,
    rest: &Array2<f64>,
    epsilon: f64,
) -> bool {
    ends.columns().into_iter().zip(values).all(|(end, value)| {
        end.dot(&rest.dot(&end)) <= (RESIDUAL * value + 16.0 * epsilon * values[0]).powi(2)
    })
}
