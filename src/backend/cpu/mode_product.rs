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
/// The narrowest piece of a slice that a task takes. Shorter runs are slow to fetch.
const TASK_WIDTH: usize = 512;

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
    let parts = (tasks / fold.fibres().div_ceil(TASK_WIDTH)).min(fold.size / (32 * rank));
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
        let width = piece_length(after, tasks / before, TASK_WIDTH);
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
        let height = piece_length(before, tasks, if after == 1 { STRIP_ROWS } else { 1 });
        let depth = piece_length(elements.len(), elements.len().div_ceil(DEPTH), 1);
        let pieces_of_a = || {
            elements.clone().step_by(depth).map(|first| (first, depth.min(elements.end - first)))
        };
        let padded: Vec<_> = pieces_of_a()
            .map(|(first, count)| Scratch::copy_of(cpu, self.a.subrows(first, count)))
            .collect();
        out.par_chunks_mut(height * rank * after).with_max_len(1).enumerate().for_each(
            |(task, out)| {
                let slices = out.len() / (rank * after);
                let cells = &self.cells[task * height * size * after..];
                let mut sums = Scratch::new(cpu, BAND.min(slices.max(after)), rank);
                // Fibres are evenly spaced across the slices and within one: take the longer way.
                for index in 0..slices.min(after) {
                    let (x, mut out) = if slices >= after {
                        let out = MatMut::from_row_major_slice_mut(out, slices, rank * after);
                        let out = every_nth_column_mut(out, index, after, rank);
                        (strided(&cells[index..], (slices, size), (size * after, after)), out)
                    } else {
                        let out = &mut out[index * rank * after..][..rank * after];
                        let out =
                            MatMut::from_row_major_slice_mut(out, rank, after).transpose_mut();
                        (strided(&cells[index * size * after..], (after, size), (1, after)), out)
                    };
                    let in_place = after == 1 && rank == sums.width();
                    for row in (0..x.nrows()).step_by(BAND) {
                        let band = strip(x, row, BAND).expect("the row is in range");
                        let mut out = out.rb_mut().subrows_mut(row, band.nrows());
                        for ((first, count), a) in pieces_of_a().zip(&padded) {
                            let next = match elements.end - (first + count) {
                                0 => strip(x, row + BAND, BAND)
                                    .map(|x| x.subcols(elements.start, depth)),
                                left => Some(band.subcols(first + count, depth.min(left))),
                            };
                            let target =
                                if in_place { out.rb_mut() } else { sums.top_mut(band.nrows()) };
                            let update = Update::replace_if(first == elements.start);
                            cpu.data_times(
                                target,
                                update,
                                band.subcols(first, count),
                                a.top(count),
                                next,
                            );
                        }
                        if !in_place {
                            copy(out, sums.top(band.nrows()));
                        }
                    }
                }
            },
        );
    }
}
