//! Penalties that no change of scale can escape.
//!
//! A column a is penalised as if its profile had unit length. With c the profile's squared length,
//! it costs `c·(ridge‖a‖² + smooth‖Δ²a‖²) + 2·sparse·σ·√c·‖a‖₁`, where σ is the size of a cell.
//! Since c is quadratic in every other factor and in the core, so is the cost, once √c is
//! majorised by its tangent.

use ndarray::{Array1, Array2, ArrayD, ArrayView1};

use super::{Blockwise, State};
use crate::reduction::grams::{Gram, profile_gram};
use crate::reduction::solve::{Rules, roughness};
use crate::reduction::{Constraints, Reduced, Spec};

/// What a column costs per c, and per √c.
fn rates(own: Constraints, column: ArrayView1<'_, f64>, size: f64) -> (f64, f64) {
    let quadratic = own.ridge * column.dot(&column) + own.smooth * roughness(column);
    (quadratic, 2.0 * own.sparse * size * column.abs().sum())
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
        let columns = reduced[axis].factor().into_iter().flat_map(|factor| factor.columns());
        for (column, square) in columns.zip(lengths(core, &grams, axis)) {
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
            grams[axis] = Gram::Diagonal(slopes.collect());
            grams
        })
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
            rules.sparse = squares.sqrt() * (own.sparse * self.root_mean_square);
            rules.smooth = squares * own.smooth;
        }
        (rules, penalty)
    }
}
