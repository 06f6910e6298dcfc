use std::ops::Range;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};
use rayon::prelude::*;

use super::matrix::{Scratch, copy, every_nth_column_mut, strided, strip};
use super::multiply::Update;
use super::stream::STRIP_ROWS;
use super::tasks::{for_each_piece, piece_length, sum_of_parts, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, check};
use crate::data::{Fold, with_size};

/// Elements summed per product when the vectors run along the rank.
const DEPTH: usize = 1024;
/// Fibres whose padded sums stay in the cache.
const BAND: usize = 8 * STRIP_ROWS;
/// A slice with this many fibres fills a tile.
const TALL: usize = 4;

/// The narrowest piece of a slice that a task takes. Short runs are slow to fetch, which the
/// arithmetic of a high rank hides.
fn task_width(rank: usize) -> usize {
    (8192 / rank).clamp(128, 480)
}

/// Y[l, r, t] = Σ_i A[i, r] X[l, i, t].
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    matrix: &Block<'_>,
) -> Result<Block<'static>> {
    let (fold, rank) = check::mode_product(x, mode, matrix)?;
    let a = MatRef::from_row_major_slice(matrix.values::<T>()?, fold.size, rank);
    let product = Product { cpu, cells: x.values()?, fold, a };
    // A long mode with few fibres fills the cores only if the sum itself is split.
    let tasks = task_count(fold.cells());
    let parts = (tasks / fold.fibres().div_ceil(task_width(rank))).min(fold.size / (32 * rank));
    let length = piece_length(fold.size, parts, 1);
    let parts = fold.size.div_ceil(length);
    let cells = sum_of_parts(parts, cpu.output(fold.resized(rank).cells()), |part, out| {
        let elements = part * length..fold.size.min((part + 1) * length);
        if cpu.prefers_vectors_along_data(fold.after, rank) {
            product.along_slices(elements, tasks / parts, out);
        } else {
            product.along_rank(elements, tasks / parts, out);
        }
    });
    Block::new(&with_size(x.shape(), mode, rank), cells)
}

struct Product<'a, T> {
    cpu: &'a Cpu<T>,
    cells: &'a [T],
    fold: Fold,
    a: MatRef<'a, T>,
}

impl<T: Lanes> Product<'_, T> {
    /// Y[l] = Aᵀ X[l] for each slice l, with vectors along t.
    fn along_slices(&self, elements: Range<usize>, tasks: usize, out: &mut [T]) {
        let Fold { before, size, after } = self.fold;
        let rank = self.a.ncols();
        let transposed = self.a.subrows(elements.start, elements.len()).transpose();
        let height = piece_length(before, tasks, 1) * rank;
        let pieces = (tasks / before).min(after / task_width(rank));
        let width = if pieces > 1 { after / pieces / 16 * 16 } else { after };
        let out = MatMut::from_row_major_slice_mut(out, before * rank, after);
        for_each_piece(out, (height, width), |row, column, mut out| {
            let (slices, shape) = (out.nrows() / rank, (elements.len(), out.ncols()));
            let slice = |index: usize| {
                let first = ((row / rank + index) * size + elements.start) * after + column;
                strided(&self.cells[first..], shape, (after, 1))
            };
            for index in 0..slices {
                let (out, next) = (
                    out.rb_mut().subrows_mut(index * rank, rank),
                    (index + 1 < slices).then(|| slice(index + 1)),
                );
                self.cpu.times_data(out, Update::Replace, transposed, slice(index), next);
            }
        });
    }

    /// Y[l, :, t] = X[l, :, t] A for each fibre, with vectors along the rank.
    fn along_rank(&self, elements: Range<usize>, tasks: usize, out: &mut [T]) {
        let Fold { before, size, after } = self.fold;
        let (cpu, rank) = (self.cpu, self.a.ncols());
        let height = piece_length(before, tasks, if after < TALL { STRIP_ROWS } else { 1 });
        let depth = piece_length(elements.len(), elements.len().div_ceil(DEPTH), 1);
        let piece = |first: usize| self.a.subrows(first, depth.min(elements.end - first));
        let a: Vec<_> = elements
            .clone()
            .step_by(depth)
            .map(|first| Scratch::copy_of(cpu, piece(first)))
            .collect();
        let tasks = out.par_chunks_mut(height * rank * after).with_max_len(1).enumerate();
        tasks.for_each(|(task, out)| {
            let slices = out.len() / (rank * after);
            let cells = &self.cells[(task * height * size + elements.start) * after..];
            let sums = Scratch::new(cpu, BAND.min(slices.max(after)), rank);
            let mut fibres = Fibres { cpu, a: &a, depth, sums };
            if after >= TALL {
                let slice = |l: usize| {
                    strided(&cells[l * size * after..], (after, elements.len()), (1, after))
                };
                for (l, out) in out.chunks_exact_mut(rank * after).enumerate() {
                    let out = MatMut::from_row_major_slice_mut(out, rank, after).transpose_mut();
                    fibres.multiply(out, slice(l), (l + 1 < slices).then(|| slice(l + 1)));
                }
                return;
            }
            // Fibres are evenly spaced across the slices too. A strip's cells are read `after` times.
            let strip = if after == 1 { slices } else { STRIP_ROWS };
            for (index, out) in out.chunks_mut(strip * rank * after).enumerate() {
                let (cells, slices) =
                    (&cells[index * strip * size * after..], out.len() / (rank * after));
                for t in 0..after {
                    let out = MatMut::from_row_major_slice_mut(out, slices, rank * after);
                    let x = strided(&cells[t..], (slices, elements.len()), (size * after, after));
                    fibres.multiply(every_nth_column_mut(out, t, after, rank), x, None);
                }
            }
        });
    }
}

/// Multiplies matrices of fibres by A, which is padded and cut into pieces of `depth` rows.
struct Fibres<'a, T> {
    cpu: &'a Cpu<T>,
    a: &'a [Scratch<T>],
    depth: usize,
    sums: Scratch<T>,
}

impl<T: Lanes> Fibres<'_, T> {
    /// `out = x A`. The caller will come back with `next`.
    fn multiply(&mut self, mut out: MatMut<'_, T>, x: MatRef<'_, T>, next: Option<MatRef<'_, T>>) {
        let in_place = out.col_stride() == 1 && out.ncols() == self.sums.width();
        for row in (0..x.nrows()).step_by(BAND) {
            let band = strip(x, row, BAND).expect("the row is in range");
            let mut out = out.rb_mut().subrows_mut(row, band.nrows());
            for (first, a) in (0..).step_by(self.depth).zip(self.a) {
                let count = self.depth.min(x.ncols() - first);
                let ahead = match x.ncols() - (first + count) {
                    0 => strip(x, row + BAND, BAND).or(next).map(|x| x.subcols(0, self.depth)),
                    left => Some(band.subcols(first + count, self.depth.min(left))),
                };
                let target = if in_place { out.rb_mut() } else { self.sums.top_mut(band.nrows()) };
                let (update, piece) = (Update::replace_if(first == 0), band.subcols(first, count));
                self.cpu.data_times(target, update, piece, a.top(count), ahead);
            }
            if !in_place {
                copy(out, self.sums.top(band.nrows()));
            }
        }
    }
}
