//! Sizes the tiled product that `gram`, `mttkrp`, `mode_product`, `row_solve` and
//! `nearest_centre` share, and adds up sums that were split across workgroups.

use super::Gpu;
use super::params::{
    LONGEST_SUM, Params, SPECIALISED_CELLS, THREADS, Tile, layout_constants, power_of_two, split,
};
use super::queue::Dispatch;
use super::shader::{SUM_PARTS, Shader};
use crate::Result;
use crate::backend::Block;
use crate::data::Fold;

/// Products of this many cells are worth timing their tiles.
const TUNED_CELLS: usize = 1 << 22;
/// Quads that `partner_value` passes on at a time: a square for half the threads.
const PASSED_QUADS: usize = 2 * THREADS;

/// The tile of `shaders/shared/tile_product.wgsl`, for a product of `rows × terms × columns`.
#[derive(Clone, Copy)]
pub struct Tiling {
    fold: Fold,
    rows: usize,
    terms: usize,
    columns: usize,
    /// Quads of columns per thread.
    width: usize,
    column_threads: usize,
    lanes: usize,
    depth: usize,
}

impl Tiling {
    /// For a sum over the fibres of `fold`.
    pub fn over_fibres(gpu: &Gpu, fold: Fold, columns: usize) -> Self {
        Self::new(gpu, fold, [fold.size, fold.fibres(), columns], fold.after > 1, 4)
    }

    /// For a sum over its elements, with at most `widest` quads of columns per thread.
    pub fn over_elements(gpu: &Gpu, fold: Fold, columns: usize, widest: usize) -> Self {
        Self::new(gpu, fold, [fold.fibres(), fold.size, columns], fold.after == 1, widest)
    }

    fn new(
        gpu: &Gpu,
        fold: Fold,
        [rows, terms, columns]: [usize; 3],
        terms_adjoin: bool,
        widest: usize,
    ) -> Self {
        // Wide threads repay their registers and a pipeline of their own on long, large sums.
        let long = terms >= 32 && fold.cells() >= SPECIALISED_CELLS;
        let widest = if long { widest * 4 / gpu.real.bytes() } else { 1 }.max(1);
        let quads = columns.div_ceil(4);
        let column_threads = power_of_two(quads.div_ceil(widest), 1, 16 / widest);
        let width = quads.div_ceil(column_threads).min(widest);
        // Eight lanes read a whole cache line, but each lane needs work to repay adding them up.
        let fewest = if terms_adjoin && terms > 4 { 2 } else { 1 };
        let lanes = power_of_two(terms / 64, fewest, if terms_adjoin { 8 } else { 4 });
        let room = THREADS / column_threads;
        let lanes = room / power_of_two(rows.div_ceil(4), 1, room / lanes);
        let depth = power_of_two(terms, 4, 256.max(4 * lanes));
        let mut tiling = Self { fold, rows, terms, columns, width, column_threads, lanes, depth };
        while tiling.quads() > gpu.workgroup_quads().max(PASSED_QUADS) {
            tiling.depth /= 2;
        }
        tiling
    }

    fn row_threads(&self) -> usize {
        THREADS / (self.column_threads * self.lanes)
    }

    fn quads(&self) -> usize {
        (self.depth * self.width * self.column_threads + self.depth / 4).max(PASSED_QUADS)
    }

    /// This tile; one that stages fewer terms at a time; and one with fewer sums per thread. Both
    /// let more workgroups share a multiprocessor. Each lane adds the same terms in the same order.
    fn candidates(self) -> Vec<Self> {
        let Self { width, column_threads, depth, .. } = self;
        let shallow = (depth >= 8 * self.lanes).then_some(Self { depth: depth / 2, ..self });
        let narrow = (width.is_multiple_of(2) && self.row_threads() > 1).then_some(Self {
            width: width / 2,
            column_threads: 2 * column_threads,
            ..self
        });
        [self].into_iter().chain(shallow).chain(narrow).collect()
    }

    pub fn tile_columns(&self) -> usize {
        4 * self.width * self.column_threads
    }

    pub fn row_tiles(&self) -> usize {
        self.rows.div_ceil(4 * self.row_threads())
    }

    pub fn tiles(&self) -> usize {
        self.row_tiles() * self.columns.div_ceil(self.tile_columns())
    }

    /// The overrides that the tile's parameters do not give.
    pub fn constants(&self) -> Vec<(&'static str, usize)> {
        [&layout_constants(self.fold)[..], &[("WIDTH", self.width)]].concat()
    }

    /// `params` with this grid, and the whole sum in one part.
    pub fn params(&self, params: Params) -> Params {
        Params {
            span: self.terms.next_multiple_of(4) as u32,
            row_tiles: self.row_tiles() as u32,
            column_tiles: (self.tiles() / self.row_tiles()) as u32,
            tile: Tile::new(self.row_threads(), self.column_threads, self.depth, self.quads()),
            ..params
        }
    }
}

/// A shader that ends in `write_product`, with its operands.
pub struct Product<'a> {
    pub shader: &'static Shader,
    pub x: &'a Block<'a>,
    pub operand: &'a Block<'a>,
    pub params: Params,
    pub tiling: Tiling,
}

impl Product<'_> {
    pub fn run(self, gpu: &Gpu, shape: &[usize]) -> Result<Block<'static>> {
        let Self { shader, x, operand, params, tiling } = self;
        gpu.expect_reals(x, &[operand])?;
        // A part this long writes at most 1/16 as much as it reads.
        let step = 4 * tiling.lanes;
        let shortest = (16 * tiling.columns).max(8 * step);
        let (span, parts) = split(tiling.terms, tiling.tiles(), step, (shortest, LONGEST_SUM));
        gpu.sum_of_parts(parts, shape, |out| {
            let run = |tiling: Tiling| {
                gpu.dispatch(Dispatch {
                    shader,
                    constants: &tiling.constants(),
                    params: Params { span: span as u32, ..tiling.params(params) },
                    groups: parts * tiling.tiles(),
                    blocks: &[x, x, operand, out],
                })
            };
            if x.cells() < TUNED_CELLS {
                return run(tiling);
            }
            let candidates = tiling.candidates();
            let kind = || {
                let tile = [tiling.lanes, tiling.column_threads, tiling.depth];
                format!(
                    "{} of {:?}, tile {tile:?}, {:?}",
                    shader.name,
                    x.kind(),
                    tiling.constants()
                )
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
