//! Records dispatches and copies, and submits them together.

use super::Gpu;
use super::context::{Context, lock};
use super::params::Params;
use super::shader::{Shader, Variant};
use crate::Result;
use crate::backend::{Block, Kind};

/// Dispatches per submission, and the room for each one's parameters.
const SLOTS: usize = 256;
const SLOT_BYTES: usize = 256;

enum Command {
    Dispatch { pipeline: wgpu::ComputePipeline, bindings: wgpu::BindGroup, grid: (u32, u32) },
    Clear(wgpu::Buffer),
    Copy { source: (wgpu::Buffer, u64), target: (wgpu::Buffer, u64), bytes: u64 },
}

pub struct Recording {
    commands: Vec<Command>,
    params: Vec<u8>,
    params_buffer: wgpu::Buffer,
}

impl Recording {
    pub fn new(context: &Context) -> Self {
        let params_buffer = context.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("params"),
            size: (SLOTS * SLOT_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self { commands: Vec::new(), params: Vec::new(), params_buffer }
    }

    fn submit(&mut self, context: &Context) -> Result<Option<wgpu::SubmissionIndex>> {
        let (commands, params) =
            (std::mem::take(&mut self.commands), std::mem::take(&mut self.params));
        context.guarded(|| {
            if !params.is_empty() {
                context.queue.write_buffer(&self.params_buffer, 0, &params);
            }
            let mut encoder = context.device.create_command_encoder(&Default::default());
            let mut pass = None;
            for command in commands {
                match command {
                    Command::Dispatch { pipeline, bindings, grid } => {
                        let pass = pass.get_or_insert_with(|| {
                            encoder.begin_compute_pass(&Default::default()).forget_lifetime()
                        });
                        pass.set_pipeline(&pipeline);
                        pass.set_bind_group(0, &bindings, &[]);
                        pass.dispatch_workgroups(grid.0, grid.1, 1);
                    }
                    Command::Clear(buffer) => {
                        pass = None;
                        encoder.clear_buffer(&buffer, 0, None);
                    }
                    Command::Copy { source, target, bytes } => {
                        pass = None;
                        encoder
                            .copy_buffer_to_buffer(&source.0, source.1, &target.0, target.1, bytes);
                    }
                }
            }
            drop(pass);
            context.queue.submit([encoder.finish()])
        })
    }
}

/// One run of a shader.
pub struct Dispatch<'a> {
    pub shader: &'static Shader,
    pub constants: &'a [(&'static str, usize)],
    pub params: Params,
    pub groups: usize,
    /// The inputs, then the outputs.
    pub blocks: &'a [&'a Block<'a>],
}

impl Gpu {
    pub(super) fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        self.dispatch_in(self.real, dispatch)
    }

    /// Queues a shader with `real` as its number type.
    pub(super) fn dispatch_in(&self, real: Kind, dispatch: Dispatch<'_>) -> Result<()> {
        let Dispatch { shader, constants, params, groups, blocks } = dispatch;
        let context = &*self.context;
        let tile = params.tile.constants(blocks[0].cells(), self.workgroup_quads());
        let pipeline = context.pipeline(Variant {
            shader,
            real,
            packed: Some(blocks[0].kind()).filter(|kind| kind.is_packed()),
            constants: [constants, &tile].concat(),
        })?;
        let mut recording = lock(&self.recording);
        if recording.params.len() == SLOTS * SLOT_BYTES {
            recording.submit(context)?;
        }
        // A block may be bound twice: as numbers, and as vectors.
        let distinct = (0..blocks.len())
            .filter(|&i| !blocks[..i].iter().any(|&earlier| std::ptr::eq(earlier, blocks[i])));
        let bytes: usize = distinct.map(|i| blocks[i].cells() * blocks[i].kind().bytes()).sum();
        context.count(|traffic| {
            traffic.dispatches += 1;
            traffic.workgroups += groups;
            traffic.bound_bytes += bytes;
        });
        let offset = recording.params.len();
        let slot = wgpu::BufferBinding {
            buffer: &recording.params_buffer,
            offset: offset as u64,
            size: wgpu::BufferSize::new(size_of::<Params>() as u64),
        };
        let mut entries = vec![wgpu::BindGroupEntry {
            binding: 0,
            resource: wgpu::BindingResource::Buffer(slot),
        }];
        for (binding, block) in shader.bindings().zip(blocks) {
            let resource = self.buffer(block)?.as_entire_binding();
            entries.push(wgpu::BindGroupEntry { binding: binding as u32, resource });
        }
        let bindings = context.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(shader.name),
            layout: &pipeline.layout,
            entries: &entries,
        });
        recording.params.extend(bytemuck::bytes_of(&Params { groups: groups as u32, ..params }));
        recording.params.resize(offset + SLOT_BYTES, 0);
        let grid = grid(groups as u32, context.limits.max_compute_workgroups_per_dimension);
        recording.commands.push(Command::Dispatch { pipeline: pipeline.pipeline, bindings, grid });
        Ok(())
    }

    /// Queues a copy between two buffers, each with an offset in bytes.
    pub(super) fn copy(
        &self,
        source: (&wgpu::Buffer, usize),
        target: (&wgpu::Buffer, usize),
        bytes: usize,
    ) {
        let [source, target] = [source, target].map(|(buffer, at)| (buffer.clone(), at as u64));
        lock(&self.recording).commands.push(Command::Copy { source, target, bytes: bytes as u64 });
    }

    /// Queues filling a buffer with zeros.
    pub(super) fn clear(&self, buffer: &wgpu::Buffer) {
        lock(&self.recording).commands.push(Command::Clear(buffer.clone()));
    }

    pub(super) fn submit(&self) -> Result<Option<wgpu::SubmissionIndex>> {
        let mut recording = lock(&self.recording);
        self.pool.release();
        recording.submit(&self.context)
    }

    /// Waits for everything submitted.
    pub(super) fn wait(&self) -> Result<()> {
        self.wait_for(None)
    }

    pub(super) fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let (context, wait) =
            (&self.context, wgpu::PollType::Wait { submission_index, timeout: None });
        let polled = context.guarded(|| context.device.poll(wait))?;
        polled.map(drop).map_err(|error| context.error(error))
    }
}

/// At least `groups` workgroups, with at most `limit` along each axis.
fn grid(groups: u32, limit: u32) -> (u32, u32) {
    let rows = groups.div_ceil(limit);
    (groups.div_ceil(rows), rows)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_grid_takes_a_second_axis_only_past_the_limit() {
        assert_eq!(super::grid(65_535, 65_535), (65_535, 1));
        assert_eq!(super::grid(65_537, 65_535), (32_769, 2));
    }
}
