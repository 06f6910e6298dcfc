use super::Gpu;
use super::params::{Params, THREADS};
use super::queue::Dispatch;
use super::shader::GATHER;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

pub fn run(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    indices: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, count) = check::gather(x, mode, indices, scales)?;
    gpu.expect_reals(x, scales.as_slice())?;
    let picked = gpu.output(&with_size(x.shape(), mode, count))?;
    gpu.dispatch(Dispatch {
        shader: &GATHER,
        constants: &[("SCALED", scales.is_some().into())],
        params: Params { count: count as u32, ..Params::new(fold, 0) },
        groups: picked.cells().div_ceil(THREADS),
        blocks: &[x, indices, scales.unwrap_or(x), &picked],
    })?;
    Ok(picked)
}
