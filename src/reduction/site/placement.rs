//! Chooses the devices and the precision of a search.

use super::{Holders, Plan, Site};
use crate::Result;
use crate::backend::{self, Backend, Device, GPU_THRESHOLD_CELLS, Gpu, Kind, Precision};

/// Up to this many cells, `auto` computes in f64 throughout.
const SMALL_CELLS: usize = 1 << 21;
/// With so many cells on each, more GPUs repay the sums on the host.
const SHARED_CELLS: usize = 1 << 29;
/// What `auto` assumes, since it may not look at a clock: the bytes per second of a GPU's bus, of
/// one core and of all cores, and one core's operations per second in f32.
const BUS: f64 = 12e9;
const CORE_READING: f64 = 10e9;
const HOST_READING: f64 = 60e9;
const CORE_ARITHMETIC: f64 = 50e9;

/// What decides where a search runs.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub device: Device,
    /// The adapters that the user has named.
    pub gpus: &'a [usize],
    pub precision: Precision,
    pub plan: Plan,
    pub cells: usize,
    /// The columns of a pass.
    pub columns: usize,
    /// The cells are f64, and f32 sweeps on the CPU would not repay converting them.
    pub stays_in_f64: bool,
    /// The variation to be fitted is too small a part of the cells' size for f32.
    pub needs_f64: bool,
    /// Whether `auto` may begin on data in f16.
    pub may_halve: bool,
    /// Whether workers hold the data.
    pub in_chunks: bool,
    /// The number format that an earlier run of this search has had, and whether it was on f16.
    pub begun_in: Option<(Kind, bool)>,
}

impl Placement<'_> {
    /// For exact passes over so many `cells`: in f64, and on no GPU.
    pub fn exact(device: Device, plan: Plan, cells: usize, in_chunks: bool) -> Self {
        let device = if device == Device::Reference { device } else { Device::Cpu };
        let (precision, [stays_in_f64, needs_f64, may_halve]) = (Precision::F64, [false; 3]);
        Self {
            device,
            gpus: &[],
            precision,
            plan,
            cells,
            columns: 1,
            stays_in_f64,
            needs_f64,
            may_halve,
            in_chunks,
            begun_in: None,
        }
    }

    /// The site, and the reason if `auto` chose it.
    pub fn open(self) -> Result<(Site, Option<String>)> {
        let small = self.cells < GPU_THRESHOLD_CELLS;
        let reason = match self.device {
            Device::Gpu if !self.in_chunks => return Ok((self.on_gpus(self.gpu()?)?, None)),
            Device::Auto if self.in_chunks && !self.gpus.is_empty() => None,
            Device::Auto if !self.gpus.is_empty() => {
                return Ok((self.on_gpus(self.gpu()?)?, Some("it was named".into())));
            }
            Device::Auto if small => Some("the array is small".into()),
            // Most GPUs run f64 at a small fraction of their f32 speed.
            Device::Auto if self.real(false) == Kind::F64 => Some("the sweeps are in f64".into()),
            Device::Auto if !self.in_chunks => match self.gpu() {
                Ok(gpu) if !gpu.adapter().is_software() => match self.on_gpus(gpu) {
                    Ok(site) if !self.prefers_cpu(&site) => {
                        return Ok((site, Some("the array is large".into())));
                    }
                    _ => Some("too little of the array fits the GPU".into()),
                },
                _ => Some("no hardware GPU could be opened".into()),
            },
            _ => None,
        };
        let wide = match self.device {
            Device::Gpu => false,
            _ if !self.gpus.is_empty() => false,
            device => device == Device::Reference || self.stays_in_f64 || self.cells <= SMALL_CELLS,
        };
        let host = if self.device == Device::Reference { self.device } else { Device::Cpu };
        let backend = backend::open(host, self.real(wide))?;
        let room = self.plan.on_host(&*backend, self.cells);
        let holders = match self.in_chunks {
            true => Holders::Workers(
                if reason.is_some() { host } else { self.device },
                self.gpus.into(),
                self.plan,
            ),
            false => Holders::Backend,
        };
        let halved = self.begun_in.is_some_and(|(_, halved)| halved) && backend.real() == Kind::F32;
        Ok((Site { halved, ..Site::new(backend, room, holders) }, reason))
    }

    fn real(self, prefer_f64: bool) -> Kind {
        match (self.precision, self.begun_in) {
            (Precision::Auto, Some((real, _))) if self.device != Device::Reference => real,
            (Precision::Auto, _) if prefer_f64 || self.needs_f64 => Kind::F64,
            (Precision::F64, _) => Kind::F64,
            _ => Kind::F32,
        }
    }

    fn gpu(self) -> Result<Gpu> {
        let open = |real| Gpu::numbered(self.gpus.first().copied().unwrap_or(0), real);
        let gpu = open(self.real(false));
        if self.precision == Precision::Auto { gpu.or_else(|_| open(Kind::F32)) } else { gpu }
    }

    /// On this GPU and the others that are named. If none is, its siblings join it where the array
    /// is too large for one or large enough for several.
    fn on_gpus(self, first: Gpu) -> Result<Site> {
        let (real, room) = (first.real(), self.plan.on_gpu(&first, self.cells, 1.0)?);
        let fits = room.spare() >= self.cells * real.bytes();
        let wanted = match self.plan.is_sparse() {
            true => 1,
            false if fits => self.cells / SHARED_CELLS,
            false => usize::MAX,
        };
        let mut gpus = match self.gpus {
            [] if wanted > 1 => first.siblings().into_iter().take(wanted - 1).collect(),
            [] => Vec::new(),
            [_, others @ ..] => {
                others.iter().map(|&number| Gpu::numbered(number, real)).collect::<Result<_>>()?
            }
        };
        let mut site = if gpus.is_empty() {
            Site::new(Box::new(first), room, Holders::Backend)
        } else {
            gpus.insert(0, first);
            let cells = self.cells.div_ceil(gpus.len());
            let with_room = |gpu: Gpu| self.plan.on_gpu(&gpu, cells, 1.0).map(|room| (gpu, room));
            let gpus = gpus.into_iter().map(with_room).collect::<Result<_>>()?;
            let host = backend::open(Device::Cpu, real)?;
            let room = self.plan.on_host(&*host, self.cells);
            Site::new(host, room, Holders::Gpus(gpus))
        };
        let streamed = site.streamed_bytes(self.cells);
        let helps = self.may_halve && (1..=2 * self.cells).contains(&streamed);
        site.halved = real == Kind::F32 && self.begun_in.map_or(helps, |(_, halved)| halved);
        Ok(site)
    }

    fn prefers_cpu(self, site: &Site) -> bool {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let crossing = site.streamed_bytes(self.cells) as f64 / self.cells as f64 / BUS;
        // From a disk, the host would wait for every slab too.
        !(self.plan.streams || self.plan.is_sparse())
            && cpu_seconds(if self.stays_in_f64 { 8 } else { 4 }, self.columns, cores) < crossing
    }
}

/// The time of a pass on the CPU, for each cell of so many `bytes`.
fn cpu_seconds(bytes: usize, columns: usize, cores: usize) -> f64 {
    let reading = bytes as f64 / HOST_READING.min(cores as f64 * CORE_READING);
    reading.max((columns * bytes / 2) as f64 / (cores as f64 * CORE_ARITHMETIC))
}

impl Site {
    /// The bytes of an array of so many `cells` that would cross to a GPU in every pass.
    fn streamed_bytes(&self, cells: usize) -> usize {
        let spare = match &self.holders {
            Holders::Gpus(gpus) => {
                gpus.len() * gpus.iter().map(|(_, room)| room.spare()).min().unwrap_or(0)
            }
            _ => self.room.spare(),
        };
        (cells * if self.halved { 2 } else { self.backend.real().bytes() }).saturating_sub(spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streaming_to_a_gpu_pays_only_where_the_cores_are_slower_than_the_bus() {
        let crossing = |share: f64| share * 4.0 / BUS;
        assert!(cpu_seconds(4, 4, 16) < crossing(0.5), "many cores read faster than the bus");
        assert!(cpu_seconds(4, 4, 16) > crossing(0.1), "unless nearly all stays on the GPU");
        assert!(cpu_seconds(4, 64, 4) > crossing(1.0), "a high rank outweighs the crossing");
    }
}
