//! A pass over an array as a value: its operands, their share for one slab, and its kernels.
//!
//! So a slab can be anywhere. What is sent to another device or process is the pass within it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::factor::{Operand, box_of, compress_block, factors_of, rows_of};
use super::residual::Model;
use super::{Factor, contract};
use crate::Result;
use crate::backend::{Assignment, Backend, Block, Bounds, Query, check};
use crate::data::Region;

/// The methods of [`Array`](super::Array) with these names describe each.
#[derive(Serialize, Deserialize)]
pub enum Pass<'a> {
    Compress(Vec<Operand<'a>>),
    MovedSums {
        mode: usize,
        labels: [Block<'a>; 2],
    },
    Mttkrp {
        mode: usize,
        others: Vec<Block<'a>>,
    },
    PartialMttkrp {
        modes: Range<usize>,
        factors: Vec<Block<'a>>,
    },
    GramWith {
        mode: usize,
        y: Block<'a>,
    },
    Gram {
        mode: usize,
    },
    Gather {
        mode: usize,
        elements: Vec<usize>,
    },
    Loss(Model<'a>),
    Residual {
        mode: usize,
        model: Model<'a>,
    },
    /// `lists` have an entry per element: the labels, and any squares and slack. `terms` are the
    /// centres, the biases and any drifts.
    NearestCentre {
        mode: usize,
        lists: Vec<Block<'a>>,
        terms: Vec<Block<'a>>,
        margins: bool,
    },
}

/// Makes a new operand from an old one, given the mode that it has a row for each element of.
pub(super) type Change<'c, 'b> = &'c dyn Fn(&'b Block<'b>, Option<usize>) -> Result<Block<'b>>;

impl Pass<'_> {
    fn map<'b>(&'b self, change: Change<'_, 'b>) -> Result<Pass<'b>> {
        let each = |blocks: &'b [Block<'b>], mode: &dyn Fn(usize) -> Option<usize>| {
            blocks
                .iter()
                .enumerate()
                .map(|(n, block)| change(block, mode(n)))
                .collect::<Result<_>>()
        };
        Ok(match *self {
            Self::Compress(ref operands) => Pass::Compress(Operand::map_all(operands, change)?),
            Self::MovedSums { mode, labels: [ref from, ref to] } => Pass::MovedSums {
                mode,
                labels: [change(from, Some(mode))?, change(to, Some(mode))?],
            },
            Self::Mttkrp { mode, ref others } => {
                Pass::Mttkrp { mode, others: each(others, &|n| Some(n + usize::from(n >= mode)))? }
            }
            Self::PartialMttkrp { ref modes, ref factors } => Pass::PartialMttkrp {
                modes: modes.clone(),
                factors: each(factors, &|n| Some(modes.start + n))?,
            },
            Self::GramWith { mode, ref y } => Pass::GramWith { mode, y: change(y, None)? },
            Self::Gram { mode } => Pass::Gram { mode },
            Self::Gather { mode, ref elements } => {
                Pass::Gather { mode, elements: elements.clone() }
            }
            Self::Loss(ref model) => Pass::Loss(model.map(change)?),
            Self::Residual { mode, ref model } => {
                Pass::Residual { mode, model: model.map(change)? }
            }
            Self::NearestCentre { mode, ref lists, ref terms, margins } => Pass::NearestCentre {
                mode,
                lists: each(lists, &|_| Some(mode))?,
                terms: each(terms, &|_| None)?,
                margins,
            },
        })
    }

    /// This pass, whose operands are on the host, on a back end.
    pub fn uploaded(&self, backend: &dyn Backend) -> Result<Pass<'_>> {
        self.map(&|block, _| backend.upload(block.view()))
    }

    /// Whether the slab adds anything, and so must be read.
    pub fn touches(&self, slab: &Region) -> bool {
        match self {
            Self::Gather { mode, .. } => self.place(slab).shape[*mode] > 0,
            Self::MovedSums { mode, labels: [from, to] } => match (from.indices(), to.indices()) {
                (Ok(from), Ok(to)) => from[slab.range(*mode)] != to[slab.range(*mode)],
                _ => true,
            },
            _ => true,
        }
    }

    /// The pass over an array that holds only the cells of `slab`.
    pub fn within(&self, backend: &dyn Backend, slab: &Region) -> Result<Pass<'_>> {
        let mut pass = self.map(&|block, mode| match mode {
            Some(mode) => rows_of(backend, block.view(), slab.range(mode)),
            None => Ok(block.view()),
        })?;
        match (&mut pass, self) {
            (Pass::GramWith { y: own, .. }, &Self::GramWith { mode, ref y }) => {
                *own = box_of(backend, y.view(), &slab.with_mode(mode, 0, y.shape()[mode]))?;
            }
            (Pass::Gather { mode, elements }, _) => {
                elements.retain(|element| slab.range(*mode).contains(element));
                elements.iter_mut().for_each(|element| *element -= slab.origin[*mode]);
            }
            (Pass::Loss(model) | Pass::Residual { model, .. }, _) => {
                model.cut_core(backend, slab)?
            }
            _ => {}
        }
        Ok(pass)
    }

    /// The box of the result that a box of the array adds to.
    pub fn place(&self, slab: &Region) -> Region {
        let columns = |rows: &Block<'_>| check::rows(rows.shape()[0], rows).unwrap_or(1);
        let matrix = |mode: usize, columns: usize| Region {
            origin: vec![slab.origin[mode], 0],
            shape: vec![slab.shape[mode], columns],
        };
        match *self {
            Self::Compress(ref operands) => {
                let reduced = operands.iter().enumerate();
                reduced.fold(slab.clone(), |place, (mode, operand)| match &operand.rows {
                    Some(rows) => place.with_mode(mode, 0, columns(rows)),
                    None => place,
                })
            }
            Self::MovedSums { mode, ref labels } => slab.with_mode(mode, 0, columns(&labels[1])),
            Self::Mttkrp { mode, ref others } => matrix(mode, others.first().map_or(1, columns)),
            Self::PartialMttkrp { ref modes, ref factors } => {
                let summed = modes.clone().fold(slab.clone(), |place, m| place.with_mode(m, 0, 1));
                summed.with_mode(modes.start, 0, columns(&factors[0]))
            }
            Self::GramWith { mode, ref y } => matrix(mode, y.shape()[mode]),
            Self::Gram { mode } => matrix(mode, slab.shape[mode]),
            Self::Gather { mode, ref elements } => {
                let Range { start, end } = slab.range(mode);
                let [first, end] = [start, end].map(|edge| elements.partition_point(|&i| i < edge));
                slab.with_mode(mode, first, end - first)
            }
            Self::Loss(_) => Region::whole(&[1]),
            Self::Residual { mode, .. } | Self::NearestCentre { mode, .. } => {
                Region { origin: vec![slab.origin[mode]], shape: vec![slab.shape[mode]] }
            }
        }
    }

    /// Runs the kernels on an array of one block.
    pub fn on_block(&self, backend: &dyn Backend, x: &Block<'_>) -> Result<Vec<Block<'static>>> {
        let result = match *self {
            Self::Compress(ref operands) => compress_block(backend, x, &factors_of(operands)),
            Self::MovedSums { mode, labels: [ref from, ref to] } => {
                backend.moved_sums(x, mode, from, to)
            }
            Self::Mttkrp { mode, ref others } => contract::mttkrp(backend, x, mode, others),
            Self::PartialMttkrp { ref modes, ref factors } => {
                let shape = self.place(&Region::whole(x.shape())).shape;
                Ok(contract::partial_mttkrp(backend, x, modes.clone(), factors)?.reshaped(shape))
            }
            Self::GramWith { mode, ref y } => backend.gram(x, y, mode),
            Self::Gram { mode } => contract::gram(backend, x, x, mode),
            Self::Gather { mode, ref elements } => {
                let elements: Vec<u32> = elements.iter().map(|&element| element as u32).collect();
                let elements = backend.upload(Block::from_indices(elements, x.shape()[mode])?)?;
                backend.gather(x, mode, &elements, None)
            }
            Self::Loss(ref model) => model.residual(backend, x, model.cheapest_mode()),
            Self::Residual { mode, ref model } => model.residual(backend, x, mode),
            Self::NearestCentre { mode, ref lists, ref terms, margins } => {
                let query = query(lists, terms, margins);
                return backend.nearest_centre(x, mode, query).map(Assignment::into_blocks);
            }
        };
        Ok(vec![result?])
    }

    /// For a pass that a dimension tree can serve, the mode that it leaves and each mode's factor.
    pub fn as_update(&self) -> Option<(Option<usize>, Vec<Factor<'_>>)> {
        match self {
            Self::Compress(operands) => Some((None, factors_of(operands))),
            Self::Mttkrp { mode, others } => {
                let mut factors: Vec<_> = others.iter().map(Factor::Matrix).collect();
                factors.insert(*mode, Factor::Identity);
                Some((Some(*mode), factors))
            }
            _ => None,
        }
    }
}

pub fn query<'a>(lists: &'a [Block<'a>], terms: &'a [Block<'a>], margins: bool) -> Query<'a> {
    let bounds = terms.get(2).map(|drifts| Bounds { squares: &lists[1], slack: &lists[2], drifts });
    Query { centres: &terms[0], biases: &terms[1], current: &lists[0], margins, bounds }
}

impl Assignment {
    /// The labels, the counts, the decrease, and any margins and slack.
    pub(super) fn into_blocks(self) -> Vec<Block<'static>> {
        let Self { labels, counts, decrease, margins, slack } = self;
        [labels, counts, decrease].into_iter().chain(margins).chain(slack).collect()
    }
}
