//! A model's cells on the host: all of them, or a box at a time to compare with the data.

use ndarray::{ArrayD, Slice, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::state::{self, Part};
use super::{Mode, Reduced, Spec};
use crate::backend::{Array, Backend, Block, Cpu, expand_block};
use crate::data::{Region, Source, View, in_rounds};
use crate::{Result, memory};

/// A box of the data and of the model stays in the second-level cache.
const BOX_CELLS: usize = 1 << 16;

/// `W ×₁ A₁ ⋯ ×_N A_N`.
pub fn rebuild(
    spec: &Spec,
    shape: &[usize],
    reduced: &[Reduced],
    core: &ArrayD<f64>,
) -> Result<ArrayD<f64>> {
    memory::require("the array", shape.iter().fold(16.0, |bytes, &size| bytes * size as f64))?;
    let cells = cells(&spec.modes, spec.is_diagonal(), shape, reduced, core)?;
    Ok(ArrayD::from_shape_vec(shape, cells).expect("the factors have these sizes"))
}

fn cells(
    modes: &[Mode],
    diagonal: bool,
    shape: &[usize],
    reduced: &[Reduced],
    core: &ArrayD<f64>,
) -> Result<Vec<f64>> {
    let cpu = Cpu::<f64>::new();
    let cells = if !diagonal {
        let parts = Part::upload_all(&cpu, modes, reduced)?;
        expand_block(&cpu, Block::from_ndarray(core), &state::factors(&parts))?
    } else {
        // As a matrix, the array is L·Rᵀ for two Khatri-Rao products. Split where they are small.
        let matrices = state::weighted_matrices(&cpu, reduced, core.view())?;
        let rows = |split: usize| {
            shape[..split].iter().product::<usize>() + shape[split..].iter().product::<usize>()
        };
        let split = (1..shape.len()).min_by_key(|&split| rows(split)).unwrap_or(1);
        let matrices: Vec<_> = matrices.iter().collect();
        cpu.gram(&cpu.khatri_rao(&matrices[..split])?, &cpu.khatri_rao(&matrices[split..])?, 0)?
    };
    cells.into_vec()
}

/// A model by axis, to compare with the data.
#[derive(Serialize, Deserialize)]
pub struct Fitted {
    modes: Vec<Mode>,
    diagonal: bool,
    reduced: Vec<Reduced>,
    core: ArrayD<f64>,
}

impl Fitted {
    pub fn new(spec: &Spec, reduced: Vec<Reduced>, core: ArrayD<f64>) -> Self {
        Self { modes: spec.modes.clone(), diagonal: spec.is_diagonal(), reduced, core }
    }

    /// The model of a box of the data.
    pub fn within(&self, region: &Region) -> Self {
        let own = self.reduced.iter().enumerate().map(|(axis, reduced)| match reduced {
            Reduced::Components(factor) => {
                Reduced::Components(factor.slice(s![region.range(axis), ..]).to_owned())
            }
            Reduced::Partition(labels) => Reduced::Partition(labels[region.range(axis)].to_vec()),
            Reduced::Full if self.diagonal => {
                Reduced::Partition(region.range(axis).map(|i| i as u32).collect())
            }
            Reduced::Full => Reduced::Full,
        });
        let core = self.core.slice_each_axis(|axis| match self.modes[axis.axis.0] {
            Mode::Full if !self.diagonal => Slice::from(region.range(axis.axis.0)),
            _ => Slice::from(..),
        });
        Self { modes: self.modes.clone(), reduced: own.collect(), core: core.to_owned(), ..*self }
    }

    /// `Σ w (x − model)²` over the observed cells of each element of `axis`.
    pub fn misfits(&self, source: &Source<'_>, axis: usize) -> Result<Vec<f64>> {
        let linked = self.modes.iter().filter_map(|mode| mode.rank()).product::<usize>();
        let limit = BOX_CELLS.max(16 * linked.min(self.core.len()));
        let (whole, data) = (Region::whole(source.extents()), source.data());
        let boxes =
            if data.is_streamed() { whole.cut_in_runs(limit, 8) } else { whole.cut_thick(limit) };
        let weights = data.heaviest().map(|_| source.view(View::Weights));
        let of_box = |region: &Region| {
            let Self { modes, diagonal, reduced, core } = self.within(region);
            let mut gaps = cells(&modes, diagonal, &region.shape, &reduced, &core)?;
            for (gap, &cell) in gaps.iter_mut().zip(&*source.read::<f64>(region)) {
                *gap = if cell.is_nan() { 0.0 } else { cell - *gap };
            }
            if let Some(weights) = &weights {
                gaps.iter_mut()
                    .zip(&*weights.read::<f64>(region))
                    .for_each(|(gap, weight)| *gap *= weight.sqrt());
            }
            Array::from_block(&Cpu::<f64>::new(), Block::new(&region.shape, gaps)?).squares(axis)
        };
        let mut misfits = vec![0.0; source.extents()[axis]];
        let at_once = if data.is_streamed() { 16 } else { 256 };
        in_rounds(
            &boxes,
            at_once,
            |boxes| source.read_ahead(boxes),
            |boxes| {
                let terms: Vec<_> = boxes.par_iter().map(of_box).collect::<Result<_>>()?;
                for (region, terms) in boxes.iter().zip(terms) {
                    misfits[region.range(axis)]
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(sum, term)| *sum += term);
                }
                Ok(())
            },
        )?;
        data.check_files().and(Ok(misfits))
    }
}
