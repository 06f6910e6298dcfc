//! The equations of one factor.
//!
//! With `D(n) ≈ A Bᵀ` and weights W, row i has `yᵢ = Σ_f w_if d_if b_f` and `Gᵢ = Σ_f w_if b_f b_fᵀ`.
//! The first contracts the weighted data with the model, and the second contracts the weights with
//! the model's [square](super::pairs). Without weights, G follows from Gram matrices.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD};

use super::{Blockwise, State};
use crate::Result;
use crate::backend::Partials;
use crate::backend::{Array, Factor};
use crate::grams::profile_gram;
use crate::reduction::solve::{Equations, Own};
use crate::reduction::state::factors;

/// `X(n) B`, where B is the core times the factors of the other axes. A core of one mode is diagonal.
pub fn contract(
    array: &Array<'_>,
    factors: &[Factor<'_>],
    core: &ArrayD<f64>,
    axis: usize,
) -> Result<Array2<f64>> {
    let (backend, mut others) = (array.backend(), factors.to_vec());
    others[axis] = Factor::Identity;
    if core.ndim() == 1 {
        let matrices = others.iter().filter_map(|factor| factor.rows()).collect::<Vec<_>>();
        return Ok(times_weights(backend.read_matrix(&array.mttkrp(axis, &matrices)?)?, core));
    }
    backend.read_matrix(&array.contract(axis, factors, &backend.write(core.view())?)?)
}

fn times_weights(mut matrix: Array2<f64>, weights: &ArrayD<f64>) -> Array2<f64> {
    if weights.iter().any(|&weight| weight != 1.0) {
        matrix *= &Array1::from_iter(weights.iter().copied());
    }
    matrix
}

impl Blockwise<'_> {
    /// The rows yᵢ.
    pub(super) fn targets(
        &self,
        state: &State,
        axis: usize,
        tree: Option<&mut Partials>,
    ) -> Result<Array2<f64>> {
        let Some(tree) = tree else {
            return contract(self.task.data, &factors(&state.parts), &state.core, axis);
        };
        let product = tree.mttkrp(self.task.data, axis, &state.blocks())?;
        Ok(times_weights(self.task.backend().read_matrix(&product)?, &state.core))
    }

    /// The equations of some `rows`, which have these `targets`. The `penalty` is added to each G.
    pub(super) fn equations(
        &self,
        state: &State,
        axis: usize,
        targets: Array2<f64>,
        penalty: &Array2<f64>,
        rows: Range<usize>,
    ) -> Result<Equations> {
        let (shared, own) = match self.weighted {
            None => (profile_gram(&state.core, &state.grams, axis) + penalty, Own::None),
            Some((_, weights)) => (penalty.clone(), weights.grams(state, axis, rows)?),
        };
        Ok(Equations { targets, shared, own, allowed: None })
    }

    /// The equations of all rows, with the other modes' penalties.
    pub(super) fn all_equations(&self, state: &State, axis: usize) -> Result<Equations> {
        let (targets, penalty) = (self.targets(state, axis, None)?, self.penalised(state, axis).1);
        self.equations(state, axis, targets, &penalty, 0..self.task.data.shape()[axis])
    }
}
