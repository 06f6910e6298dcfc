//! Passes that compare the data with a model, which is never rebuilt whole.

use serde::{Deserialize, Serialize};

use super::factor::{Direction, Operand, box_of, chain, factors_of};
use super::pass::Change;
use super::{Array, Factor, Pass};
use crate::backend::{Backend, Block, Profiles, check};
use crate::data::Region;
use crate::{Error, Result};

/// The slabs' terms are read back together, up to so many.
const WAITING_CELLS: usize = 1 << 16;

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
        let model = Model::checked(model, &self.shape)?;
        match &self.listed {
            Some(listed) => listed.loss(&model),
            None => self.total(&Pass::Loss(model)),
        }
    }

    /// The sum in f64 of all that a pass gives.
    pub(super) fn total(&self, pass: &Pass<'_>) -> Result<f64> {
        let (mut total, mut waiting, mut cells) = (0.0, Vec::new(), 0);
        let mut add_up = |waiting: Vec<Block<'_>>| {
            let read = self.backend.download(&waiting.iter().collect::<Vec<_>>())?;
            read.iter().try_for_each(|terms| {
                terms.to_vec().map(|terms| total += terms.iter().sum::<f64>())
            })
        };
        self.run(pass, |_, terms| {
            cells += terms[0].cells();
            waiting.extend(terms);
            if cells < WAITING_CELLS {
                return Ok(());
            }
            cells = 0;
            add_up(std::mem::take(&mut waiting))
        })?;
        add_up(waiting).and(Ok(total))
    }

    /// The sum of squared residuals of each element of `mode`, which the model must reduce.
    pub fn residual(&self, mode: usize, model: Decomposition<'_>) -> Result<Vec<f64>> {
        let model = Model::checked(model, &self.shape)?;
        check::fold(&self.shape, mode)?;
        if let Some(listed) = &self.listed {
            return Ok(listed
                .residual(mode, &model)?
                .into_iter()
                .map(|own| own.max(0.0))
                .collect());
        }
        self.backend.download(&[&self.sum(&Pass::Residual { mode, model })?])?[0].to_vec()
    }

    /// The sum of squares of each element of `mode`.
    pub fn squares(&self, mode: usize) -> Result<Vec<f64>> {
        if let Some(listed) = &self.listed {
            return check::fold(&self.shape, mode)
                .and_then(|_| listed.squares(mode))
                .map(Vec::from);
        }
        let zeros =
            self.shape.iter().map(|&size| self.backend.zeros(self.backend.real(), &[size, 1]));
        let zeros = zeros.collect::<Result<Vec<_>>>()?;
        self.residual(mode, Decomposition::Diagonal(&zeros.iter().collect::<Vec<_>>()))
    }
}

/// A [`Decomposition`] as a pass holds it.
#[derive(Serialize, Deserialize)]
pub struct Model<'a> {
    pub(super) operands: Vec<Operand<'a>>,
    /// Unless it is diagonal.
    pub(super) core: Option<Block<'a>>,
}

impl<'a> Model<'a> {
    fn checked(model: Decomposition<'a>, shape: &[usize]) -> Result<Self> {
        let (factors, core) = match model {
            Decomposition::Diagonal(matrices) => {
                (matrices.iter().map(|matrix| Factor::Matrix(matrix)).collect(), None)
            }
            Decomposition::Free { factors, core } => (factors.to_vec(), Some(core)),
        };
        let reduced = Factor::reduced_shape(&factors, shape)?;
        core.iter().try_for_each(|core| check::shape("the core", core, &reduced))?;
        Ok(Self { operands: Operand::all(&factors), core: core.map(Block::view) })
    }

    pub(super) fn map(&'a self, change: Change<'_, 'a>) -> Result<Self> {
        let core = self.core.as_ref().map(|core| change(core, None)).transpose()?;
        Ok(Self { operands: Operand::map_all(&self.operands, change)?, core })
    }

    /// Keeps only the slab's elements of the modes that the core holds in full.
    pub(super) fn cut_core(&mut self, backend: &dyn Backend, slab: &Region) -> Result<()> {
        if let Some(core) = self.core.take() {
            let reduced = (0..slab.shape.len()).filter(|&mode| self.operands[mode].rows.is_some());
            let part = reduced.fold(slab.clone(), |part, m| part.with_mode(m, 0, core.shape()[m]));
            self.core = Some(box_of(backend, core, &part)?);
        }
        Ok(())
    }

    /// The profiles are the cells with one mode reduced: this is the mode that shrinks most.
    pub(super) fn cheapest_mode(&self) -> usize {
        let growth = |(mode, operand): (usize, &Operand<'_>)| {
            let rows = operand.rows.as_ref()?;
            Some((check::rows(rows.shape()[0], rows).ok()? as f64 / rows.shape()[0] as f64, mode))
        };
        let growths = self.operands.iter().enumerate().filter_map(growth);
        growths.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |least| least.1)
    }

    pub(super) fn residual(
        &self,
        backend: &dyn Backend,
        x: &Block<'_>,
        mode: usize,
    ) -> Result<Block<'static>> {
        let mut others = factors_of(&self.operands);
        let own = std::mem::replace(&mut others[mode], Factor::Identity);
        let rows =
            own.rows().ok_or_else(|| Error::Input(format!("the model must reduce mode {mode}")))?;
        let Some(core) = &self.core else {
            let others: Vec<_> = others.iter().filter_map(|other| other.rows()).collect();
            return backend.residual(x, mode, rows, Profiles::KhatriRao(&others));
        };
        let mut core = core.view();
        if let Some(scales) = own.scales() {
            let each = backend.upload(Block::each_index(scales.cells())?)?;
            core = backend.gather(&core, mode, &each, Some(scales))?;
        }
        let profiles = chain(backend, &core, &others, Direction::Expand)?;
        backend.residual(x, mode, rows, Profiles::Stored(profiles.as_ref().unwrap_or(&core)))
    }
}
