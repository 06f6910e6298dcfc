use ndarray::Array2;

use super::Gpu;
use super::params::{Params, THREADS};
use super::queue::Dispatch;
use super::shader::KHATRI_RAO;
use crate::Result;
use crate::backend::{Backend, Block, check};

/// Rows of the left factor per thread.
const SPAN: usize = 16;

pub fn run(gpu: &Gpu, factors: &[&Block<'_>]) -> Result<Block<'static>> {
    let (rows, rank) = check::khatri_rao(factors)?;
    factors.iter().try_for_each(|factor| factor.expect(gpu.real))?;
    let (product, earlier) = (gpu.output(&[rows, rank])?, &factors[..factors.len() - 1]);
    let right = factors[earlier.len()];
    let left = match earlier {
        [] => gpu.write_matrix(&Array2::ones((1, rank)))?,
        [only] => only.view(),
        _ => run(gpu, earlier)?,
    };
    let params = Params {
        size: left.shape()[0] as u32,
        after: right.cells() as u32,
        columns: rank as u32,
        span: SPAN as u32,
        ..Params::default()
    };
    gpu.dispatch(Dispatch {
        shader: &KHATRI_RAO,
        constants: &[],
        params,
        groups: (left.shape()[0].div_ceil(SPAN) * right.cells()).div_ceil(THREADS),
        blocks: &[&left, right, &product],
    })?;
    Ok(product)
}

/// The factors in one buffer, as `shaders/shared/operand_khatri_rao.wgsl` takes them.
pub fn pack(
    gpu: &Gpu,
    factors: &[&Block<'_>],
    mut params: Params,
) -> Result<(Block<'static>, Params)> {
    factors.iter().try_for_each(|factor| factor.expect(gpu.real))?;
    let fastest_first: Vec<_> = factors.iter().rev().copied().collect();
    let (packed, starts) = gpu.pack(gpu.real, &fastest_first)?;
    for (index, (factor, start)) in fastest_first.iter().zip(starts).enumerate() {
        (params.extents[index], params.starts[index]) = (factor.shape()[0] as u32, start);
    }
    Ok((packed, Params { count: factors.len() as u32, operand_after: 1, ..params }))
}
