//! Lowers `Σ_i aᵢᵀGᵢaᵢ − 2aᵢᵀyᵢ` over the rows of one matrix, under that matrix's constraints.
//!
//! Every solver starts from a feasible matrix, returns a feasible one, and never raises the sum.

mod active_set;
mod columns;
mod equations;
mod orthogonal;
mod rows;
mod unimodal;

use active_set::Method;
use ndarray::{Array1, Array2, ArrayView2, Axis};

pub use columns::differences;
pub use equations::{Equations, Own, pair};

use super::{Constraints, Entry};
use crate::Result;

/// What a matrix must satisfy.
pub struct Rules<'a> {
    pub entry: Entry,
    /// An orthonormal basis for the columns.
    pub span: Option<&'a Array2<f64>>,
    /// What the penalties `‖Δ²a‖²` and `2‖a‖₁` are multiplied by in each column.
    pub smooth: Array1<f64>,
    pub sparse: Array1<f64>,
    /// Columns whose profiles are only rounding, which must not be fitted to.
    pub idle: Vec<usize>,
    /// The relative error of the equations.
    pub epsilon: f64,
    /// Whether nonnegative rows need only improve, since the next sweep costs less than solving them.
    pub brief: bool,
}

pub struct Step {
    pub rows: Array2<f64>,
    /// Terms that add up to the fall in the objective: one per row, where rows are solved apart.
    pub falls: Vec<f64>,
    /// Whether the equations left a direction open.
    pub singular: bool,
}

impl<'a> Rules<'a> {
    /// Without penalties.
    pub fn new(entry: Entry, span: Option<&'a Array2<f64>>, epsilon: f64) -> Self {
        let none = Array1::zeros(entry.mode.rank().unwrap_or(0));
        Self {
            entry,
            span,
            smooth: none.clone(),
            sparse: none,
            idle: Vec::new(),
            epsilon,
            brief: false,
        }
    }

    /// Takes the columns for idle whose profiles' `squares` are below this `share` of the largest.
    pub fn idle_below(&mut self, squares: &Array1<f64>, share: f64) {
        let least = share * squares.fold(0.0, |most: f64, &square| most.max(square));
        self.idle = (0..squares.len()).filter(|&r| squares[r] <= least).collect();
    }

    /// Whether each row is a problem of its own.
    pub fn is_by_row(&self) -> bool {
        let Constraints { orthogonal, unimodal, span, smooth, .. } = self.entry.constraints;
        !(orthogonal || unimodal || span || smooth > 0.0)
    }

    /// Whether each row's convex problem is solved exactly.
    pub fn is_exact(&self) -> bool {
        let Constraints { simplex, nonnegative, sparse, .. } = self.entry.constraints;
        self.is_by_row()
            && !(self.entry.is_discrete() || simplex || (sparse > 0.0 && !nonnegative))
            && self.smooth.len() <= active_set::MAX_RANK
    }

    /// Whether a step can be over-relaxed.
    pub fn relaxes(&self) -> bool {
        self.is_exact() || self.entry.constraints.simplex
    }

    /// A step that [relaxes](Self::relaxes) goes `omega` times as far as the minimum.
    pub fn solve(
        &self,
        mut equations: Equations,
        current: ArrayView2<'_, f64>,
        omega: f64,
    ) -> Result<Step> {
        let constraints = self.entry.constraints;
        if !self.idle.is_empty() {
            equations.allowed =
                Some(Array2::from_shape_fn(current.dim(), |(_, r)| !self.idle.contains(&r)));
        }
        if constraints.orthogonal {
            return orthogonal::solve(&equations, current, self.span);
        }
        if let (Some(basis), Own::None) = (self.span, &equations.own) {
            // With one G for all rows, the coordinates in the span are a free problem.
            equations.targets = basis.t().dot(&equations.targets);
            let free = Self::new(self.entry.mode.into(), None, self.epsilon);
            let step = free.solve(equations, basis.t().dot(&current).view(), 1.0)?;
            return Ok(Step { rows: basis.dot(&step.rows), ..step });
        }
        if !self.is_by_row() {
            return columns::solve(&equations, current, self);
        }
        if constraints.simplex && omega != 1.0 {
            let mut step = rows::solve(&equations.stretched(current, omega), current, self);
            step.falls = equations.falls(current, step.rows.view());
            for (row, fall) in step.falls.iter_mut().enumerate().filter(|(_, fall)| **fall < 0.0) {
                step.rows.row_mut(row).assign(&current.row(row));
                *fall = 0.0;
            }
            return Ok(step);
        }
        if !self.is_exact() {
            return Ok(rows::solve(&equations, current, self));
        }
        if constraints.sparse > 0.0 {
            equations.targets -= &self.sparse;
        }
        let method = match constraints.nonnegative {
            false => Method::Free,
            true if self.brief => Method::Coordinates,
            true => Method::Nonnegative,
        };
        Ok(active_set::solve(&equations, current, method, omega, self.epsilon))
    }

    /// A feasible matrix near `matrix`, whose rows are already memberships if it is a partition's.
    pub fn project(&self, mut matrix: Array2<f64>) -> Result<Array2<f64>> {
        let constraints = self.entry.constraints;
        if constraints.orthogonal {
            return orthogonal::nearest(&matrix, self.span);
        }
        if let Some(basis) = self.span {
            return Ok(basis.dot(&basis.t().dot(&matrix)));
        }
        if constraints.overlap {
            matrix.mapv_inplace(|cell| f64::from(cell > 0.5));
        }
        if constraints.nonnegative || constraints.simplex {
            matrix.mapv_inplace(|cell| cell.max(0.0));
        }
        if constraints.simplex {
            let (sums, even) = (matrix.sum_axis(Axis(1)), (matrix.ncols() as f64).recip());
            matrix.zip_mut_with(&sums.insert_axis(Axis(1)), |cell, &sum| {
                *cell = if sum > 0.0 { *cell / sum } else { even }
            });
        }
        if constraints.unimodal {
            let weights = Array1::ones(matrix.nrows());
            for mut column in matrix.columns_mut() {
                let peaked = unimodal::regress(&column.to_owned(), &weights, false);
                column.assign(&peaked);
            }
        }
        Ok(matrix)
    }
}

#[cfg(test)]
mod tests;
