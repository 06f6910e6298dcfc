//! Lowers `Σ_i aᵢᵀGᵢaᵢ − 2aᵢᵀyᵢ` over the rows of one matrix, under that matrix's constraints.
//!
//! Every solver starts from a feasible matrix, returns a feasible one, and never raises the sum.

mod active_set;
mod columns;
mod equations;
mod orthogonal;
mod rows;
mod unimodal;

use ndarray::{Array1, Array2, ArrayView2, Axis};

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
    /// The relative error of the equations.
    pub epsilon: f64,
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
        Self { entry, span, smooth: none.clone(), sparse: none, epsilon }
    }

    /// Whether each row is a problem of its own.
    pub fn is_by_row(&self) -> bool {
        let Constraints { orthogonal, unimodal, span, smooth, .. } = self.entry.constraints;
        !(orthogonal || unimodal || span || smooth > 0.0)
    }

    /// Whether each row's convex problem is solved exactly, so that a step may be over-relaxed.
    pub fn is_exact(&self) -> bool {
        let Constraints { simplex, nonnegative, sparse, .. } = self.entry.constraints;
        self.is_by_row()
            && !(self.entry.is_discrete() || simplex || (sparse > 0.0 && !nonnegative))
            && self.smooth.len() <= active_set::MAX_RANK
    }

    /// An [exact](Self::is_exact) step goes `omega` times as far as the minimum.
    pub fn solve(
        &self,
        mut equations: Equations,
        current: ArrayView2<'_, f64>,
        omega: f64,
    ) -> Result<Step> {
        let constraints = self.entry.constraints;
        if constraints.orthogonal {
            return orthogonal::solve(&equations, current, self.span);
        }
        if let (Some(basis), Own::None) = (self.span, &equations.own) {
            // With one G for all rows, the solution for targets in the span lies in it too.
            equations.targets = basis.dot(&basis.t().dot(&equations.targets));
            let free = Self::new(self.entry.mode.into(), None, self.epsilon);
            return free.solve(equations, current, 1.0);
        }
        if !self.is_by_row() {
            return columns::solve(&equations, current, self);
        }
        if !self.is_exact() {
            return Ok(rows::solve(&equations, current, self));
        }
        if constraints.sparse > 0.0 {
            equations.targets -= &self.sparse;
        }
        Ok(active_set::solve(&equations, current, constraints.nonnegative, omega, self.epsilon))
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

pub use columns::roughness;

#[cfg(test)]
mod tests;
