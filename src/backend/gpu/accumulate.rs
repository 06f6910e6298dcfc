use super::Gpu;
use super::params::{Params, THREADS};
use super::queue::Dispatch;
use super::shader::ACCUMULATE;
use crate::Result;
use crate::backend::{Block, Kind, check};
use crate::data::Fold;

pub fn run(
    gpu: &Gpu,
    target: &mut Block<'_>,
    to: &[usize],
    source: &Block<'_>,
    from: &[usize],
    shape: &[usize],
) -> Result<()> {
    check::accumulate((target, to), (source, from), shape)?;
    if source.bound().is_err() {
        source.expect(gpu.real)?;
    }
    let cells: usize = shape.iter().product();
    let mut params = Params { size: cells as u32, count: shape.len() as u32, ..Params::default() };
    for (index, mode) in (0..shape.len()).rev().enumerate() {
        let strides = [source.shape(), target.shape()].map(|whole| Fold::new(whole, mode).after);
        params.extents[index] = shape[mode] as u32;
        params.source_strides[index] = strides[0] as u32;
        params.target_strides[index] = strides[1] as u32;
        params.starts[0] += (from[mode] * strides[0]) as u32;
        params.starts[1] += (to[mode] * strides[1]) as u32;
    }
    // One pipeline serves indices of every bound.
    let indices = source.bound().is_ok();
    let real = if indices { Kind::Index { bound: 0 } } else { source.kind() };
    let (constants, groups) = (&[("COPY", indices.into())], cells.div_ceil(THREADS));
    gpu.dispatch_in(
        real,
        Dispatch { shader: &ACCUMULATE, constants, params, groups, blocks: &[source, target] },
    )
}
