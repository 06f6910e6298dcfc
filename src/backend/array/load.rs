//! Cuts data into slabs, keeps those that there is room for, and streams the rest.

use serde::{Deserialize, Serialize};

use super::{Array, Cells, Room, Slab};
use crate::Result;
use crate::backend::{Backend, Block, Device, Kind};
use crate::data::{Real, Region, Source, Ticket, in_rounds};

/// Converted cells are kept on the host up to this size.
const RESIDENT_BYTES: usize = 16 << 20;
/// A slab that the host makes in each pass stays in the last-level cache.
const STREAMED_SLAB_BYTES: usize = 8 << 20;
/// One that crosses to a GPU in each pass is large enough to fill it.
const CROSSING_SLAB_BYTES: usize = 128 << 20;
/// The host converts one whole slab at a time for a GPU.
const CONVERTED_SLAB_BYTES: usize = 1 << 30;
/// A slab from a disk, or for a bus, comes in at most so many runs.
const RUNS: usize = 16;

/// What a fit keeps, as far as there is room, of data that its back end cannot read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// A copy on a GPU, and no large copy on the host.
    Lean,
    /// A copy in the back end's precision.
    Converted,
    /// Likewise, in slabs that can be unfolded.
    Contiguous,
    /// A copy in f16, or as a mask.
    Packed(Kind),
}

/// How to put data on a back end.
#[derive(Clone, Copy)]
pub struct Layout {
    pub storage: Storage,
    /// The most cells in a slab.
    pub limit: usize,
    /// Whether every pass shrinks all modes but one, so that a thin slab is no burden.
    pub may_be_thin: bool,
}

impl From<Storage> for Layout {
    fn from(storage: Storage) -> Self {
        Self { storage, limit: usize::MAX, may_be_thin: false }
    }
}

/// Where the slabs that do not stay come from.
#[derive(Clone)]
pub struct Stream<'a> {
    source: Source<'a>,
    /// The array's corner in the source.
    origin: Vec<usize>,
    /// Whether the cells are rounded as those that stay.
    halved: bool,
    /// The most slabs on their way at a time.
    pub at_once: usize,
}

impl Stream<'_> {
    fn locate(&self, slab: &Region) -> Region {
        let origin = slab.origin.iter().zip(&self.origin).map(|(own, first)| own + first);
        Region { origin: origin.collect(), shape: slab.shape.clone() }
    }

    pub fn read_ahead<'r>(&self, slabs: impl Iterator<Item = &'r Region>) -> Vec<Ticket> {
        self.source.read_ahead(&slabs.map(|slab| self.locate(slab)).collect::<Vec<_>>())
    }

    /// The cells of a slab, in `room` unless they can be read in place.
    pub fn read<'r>(
        &'r self,
        real: Kind,
        slab: &Region,
        room: &'r mut Vec<f64>,
    ) -> Result<Block<'r>> {
        let region = self.locate(slab);
        let block = match real {
            Kind::F64 => read_into::<f64>(&self.source, &region, room),
            _ => read_into::<f32>(&self.source, &region, room),
        }?;
        if self.halved { block.converted(Kind::F16) } else { Ok(block) }
    }

    pub fn check(&self) -> Result<()> {
        self.source.data().check_files()
    }
}

impl<'a> Array<'a> {
    /// Puts all the data on a back end, by axis, however much memory that takes.
    pub(crate) fn load(
        backend: &'a dyn Backend,
        source: &Source<'a>,
        layout: Layout,
    ) -> Result<Self> {
        Self::load_box(backend, source, Region::whole(source.extents()), layout, &Room::unlimited())
    }

    /// Puts a box of the data on a back end, within its `room`. A sparse array is taken whole.
    pub(crate) fn load_box(
        backend: &'a dyn Backend,
        source: &Source<'a>,
        whole: Region,
        Layout { storage, limit, may_be_thin }: Layout,
        room: &Room,
    ) -> Result<Self> {
        if source.data().sparse().is_some() {
            return Self::of_sparse_source(backend, source);
        }
        let (real, on_gpu) = (backend.real(), backend.device() == Device::Gpu);
        let (bytes, limit) = (real.bytes(), limit.min(backend.block_limit()));
        let stored = if let Storage::Packed(kind) = storage { kind } else { real };
        let native = match real {
            Kind::F64 => source.native::<f64>().is_some(),
            _ => source.native::<f32>().is_some(),
        };
        let in_place = native && !on_gpu && stored == real;
        let small = source.data().cell_count() * bytes <= RESIDENT_BYTES;
        let copied = !in_place && (on_gpu || small || storage != Storage::Lean);
        let needed = stored.bytes_for(whole.cells());
        let lease = room.lease(if copied { needed } else { 0 });
        let all_stay = in_place || lease.bytes == needed;

        // A slab from a file is also held as it was fetched, beside the next.
        let stored_bytes = source.data().cell_bytes() + source.data().heaviest().map_or(0, |_| 8);
        let passing_cells =
            room.passing / (bytes + if source.data().is_streamed() { 2 * stored_bytes } else { 0 });
        let passing = |most: usize| limit.min(most / bytes).min(passing_cells / 2).max(1);
        let regions = if storage == Storage::Contiguous || (all_stay && !on_gpu && stored == real) {
            whole.cut_contiguous(limit)
        } else if all_stay && on_gpu {
            whole.cut_thick(if native && stored == real {
                limit
            } else {
                passing(CONVERTED_SLAB_BYTES)
            })
        } else if on_gpu || source.data().is_streamed() {
            let limit = passing(if on_gpu { CROSSING_SLAB_BYTES } else { STREAMED_SLAB_BYTES });
            let slices = whole.cut_contiguous(limit);
            let long_modes = slices[0].shape.iter().filter(|&&size| size >= 2 * RUNS).count();
            if may_be_thin && long_modes >= 2 { slices } else { whole.cut_in_runs(limit, RUNS) }
        } else {
            whole.cut_thick(passing(STREAMED_SLAB_BYTES))
        };

        let at_once = if on_gpu { 1 } else { (passing_cells / regions[0].cells()).max(1) };
        let sizes = regions.iter().scan(0, |sum, region| {
            *sum += stored.bytes_for(region.cells());
            Some(*sum)
        });
        let (staying, streamed) =
            regions.split_at(sizes.take_while(|&sum| all_stay || sum <= lease.bytes).count());
        let mut slabs = Vec::new();
        let fetch = |round: &[Region]| if all_stay { Vec::new() } else { source.read_ahead(round) };
        in_rounds(staying, 1, fetch, |round| {
            let cells = match read(stored, source, &round[0])? {
                block if stored != real && !on_gpu => Cells::Packed(block),
                block => Cells::Resident(backend.upload(block)?),
            };
            slabs.push(Slab { region: round[0].within(&whole), cells });
            Ok(())
        })?;
        slabs.extend(
            streamed
                .iter()
                .map(|region| Slab { region: region.within(&whole), cells: Cells::Streamed }),
        );
        source.data().check_files()?;
        let stream = (!streamed.is_empty()).then(|| Stream {
            source: source.clone(),
            origin: whole.origin,
            halved: stored == Kind::F16,
            at_once,
        });
        Ok(Self { stream, _lease: Some(lease), ..Self::of_slabs(backend, whole.shape, slabs) })
    }

    /// The same array streamed in slabs that are whole in `mode`, unless it all stays.
    pub(super) fn streamed_across(&self, mode: usize) -> Option<Self> {
        let stream = Some(self.stream.clone()?);
        let regions = Region::whole(&self.shape).cut_across(mode, self.slabs[0].region.cells());
        let slabs = regions.into_iter().map(|region| Slab { region, cells: Cells::Streamed });
        Some(Self { stream, ..Self::of_slabs(self.backend, self.shape.clone(), slabs.collect()) })
    }

    /// The share of the cells that are read again from the source in every pass.
    pub(crate) fn streamed_share(&self) -> f64 {
        let streamed = self.slabs.iter().filter(|slab| matches!(slab.cells, Cells::Streamed));
        streamed.map(|slab| slab.region.cells()).sum::<usize>() as f64 / self.cells() as f64
    }
}

pub fn read<'a>(stored: Kind, source: &Source<'a>, region: &Region) -> Result<Block<'a>> {
    match stored {
        Kind::F64 => Block::new(&region.shape, source.read::<f64>(region)),
        _ => Block::new(&region.shape, source.read::<f32>(region))?.converted(stored),
    }
}

/// `room` serves one slab after another.
fn read_into<'r, T: Real>(
    source: &Source<'r>,
    region: &Region,
    room: &'r mut Vec<f64>,
) -> Result<Block<'r>> {
    if let Some(cells) = source.in_place::<T>(region) {
        return Block::new(&region.shape, cells);
    }
    let words = (region.cells() * size_of::<T>()).div_ceil(size_of::<f64>());
    if room.len() < words {
        *room = crate::memory::zeros(words);
    }
    let cells = &mut bytemuck::cast_slice_mut::<f64, T>(room)[..region.cells()];
    source.read_into(region, cells);
    Block::new(&region.shape, &*cells)
}
