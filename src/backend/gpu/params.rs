//! The numbers that a dispatch hands to its shader.

use bytemuck::{Pod, Zeroable};

use crate::data::Fold;

/// Threads per workgroup, as in `shaders/shared/params.wgsl`.
pub const THREADS: usize = 256;
/// Workgroups that keep the largest GPUs busy: about eight for each of 130 multiprocessors.
pub const FULL_GRID: usize = 1024;
/// The most terms that one thread adds in a row. It bounds the rounding error, keeps dispatches
/// short for desktop watchdogs, and stays under the 65,535 loop iterations of older lavapipes.
pub const LONGEST_SUM: usize = 16_384;

/// From this many cells on, a kernel gets a pipeline compiled for its shape. Compiling takes as
/// long as thousands of dispatches on fewer cells.
pub const SPECIALISED_CELLS: usize = 1 << 20;

/// The twin of `Params` in `shaders/shared/params.wgsl`. Each shader reads the fields it needs.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Params {
    /// Workgroups with work to do.
    pub groups: u32,
    /// The fold of X.
    pub size: u32,
    pub after: u32,
    pub fibres: u32,
    /// The rank, or the number of clusters.
    pub columns: u32,
    /// The cells after the columns' mode, in the small operand and in the result.
    pub operand_after: u32,
    pub output_after: u32,
    /// Terms of a split sum per workgroup.
    pub span: u32,
    /// The grid of tiles within each part of the sum, and where its columns begin.
    pub row_tiles: u32,
    pub column_tiles: u32,
    pub first_column: u32,
    /// The length of the lists below, or of the kernel's own list.
    pub count: u32,
    pub tile: Tile,
    pub extents: [u32; 8],
    pub starts: [u32; 8],
    pub source_strides: [u32; 8],
    pub target_strides: [u32; 8],
}

/// The shape of a workgroup's tile, for `shaders/shared/tile.wgsl`. Zero in other shaders.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Tile {
    pub row_threads: u32,
    pub column_threads: u32,
    pub depth: u32,
    /// Vectors of four reals in workgroup memory.
    pub quads: u32,
}

impl Tile {
    pub fn new(row_threads: usize, column_threads: usize, depth: usize, quads: usize) -> Self {
        bytemuck::cast([row_threads, column_threads, depth, quads].map(|size| size as u32))
    }

    /// The overrides for an array of `cells`, on a device with room for `most_quads`.
    pub fn constants(self, cells: usize, most_quads: usize) -> Vec<(&'static str, usize)> {
        match self.quads {
            0 => Vec::new(),
            quads if cells < SPECIALISED_CELLS => {
                vec![("TILE_QUADS", most_quads.max(quads as usize))]
            }
            quads => vec![
                ("ROW_THREADS", self.row_threads as usize),
                ("COLUMN_THREADS", self.column_threads as usize),
                ("DEPTH", self.depth as usize),
                ("TILE_QUADS", quads as usize),
            ],
        }
    }
}

impl Params {
    /// Every size fits a u32, because every block fits a binding.
    pub fn new(fold: Fold, columns: usize) -> Self {
        Self {
            size: fold.size as u32,
            after: fold.after as u32,
            fibres: fold.fibres() as u32,
            columns: columns as u32,
            operand_after: fold.after as u32,
            output_after: 1,
            ..Self::default()
        }
    }
}

/// The overrides of `shaders/shared/cells.wgsl`.
pub fn layout_constants(fold: Fold) -> [(&'static str, usize); 2] {
    let run = if fold.after == 1 { fold.size } else { fold.after };
    let aligned = run.is_multiple_of(4) && fold.cells() >= SPECIALISED_CELLS;
    [("LAST_MODE", (fold.after == 1).into()), ("ALIGNED", aligned.into())]
}

/// The least power of two that is at least `count`, within `least..=most`.
pub fn power_of_two(count: usize, least: usize, most: usize) -> usize {
    count.next_power_of_two().clamp(least, most)
}

/// The row threads of `shaders/shared/patch.wgsl`: a square patch, unless the array is thin.
pub fn patch_row_threads(fold: Fold) -> usize {
    let room = THREADS / power_of_two(fold.fibres().div_ceil(4), 4, 16);
    power_of_two(fold.size.div_ceil(4), 4, room)
}

/// Cuts a sum of `terms` into parts for enough workgroups, given `tiles` of them per part.
/// Returns the terms per part, a multiple of `step` in `shortest..=longest`, and the parts.
pub fn split(
    terms: usize,
    tiles: usize,
    step: usize,
    (shortest, longest): (usize, usize),
) -> (usize, usize) {
    let parts = (FULL_GRID / tiles).max(1);
    let span = terms.div_ceil(parts).max(shortest).min(longest);
    let span = span.next_multiple_of(step);
    (span, terms.div_ceil(span))
}
