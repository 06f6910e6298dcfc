//! An array of any size as a list of slabs, and the passes that run kernels over them.
//!
//! A pass runs its kernels on each slab while that slab is resident. Its result is a sum over the
//! slabs or a stack of their rows, so no kernel needs to know that the array is cut.

mod compress;
mod contract;
mod elements;
mod factor;
mod load;
mod pass;
mod residual;
mod room;
mod shard;
mod sparse;
mod tree;

use ndarray::{ArrayD, ArrayView, Dimension, Slice};
use rayon::prelude::*;

pub use elements::Nearest;
pub(super) use elements::nearest_from_products;
pub use factor::Factor;
pub(crate) use factor::{columns_of, compress_block, concatenate, expand_block};
use load::Stream;
pub(crate) use load::{Layout, Storage};
pub(crate) use pass::Pass;
pub use residual::Decomposition;
use room::Lease;
pub(crate) use room::Room;
pub(crate) use shard::{Shard, Shards};
pub(crate) use tree::{Partials, Sweeps};

use super::{Backend, Block, Device, Kind, block};
use crate::Result;
use crate::data::{Data, Element, Region, Source, cell_count, in_rounds};

/// A dense or sparse array on a back end. It may be larger than any block of that back end.
///
/// Factors and results other than those of [`unfold`](Self::unfold) and
/// [`khatri_rao`](Self::khatri_rao) must each fit one block.
pub struct Array<'a> {
    backend: &'a dyn Backend,
    shape: Vec<usize>,
    slabs: Vec<Slab<'a>>,
    stream: Option<Stream<'a>>,
    /// Other devices or processes, which hold a slab each.
    shards: Option<Box<dyn Shards + 'a>>,
    /// The entries of a sparse array, which has no boxes.
    listed: Option<sparse::Listed<'a>>,
    _lease: Option<Lease>,
}

/// A box of the array.
struct Slab<'a> {
    region: Region,
    cells: Cells<'a>,
}

enum Cells<'a> {
    Resident(Block<'a>),
    /// In f16 or as a mask on the host, and widened for each pass.
    Packed(Block<'a>),
    /// Read, centred, scaled, converted and uploaded for each pass.
    Streamed,
    /// With one of the shards.
    Elsewhere,
}

impl<'a> Array<'a> {
    fn of_slabs(backend: &'a dyn Backend, shape: Vec<usize>, slabs: Vec<Slab<'a>>) -> Self {
        Self { backend, shape, slabs, stream: None, shards: None, listed: None, _lease: None }
    }

    /// Puts an array on a back end. On the host, a view in C order and in the back end's
    /// precision is borrowed.
    pub fn new<E: Element, D: Dimension>(
        backend: &'a dyn Backend,
        view: ArrayView<'a, E, D>,
    ) -> Result<Self> {
        Self::with_slab_limit(backend, view, usize::MAX)
    }

    /// As [`new`](Self::new), with at most `limit` cells in a slab.
    pub fn with_slab_limit<E: Element, D: Dimension>(
        backend: &'a dyn Backend,
        view: ArrayView<'a, E, D>,
        limit: usize,
    ) -> Result<Self> {
        block::checked_cells(view.shape())?;
        let (shape, cells) = (view.shape().to_vec(), view.to_slice());
        let data = Data::in_order(view.into_dyn(), (0..shape.len()).collect());
        let source = Source::new(&data);
        let limit = limit.clamp(1, backend.block_limit());
        let slab = |region: Region| {
            let start = region.offset(0, &shape);
            let borrowed = cells.and_then(|cells| {
                Block::borrowing(&region.shape, &cells[start..][..region.cells()])
            });
            let block = borrowed
                .map_or_else(|| load::read(backend.real(), &source, &region)?.into_owned(), Ok)?;
            Ok(Slab { region, cells: Cells::Resident(backend.upload(block)?) })
        };
        let slabs = Region::whole(&shape)
            .cut_contiguous(limit)
            .into_iter()
            .map(slab)
            .collect::<Result<_>>()?;
        Ok(Self::of_slabs(backend, shape, slabs))
    }

    /// A block of this back end as an array of one slab.
    pub fn from_block(backend: &'a dyn Backend, block: Block<'a>) -> Self {
        let (shape, region) = (block.shape().to_vec(), Region::whole(block.shape()));
        Self::of_slabs(backend, shape, vec![Slab { region, cells: Cells::Resident(block) }])
    }

    /// The back end that holds the array.
    pub fn backend(&self) -> &'a dyn Backend {
        self.backend
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of cells, or `usize::MAX` if they are more.
    pub fn cells(&self) -> usize {
        cell_count(&self.shape)
    }

    /// The number of pieces that the array is held in.
    pub fn slab_count(&self) -> usize {
        self.slabs.len()
    }

    /// The cells on the host.
    pub fn to_ndarray(&self) -> Result<ArrayD<f64>> {
        if self.is_sharded() || self.is_sparse() {
            return self.backend.read(&self.gather(0, &Vec::from_iter(0..self.shape[0]))?);
        }
        let mut array = ArrayD::zeros(self.shape());
        let read = |_: &Region, block: &Block<'_>| self.backend.read(block);
        self.each_slab(&|_| true, read, |slab, cells| {
            array.slice_each_axis_mut(|axis| Slice::from(slab.range(axis.axis.0))).assign(&cells);
            Ok(())
        })?;
        Ok(array)
    }

    /// The cells as one block on the host, without a copy if they are that already.
    pub fn into_host_block(mut self) -> Result<Block<'a>> {
        if self.as_block().is_some()
            && self.backend.device() != Device::Gpu
            && let Cells::Resident(block) = self.slabs.remove(0).cells
        {
            return Ok(block);
        }
        Block::from_ndarray(&self.to_ndarray()?).converted(self.backend.real())
    }

    /// The array's block, if it has just one and that stays resident.
    pub(crate) fn as_block(&self) -> Option<&Block<'a>> {
        match &self.slabs[..] {
            [Slab { cells: Cells::Resident(block), .. }] => Some(block),
            _ => None,
        }
    }

    /// The array with its masks as they are stored, for the kernel that reads their bits.
    fn masks_as_stored(&self) -> Option<Array<'_>> {
        let slabs = self.slabs.iter().map(|Slab { region, cells }| match cells {
            Cells::Packed(mask) if mask.kind() == Kind::Mask => {
                Some(Slab { region: region.clone(), cells: Cells::Resident(mask.view()) })
            }
            _ => None,
        });
        let slabs = slabs.collect::<Option<_>>().filter(|_| !self.is_sparse())?;
        Some(Array::of_slabs(self.backend, self.shape.clone(), slabs))
    }

    /// Runs `kernels` on a slab, which is made in `room` if it is not resident.
    fn visit<T>(
        &self,
        slab: &Slab<'_>,
        room: &mut Vec<f64>,
        kernels: impl FnOnce(&Block<'_>) -> Result<T>,
    ) -> Result<T> {
        match (&slab.cells, &self.stream) {
            (Cells::Resident(block), _) => kernels(block),
            (Cells::Packed(block), _) => kernels(&self.backend.upload(block.view())?),
            (Cells::Streamed, Some(stream)) => {
                let block = stream.read(self.backend.real(), &slab.region, room)?;
                let result = kernels(&self.backend.upload(block)?)?;
                // The device works on this slab while the host makes the next.
                self.backend.flush().and(Ok(result))
            }
            _ => unreachable!("a shard is sent a pass, and is never visited"),
        }
    }

    /// Runs `kernels` on every slab that is `wanted`, and hands the results to `collect` in order.
    ///
    /// A slab that is made for the pass is too small for many threads, so each takes its own, as
    /// long as those add up to a sixteenth of the array.
    fn each_slab<T: Send>(
        &self,
        wanted: &dyn Fn(&Region) -> bool,
        kernels: impl Fn(&Region, &Block<'_>) -> Result<T> + Sync,
        mut collect: impl FnMut(&Region, T) -> Result<()>,
    ) -> Result<()> {
        if self.is_sparse() {
            return Err(sparse::dense_only());
        }
        let most = self.stream.as_ref().map_or(usize::MAX, |stream| stream.at_once);
        let at_once = match self.slabs[self.slabs.len() - 1].cells {
            Cells::Resident(_) => 1,
            _ => (self.slabs.len() / 16).clamp(1, rayon::current_num_threads().min(most)),
        };
        let slabs: Vec<_> = self.slabs.iter().filter(|slab| wanted(&slab.region)).collect();
        let mut rooms = vec![Vec::new(); at_once];
        let fetch = |round: &[&Slab<'_>]| {
            let streamed = round.iter().filter(|slab| matches!(slab.cells, Cells::Streamed));
            self.stream
                .as_ref()
                .map_or(Vec::new(), |stream| stream.read_ahead(streamed.map(|slab| &slab.region)))
        };
        in_rounds(&slabs, at_once, fetch, |round| {
            let visits = round.par_iter().zip(&mut rooms).with_max_len(1);
            let results: Vec<_> = visits
                .map(|(slab, room)| self.visit(slab, room, |block| kernels(&slab.region, block)))
                .collect();
            round.iter().zip(results).try_for_each(|(slab, result)| collect(&slab.region, result?))
        })?;
        self.stream.iter().try_for_each(Stream::check)
    }

    /// Runs a pass, and hands `collect` each slab's results with their corner in the whole.
    fn run(
        &self,
        pass: &Pass<'_>,
        mut collect: impl FnMut(Vec<usize>, Vec<Block<'static>>) -> Result<()>,
    ) -> Result<()> {
        let mut collect = |slab: &Region, results| collect(pass.place(slab).origin, results);
        let within = |slab: &Region| pass.within(self.backend, slab);
        let Some(shards) = &self.shards else {
            let kernels = |slab: &Region, x: &Block<'_>| within(slab)?.on_block(self.backend, x);
            return self.each_slab(&|slab| pass.touches(slab), kernels, collect);
        };
        let slabs = self.slabs.iter().map(|slab| &slab.region).enumerate();
        let slabs: Vec<_> = slabs.filter(|(_, slab)| pass.touches(slab)).collect();
        let passes = slabs.iter().map(|&(number, slab)| Ok((number, within(slab)?)));
        let answers = shards.run(passes.collect::<Result<_>>()?)?;
        slabs.iter().zip(answers).try_for_each(|((_, slab), results)| collect(slab, results))
    }

    /// Each slab's results, with their corner.
    fn list(&self, pass: &Pass<'_>) -> Result<Vec<(Vec<usize>, Vec<Block<'static>>)>> {
        let mut list = Vec::new();
        self.run(pass, |corner, results| {
            list.push((corner, results));
            Ok(())
        })?;
        Ok(list)
    }

    /// The sum of the slabs' terms.
    fn sum(&self, pass: &Pass<'_>) -> Result<Block<'static>> {
        if let Some(listed) = &self.listed {
            return listed.answer(pass);
        } else if let Some(block) = self.as_block() {
            return Ok(pass.on_block(self.backend, block)?.remove(0));
        }
        let shape = pass.place(&Region::whole(&self.shape)).shape;
        let mut total = Total::new(self.backend, &shape);
        self.run(pass, |corner, mut terms| total.add(&corner, terms.remove(0)))?;
        total.finish()
    }
}

/// A result that is put together from boxes. A first box that fills it is kept without a copy.
struct Total<'a> {
    backend: &'a dyn Backend,
    shape: &'a [usize],
    block: Option<Block<'static>>,
}

impl<'a> Total<'a> {
    fn new(backend: &'a dyn Backend, shape: &'a [usize]) -> Self {
        Self { backend, shape, block: None }
    }

    fn add(&mut self, corner: &[usize], term: Block<'static>) -> Result<()> {
        let total = match &mut self.block {
            Some(total) => total,
            empty if term.shape() == self.shape => {
                *empty = Some(term);
                return Ok(());
            }
            empty => empty.insert(self.backend.zeros(term.kind(), self.shape)?),
        };
        self.backend.accumulate(total, corner, &term, &vec![0; corner.len()], term.shape())
    }

    fn finish(self) -> Result<Block<'static>> {
        self.block.map_or_else(|| self.backend.zeros(self.backend.real(), self.shape), Ok)
    }
}
