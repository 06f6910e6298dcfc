//! Where a fit's arrays are kept and its passes run: on one back end, on several GPUs, or on the
//! workers of a cluster. The algorithms see only an [`Array`].

mod placement;
mod plan;
mod remote;
mod worker;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use placement::Placement;
pub use plan::Plan;
pub use remote::{cells, heaviest, misfits, survey, survey_with_checksum};
use serde::{Deserialize, Serialize};
pub use worker::{Mailbox, serve};

use crate::Result;
use crate::backend::{Array, Backend, Device, Gpu, Layout, Room, Shard, Storage, Sweeps};
use crate::data::{Region, Source, total_cells};

pub struct Site {
    /// It holds the factors. With other holders of the data, it is the host.
    backend: Box<dyn Backend>,
    pub room: Room,
    holders: Holders,
    /// Whether `auto` stores the data in f16, so that they fit.
    pub halved: bool,
    log: Mutex<Log>,
}

enum Holders {
    Backend,
    Gpus(Vec<(Gpu, Room)>),
    /// Each chooses its own back end for this device.
    Workers(Device, Vec<usize>, Plan),
}

/// What the holders of the data have reported.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Log {
    pub names: BTreeSet<String>,
    pub on_gpu: bool,
    /// The greatest share of an array that came from the disk, or over the bus, in every pass.
    pub streamed: f64,
    pub warnings: BTreeSet<String>,
}

impl Log {
    fn merge(&mut self, other: Self) {
        self.names.extend(other.names);
        self.warnings.extend(other.warnings);
        (self.on_gpu, self.streamed) =
            (self.on_gpu || other.on_gpu, self.streamed.max(other.streamed));
    }
}

/// How the data of a fit will be used.
#[derive(Clone, Serialize, Deserialize)]
pub struct Usage {
    pub storage: Storage,
    pub sweeps: Option<Sweeps>,
}

impl From<Storage> for Usage {
    fn from(storage: Storage) -> Self {
        Self { storage, sweeps: None }
    }
}

impl Usage {
    /// The data are cut into slabs if a first partial product of the whole would not fit the room.
    fn layout(&self, shape: &[usize], room: &Room) -> Layout {
        let Some(Sweeps { columns, shared, .. }) = &self.sweeps else { return self.storage.into() };
        let shares =
            columns.iter().zip(shape).filter_map(|(own, &size)| Some((*own)? as f64 / size as f64));
        let mut shares: Vec<f64> = shares.collect();
        shares.sort_by(f64::total_cmp);
        // While the mode that shrinks most is updated, the next best is compressed first.
        let first = shares.get(1).map_or(0.0, |share| share * total_cells(shape));
        let limit = if !shared && first > room.tree as f64 { room.product } else { usize::MAX };
        Layout { storage: self.storage, limit, may_be_thin: shares.len() == shape.len() }
    }

    fn shard<'a>(&self, array: Array<'a>, room: &Room) -> Shard<'a> {
        Shard::new(array, self.sweeps.clone().map(|sweeps| Sweeps { budget: room.tree, ..sweeps }))
    }
}

impl Site {
    fn new(backend: Box<dyn Backend>, room: Room, holders: Holders) -> Self {
        Self { backend, room, holders, halved: false, log: Mutex::default() }
    }

    /// One back end with all the memory that it asks for.
    pub fn unlimited(backend: impl Backend + 'static) -> Self {
        Self::new(Box::new(backend), Room::unlimited(), Holders::Backend)
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Whether the data are on that back end.
    pub fn is_single(&self) -> bool {
        matches!(self.holders, Holders::Backend)
    }

    /// The GPUs of this process that it uses.
    fn gpus(&self) -> Vec<&dyn Backend> {
        match &self.holders {
            Holders::Gpus(gpus) => gpus.iter().map(|(gpu, _)| gpu as _).collect(),
            _ => Vec::from_iter((self.backend.device() == Device::Gpu).then_some(self.backend())),
        }
    }

    pub fn has_gpu(&self) -> bool {
        !self.gpus().is_empty()
    }

    /// The most bytes that one of them has held at once.
    pub fn peak_bytes(&self) -> Option<usize> {
        self.gpus().iter().filter_map(|gpu| gpu.peak_bytes()).max()
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where the passes have run, and its name for people.
    pub fn device(&self) -> (Device, String) {
        let Log { names, on_gpu, .. } = self.log().clone();
        let names = Vec::from_iter(names).join("; ");
        let device = if on_gpu { Device::Gpu } else { self.backend.device() };
        match &self.holders {
            Holders::Backend => (self.backend.device(), self.backend.name()),
            Holders::Gpus(gpus) => (device, format!("{} GPUs: {names}", gpus.len())),
            Holders::Workers(..) => (device, format!("workers with {names}")),
        }
    }

    pub fn load<'a>(&'a self, source: &Source<'a>, usage: impl Into<Usage>) -> Result<Array<'a>> {
        self.load_box(source, Region::whole(source.extents()), &usage.into())
    }

    pub fn load_box<'a>(
        &'a self,
        source: &Source<'a>,
        whole: Region,
        usage: &Usage,
    ) -> Result<Array<'a>> {
        match &self.holders {
            Holders::Backend => self.load_on(self.backend(), &self.room, source, whole, usage),
            Holders::Workers(device, gpus, plan) => {
                remote::load(self, (*device, gpus, *plan), source, whole, usage)
            }
            Holders::Gpus(gpus) => {
                // Cutting the longest mode sends the least of the factors to every GPU.
                let parts = whole.split_longest(gpus.len());
                let boxes = parts.iter().map(|part| part.within(&whole)).collect();
                let load = |(part, (gpu, room)): (Region, &'a (Gpu, Room))| {
                    Ok(usage.shard(self.load_on(gpu, room, source, part, usage)?, room))
                };
                let shards: Vec<_> =
                    parts.into_iter().zip(gpus).map(load).collect::<Result<_>>()?;
                Ok(Array::sharded(self.backend(), whole.shape, boxes, shards))
            }
        }
    }

    fn load_on<'a>(
        &self,
        backend: &'a dyn Backend,
        room: &Room,
        source: &Source<'a>,
        region: Region,
        usage: &Usage,
    ) -> Result<Array<'a>> {
        let layout = usage.layout(&region.shape, room);
        let (array, on_gpu) = (
            Array::load_box(backend, source, region, layout, room)?,
            backend.device() == Device::Gpu,
        );
        let streamed =
            if on_gpu || source.data().is_streamed() { array.streamed_share() } else { 0.0 };
        self.log().merge(Log {
            names: [backend.name()].into(),
            on_gpu,
            streamed,
            ..Log::default()
        });
        Ok(array)
    }
}
