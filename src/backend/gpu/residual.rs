use super::params::{
    LONGEST_SUM, Params, THREADS, Tile, layout_constants, patch_row_threads, power_of_two, split,
};
use super::queue::Dispatch;
use super::shader::{RESIDUAL_KHATRI_RAO, RESIDUAL_STORED};
use super::{Gpu, khatri_rao};
use crate::Result;
use crate::backend::{Block, Profiles, check};

pub fn run(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    rows: &Block<'_>,
    profiles: Profiles<'_>,
) -> Result<Block<'static>> {
    let (fold, rank) = check::residual(x, mode, rows, profiles)?;
    let (packed, mut params) = (&mut None, Params::new(fold, rank));
    let (shader, operand) = match profiles {
        Profiles::Stored(block) => (&RESIDUAL_STORED, block),
        Profiles::KhatriRao(factors) => {
            let (block, with_factors) = khatri_rao::pack(gpu, factors, params)?;
            params = with_factors;
            (&RESIDUAL_KHATRI_RAO, &*packed.insert(block))
        }
    };
    let labelled = rows.bound().is_ok();
    gpu.expect_reals(x, &[operand, if labelled { operand } else { rows }])?;

    let row_threads = patch_row_threads(fold);
    let width = row_threads + THREADS / row_threads;
    let depth = power_of_two(rank, 4, 16).min(gpu.workgroup_quads() / width / 4 * 4);
    let (row_tiles, patch) = (fold.size.div_ceil(4 * row_threads), 4 * THREADS / row_threads);
    // The loops of one patch, among them those over the factors of a Khatri-Rao product.
    let per_factor = params.count as usize + 1;
    let loops =
        if labelled { 16 * per_factor } else { rank.div_ceil(depth) * (depth + 8 * per_factor) };
    let (span, parts) =
        split(fold.fibres(), row_tiles, patch, (patch, (LONGEST_SUM / loops).max(1) * patch));
    let tile = Tile::new(row_threads, THREADS / row_threads, depth, (depth * width).max(THREADS));
    gpu.sum_of_parts(parts, &[fold.size], |out| {
        gpu.dispatch(Dispatch {
            shader,
            constants: &[&[("LABELLED", labelled.into())][..], &layout_constants(fold)].concat(),
            params: Params { span: span as u32, row_tiles: row_tiles as u32, tile, ..params },
            groups: parts * row_tiles,
            blocks: &[x, x, operand, rows, rows, out],
        })
    })
}
