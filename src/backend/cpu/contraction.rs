//! X(n)·W for a W with one row per fibre: the sum behind `gram`, `mttkrp` and `nearest_centre`.

use std::ops::Range;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};
use rayon::prelude::*;

use super::matrix::{Scratch, copy, every_nth_row, strided};
use super::multiply::Update;
use super::profiles::Operand;
use super::stream::STRIP_ROWS;
use super::tasks::{piece_length, sum_of_parts, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Profiles, check};
use crate::data::Fold;

/// Fibres per tile of W.
const TILE_FIBRES: usize = 512;
/// The most elements per task, which bounds its padded sums.
const TASK_ELEMENTS: usize = 4096;

/// The unfolding of an array, read in place.
#[derive(Clone, Copy)]
pub struct Unfolding<'a, T> {
    pub cells: &'a [T],
    pub fold: Fold,
}

impl<'a, T> Unfolding<'a, T> {
    /// Cuts the fibres into chunks of at most `length`, each within one slice or of whole slices.
    pub fn chunks(&self, length: usize) -> Chunks {
        let Fold { before, after, .. } = self.fold;
        let (per_slice, slices) = (after.div_ceil(length), (length / after).max(1));
        Chunks {
            fold: self.fold,
            per_slice,
            length: if per_slice > 1 {
                after.div_ceil(per_slice)
            } else {
                slices.min(before) * after
            },
            count: before.div_ceil(slices) * per_slice,
        }
    }

    /// A chunk as strided matrices of `elements` × fibres. Each comes with the place of its first
    /// fibre in the chunk and the distance between its fibres.
    pub fn matrices(
        self,
        elements: Range<usize>,
        chunk: Range<usize>,
    ) -> impl Iterator<Item = (MatRef<'a, T>, usize, usize)> {
        let Fold { size, after, .. } = self.fold;
        let (slices, run) = ((chunk.len() / after).max(1), chunk.len().min(after));
        let cells = &self.cells[self.fold.offset(elements.start, chunk.start)..];
        // The longer of the chunk's two directions becomes the depth of the products.
        (0..slices.min(run)).map(move |index| {
            if run >= slices {
                let matrix =
                    strided(&cells[index * size * after..], (elements.len(), run), (after, 1));
                (matrix, index * run, 1)
            } else {
                let strides = (after, size * after);
                (strided(&cells[index..], (elements.len(), slices), strides), index, run)
            }
        })
    }

    /// The first of those matrices, to prefetch. The ranges may pass the end of the array.
    pub fn ahead(self, elements: Range<usize>, chunk: Range<usize>) -> Option<MatRef<'a, T>> {
        let elements = elements.start..elements.end.min(self.fold.size);
        let chunk = chunk.start..chunk.end.min(self.fold.fibres());
        let any = !elements.is_empty() && !chunk.is_empty();
        any.then(|| self.matrices(elements, chunk).next())?.map(|piece| piece.0)
    }
}

pub struct Chunks {
    fold: Fold,
    per_slice: usize,
    /// The length of the longest.
    pub length: usize,
    pub count: usize,
}

impl Chunks {
    pub fn get(&self, index: usize) -> Range<usize> {
        let (start, limit) = if self.per_slice > 1 {
            let slice = index / self.per_slice * self.fold.after;
            (slice + index % self.per_slice * self.length, slice + self.fold.after)
        } else {
            (index * self.length, self.fold.fibres())
        };
        start..limit.min(start + self.length)
    }
}

/// Runs `task(elements, chunks, out)` in parallel over elements and chunks, and sums the outputs
/// of `columns` cells per element over the chunks.
pub fn sum_over_chunks<T: Lanes>(
    fold: Fold,
    chunks: usize,
    columns: usize,
    task: impl Fn(Range<usize>, Range<usize>, &mut [T]) + Sync,
) -> Vec<T> {
    let tasks = task_count(fold.cells());
    // Splitting the fibres repeats no tile of W, but each part has sums of its own.
    let per_part = chunks.div_ceil(tasks.min(fold.fibres() / (32 * columns)).max(1));
    let parts = chunks.div_ceil(per_part);
    let height = piece_length(fold.size, tasks / parts, 4 * STRIP_ROWS).min(TASK_ELEMENTS);
    sum_of_parts(parts, crate::memory::zeros(fold.size * columns), |part, sums| {
        sums.par_chunks_mut(height * columns).enumerate().for_each(|(piece, out)| {
            let elements = piece * height..piece * height + out.len() / columns;
            task(elements, part * per_part..chunks.min((part + 1) * per_part), out);
        });
    })
}

impl<T: Lanes> Cpu<T> {
    pub(super) fn contract(
        &self,
        x: &Block<'_>,
        mode: usize,
        profiles: Profiles<'_>,
    ) -> Result<Block<'static>> {
        let (fold, rank) = check::profiles(x.shape(), mode, profiles)?;
        let x = Unfolding { cells: x.values::<T>()?, fold };
        let operand = Operand::new(profiles, fold, rank)?;
        let chunks = x.chunks(TILE_FIBRES);
        let product = sum_over_chunks(fold, chunks.count, rank, |elements, range, out| {
            let rows = elements.len();
            let transposed = fold.after == 1 && self.prefers_vectors_along_data(rows, rank);
            let mut sums = if transposed {
                Scratch::new(self, rank, rows)
            } else {
                Scratch::new(self, rows, rank)
            };
            let mut tile = Scratch::new(self, chunks.length, rank);
            for index in range {
                let chunk = chunks.get(index);
                operand.fill(self, chunk.clone(), &mut tile);
                let w = tile.top(chunk.len());
                let next = x.ahead(elements.clone(), chunks.get(index + 1));
                if transposed {
                    let first = &x.cells[chunk.start * fold.size + elements.start..];
                    let piece = strided(first, (chunk.len(), rows), (fold.size, 1));
                    let (w, next) = (w.subcols(0, rank), next.map(MatRef::transpose));
                    let sums = sums.top_mut(rank).subcols_mut(0, rows);
                    self.times_data(sums, Update::Add, w.transpose(), piece, next);
                } else {
                    let pieces = x.matrices(elements.clone(), chunk);
                    self.add_products(sums.top_mut(rows), Update::Add, pieces, w, next);
                }
            }
            let sums = if transposed { sums.top(rank).transpose() } else { sums.top(rows) };
            copy(MatMut::from_row_major_slice_mut(out, rows, rank), sums);
        });
        Block::new(&[fold.size, rank], product)
    }

    /// Sums the products of a chunk's [`matrices`](Unfolding::matrices) with their rows of `w`.
    pub(super) fn add_products<'a>(
        &self,
        mut sums: MatMut<'_, T>,
        mut update: Update,
        pieces: impl Iterator<Item = (MatRef<'a, T>, usize, usize)>,
        w: MatRef<'_, T>,
        next: Option<MatRef<'a, T>>,
    ) {
        let mut pieces = pieces.peekable();
        while let Some((piece, first, step)) = pieces.next() {
            let rows_of_w = every_nth_row(w, first, step, piece.ncols());
            let next = pieces.peek().map(|piece| piece.0).or(next);
            self.data_times(sums.rb_mut(), update, piece, rows_of_w, next);
            update = Update::Add;
        }
    }
}
