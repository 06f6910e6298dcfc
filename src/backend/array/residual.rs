//! Passes that compare the data with a model, which is never rebuilt whole.

use super::contract::{blocks, windows};
use super::factor::{Direction, Window, chain};
use super::{Array, Factor};
use crate::backend::{Block, Profiles, check};
use crate::data::Region;
use crate::{Error, Result};

/// A product model of an array.
#[derive(Clone, Copy)]
pub enum Decomposition<'a> {
    /// `Σ_r a_r ∘ b_r ∘ ⋯`, with one matrix per mode.
    Diagonal(&'a [&'a Block<'a>]),
    /// `W ×₁ A₁ ×₂ A₂ ⋯`.
    Free {
        /// W.
        core: &'a Block<'a>,
        /// One per mode. At least one reduces its mode.
        factors: &'a [Factor<'a>],
    },
}

impl Array<'_> {
    /// The sum of squared residuals.
    pub fn loss(&self, model: Decomposition<'_>) -> Result<f64> {
        let columns = self.columns(model)?;
        let pieces = self.map_slabs(|slab, block| {
            // The profiles are the slab with this mode reduced: take the mode that shrinks most.
            let growth = |mode: usize| {
                columns[mode].map(|columns| (columns as f64 / slab.shape[mode] as f64, mode))
            };
            let least = (0..columns.len()).filter_map(growth).min_by(|a, b| a.0.total_cmp(&b.0));
            self.slab_residual(model, least.map_or(0, |least| least.1), slab, block)
        })?;
        let pieces = self.backend.download(&pieces.iter().collect::<Vec<_>>())?;
        pieces.iter().map(|piece| Ok(piece.to_vec()?.iter().sum::<f64>())).sum()
    }

    /// The sum of squared residuals of each element of `mode`, which the model must reduce.
    pub fn residual(&self, mode: usize, model: Decomposition<'_>) -> Result<Vec<f64>> {
        self.columns(model)?;
        let squares =
            self.sum_over_slabs(&[check::fold(&self.shape, mode)?.size], |slab, block| {
                Ok((vec![slab.origin[mode]], self.slab_residual(model, mode, slab, block)?))
            })?;
        self.backend.download(&[&squares])?[0].to_vec()
    }

    /// The sum of squares of each element of `mode`.
    pub fn squares(&self, mode: usize) -> Result<Vec<f64>> {
        let zeros =
            self.shape.iter().map(|&size| self.backend.zeros(self.backend.real(), &[size, 1]));
        let zeros = zeros.collect::<Result<Vec<_>>>()?;
        self.residual(mode, Decomposition::Diagonal(&zeros.iter().collect::<Vec<_>>()))
    }

    /// Checks the model against this array, and gives each reduced mode's number of columns.
    fn columns(&self, model: Decomposition<'_>) -> Result<Vec<Option<usize>>> {
        let factors = match model {
            Decomposition::Diagonal(factors) => {
                factors.iter().map(|factor| Factor::Matrix(factor)).collect()
            }
            Decomposition::Free { factors, .. } => factors.to_vec(),
        };
        let shape = Factor::reduced_shape(&factors, &self.shape)?;
        if let Decomposition::Free { core, .. } = model {
            check::shape("the core", core, &shape)?;
        }
        Ok(factors
            .iter()
            .zip(shape)
            .map(|(factor, columns)| factor.rows().map(|_| columns))
            .collect())
    }

    fn slab_residual(
        &self,
        model: Decomposition<'_>,
        mode: usize,
        slab: &Region,
        block: &Block<'_>,
    ) -> Result<Block<'static>> {
        let backend = self.backend;
        match model {
            Decomposition::Diagonal(factors) => {
                let mut others = windows(backend, factors, slab, 0..)?;
                let rows = others.remove(mode);
                backend.residual(block, mode, &rows, Profiles::KhatriRao(&blocks(&others)))
            }
            Decomposition::Free { core, factors } => {
                let mut others = factors.to_vec();
                let own = std::mem::replace(&mut others[mode], Factor::Identity);
                let rows = own
                    .rows()
                    .ok_or_else(|| Error::Input(format!("the model must reduce mode {mode}")))?;
                let reduced = (0..factors.len()).filter(|&m| factors[m].rows().is_some());
                let part =
                    reduced.fold(slab.clone(), |part, m| part.with_mode(m, 0, core.shape()[m]));
                let mut part = Window::new(backend, core, &part)?;
                if let Factor::Labels { scales: Some(scales), .. } = own {
                    let each = Block::each_index(scales.cells())?;
                    part = Window::Part(backend.gather(
                        &part,
                        mode,
                        &backend.upload(each)?,
                        Some(scales),
                    )?);
                }
                let profiles = chain(backend, part, &others, slab, Direction::Expand)?;
                backend.residual(
                    block,
                    mode,
                    &*Window::rows(backend, rows, slab, mode)?,
                    Profiles::Stored(&profiles),
                )
            }
        }
    }
}
