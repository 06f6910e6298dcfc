//! A model's cells on the host: all of them, or a box at a time to compare with the data.

use ndarray::{ArrayD, Slice, s};
use rayon::prelude::*;

use super::state::{self, Part};
use super::{Mode, Reduced, Spec};
use crate::backend::{Array, Backend, Block, Cpu, expand_block};
use crate::data::{Region, Source, View};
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
    let cpu = Cpu::<f64>::new();
    let cells = if !spec.is_diagonal() {
        let parts = Part::upload_all(&cpu, &spec.modes, reduced)?;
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
    Ok(ArrayD::from_shape_vec(shape, cells.into_vec()?).expect("the factors have these sizes"))
}

/// `Σ w (x − model)²` over the observed cells of each element of `axis`.
pub fn weighted_misfits(
    source: &Source<'_>,
    spec: &Spec,
    reduced: &[Reduced],
    core: &ArrayD<f64>,
    axis: usize,
) -> Result<Vec<f64>> {
    let boxes = Region::whole(source.extents()).cut_thick(BOX_CELLS.max(16 * core.len()));
    let weights = source.data().heaviest().map(|_| source.view(View::Weights));
    let of_box = |region: &Region| {
        let rows = |axis: usize| region.origin[axis]..region.origin[axis] + region.shape[axis];
        let own = reduced.iter().enumerate().map(|(axis, reduced)| match reduced {
            Reduced::Components(factor) => {
                Reduced::Components(factor.slice(s![rows(axis), ..]).to_owned())
            }
            Reduced::Partition(labels) => Reduced::Partition(labels[rows(axis)].to_vec()),
            Reduced::Full if spec.is_diagonal() => {
                Reduced::Partition(rows(axis).map(|i| i as u32).collect())
            }
            Reduced::Full => Reduced::Full,
        });
        let core = core.slice_each_axis(|axis| match spec.modes[axis.axis.0] {
            Mode::Full if !spec.is_diagonal() => Slice::from(rows(axis.axis.0)),
            _ => Slice::from(..),
        });
        let fitted = rebuild(spec, &region.shape, &own.collect::<Vec<_>>(), &core.to_owned())?;
        let mut gaps = fitted.into_raw_vec_and_offset().0;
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
    for boxes in boxes.chunks(256) {
        let terms: Vec<_> = boxes.par_iter().map(of_box).collect::<Result<_>>()?;
        for (region, terms) in boxes.iter().zip(terms) {
            misfits[region.origin[axis]..]
                .iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term);
        }
    }
    Ok(misfits)
}
