use super::Gpu;
use super::params::{Params, THREADS};
use super::queue::Dispatch;
use super::shader::KHATRI_RAO;
use crate::Result;
use crate::backend::{Block, check};

pub fn run(gpu: &Gpu, factors: &[&Block<'_>]) -> Result<Block<'static>> {
    let (rows, rank) = check::khatri_rao(factors)?;
    let product = gpu.output(&[rows, rank])?;
    let quads = rank.div_ceil(4);
    let params = Params {
        fibres: rows as u32,
        columns: rank as u32,
        column_tiles: quads as u32,
        ..Params::default()
    };
    let (packed, params) = pack(gpu, factors, params)?;
    let groups = (rows * quads).div_ceil(THREADS);
    gpu.dispatch(Dispatch {
        shader: &KHATRI_RAO,
        constants: &[],
        params,
        groups,
        blocks: &[&packed, &product],
    })?;
    Ok(product)
}

/// The factors in one buffer, as `shaders/shared/operand_khatri_rao.wgsl` takes them. A binding
/// for each would pass the eight that every adapter has.
pub fn pack(
    gpu: &Gpu,
    factors: &[&Block<'_>],
    mut params: Params,
) -> Result<(Block<'static>, Params)> {
    let packed = gpu.output(&[factors.iter().map(|factor| factor.cells()).sum()])?;
    let (mut start, bytes) = (0, gpu.real.bytes());
    for (index, factor) in factors.iter().rev().enumerate() {
        factor.expect(gpu.real)?;
        gpu.copy(
            (gpu.buffer(factor)?, 0),
            (gpu.buffer(&packed)?, start * bytes),
            factor.cells() * bytes,
        );
        (params.extents[index], params.starts[index]) = (factor.shape()[0] as u32, start as u32);
        start += factor.cells();
    }
    Ok((packed, Params { count: factors.len() as u32, operand_after: 1, ..params }))
}
