//! WGSL kernels through wgpu. Each kernel's file sizes the dispatch of the shader of its name.

mod accumulate;
mod adapter;
mod cluster_sums;
mod context;
mod diagonal_product;
mod entries;
mod gather;
mod gram;
mod khatri_rao;
mod limits;
mod memory;
mod mode_product;
mod moved_sums;
mod mttkrp;
mod nearest_centre;
mod params;
mod pool;
mod product;
mod queue;
mod residual;
mod row_solve;
mod shader;
mod sparse_compress;
mod sparse_gram;
mod sparse_mttkrp;
mod transfer;
mod tuning;
mod unfold;

use std::sync::{Arc, LazyLock, Mutex};

pub use adapter::Adapter;
use context::Context;
pub use context::Traffic;
pub(super) use pool::Buffer;
pub use tuning::TileChoice;

use super::forward::forward_kernels;
use super::{Backend, Block, Device, Kind, Limits};
use crate::{Error, Result};

/// The back end for any GPU with Vulkan, Metal or DirectX 12.
///
/// Kernels are queued, and run when a result is downloaded. A device that fails gives an
/// [`Error::Device`] then.
pub struct Gpu {
    context: Arc<Context>,
    real: Kind,
    recording: Mutex<queue::Recording>,
    pool: Arc<pool::Pool>,
    tiles: TileChoice,
    /// The submission of the last flush.
    flushed: Mutex<Option<wgpu::SubmissionIndex>>,
}

impl Gpu {
    /// Opens the first of [`Adapter::all`], to compute in `real`. The device and its pipelines
    /// are shared by all who open it.
    pub fn new(real: Kind) -> Result<Self> {
        Self::numbered(0, real)
    }

    /// Likewise for the adapter with this place in that list.
    pub(crate) fn numbered(number: usize, real: Kind) -> Result<Self> {
        Self::on(Context::shared(number)?, real)
    }

    /// Whether the preferred adapter is a real GPU. The system is asked once.
    pub(crate) fn is_hardware_present() -> bool {
        static PRESENT: LazyLock<bool> =
            LazyLock::new(|| Adapter::all().first().is_some_and(|first| !first.is_software()));
        *PRESENT
    }

    /// The other adapters that are like this one, the preferred, as far as they open. One GPU may
    /// be listed under two APIs, so only those of its own count.
    pub(crate) fn siblings(&self) -> Vec<Self> {
        let Adapter { kind, api, .. } = *self.adapter();
        let others = Adapter::all().into_iter().enumerate().skip(1);
        let alike = others.filter(|(_, other)| (other.kind, other.api) == (kind, api));
        alike.filter_map(|(number, _)| Self::numbered(number, self.real).ok()).collect()
    }

    /// Gives idle buffers back before the device would hold more than `bytes`.
    pub(crate) fn limit_to(&self, bytes: usize) {
        self.pool.limit_to(bytes);
    }

    /// Has the driver drop the device, as after a crash. Whoever shares it gets an
    /// [`Error::Device`], and the next to open the adapter gets a new device.
    pub fn destroy(self) {
        self.context.device.destroy();
        _ = self.wait();
    }

    /// Opens a particular adapter.
    pub fn with_adapter(adapter: &Adapter, real: Kind) -> Result<Self> {
        Self::on(Arc::new(Context::open(adapter.clone())?), real)
    }

    fn on(context: Arc<Context>, real: Kind) -> Result<Self> {
        match real {
            Kind::F64 if !context.adapter.has_f64 => Err(Error::Device(format!(
                "{} cannot compute in f64; use --precision auto, which finishes in f64 on the CPU",
                context.adapter.name
            ))),
            Kind::Mask | Kind::F16 | Kind::Index { .. } => {
                Err(Error::Usage("a GPU computes in F32 or F64".into()))
            }
            _ => {
                let recording = Mutex::new(queue::Recording::new(&context));
                let tiles = TileChoice::default_for(&context.adapter);
                Ok(Self {
                    context,
                    real,
                    recording,
                    pool: Arc::default(),
                    tiles,
                    flushed: Mutex::default(),
                })
            }
        }
    }

    /// The adapter in use.
    pub fn adapter(&self) -> &Adapter {
        &self.context.adapter
    }

    /// This back end with another way to choose its tiles.
    pub fn with_tiles(self, tiles: TileChoice) -> Self {
        Self { tiles, ..self }
    }

    /// How many vectors of four reals fit in workgroup memory, with one real per thread to spare.
    fn workgroup_quads(&self) -> usize {
        // Taking more than 32 KiB would leave room for too few workgroups per multiprocessor.
        let bytes = (self.context.limits.max_compute_workgroup_storage_size as usize).min(32 << 10);
        (bytes / self.real.bytes() - params::THREADS) / 4
    }
}

impl Backend for Gpu {
    fn device(&self) -> Device {
        Device::Gpu
    }

    fn name(&self) -> String {
        self.adapter().name.clone()
    }

    fn real(&self) -> Kind {
        self.real
    }

    fn block_limit(&self) -> usize {
        self.adapter().binding_bytes / self.real.bytes()
    }

    fn upload<'a>(&self, block: Block<'a>) -> Result<Block<'a>> {
        let stored = if block.kind().is_packed() { block.kind() } else { self.real };
        transfer::upload(self, &block.converted(stored)?)
    }

    fn download<'a>(&self, blocks: &[&'a Block<'_>]) -> Result<Vec<Block<'a>>> {
        transfer::download(self, blocks)
    }

    fn zeros(&self, kind: Kind, shape: &[usize]) -> Result<Block<'static>> {
        let block = transfer::allocate(self, kind, shape, false)?;
        self.clear(self.buffer(&block)?);
        Ok(block)
    }

    fn peak_bytes(&self) -> Option<usize> {
        Some(self.pool.peak())
    }

    fn traffic(&self) -> Option<Traffic> {
        Some(self.context.count(|traffic| *traffic))
    }

    fn flush(&self) -> Result<()> {
        let submission = self.submit()?;
        let before = std::mem::replace(&mut *context::lock(&self.flushed), submission);
        before.map_or(Ok(()), |before| self.wait_for(Some(before)))
    }

    fn synchronize(&self) -> Result<()> {
        self.submit()?;
        self.wait()
    }

    fn measure_limits(&self, cells: usize) -> Result<Option<Limits>> {
        limits::measure(self, cells).map(Some)
    }

    forward_kernels!();
}
