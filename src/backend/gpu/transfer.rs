//! Device buffers: allocating them, counting their bytes, and moving cells to and from them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use indicatif::HumanBytes;
use wgpu::BufferUsages;

use super::Gpu;
use crate::backend::block::checked_cells;
use crate::backend::{Backend, Block, Kind};
use crate::{Error, Result};

/// Bytes per staging buffer of an upload.
const STAGING_BYTES: usize = 16 << 20;
/// Dropped buffers live on until the queue has run. This many bytes of them force a wait, or
/// 1/32 of the bytes in use if that is more.
const DROPPED_BYTES: usize = 16 << 20;

/// The bytes in one back end's buffers.
#[derive(Default)]
pub struct Usage {
    held: AtomicUsize,
    dropped: AtomicUsize,
    peak: AtomicUsize,
}

impl Usage {
    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub fn reclaim(&self) {
        self.held.fetch_sub(self.dropped.swap(0, Relaxed), Relaxed);
    }
}

pub struct Buffer {
    handle: wgpu::Buffer,
    usage: Arc<Usage>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.usage.dropped.fetch_add(self.handle.size() as usize, Relaxed);
    }
}

impl Gpu {
    /// The buffer of a block that this back end made.
    pub(super) fn buffer<'b>(&self, block: &'b Block<'_>) -> Result<&'b wgpu::Buffer> {
        let own = block.buffer().filter(|buffer| Arc::ptr_eq(&buffer.usage, &self.usage));
        own.map(|buffer| &buffer.handle).ok_or_else(|| {
            Error::Input(
                "a kernel got a block that is not on its GPU; upload it to this back end".into(),
            )
        })
    }

    /// Refuses labels, which a shader would read as if they were numbers.
    pub(super) fn expect_reals(&self, blocks: &[&Block<'_>]) -> Result<()> {
        blocks.iter().try_for_each(|block| block.expect(self.real))
    }

    /// A block of real zeros.
    pub(super) fn output(&self, shape: &[usize]) -> Result<Block<'static>> {
        allocate(self, self.real, shape)
    }
}

/// wgpu fills new buffers with zeros.
pub fn allocate(gpu: &Gpu, kind: Kind, shape: &[usize]) -> Result<Block<'static>> {
    // Whole vectors, since shaders may bind the cells as vectors.
    let bytes = checked_cells(shape)?.next_multiple_of(4) * kind.bytes();
    let adapter = gpu.adapter();
    if bytes > adapter.binding_bytes {
        return Err(Error::Device(format!(
            "a factor or partial product of {} exceeds the {} that {} can bind; use smaller \
             ranks or --device cpu",
            HumanBytes(bytes as u64),
            HumanBytes(adapter.binding_bytes as u64),
            adapter.name
        )));
    }
    let usage = gpu.usage.clone();
    if usage.dropped.load(Relaxed) > DROPPED_BYTES.max(usage.held.load(Relaxed) / 32) {
        gpu.synchronize()?;
    }
    let handle = gpu.context.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: bytes as u64,
        usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    });
    gpu.context.check()?;
    usage.peak.fetch_max(usage.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    Ok(Block::on_device(kind, shape, Buffer { handle, usage }))
}

pub fn upload(gpu: &Gpu, host: &Block<'_>) -> Result<Block<'static>> {
    let block = allocate(gpu, host.kind(), host.shape())?;
    let (context, buffer, bytes) = (&gpu.context, gpu.buffer(&block)?, host.bytes()?);
    for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
        context.guarded(|| {
            context.queue.write_buffer(buffer, (index * STAGING_BYTES) as u64, piece)
        })?;
        if bytes.len() >= STAGING_BYTES {
            // The piece before crossed the bus while this one was staged.
            gpu.wait()?;
            gpu.submit()?;
        }
    }
    Ok(block)
}

pub fn download(gpu: &Gpu, blocks: &[&Block<'_>]) -> Result<Vec<Block<'static>>> {
    let context = &gpu.context;
    let length = |block: &Block<'_>| block.cells() * block.kind().bytes();
    let (sender, mapped) = mpsc::channel();
    let mut stages = Vec::new();
    for block in blocks {
        let stage = context.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("download"),
            size: length(block) as u64,
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        gpu.copy((gpu.buffer(block)?, 0), (&stage, 0), length(block));
        stages.push(stage);
    }
    gpu.submit()?;
    for stage in &stages {
        let sender = sender.clone();
        stage.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
    }
    drop(sender);
    gpu.wait()?;
    // Another thread's wait may be the one that runs the callbacks.
    mapped.iter().try_for_each(|outcome| outcome.map_err(|error| context.error(error)))?;

    let read = |(block, stage): (&&Block<'_>, wgpu::Buffer)| {
        let mut host = Block::zeros(block.kind(), block.shape())?;
        let view = stage.get_mapped_range(..).map_err(|error| context.error(error))?;
        host.bytes_mut()?.copy_from_slice(&view);
        Ok(host)
    };
    blocks.iter().zip(stages).map(read).collect()
}
