use super::Gpu;
use super::params::{LONGEST_SUM, Params, THREADS, Tile, power_of_two, split};
use super::queue::Dispatch;
use super::shader::CLUSTER_SUMS;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

pub fn run(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    labels: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    sum_rows(gpu, x, mode, (labels, None), scales)
}

/// With `previous` labels, the change in the sums.
pub fn sum_rows(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    (labels, previous): (&Block<'_>, Option<&Block<'_>>),
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, clusters) = check::cluster_sums(x, mode, labels, scales)?;
    gpu.expect_reals(x, scales.as_slice())?;
    // Threads go where the neighbouring cells are: across a slice, or else down the elements.
    let down = power_of_two(fold.size, 1, 32);
    let fibre_threads =
        power_of_two(fold.after, 1, 64).max(power_of_two(fold.fibres(), 1, THREADS / down));
    let window = clusters.min(4 * gpu.workgroup_quads() / THREADS);
    let (lanes, row_tiles, column_tiles) =
        (THREADS / fibre_threads, fold.fibres().div_ceil(fibre_threads), clusters.div_ceil(window));
    let limits = (32 * clusters.max(lanes), LONGEST_SUM * lanes);
    let (span, parts) = split(fold.size, row_tiles * column_tiles, lanes, limits);
    gpu.sum_of_parts(parts, &with_size(x.shape(), mode, clusters), |out| {
        gpu.dispatch(Dispatch {
            shader: &CLUSTER_SUMS,
            constants: &[("SCALED", scales.is_some().into()), ("MOVED", previous.is_some().into())],
            params: Params {
                span: span as u32,
                row_tiles: row_tiles as u32,
                column_tiles: column_tiles as u32,
                tile: Tile::new(fibre_threads, lanes, window, window * THREADS / 4),
                ..Params::new(fold, clusters)
            },
            groups: parts * row_tiles * column_tiles,
            blocks: &[x, labels, scales.unwrap_or(x), previous.unwrap_or(labels), out],
        })
    })
}
