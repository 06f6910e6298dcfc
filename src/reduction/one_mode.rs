//! The problem that is left for one mode when the others are compressed onto orthonormal bases.

use ndarray::Array2;

use super::state::{Part, Task, bases};
use crate::backend::{Array, Backend, Block, Decomposition, Factor, Nearest, Query, expand_block};
use crate::data::Fold;
use crate::{Result, linalg};

/// The points of a sparse array may take so many times the budget of a partial product.
const SPARSE_BUDGETS: usize = 8;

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
        // Products with a sparse X need no more than a band of Y.
        let unformed = match data.is_sparse() {
            true => task.budget.saturating_mul(SPARSE_BUDGETS),
            false => data.cells() / fold.size * rank,
        };
        let own_factor = if task.modes[axis].is_components() { fold.size * rank } else { 0 };
        let affordable = fold.cells() <= task.budget.max(unformed).max(own_factor);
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
        self.compressed.is_none()
            && self.pending.iter().all(|basis| matches!(basis, Factor::Identity))
    }

    /// `Aᵀ Y(n)`, folded like Y.
    pub fn reduce(&self, factor: Factor<'_>) -> Result<Block<'static>> {
        let mut factors = self.pending.clone();
        factors[self.axis] = factor;
        self.stored().compress(&factors)
    }

    /// `Y(n) P(n)ᵀ`, for `profiles` P that are folded like Y.
    pub fn products(&self, profiles: &Block<'_>) -> Result<Block<'static>> {
        self.stored().contract(self.axis, &self.pending, profiles)
    }

    /// `Y(n) Y(n)ᵀ A`.
    pub fn scatter_times(&self, matrix: &Block<'_>) -> Result<Block<'static>> {
        if self.shape.len() > 2 || !self.is_data() {
            return self.products(&self.reduce(Factor::Matrix(matrix))?);
        }
        // For a matrix, this spares transposing `Aᵀ Y` there and back.
        self.data.mttkrp(self.axis, &[&self.data.mttkrp(1 - self.axis, &[matrix])?])
    }

    /// The nearest of centres that are folded like Y.
    pub fn nearest(&self, query: Query<'_>) -> Result<Nearest> {
        let backend = self.backend();
        if !self.stored().is_sparse() {
            let centres = &expand_block(backend, query.centres.view(), &self.pending)?;
            return self.stored().nearest_centre(self.axis, Query { centres, ..query });
        }
        let products = Array::from_block(backend, self.products(query.centres)?);
        let centres = &backend.write_matrix(&Array2::eye(query.biases.cells()))?;
        products.nearest_centre(0, Query { centres, ..query })
    }

    /// Each point's squared distance from its centre. Where Y is not formed, this also counts what
    /// the other modes' bases leave out.
    pub fn distances(&self, centres: &Array2<f64>, labels: &Block<'_>) -> Result<Vec<f64>> {
        let (core, mut factors) = (&self.write_rows(centres.clone())?, self.pending.clone());
        factors[self.axis] = Factor::Labels { labels, scales: None };
        self.stored().residual(self.axis, Decomposition::Free { core, factors: &factors })
    }

    /// The rows of a host matrix, folded like Y.
    pub fn write_rows(&self, rows: Array2<f64>) -> Result<Block<'static>> {
        self.backend().write(linalg::folded(rows, &self.shape, self.axis).view())
    }

    /// A block folded like Y, as the rows of a host matrix.
    pub fn read_rows(&self, block: &Block<'_>) -> Result<Array2<f64>> {
        Ok(linalg::unfolded(&self.backend().read(block)?, self.axis))
    }

    /// Some of the points, in rising order.
    pub fn points(&self, elements: &[usize]) -> Result<Block<'static>> {
        self.stored().gather_compressed(self.axis, elements, &self.pending)
    }

    /// The problem for some of the points only.
    pub fn sample(&self, elements: &[usize]) -> Result<Self> {
        Ok(Self::formed(self.data, self.axis, self.points(elements)?))
    }

    /// How many points [`points`](Self::points) can fetch within `budget` cells.
    pub fn affordable_points(&self, budget: usize) -> usize {
        let stored = self.stored();
        (budget / if stored.is_sparse() { self.dimension() } else { stored.cells() / self.size() })
            .max(1)
    }
}
