//! Device buffers, which are used again because a sweep asks for the same sizes as the last.

use std::sync::{Arc, Mutex};

use wgpu::BufferUsages;

use super::Gpu;
use super::context::lock;
use crate::Result;
use crate::backend::Backend;

/// Idle buffers are destroyed before a new one is made, once they hold this many bytes and 1/64
/// of those in use.
const IDLE_BYTES: usize = 8 << 20;
/// Idle buffers are searched one by one.
const IDLE_BUFFERS: usize = 512;

#[derive(Default)]
pub struct Pool(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// Given back, but perhaps named by commands that are not yet submitted.
    dropped: Vec<wgpu::Buffer>,
    released: Vec<wgpu::Buffer>,
    held: usize,
    peak: usize,
    limit: Option<usize>,
}

pub struct Buffer {
    pub handle: wgpu::Buffer,
    pub pool: Arc<Pool>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        lock(&self.pool.0).dropped.push(self.handle.clone());
    }
}

impl Pool {
    pub fn peak(&self) -> usize {
        lock(&self.0).peak
    }

    pub fn limit_to(&self, bytes: usize) {
        lock(&self.0).limit = Some(bytes);
    }

    /// Every command recorded so far is about to be submitted.
    pub fn release(&self) {
        let Stock { dropped, released, .. } = &mut *lock(&self.0);
        released.append(dropped);
    }
}

impl Stock {
    fn take(&mut self, bytes: usize, for_upload: bool) -> Option<wgpu::Buffer> {
        // An upload runs ahead of the recorded commands, and would overwrite what they still read.
        let lists = [&mut self.dropped, &mut self.released].into_iter().skip(for_upload.into());
        lists.into_iter().find_map(|list| {
            let place = list.iter().position(|buffer| buffer.size() == bytes as u64)?;
            Some(list.swap_remove(place))
        })
    }

    /// Drops the idle buffers if there are too many for a new one of `wanted` bytes. True if it did.
    fn trim(&mut self, wanted: usize) -> bool {
        let idle = || self.dropped.iter().chain(&self.released);
        let bytes: usize = idle().map(|buffer| buffer.size() as usize).sum();
        let full = bytes > IDLE_BYTES + self.held / 64
            || idle().count() > IDLE_BUFFERS
            || self.limit.is_some_and(|limit| bytes > 0 && self.held + wanted > limit);
        if full {
            (self.dropped, self.released, self.held) = (Vec::new(), Vec::new(), self.held - bytes);
        }
        full
    }
}

impl Gpu {
    /// A buffer of `bytes` with any content.
    pub(super) fn obtain(&self, bytes: usize, for_upload: bool) -> Result<Buffer> {
        let (pool, mut stock) = (self.pool.clone(), lock(&self.pool.0));
        if let Some(handle) = stock.take(bytes, for_upload) {
            return Ok(Buffer { handle, pool });
        }
        let trimmed = stock.trim(bytes);
        stock.held += bytes;
        stock.peak = stock.peak.max(stock.held);
        drop(stock);
        if trimmed {
            // The device frees a buffer once the commands that name it have run.
            self.synchronize()?;
        }
        let handle = self.context.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        self.context.check().and(Ok(Buffer { handle, pool }))
    }
}
