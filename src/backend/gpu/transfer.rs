//! Blocks on the device: making them, and moving cells to and from them.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use indicatif::HumanBytes;
use wgpu::util::StagingBelt;
use wgpu::{BufferSize, BufferUsages, WriteOnly};

use super::Gpu;
use super::context::{Context, lock};
use crate::backend::block::checked_cells;
use crate::backend::{Block, Kind};
use crate::{Error, Result};

/// A large upload goes through this many staging buffers of this size, filled in tasks.
const STAGING_BYTES: usize = 8 << 20;
const STAGES: usize = 3;
const TASK_BYTES: usize = 128 << 10;

impl Gpu {
    /// The buffer of a block that this back end made.
    pub(super) fn buffer<'b>(&self, block: &'b Block<'_>) -> Result<&'b wgpu::Buffer> {
        let own = block.buffer().filter(|buffer| Arc::ptr_eq(&buffer.pool, &self.pool));
        own.map(|buffer| &buffer.handle).ok_or_else(|| {
            Error::Input(
                "a kernel got a block that is not on its GPU; upload it to this back end".into(),
            )
        })
    }

    /// Refuses labels, which a shader would read as if they were numbers. Only `x` may be packed.
    pub(super) fn expect_reals(&self, x: &Block<'_>, blocks: &[&Block<'_>]) -> Result<()> {
        let x = (!x.kind().is_packed()).then_some(x);
        blocks.iter().chain(&x).try_for_each(|block| block.expect(self.real))
    }

    /// The blocks one after another, and where each begins. A binding for each would pass the eight
    /// that every adapter has.
    pub(super) fn pack(
        &self,
        kind: Kind,
        blocks: &[&Block<'_>],
    ) -> Result<(Block<'static>, Vec<u32>)> {
        let cells: usize = blocks.iter().map(|block| block.cells()).sum();
        let packed = allocate(self, kind, &[cells.max(1)], false)?;
        let (mut starts, mut start, bytes) = (Vec::new(), 0, kind.bytes());
        for block in blocks {
            let target = (self.buffer(&packed)?, start * bytes);
            self.copy((self.buffer(block)?, 0), target, block.cells() * bytes);
            starts.push(start as u32);
            start += block.cells();
        }
        Ok((packed, starts))
    }

    /// A block for a shader to fill.
    pub(super) fn output(&self, shape: &[usize]) -> Result<Block<'static>> {
        allocate(self, self.real, shape, false)
    }
}

pub fn allocate(
    gpu: &Gpu,
    kind: Kind,
    shape: &[usize],
    for_upload: bool,
) -> Result<Block<'static>> {
    // Whole vectors, since shaders may bind the cells as vectors.
    let bytes = kind.bytes_for(checked_cells(shape)?.next_multiple_of(4));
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
    Ok(Block::on_device(kind, shape, gpu.obtain(bytes, for_upload)?))
}

pub fn upload(gpu: &Gpu, host: &Block<'_>) -> Result<Block<'static>> {
    let block = allocate(gpu, host.kind(), host.shape(), true)?;
    let (context, buffer, bytes) = (&gpu.context, gpu.buffer(&block)?, host.bytes()?);
    context.count(|traffic| traffic.uploaded_bytes += bytes.len());
    if bytes.len() < STAGING_BYTES {
        context.guarded(|| context.queue.write_buffer(buffer, 0, bytes))?;
    } else {
        stream(gpu, bytes, buffer)?;
    }
    Ok(block)
}

/// Fills one staging buffer on all cores while those before it cross the bus.
fn stream(gpu: &Gpu, bytes: &[u8], target: &wgpu::Buffer) -> Result<()> {
    let Context { device, queue, belt: idle_belt, .. } = &*gpu.context;
    // The lock is not held while the cores work, since one of them may come here too.
    let belt = lock(idle_belt).take();
    let mut belt = belt.unwrap_or_else(|| StagingBelt::new(device.clone(), STAGING_BYTES as u64));
    let mut crossing = VecDeque::new();
    for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
        if crossing.len() == STAGES {
            gpu.wait_for(crossing.pop_front().flatten())?;
        }
        crossing.push_back(gpu.context.guarded(|| {
            let mut encoder = device.create_command_encoder(&Default::default());
            let length = BufferSize::new(piece.len() as u64).expect("no piece is empty");
            let mut stage =
                belt.write_buffer(&mut encoder, target, (index * STAGING_BYTES) as u64, length);
            copy_on_all_cores(stage.slice(..), piece);
            drop(stage);
            belt.finish();
            let submission = queue.submit([encoder.finish()]);
            belt.recall();
            submission
        })?);
    }
    // Otherwise a run of uploads to a busy device would each add buffers to the belt.
    gpu.wait()?;
    *lock(idle_belt) = Some(belt);
    Ok(())
}

fn copy_on_all_cores(mut target: WriteOnly<'_, [u8]>, source: &[u8]) {
    if source.len() <= TASK_BYTES {
        return target.copy_from_slice(source);
    }
    let middle = (source.len() / 2).next_multiple_of(TASK_BYTES);
    let ((left, right), (first, second)) = (target.split_at(middle), source.split_at(middle));
    rayon::join(|| copy_on_all_cores(left, first), || copy_on_all_cores(right, second));
}

pub fn download(gpu: &Gpu, blocks: &[&Block<'_>]) -> Result<Vec<Block<'static>>> {
    let context = &gpu.context;
    let length = |block: &Block<'_>| block.kind().bytes_for(block.cells());
    context.count(|traffic| {
        traffic.readbacks += 1;
        traffic.downloaded_bytes += blocks.iter().map(|block| length(block)).sum::<usize>();
    });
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
