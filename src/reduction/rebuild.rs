//! A model's cells on the host: all of them, or a box at a time to compare with the data.

use ndarray::{ArrayD, CowArray, IxDyn, Slice, aview1, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::state::{self, Part};
use super::{Mode, Reduced, Spec};
use crate::backend::{Array, Backend, Block, Cpu, expand_block};
use crate::data::{Region, Source, Sparse, View, in_rounds};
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

/// A model's cells one by one.
pub struct Cellwise<'a> {
    diagonal: bool,
    reduced: &'a [Reduced],
    core: CowArray<'a, f64, IxDyn>,
}

impl<'a> Cellwise<'a> {
    pub fn new(diagonal: bool, reduced: &'a [Reduced], core: &'a ArrayD<f64>) -> Self {
        Self { diagonal, reduced, core: core.as_standard_layout() }
    }

    pub fn at(&self, index: &[u32]) -> f64 {
        let core = self.core.as_slice().expect("it is in C order");
        if !self.diagonal {
            return Self::within(self.reduced, index, core, self.core.shape());
        }
        let entry = |r: usize, (reduced, &i): (&Reduced, &u32)| match reduced {
            Reduced::Components(factor) => factor[[i as usize, r]],
            Reduced::Partition(labels) => f64::from(labels[i as usize] as usize == r),
            Reduced::Full => f64::from(i as usize == r),
        };
        let rows = || self.reduced.iter().zip(index);
        let terms = core.iter().enumerate();
        terms.map(|(r, &weight)| rows().fold(weight, |term, row| term * entry(r, row))).sum()
    }

    /// The sum over a free `core` of these `sizes`, one mode after another.
    fn within(reduced: &[Reduced], index: &[u32], core: &[f64], sizes: &[usize]) -> f64 {
        let ([own, reduced @ ..], [i, index @ ..]) = (reduced, index) else { return core[0] };
        let mut slices = core.chunks_exact(core.len() / sizes[0]);
        let rest = |slice| Self::within(reduced, index, slice, &sizes[1..]);
        match own {
            Reduced::Components(factor) if reduced.is_empty() => {
                factor.row(*i as usize).dot(&aview1(core))
            }
            Reduced::Components(factor) => {
                factor.row(*i as usize).iter().zip(slices).map(|(a, slice)| a * rest(slice)).sum()
            }
            Reduced::Partition(labels) => {
                slices.nth(labels[*i as usize] as usize).map_or(0.0, rest)
            }
            Reduced::Full => slices.nth(*i as usize).map_or(0.0, rest),
        }
    }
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

    /// The unlisted cells are missing.
    fn sparse_misfits(&self, sparse: &Sparse, axis: usize) -> Vec<f64> {
        let model = Cellwise::new(self.diagonal, &self.reduced, &self.core);
        let gaps =
            sparse.map(|index, cell| if cell.is_nan() { 0.0 } else { cell - model.at(index) });
        sparse.with_values(gaps).sums(axis, |gap| gap * gap)
    }

    /// `Σ w (x − model)²` over the observed cells of each element of `axis`.
    pub fn misfits(&self, source: &Source<'_>, axis: usize) -> Result<Vec<f64>> {
        if let Some(sparse) = source.sparse() {
            return Ok(self.sparse_misfits(&sparse, axis));
        }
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
