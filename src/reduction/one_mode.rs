//! The problem that is left for one mode when the others are compressed onto orthonormal bases.

use ndarray::Array2;

use super::state::{Part, Task, bases};
use crate::backend::{Array, Backend, Block, Factor, compress_block, expand_block};
use crate::data::Fold;
use crate::{Result, linalg};

/// The points `Y = X ×ₘ Qₘᵀ` over all other modes m: one row of `Y(n)` per element.
///
/// Where Y would take too much memory it is not formed. Products with it then run on X, and the
/// small operand or result is multiplied by the bases instead.
pub struct OneMode<'a> {
    pub axis: usize,
    /// The shape of Y.
    shape: Vec<usize>,
    data: &'a Array<'a>,
    compressed: Option<Array<'a>>,
    /// The bases that [`stored`](Self::stored) still lacks.
    pending: Vec<Factor<'a>>,
}

impl<'a> OneMode<'a> {
    pub fn new(task: &Task<'a>, parts: &'a [Part], axis: usize) -> Result<Self> {
        let (data, mut pending) = (task.data, bases(parts));
        pending[axis] = Factor::Identity;
        let shape = Factor::reduced_shape(&pending, data.shape())?;
        let (fold, rank) = (Fold::new(&shape, axis), task.modes[axis].rank().unwrap_or(1));
        let lifted = data.cells() / fold.size * rank;
        let own_factor = if task.modes[axis].is_components() { fold.size * rank } else { 0 };
        let affordable = fold.cells() <= task.budget.max(lifted).max(own_factor);
        let mut compressed = None;
        if affordable && fold.cells() < data.cells() {
            compressed = Some(Array::from_block(data.backend(), data.compress(&pending)?));
            pending.fill(Factor::Identity);
        }
        Ok(Self { axis, shape, data, compressed, pending })
    }

    /// The problem for these `points` from the `data`.
    pub fn formed(data: &'a Array<'a>, axis: usize, points: Block<'static>) -> Self {
        let (shape, compressed) =
            (points.shape().to_vec(), Some(Array::from_block(data.backend(), points)));
        Self { shape, compressed, ..Self::of_data(data, axis) }
    }

    /// The problem with no other mode reduced.
    pub fn of_data(data: &'a Array<'a>, axis: usize) -> Self {
        let (shape, pending) = (data.shape().to_vec(), vec![Factor::Identity; data.shape().len()]);
        Self { axis, shape, data, compressed: None, pending }
    }

    pub fn backend(&self) -> &'a dyn Backend {
        self.data.backend()
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.shape[self.axis]
    }

    /// The number of coordinates of a point.
    pub fn dimension(&self) -> usize {
        Fold::new(&self.shape, self.axis).fibres()
    }

    /// Y, or else X.
    pub fn stored(&self) -> &Array<'a> {
        self.compressed.as_ref().unwrap_or(self.data)
    }

    /// Whether the points of [`stored`](Self::stored) have the same inner products as Y's.
    pub fn is_formed(&self) -> bool {
        self.stored().shape() == self.shape
    }

    /// Y, if it was formed from the data.
    pub fn formed_block(&self) -> Option<&Block<'a>> {
        self.compressed.as_ref()?.as_block()
    }

    /// Whether no other mode is reduced.
    pub fn is_data(&self) -> bool {
        self.compressed.is_none() && self.is_final()
    }

    fn is_final(&self) -> bool {
        self.pending.iter().all(|basis| matches!(basis, Factor::Identity))
    }

    /// `Aᵀ Y(n)`, folded like Y.
    pub fn reduce(&self, factor: Factor<'_>) -> Result<Block<'static>> {
        let mut factors = self.pending.clone();
        factors[self.axis] = factor;
        self.stored().compress(&factors)
    }

    /// Profiles in Y's coordinates, in those of [`stored`](Self::stored).
    pub fn lift(&self, profiles: Block<'static>) -> Result<Block<'static>> {
        expand_block(self.backend(), profiles, &self.pending)
    }

    /// As [`lift`](Self::lift), from the rows of a host matrix.
    pub fn lift_rows(&self, rows: Array2<f64>) -> Result<Block<'static>> {
        self.lift(self.backend().write(linalg::folded(rows, &self.shape, self.axis).view())?)
    }

    /// A block folded like Y, as the rows of a host matrix.
    pub fn read_rows(&self, block: &Block<'_>) -> Result<Array2<f64>> {
        Ok(linalg::unfolded(&self.backend().read(block)?, self.axis))
    }

    /// Some of the points, in rising order.
    pub fn points(&self, elements: &[usize]) -> Result<Block<'static>> {
        let gathered = self.stored().gather(self.axis, elements)?;
        if self.is_final() {
            Ok(gathered)
        } else {
            compress_block(self.backend(), &gathered, &self.pending)
        }
    }

    /// The problem for some of the points only.
    pub fn sample(&self, elements: &[usize]) -> Result<Self> {
        Ok(Self::formed(self.data, self.axis, self.points(elements)?))
    }

    /// How many points [`points`](Self::points) can fetch within `budget` cells.
    pub fn affordable_points(&self, budget: usize) -> usize {
        (budget / (self.stored().cells() / self.size())).max(1)
    }
}
