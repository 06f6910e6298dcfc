//! The misfit of a model to a sparse array, whose zeros are never visited.
//!
//! With `X(n) ≈ A Bᵀ`, row i has `‖xᵢ‖² − 2aᵢᵀyᵢ + aᵢᵀGaᵢ`, for `Y = X(n) B` and `G = BᵀB`. That
//! cancels, so it is exact only to a few roundings of `‖xᵢ‖²`.

use ndarray::{ArrayD, Axis};

use super::compress::scaled;
use super::{Listed, cached};
use crate::backend::array::factor::factors_of;
use crate::backend::array::residual::Model;
use crate::backend::{Block, Factor};
use crate::grams::profile_gram;
use crate::{Error, Result};

impl Listed<'_> {
    pub fn squares(&self, mode: usize) -> Result<&[f64]> {
        cached(&self.squares[mode], || Ok(self.origin.sparse().sums(mode, |x| x * x)))
            .map(Vec::as_slice)
    }

    /// See [`Array::residual`](crate::backend::Array::residual). Rounding may leave a term below 0.
    pub fn residual(&self, mode: usize, model: &Model<'_>) -> Result<Vec<f64>> {
        let (backend, mut others) = (self.backend, factors_of(&model.operands));
        let mut only = vec![Factor::Identity; others.len()];
        std::mem::swap(&mut others[mode], &mut only[mode]);
        let rows = only[mode]
            .rows()
            .ok_or_else(|| Error::Input(format!("the model must reduce mode {mode}")))?;
        let (targets, core) = match &model.core {
            None => {
                let matrices: Vec<&Block<'_>> = others.iter().filter_map(|f| f.rows()).collect();
                (self.mttkrp(mode, &matrices)?, ArrayD::ones(&rows.shape()[1..]))
            }
            Some(core) => {
                let core = scaled(backend, core.view(), &only)?;
                (self.contract(mode, &others, &core)?, backend.read(&core)?)
            }
        };
        let grams = others.iter().map(|factor| factor.gram(backend)).collect::<Result<Vec<_>>>()?;
        let (gram, targets) = (profile_gram(&core, &grams, mode), backend.read_matrix(&targets)?);
        let changes = match only[mode] {
            Factor::Matrix(_) => {
                let fitted = backend.mode_product(rows, 1, &backend.write_matrix(&gram)?)?;
                let mut terms = backend.read_matrix(&fitted)?;
                terms.scaled_add(-2.0, &targets);
                (terms * backend.read_matrix(rows)?).sum_axis(Axis(1)).to_vec()
            }
            _ => {
                let labels = backend.read_labels(rows)?.into_iter().map(|k| k as usize);
                labels.enumerate().map(|(i, k)| gram[[k, k]] - 2.0 * targets[[i, k]]).collect()
            }
        };
        Ok(self
            .squares(mode)?
            .iter()
            .zip(changes)
            .map(|(square, change)| square + change)
            .collect())
    }

    pub fn loss(&self, model: &Model<'_>) -> Result<f64> {
        // The entries come sorted by the first mode.
        let mode = model.operands.iter().position(|own| own.rows.is_some()).unwrap_or(0);
        let loss: f64 = self.residual(mode, model)?.iter().sum();
        Ok(if loss < 0.0 { 0.0 } else { loss })
    }
}
