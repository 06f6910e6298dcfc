//! Penalties that no change of scale can escape.
//!
//! A column a is penalised as if its profile had unit length. With c the profile's squared length,
//! it costs `c·(ridge‖a‖² + smooth‖Δ²a‖²) + 2·sparse·σ·√c·‖a‖₁`, where σ is the size of a cell.
//! Since c is quadratic in every other factor and in the core, so is the cost, once √c is
//! majorised by its tangent.
//!
//! A factor that may be rotated could also escape by a change of basis. It is penalised on its
//! principal axes, where the sum over its columns is `tr(Aᵀ(ridge·I + smooth·Ω)A · BᵀB)`.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayD, ArrayView1};

use super::{Blockwise, State};
use crate::grams::{Gram, profile_gram};
use crate::reduction::solve::{Rules, differences};
use crate::reduction::{Constraints, Reduced, Spec};
use crate::{Result, linalg};

/// What a column costs per c, and per √c.
fn rates(own: Constraints, column: ArrayView1<'_, f64>, size: f64) -> (f64, f64) {
    let quadratic = own.ridge * column.dot(&column) + own.smooth * differences(column).pow2().sum();
    (quadratic, 2.0 * own.sparse * size * column.abs().sum())
}

/// `Aᵀ(ridge·I + smooth·Ω)A`.
fn joint_rates(own: Constraints, matrix: &Array2<f64>) -> Array2<f64> {
    let bends = differences(matrix.view());
    matrix.t().dot(matrix) * own.ridge + bends.t().dot(&bends) * own.smooth
}

fn lengths(core: &ArrayD<f64>, grams: &[Gram], axis: usize) -> Array1<f64> {
    profile_gram(core, grams, axis).diag().mapv(|square| square.max(0.0))
}

/// The sum of a model's penalties.
pub fn penalties(
    spec: &Spec,
    reduced: &[Reduced],
    core: &ArrayD<f64>,
    root_mean_square: f64,
) -> f64 {
    let mut total = 0.0;
    for (axis, &own) in spec.constraints.iter().enumerate().filter(|(_, own)| own.is_penalised()) {
        let grams: Vec<_> =
            reduced.iter().zip(&spec.modes).map(|(own, &mode)| Gram::of(own, mode)).collect();
        let Some(factor) = reduced[axis].factor() else { continue };
        if spec.is_rotatable(axis) {
            total += (joint_rates(own, factor) * profile_gram(core, &grams, axis)).sum();
            continue;
        }
        for (column, square) in factor.columns().into_iter().zip(lengths(core, &grams, axis)) {
            let (quadratic, linear) = rates(own, column, root_mean_square);
            total += quadratic * square + linear * square.sqrt();
        }
    }
    total
}

impl<'a> Blockwise<'a> {
    /// For each penalised axis but `skipped`, the Gram matrices with the slope of its cost in place
    /// of its own. The model's sum of squares under those is what that cost adds to the others.
    pub(super) fn penalised_grams(
        &self,
        state: &State,
        skipped: Option<usize>,
    ) -> impl Iterator<Item = Vec<Gram>> {
        let axes = (0..state.grams.len()).filter(move |&axis| {
            Some(axis) != skipped && self.spec.constraints[axis].is_penalised()
        });
        axes.map(|axis| {
            let columns = state.matrix(axis).columns().into_iter().zip(lengths(
                &state.core,
                &state.grams,
                axis,
            ));
            let slopes = columns.map(|(column, square)| {
                let (quadratic, linear) =
                    rates(self.spec.constraints[axis], column, self.root_mean_square);
                // A component that has shrunk to rounding stays there.
                let least = 1e-16 * self.root_mean_square / column.dot(&column).sqrt();
                quadratic
                    + if linear > 0.0 { linear / (2.0 * square.sqrt().max(least)) } else { 0.0 }
            });
            let mut grams = state.grams.clone();
            grams[axis] = match self.spec.is_rotatable(axis) {
                true => Gram::Matrix(joint_rates(self.spec.constraints[axis], state.matrix(axis))),
                false => Gram::Diagonal(slopes.collect()),
            };
            grams
        })
    }

    /// Turns a penalised factor that may be rotated to orthogonal profiles, on which each column
    /// has a penalty of its own.
    pub(super) fn uncouple_penalty(&self, state: &mut State, axis: usize) -> Result<()> {
        if !(self.spec.is_rotatable(axis) && self.spec.constraints[axis].is_penalised()) {
            return Ok(());
        }
        let (_, turn) = linalg::eigen(&profile_gram(&state.core, &state.grams, axis))?;
        state.core = Arc::new(linalg::mode_times(&state.core, axis, turn.t()));
        self.set(state, axis, state.matrix(axis).dot(&turn))
    }

    /// The rules of `axis` with its own penalties, and what all quadratic ones add to its G.
    pub(super) fn penalised(&self, state: &State, axis: usize) -> (Rules<'a>, Array2<f64>) {
        let (mut rules, own) = (self.rules(axis), self.spec.constraints[axis]);
        let mut penalty = Array2::zeros([state.matrix(axis).ncols(); 2]);
        for grams in self.penalised_grams(state, Some(axis)) {
            penalty += &profile_gram(&state.core, &grams, axis);
        }
        if own.is_penalised() {
            let squares = lengths(&state.core, &state.grams, axis);
            penalty.diag_mut().scaled_add(own.ridge, &squares);
            if self.spec.is_rotatable(axis) {
                // Smaller profiles than this could not be made orthogonal to the rest.
                rules.idle_below(&squares, 1e-12);
            }
            rules.sparse = squares.sqrt() * (own.sparse * self.root_mean_square);
            rules.smooth = squares * own.smooth;
        }
        (rules, penalty)
    }
}
