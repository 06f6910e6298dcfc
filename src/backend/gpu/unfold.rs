use super::Gpu;
use super::params::{Params, THREADS, Tile, layout_constants, patch_row_threads};
use super::queue::Dispatch;
use super::shader::UNFOLD;
use crate::Result;
use crate::backend::{Block, check};

pub fn run(gpu: &Gpu, x: &Block<'_>, mode: usize) -> Result<Block<'static>> {
    let fold = check::fold(x.shape(), mode)?;
    gpu.expect_reals(x, &[])?;
    let unfolding = gpu.output(&[fold.size, fold.fibres()])?;
    let row_threads = patch_row_threads(fold);
    let row_tiles = fold.size.div_ceil(4 * row_threads);
    let tile = Tile::new(row_threads, THREADS / row_threads, 1, THREADS + row_threads);
    gpu.dispatch(Dispatch {
        shader: &UNFOLD,
        constants: &layout_constants(fold),
        params: Params { row_tiles: row_tiles as u32, tile, ..Params::new(fold, 0) },
        groups: row_tiles * fold.fibres().div_ceil(4 * THREADS / row_threads),
        blocks: &[x, x, &unfolding],
    })?;
    Ok(unfolding)
}
