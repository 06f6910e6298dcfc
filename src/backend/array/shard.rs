//! An array whose slabs are arrays themselves, on other devices or in other processes.
//!
//! Only a pass's operands go to a shard, and only its result comes back. The large partial products
//! of a dimension tree stay with the shard, which sees from the operands which still hold.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::factor::Operand;
use super::pass::query;
use super::{Array, Cells, Partials, Pass, Slab, Sweeps};
use crate::Result;
use crate::backend::{Backend, Block};
use crate::data::Region;

/// Whoever holds the slabs. All operands and results are on the host.
pub trait Shards: Send + Sync {
    /// Runs each pass on the shard with its number, all at once.
    fn run(&self, passes: Vec<(usize, Pass<'_>)>) -> Result<Vec<Vec<Block<'static>>>>;
}

impl<'a> Array<'a> {
    /// An array of `shape` whose boxes are with `shards`. `host` adds up their results.
    pub(crate) fn sharded(
        host: &'a dyn Backend,
        shape: Vec<usize>,
        boxes: Vec<Region>,
        shards: impl Shards + 'a,
    ) -> Self {
        let slabs = boxes.into_iter().map(|region| Slab { region, cells: Cells::Elsewhere });
        Self { shards: Some(Box::new(shards)), ..Self::of_slabs(host, shape, slabs.collect()) }
    }

    pub(crate) fn is_sharded(&self) -> bool {
        self.shards.is_some()
    }
}

pub struct Shard<'a> {
    array: Array<'a>,
    /// The sweeps that the passes will come from, if they do.
    sweeps: Option<Sweeps>,
    /// The products so far, and the factors that they were made from.
    tree: Mutex<Option<(Partials, Vec<Operand<'static>>)>>,
}

impl<'a> Shard<'a> {
    pub fn new(array: Array<'a>, sweeps: Option<Sweeps>) -> Self {
        Self { array, sweeps, tree: Mutex::default() }
    }

    pub fn answer(&self, on_host: &Pass<'_>) -> Result<Vec<Block<'static>>> {
        let (array, backend) = (&self.array, self.array.backend);
        let pass = on_host.uploaded(backend)?;
        let result = match pass {
            _ if let Some(product) = self.through_tree(on_host, &pass)? => product,
            Pass::Mttkrp { mode, ref others } => {
                array.mttkrp(mode, &others.iter().collect::<Vec<_>>())?
            }
            Pass::Gram { mode } => array.gram(mode)?,
            Pass::Loss(_) => return Ok(vec![Block::new(&[1], vec![array.total(&pass)?])?]),
            Pass::NearestCentre { mode, ref lists, ref terms, margins } => {
                let nearest = array.nearest_centre(mode, query(lists, terms, margins))?;
                let counts: Vec<u32> = nearest.counts.iter().map(|&count| count as u32).collect();
                let counts = Block::from_indices(counts, array.shape[mode] + 1)?;
                let mut results = vec![nearest.labels.to_host(backend)?, counts];
                let lists = [vec![nearest.decrease], nearest.margins];
                for list in lists.into_iter().filter(|list| !list.is_empty()) {
                    results.push(Block::new(&[list.len()], list)?);
                }
                return Ok(results);
            }
            _ => array.sum(&pass)?,
        };
        Ok(vec![result.to_host(backend)?])
    }

    /// The result of a pass that is a step of the sweeps, if the tree gives it.
    fn through_tree(&self, on_host: &Pass<'_>, pass: &Pass<'_>) -> Result<Option<Block<'static>>> {
        let (Some(sweeps), Some((_, given)), Some((mode, factors))) =
            (&self.sweeps, on_host.as_update(), pass.as_update())
        else {
            return Ok(None);
        };
        let Some((axis, sweeps)) = sweeps.step_with(mode, &factors) else { return Ok(None) };
        let known = self.tree.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (mut tree, before) = known
            .filter(|(tree, _)| *tree.sweeps() == sweeps)
            .unwrap_or_else(|| (Partials::new(&self.array, sweeps), Vec::new()));
        let now = Operand::all(&given);
        for (other, _) in
            now.iter().zip(&before).enumerate().filter(|(_, (now, before))| now != before)
        {
            tree.forget(&self.array, other);
        }
        let product = tree.without(&self.array, axis, &factors)?;
        let now = now.into_iter().map(Operand::into_owned).collect::<Result<_>>()?;
        *self.tree.lock().unwrap_or_else(PoisonError::into_inner) = Some((tree, now));
        Ok(product)
    }
}

/// Shards in this process, each on a device of its own.
impl Shards for Vec<Shard<'_>> {
    fn run(&self, passes: Vec<(usize, Pass<'_>)>) -> Result<Vec<Vec<Block<'static>>>> {
        passes.par_iter().with_max_len(1).map(|(number, pass)| self[*number].answer(pass)).collect()
    }
}
