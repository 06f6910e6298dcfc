//! An array of any size as a list of slabs, and the passes that run kernels over them.
//!
//! A pass runs its kernels on each slab while that slab is resident. Its result is a sum over the
//! slabs or a stack of their rows, so no kernel needs to know that the array is cut.

mod compress;
mod contract;
mod elements;
mod factor;
mod residual;

use ndarray::{ArrayD, ArrayView, Dimension, Slice};
use rayon::prelude::*;

pub use elements::Nearest;
pub(super) use elements::nearest_from_products;
pub use factor::Factor;
pub(crate) use factor::{columns_of, compress_block, concatenate, expand_block};
pub use residual::Decomposition;

use super::{Backend, Block, Device, Kind, block};
use crate::Result;
use crate::data::{Dense, Element, Real, Region, Source};

/// Converted cells are kept on the host up to this size.
const RESIDENT_BYTES: usize = 16 << 20;
/// A larger array is converted again in each pass, in slabs that stay in the last-level cache.
const STREAMED_SLAB_BYTES: usize = 8 << 20;
/// The host converts one whole slab at a time for a GPU.
const CONVERTED_SLAB_BYTES: usize = 1 << 30;

/// A dense array on a back end. It may be larger than any block of that back end.
///
/// Factors and results other than those of [`unfold`](Self::unfold) and
/// [`khatri_rao`](Self::khatri_rao) must each fit one block.
pub struct Array<'a> {
    backend: &'a dyn Backend,
    shape: Vec<usize>,
    slabs: Vec<Slab<'a>>,
}

/// A box of the array.
struct Slab<'a> {
    region: Region,
    cells: Cells<'a>,
}

/// What a fit keeps of data that its back end cannot read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// A copy on a GPU, and no large copy on the host.
    Lean,
    /// A copy in the back end's precision.
    Converted,
    /// Likewise, in slabs that can be unfolded.
    Contiguous,
    /// A copy in f16, or as a mask.
    Packed(Kind),
}

enum Cells<'a> {
    Resident(Block<'a>),
    /// In f16 or as a mask on the host, and widened for each pass.
    Packed(Block<'a>),
    /// Read, centred, scaled and converted for each pass, from this box of the source.
    Streamed(Source<'a>, Region),
}

impl<'a> Array<'a> {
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
        let data = Dense::in_order(view.into_dyn(), (0..shape.len()).collect());
        let source = Source::new(&data);
        let limit = limit.clamp(1, backend.block_limit());
        let slab = |region: Region| {
            let start = region.offset(0, &shape);
            let borrowed = cells.and_then(|cells| {
                Block::borrowing(&region.shape, &cells[start..][..region.cells()])
            });
            let block =
                borrowed.map_or_else(|| read(backend, &source, &region)?.into_owned(), Ok)?;
            Ok(Slab { region, cells: Cells::Resident(backend.upload(block)?) })
        };
        let slabs = Region::whole(&shape)
            .cut_contiguous(limit)
            .into_iter()
            .map(slab)
            .collect::<Result<_>>()?;
        Ok(Self { backend, shape, slabs })
    }

    /// Puts data on a back end, by axis, in slabs of at most `limit` cells.
    pub(crate) fn load(
        backend: &'a dyn Backend,
        source: &Source<'a>,
        limit: usize,
        storage: Storage,
    ) -> Result<Self> {
        Self::load_box(backend, source, Region::whole(source.extents()), limit, storage)
    }

    /// As [`load`](Self::load), for a box of the data.
    pub(crate) fn load_box(
        backend: &'a dyn Backend,
        source: &Source<'a>,
        whole: Region,
        limit: usize,
        storage: Storage,
    ) -> Result<Self> {
        let bytes = backend.real().bytes();
        let native = match backend.real() {
            Kind::F64 => source.native::<f64>().is_some(),
            _ => source.native::<f32>().is_some(),
        };
        let on_gpu = backend.device() == Device::Gpu;
        let kept = native
            || matches!(storage, Storage::Converted | Storage::Contiguous)
            || source.data().cell_count() * bytes <= RESIDENT_BYTES;
        let regions = if storage == Storage::Contiguous {
            whole.cut_contiguous(limit.min(backend.block_limit()))
        } else if on_gpu {
            let converted = if native { usize::MAX } else { CONVERTED_SLAB_BYTES / bytes };
            whole.cut_thick(limit.min(backend.block_limit()).min(converted))
        } else if kept && !matches!(storage, Storage::Packed(_)) {
            whole.cut_contiguous(limit)
        } else {
            whole.cut_thick(limit.min(STREAMED_SLAB_BYTES / bytes))
        };
        let slab = |mut region: Region| {
            let cells = match storage {
                Storage::Packed(kind) => {
                    let block = Block::new(&region.shape, source.read::<f32>(&region))?;
                    let block = block.converted(kind)?;
                    if on_gpu {
                        Cells::Resident(backend.upload(block)?)
                    } else {
                        Cells::Packed(block)
                    }
                }
                _ if kept || on_gpu => {
                    Cells::Resident(backend.upload(read(backend, source, &region)?)?)
                }
                _ => Cells::Streamed(source.clone(), region.clone()),
            };
            region.origin.iter_mut().zip(&whole.origin).for_each(|(own, first)| *own -= first);
            Ok(Slab { region, cells })
        };
        let slabs = regions.into_iter().map(slab).collect::<Result<_>>()?;
        Ok(Self { backend, shape: whole.shape, slabs })
    }

    /// A block of this back end as an array of one slab.
    pub fn from_block(backend: &'a dyn Backend, block: Block<'a>) -> Self {
        let (shape, region) = (block.shape().to_vec(), Region::whole(block.shape()));
        Self { backend, shape, slabs: vec![Slab { region, cells: Cells::Resident(block) }] }
    }

    /// The back end that holds the array.
    pub fn backend(&self) -> &'a dyn Backend {
        self.backend
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of pieces that the array is held in.
    pub fn slab_count(&self) -> usize {
        self.slabs.len()
    }

    /// The shape of the largest slab.
    pub(crate) fn slab_shape(&self) -> &[usize] {
        &self.slabs[0].region.shape
    }

    /// The cells on the host.
    pub fn to_ndarray(&self) -> Result<ArrayD<f64>> {
        let mut array = ArrayD::zeros(self.shape());
        let read = |_: &Region, block: &Block<'_>| self.backend.read(block);
        self.each_slab(read, |Region { origin, shape }, cells| {
            let range = |mode: usize| Slice::from(origin[mode]..origin[mode] + shape[mode]);
            array.slice_each_axis_mut(|axis| range(axis.axis.0)).assign(&cells);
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
        let slabs = slabs.collect::<Option<_>>()?;
        Some(Array { backend: self.backend, shape: self.shape.clone(), slabs })
    }

    /// Runs `kernels` on a slab, which is made in `room` if it is not resident.
    fn visit<T>(
        &self,
        slab: &Slab<'_>,
        room: &mut Vec<f64>,
        kernels: impl FnOnce(&Block<'_>) -> Result<T>,
    ) -> Result<T> {
        match &slab.cells {
            Cells::Resident(block) => kernels(block),
            Cells::Packed(block) => kernels(&self.backend.upload(block.view())?),
            Cells::Streamed(source, region) if self.backend.real() == Kind::F64 => {
                kernels(&read_into::<f64>(source, region, room)?)
            }
            Cells::Streamed(source, region) => kernels(&read_into::<f32>(source, region, room)?),
        }
    }

    /// Runs `kernels` on every slab, and hands the results to `collect` in order.
    ///
    /// A slab that is made for the pass is too small for many threads, so each takes its own, as
    /// long as those add up to a sixteenth of the array.
    fn each_slab<T: Send>(
        &self,
        kernels: impl Fn(&Region, &Block<'_>) -> Result<T> + Sync,
        mut collect: impl FnMut(&Region, T) -> Result<()>,
    ) -> Result<()> {
        let at_once = match self.slabs[0].cells {
            Cells::Resident(_) => 1,
            _ => (self.slabs.len() / 16).clamp(1, rayon::current_num_threads()),
        };
        let mut rooms = vec![Vec::new(); at_once];
        for slabs in self.slabs.chunks(at_once) {
            let visits = slabs.par_iter().zip(&mut rooms).with_max_len(1);
            let results: Vec<_> = visits
                .map(|(slab, room)| self.visit(slab, room, |block| kernels(&slab.region, block)))
                .collect();
            slabs
                .iter()
                .zip(results)
                .try_for_each(|(slab, result)| collect(&slab.region, result?))?;
        }
        Ok(())
    }

    /// The result of `kernels` on each slab.
    fn map_slabs<T: Send>(
        &self,
        kernels: impl Fn(&Region, &Block<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        self.each_slab(kernels, |_, result| {
            results.push(result);
            Ok(())
        })?;
        Ok(results)
    }

    /// The sum of each slab's term, which comes with its corner in a result of `shape`.
    fn sum_over_slabs(
        &self,
        shape: &[usize],
        term: impl Fn(&Region, &Block<'_>) -> Result<(Vec<usize>, Block<'static>)> + Sync,
    ) -> Result<Block<'static>> {
        let mut total = Total::new(self.backend, shape);
        self.each_slab(term, |_, (corner, term)| total.add(&corner, term))?;
        Ok(total.finish())
    }
}

fn read<'a>(backend: &dyn Backend, source: &Source<'a>, region: &Region) -> Result<Block<'a>> {
    match backend.real() {
        Kind::F64 => Block::new(&region.shape, source.read::<f64>(region)),
        _ => Block::new(&region.shape, source.read::<f32>(region)),
    }
}

/// The cells of `region` in `room`, which serves one slab after another.
fn read_into<'r, T: Real>(
    source: &Source<'_>,
    region: &Region,
    room: &'r mut Vec<f64>,
) -> Result<Block<'r>> {
    let words = (region.cells() * size_of::<T>()).div_ceil(size_of::<f64>());
    if room.len() < words {
        *room = crate::memory::zeros(words);
    }
    let cells = &mut bytemuck::cast_slice_mut::<f64, T>(room)[..region.cells()];
    source.read_into(region, cells);
    Block::new(&region.shape, &*cells)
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

    fn finish(self) -> Block<'static> {
        self.block.expect("an array has at least one slab")
    }
}
