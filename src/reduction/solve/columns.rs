//! Constraints on whole columns: one peak, smoothness, and a span. The columns take turns.

use ndarray::{Array, Array1, Array2, ArrayView, ArrayView2, Axis, Dimension};

use super::equations::row_mut;
use super::rows::shrink;
use super::{Equations, Rules, Step, unimodal};
use crate::{Result, linalg};

const ROUNDS: usize = 10;
/// The weights of a second difference.
const STENCIL: [f64; 3] = [1.0, -2.0, 1.0];
/// No eigenvalue of Ω, where `aᵀΩa = ‖Δ²a‖²`, is higher.
const STIFFNESS: f64 = 16.0;

pub fn solve(
    equations: &Equations,
    current: ArrayView2<'_, f64>,
    rules: &Rules<'_>,
) -> Result<Step> {
    let (mut rows, mut residuals) = (current.to_owned(), equations.residuals(current));
    let mut falls = Vec::new();
    for _ in 0..ROUNDS {
        let mut fall = 0.0;
        for r in 0..equations.rank() {
            let squares = Array1::from_shape_fn(rows.nrows(), |i| equations.gram(i, r, r));
            let largest = squares.fold(0.0, |largest: f64, &square| largest.max(square));
            if largest == 0.0 || rules.idle.contains(&r) {
                continue;
            }
            let column = Column {
                old: rows.column(r).to_owned(),
                residual: residuals.column(r).to_owned(),
                // A cell that no data bear on is held near its old value.
                squares: squares.mapv(|square| square.max(1e-12 * largest)),
                smooth: rules.smooth[r],
                sparse: rules.sparse[r],
                rules,
            };
            let new = column.improve()?;
            let gain = column.fall(&new);
            if gain > 0.0 {
                for (i, step) in (&new - &column.old).into_iter().enumerate() {
                    equations.subtract(i, r, step, row_mut(&mut residuals, i));
                }
                rows.column_mut(r).assign(&new);
                fall += gain;
            }
        }
        falls.push(fall);
        if fall <= 1e-2 * falls[0] {
            break;
        }
    }
    Ok(Step { rows, falls, singular: false })
}

/// Δ² of a column, or of each.
pub fn differences<D: Dimension>(columns: ArrayView<'_, f64, D>) -> Array<f64, D> {
    let count = columns.len_of(Axis(0));
    let part = |first: usize| {
        columns.slice_axis(
            Axis(0),
            (first.min(count)..(first + count.saturating_sub(2)).min(count)).into(),
        )
    };
    &part(0) + &part(2) - &part(1) * 2.0
}

/// `Ω a`.
fn bending(column: &Array1<f64>) -> Array1<f64> {
    let mut product = Array1::zeros(column.len());
    for (first, difference) in differences(column.view()).into_iter().enumerate() {
        (0..3).for_each(|k| product[first + k] += STENCIL[k] * difference);
    }
    product
}

/// With `δ = x − old`, x minimises `Σ squares·δ² − 2 residual·δ + smooth‖Δ²x‖² + 2 sparse‖x‖₁`.
struct Column<'a> {
    old: Array1<f64>,
    residual: Array1<f64>,
    squares: Array1<f64>,
    smooth: f64,
    sparse: f64,
    rules: &'a Rules<'a>,
}

impl Column<'_> {
    /// Minus half the gradient of the quadratic terms.
    fn slope(&self, at: &Array1<f64>) -> Array1<f64> {
        &self.residual - (at - &self.old) * &self.squares - bending(at) * self.smooth
    }

    fn fall(&self, new: &Array1<f64>) -> f64 {
        let quadratic = self.slope(&((new + &self.old) / 2.0)).dot(&(new - &self.old));
        2.0 * (quadratic + self.sparse * (self.old.abs() - new.abs()).sum())
    }

    fn improve(&self) -> Result<Array1<f64>> {
        if let Some(basis) = self.rules.span {
            let gram: Array2<f64> =
                (basis * &self.squares.view().insert_axis(Axis(1))).t().dot(basis);
            let inverse = linalg::invert(&gram, self.rules.epsilon)?.matrix;
            return Ok(&self.old + basis.dot(&inverse.dot(&self.residual.dot(basis))));
        }
        // Without smoothness this step is exact. With it, it majorises, and finds the zeros.
        let weights = &self.squares + STIFFNESS * self.smooth;
        let mut free = &self.old + self.slope(&self.old) / &weights;
        let nonnegative = self.rules.entry.constraints.nonnegative;
        free.zip_mut_with(&(self.sparse / &weights), |x, &threshold| {
            *x = if nonnegative { *x - threshold } else { shrink(*x, threshold) }
        });
        let safe = self.feasible(free, &weights);
        if self.smooth == 0.0 {
            return Ok(safe);
        }
        let (step, to_beat) = (self.newton_step(&safe), self.fall(&safe));
        let shorter = (0..8).map(|halvings| {
            let mut trial = &safe + &step * 0.5f64.powi(halvings);
            if self.sparse > 0.0 {
                trial.zip_mut_with(&safe, |x, &before| {
                    *x = if *x * before > 0.0 { *x } else { 0.0 }
                });
            }
            self.feasible(trial, &self.squares)
        });
        Ok({ shorter }.find(|trial| self.fall(trial) > to_beat).unwrap_or(safe))
    }

    fn feasible(&self, column: Array1<f64>, weights: &Array1<f64>) -> Array1<f64> {
        let constraints = self.rules.entry.constraints;
        match (constraints.unimodal, constraints.nonnegative) {
            (true, nonnegative) => unimodal::regress(&column, weights, nonnegative),
            (_, true) => column.mapv_into(|x| x.max(0.0)),
            _ => column,
        }
    }

    /// The step to the minimum if the zeros of `from` stay, and its other cells keep their signs.
    fn newton_step(&self, from: &Array1<f64>) -> Array1<f64> {
        let count = from.len();
        let kinked = self.sparse > 0.0 || self.rules.entry.constraints.nonnegative;
        let free = |i: usize| !kinked || from[i] != 0.0;
        // band[i][k] is cell (i, i − k) of diag(squares) + smooth·Ω, and then of L and D in L D Lᵀ.
        let mut band: Vec<[f64; 3]> =
            self.squares.iter().map(|&square| [square, 0.0, 0.0]).collect();
        for first in 0..count.saturating_sub(2) {
            for (j, k) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)] {
                if free(first + j) && free(first + k) {
                    band[first + j][j - k] += self.smooth * STENCIL[j] * STENCIL[k];
                }
            }
        }
        let mut step = self.slope(from) - from.signum() * self.sparse;
        for i in 0..count {
            let before =
                |k: usize| if i >= k { (band[i - k], step[i - k]) } else { ([1.0, 0.0, 0.0], 0.0) };
            let ((one, y1), (two, y2), [own, near, far]) = (before(1), before(2), band[i]);
            let near = near - far * one[1];
            let (l1, l2) = (near / one[0], far / two[0]);
            band[i] = [own - l1 * near - l2 * far, l1, l2];
            step[i] = if free(i) { step[i] - l1 * y1 - l2 * y2 } else { 0.0 };
        }
        for i in (0..count).rev() {
            let later: f64 =
                (1..3).filter(|k| i + k < count).map(|k| band[i + k][k] * step[i + k]).sum();
            step[i] = step[i] / band[i][0] - later;
        }
        step
    }
}
