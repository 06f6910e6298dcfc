//! Sizes the tiled product that `gram`, `mttkrp`, `mode_product`, `row_solve` and
//! `nearest_centre` share, and adds up sums that were split across workgroups.

use super::Gpu;
use super::params::{LONGEST_SUM, Params, THREADS, Tile, layout_constants, power_of_two, split};
use super::queue::Dispatch;
use super::shader::{SUM_PARTS, Shader};
use crate::Result;
use crate::backend::Block;
use crate::data::Fold;

/// Products of this many cells are worth timing their tiles.
const TUNED_CELLS: usize = 1 << 22;
/// Cells of X staged at a time: one square of 4 × 4 for each thread.
const STAGED_CELLS: usize = 16 * THREADS;

/// The tile of `shaders/shared/tile_product.wgsl`, for a product of `rows × terms × columns`.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rows: usize,
    pub terms: usize,
    pub columns: usize,
    row_threads: usize,
    column_threads: usize,
    depth: usize,
}

impl Tiling {
    pub fn new(gpu: &Gpu, rows: usize, terms: usize, columns: usize) -> Self {
        let column_threads = power_of_two(columns.div_ceil(4), 1, 16);
        // Runs of 32 terms make whole cache lines, whichever way X lies.
        let most_rows = STAGED_CELLS / power_of_two(terms, 4, 32);
        let row_threads =
            power_of_two(rows.div_ceil(4), 1, (THREADS / column_threads).min(most_rows / 4));
        let depth = power_of_two(terms, 4, STAGED_CELLS / (4 * row_threads));
        let mut tiling = Self { rows, terms, columns, row_threads, column_threads, depth };
        while tiling.quads() > gpu.workgroup_quads() {
            if tiling.depth > 16 || tiling.row_threads == 1 {
                tiling.depth /= 2;
            } else {
                tiling.row_threads /= 2;
            }
        }
        tiling
    }

    fn quads(&self) -> usize {
        (self.depth * (self.row_threads + self.column_threads) + self.depth / 4).max(THREADS)
    }

    /// This tile, and those that stage more or fewer terms at a time: fewer barriers, or more
    /// workgroups on each multiprocessor. Each lane still adds the same terms in the same order.
    fn candidates(self, gpu: &Gpu) -> Vec<Self> {
        let lanes = THREADS / (self.row_threads * self.column_threads);
        let room =
            gpu.context.limits.max_compute_workgroup_storage_size as usize / (4 * gpu.real.bytes());
        let others = [self.depth / 2, self.depth * 2].map(|depth| Self { depth, ..self });
        let suits = |other: &Self| {
            other.depth.min(self.depth) >= lanes.max(4)
                && other.depth <= self.terms
                && other.quads() <= room
        };
        [self].into_iter().chain(others.into_iter().filter(suits)).collect()
    }

    pub fn tile_columns(&self) -> usize {
        4 * self.column_threads
    }

    pub fn row_tiles(&self) -> usize {
        self.rows.div_ceil(4 * self.row_threads)
    }

    pub fn tiles(&self) -> usize {
        self.row_tiles() * self.columns.div_ceil(self.tile_columns())
    }

    /// `params` with this grid, and the whole sum in one part.
    pub fn params(&self, params: Params) -> Params {
        Params {
            span: self.terms.next_multiple_of(self.depth) as u32,
            row_tiles: self.row_tiles() as u32,
            column_tiles: (self.tiles() / self.row_tiles()) as u32,
            tile: Tile::new(self.row_threads, self.column_threads, self.depth, self.quads()),
            ..params
        }
    }
}

/// A shader that ends in `write_product`, with its operands.
pub struct Product<'a> {
    pub shader: &'static Shader,
    pub x: &'a Block<'a>,
    pub fold: Fold,
    pub operand: &'a Block<'a>,
    pub params: Params,
    pub tiling: Tiling,
}

impl Product<'_> {
    pub fn run(self, gpu: &Gpu, shape: &[usize]) -> Result<Block<'static>> {
        let Self { shader, x, fold, operand, params, tiling } = self;
        gpu.expect_reals(x, &[operand])?;
        // A part this long writes at most 1/16 as much as it reads.
        let shortest = (16 * tiling.columns).max(2 * tiling.depth);
        let (span, parts) =
            split(tiling.terms, tiling.tiles(), tiling.depth, (shortest, LONGEST_SUM));
        let constants = layout_constants(fold);
        gpu.sum_of_parts(parts, shape, |out| {
            let run = |tiling: Tiling| {
                gpu.dispatch(Dispatch {
                    shader,
                    constants: &constants,
                    params: Params { span: span as u32, ..tiling.params(params) },
                    groups: parts * tiling.tiles(),
                    blocks: &[x, x, operand, out],
                })
            };
            if x.cells() < TUNED_CELLS {
                return run(tiling);
            }
            let (candidates, Tiling { row_threads, column_threads, depth, .. }) =
                (tiling.candidates(gpu), tiling);
            let kind = || {
                let (name, tile) = (shader.name, [row_threads, column_threads, depth]);
                format!("{name} of {:?}, tile {tile:?}, {constants:?}", x.kind())
            };
            let choice =
                gpu.choose_tile(kind, candidates.len(), |choice| run(candidates[choice]))?;
            run(candidates[choice])
        })
    }
}

impl Gpu {
    /// Has `fill` write `parts` blocks of `shape` one after another, and adds them.
    pub(super) fn sum_of_parts(
        &self,
        parts: usize,
        shape: &[usize],
        fill: impl FnOnce(&Block<'_>) -> Result<()>,
    ) -> Result<Block<'static>> {
        let total = self.output(shape)?;
        if parts == 1 {
            return fill(&total).and(Ok(total));
        }
        let terms = self.output(&[parts, total.cells()])?;
        fill(&terms)?;
        let columns = THREADS / power_of_two(parts / 32, 1, THREADS);
        self.dispatch(Dispatch {
            shader: &SUM_PARTS,
            constants: &[],
            params: Params {
                size: total.cells() as u32,
                count: parts as u32,
                columns: columns as u32,
                ..Params::default()
            },
            groups: total.cells().div_ceil(columns),
            blocks: &[&terms, &total],
        })?;
        Ok(total)
    }
}
