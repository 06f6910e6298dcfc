//! WGSL kernels through wgpu. Each kernel's file sizes the dispatch of the shader of its name.

mod accumulate;
mod adapter;
mod cluster_sums;
mod context;
mod gather;
mod gram;
mod khatri_rao;
mod limits;
mod mode_product;
mod mttkrp;
mod nearest_centre;
mod params;
mod product;
mod queue;
mod residual;
mod row_solve;
mod shader;
mod transfer;
mod unfold;

use std::sync::{Arc, Mutex};

pub use adapter::Adapter;
use context::Context;
pub(super) use transfer::Buffer;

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
    usage: Arc<transfer::Usage>,
}

impl Gpu {
    /// Opens the first of [`Adapter::all`], to compute in `real`. The device and its pipelines
    /// are shared by all who open it.
    pub fn new(real: Kind) -> Result<Self> {
        Self::on(Context::shared()?, real)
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
            Kind::Index { .. } => Err(Error::Usage("a GPU computes in F32 or F64".into())),
            _ => {
                let recording = Mutex::new(queue::Recording::new(&context));
                Ok(Self { context, real, recording, usage: Arc::default() })
            }
        }
    }

    /// The adapter in use.
    pub fn adapter(&self) -> &Adapter {
        &self.context.adapter
    }

    /// The most bytes that this back end's buffers have held at once.
    pub fn peak_bytes(&self) -> usize {
        self.usage.peak()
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
        transfer::upload(self, &block.converted(self.real)?)
    }

    fn download<'a>(&self, blocks: &[&'a Block<'_>]) -> Result<Vec<Block<'a>>> {
        transfer::download(self, blocks)
    }

    fn zeros(&self, kind: Kind, shape: &[usize]) -> Result<Block<'static>> {
        transfer::allocate(self, kind, shape)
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
