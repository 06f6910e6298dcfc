use super::Gpu;
use super::params::{LONGEST_SUM, Params, THREADS, Tile, power_of_two, split};
use super::queue::Dispatch;
use super::shader::DIAGONAL_PRODUCT;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

pub fn run(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    columns: usize,
    matrix: &Block<'_>,
) -> Result<Block<'static>> {
    let (fold, result) = check::diagonal_product(x, mode, columns, matrix)?;
    gpu.expect_reals(x, &[matrix])?;
    let lanes = match fold.after {
        1 => power_of_two(fold.size.div_ceil(4), 1, 32),
        _ => power_of_two(fold.size.div_ceil(16), 1, 8),
    };
    let fibre_threads = power_of_two(fold.fibres(), 1, THREADS / lanes);
    let (lanes, row_tiles) = (THREADS / fibre_threads, fold.fibres().div_ceil(fibre_threads));
    let (span, parts) = split(fold.size, row_tiles, lanes, (64 * lanes, LONGEST_SUM * lanes));
    gpu.sum_of_parts(parts, &with_size(x.shape(), mode, 1), |out| {
        gpu.dispatch(Dispatch {
            shader: &DIAGONAL_PRODUCT,
            constants: &[],
            params: Params {
                span: span as u32,
                row_tiles: row_tiles as u32,
                output_after: result.after as u32,
                tile: Tile::new(fibre_threads, lanes, 1, 1),
                ..Params::new(fold, result.size)
            },
            groups: parts * row_tiles,
            blocks: &[x, matrix, out],
        })
    })
}
