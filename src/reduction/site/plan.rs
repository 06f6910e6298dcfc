//! Works out before a fit how much memory it needs, and how much is left for the data.

use serde::{Deserialize, Serialize};

use crate::backend::{Backend, Gpu, Room};
use crate::data::{Data, Sparse};
use crate::reduction::{Mode, Settings, blockwise};
use crate::{Error, Result, memory};

/// Copies of the model that a fit holds at a time: in progress, being updated, and the best so far.
/// Constraints add their equations, and a partition its distances and bounds.
const COPIES: f64 = 5.0;
const BLOCKWISE_COPIES: f64 = 8.0;
/// Below this many bytes, the system is not asked how many are free.
const SMALL: usize = 32 << 20;
/// The most columns of starts side by side.
const COLUMNS: usize = 128;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// The bytes of the model and of what is as large, in f64.
    need: usize,
    /// Likewise with missing cells or weights.
    uneven_need: usize,
    /// The bytes of a sparse array's sorted copies, which are never streamed.
    listed: usize,
    /// The bytes that the host may spend beside those.
    host: usize,
    free: usize,
    mapped: usize,
    cap: Option<usize>,
    /// The least that is of use beside the need.
    least: usize,
    /// The share of the data that a first partial product can be.
    widest: f64,
    /// Whether a file is read in each pass instead of being mapped.
    pub streams: bool,
}

/// The power of √2 below `bytes`, so that a fit's bits do not follow each change in free memory.
fn steady(bytes: usize) -> usize {
    (((0.9 * bytes as f64).log2() * 2.0).floor() / 2.0).exp2() as usize
}

/// The cells that a fit holds however the data are cut.
fn model_cells(settings: &Settings, data: &Data<'_>, blockwise: bool) -> f64 {
    let shape = &data.shape();
    let (spec, cells) = (&settings.spec, shape.iter().map(|&size| size as f64).product::<f64>());
    let reduced = || {
        spec.modes
            .iter()
            .zip(shape)
            .filter_map(|(mode, &size)| Some((mode, mode.rank()? as f64, size as f64)))
    };
    let partitions = || reduced().filter(|(mode, ..)| mode.is_partition());
    let lists =
        partitions().map(|(_, clusters, size)| size * if blockwise { clusters } else { 1.0 });
    let model = (spec.parameter_cells(shape) + lists.sum::<f64>())
        * if blockwise { BLOCKWISE_COPIES } else { COPIES };
    // A free core's step holds the data compressed in all other modes, or else in this one.
    let core: f64 = spec.core_shape(shape).iter().map(|&size| size as f64).product();
    let points = reduced().map(|(_, rank, size)| (core / rank * size).min(cells / size * rank));
    let step = if spec.is_diagonal() { 0.0 } else { points.fold(0.0, f64::max) };
    let grand =
        partitions().map(|(.., size)| size).reduce(|a, b| a * b).map_or(0.0, |all| cells / all);
    let means: f64 = settings
        .center
        .iter()
        // Zeros are centred only in an array that is small.
        .filter(|_| !data.sparse().is_some_and(Sparse::is_complete))
        .filter_map(|&mode| shape.get(mode))
        .map(|&size| cells / size as f64)
        .sum();
    // A sparse array's steps keep to the budget, and its grand means are sparse.
    model + 3.0 * (means + if data.sparse().is_some() { 0.0 } else { step + grand })
}

impl Plan {
    /// Refuses a fit that no plan has room for. It will get weights if it is `weighted`, and so
    /// many `sharers` run on this machine at once.
    pub fn new(
        data: &Data<'_>,
        settings: &Settings,
        weighted: bool,
        (cap, sharers): (Option<usize>, usize),
    ) -> Result<Self> {
        let (shape, spec, cells) = (data.shape(), &settings.spec, data.bulk());
        let (bytes, blockwise) = (cells * data.cell_bytes(), !spec.is_unconstrained());
        let listed = data.sparse().map_or(0, Sparse::sorted_bytes);
        let uneven_need =
            (8.0 * (model_cells(settings, data, true)
                + blockwise::pair_cells(spec, &shape, listed == 0))) as usize;
        let need = if weighted {
            uneven_need
        } else {
            (8.0 * model_cells(settings, data, blockwise)) as usize
        };
        // With less, the list of slabs would take as much as a few of them.
        let least = (12_800.0 * bytes as f64).sqrt() as usize;
        let free = (uneven_need.saturating_add(bytes) > SMALL)
            .then(memory::available)
            .flatten()
            .unwrap_or(usize::MAX / 4);
        // The system takes back mapped pages when it must, but they count towards a cap.
        let mapped =
            if data.is_mapped() { bytes + if weighted { 8 * cells } else { 0 } } else { 0 };
        let streams = mapped > free.saturating_sub(need)
            || cap.is_some_and(|cap| cap.saturating_sub(need) < mapped / 2 * 3);
        let (free, mapped) = (free / sharers, if streams { 0 } else { mapped });
        let reduced = spec.modes.iter().zip(&shape).filter(|(mode, _)| **mode != Mode::Full);
        let starts = if spec.is_diagonal() { settings.starts.unwrap_or(COLUMNS) } else { 1 };
        let share = |(mode, &size): (&Mode, &usize)| {
            mode.rank().map_or(0, |rank| rank.saturating_mul(starts).min(COLUMNS).max(rank)) as f64
                / size as f64
        };
        let widest =
            if reduced.clone().count() > 1 { reduced.map(share).fold(0.0, f64::max) } else { 0.0 };
        Self { need, uneven_need, listed, host: 0, free, mapped, cap, least, widest, streams }
            .with_need(need)
    }

    pub fn is_sparse(&self) -> bool {
        self.listed > 0
    }

    /// The plan for data that turn out to have missing cells.
    pub fn uneven(self) -> Result<Self> {
        self.with_need(self.uneven_need)
    }

    fn with_need(self, need: usize) -> Result<Self> {
        let (needed, limit) = (
            need.saturating_add(self.least + self.listed),
            self.free.min(self.cap.unwrap_or(self.free)),
        );
        if needed > limit {
            let capped = limit < self.free;
            return Err(Error::MemoryLimit { needed: needed as u64, limit: limit as u64, capped });
        }
        let capped = self
            .cap
            .map_or(usize::MAX, |cap| (cap - need).saturating_sub(self.mapped + self.listed));
        Ok(Self {
            need,
            host: capped.min(steady(self.free - need - self.listed)).max(self.least),
            ..self
        })
    }

    /// The plan for a chunk that takes this `share` of a worker, which has so many bytes to spare.
    pub fn for_chunk(self, share: f64, spare: Option<usize>) -> Self {
        let part = |bytes: usize| ((bytes as f64 * share) as usize).max(self.least);
        let host = [spare.map(steady), self.cap].into_iter().flatten().min();
        Self { need: 0, host: host.map_or(usize::MAX / 4, part), cap: self.cap.map(part), ..self }
    }

    /// The room for so many `cells` on the host.
    pub fn on_host(&self, backend: &dyn Backend, cells: usize) -> Room {
        Room::new(backend, cells, self.host, self.widest)
    }

    /// The room for so many `cells` on a GPU, of which they may take this `share`.
    pub fn on_gpu(&self, gpu: &Gpu, cells: usize, share: f64) -> Result<Room> {
        let free = gpu
            .adapter()
            .memory()
            .map_or(usize::MAX / 4, |bytes| (steady(bytes) as f64 * share) as usize);
        let (limit, need) =
            (free.min(self.cap.unwrap_or(free)), self.need / 8 * gpu.real().bytes() + self.listed);
        if need + self.least > limit {
            let (needed, limit) = ((need + self.least) as u64, limit as u64);
            let [needed, limit] = [needed, limit].map(indicatif::HumanBytes);
            return Err(Error::Device(format!(
                "this fit needs at least {needed} on {}, which has {limit} for it; use --device cpu",
                gpu.name()
            )));
        }
        gpu.limit_to(limit);
        let mut room = Room::new(gpu, cells, limit - need, self.widest);
        // The host makes each slab that crosses.
        room.passing = room.passing.min(self.host / 4);
        Ok(room)
    }
}
