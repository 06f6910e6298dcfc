use faer::MatRef;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::matrix::Scratch;
use super::tasks::{piece_length, task_count};
use super::{Cpu, Lanes};
use crate::backend::{Block, check};
use crate::data::{Fold, with_size};
use crate::{Result, memory};

/// Elements summed in registers at a time: few enough streams for the processor to prefetch.
const DEPTH: usize = 8;

/// Y[l, t] = Σ_i X[l, i, t] A[i, r], where the column r is part of l or of t.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    columns: usize,
    matrix: &Block<'_>,
) -> Result<Block<'static>> {
    let (fold, result) = check::diagonal_product(x, mode, columns, matrix)?;
    let (cells, a) = (x.values::<T>()?, matrix.values::<T>()?);
    let transposed = (fold.after == 1).then(|| {
        Scratch::copy_of(cpu, MatRef::from_row_major_slice(a, fold.size, result.size).transpose())
    });
    // Vectors run along neighbours that share one column, or that go through all columns.
    let run = if result.after == 1 && columns > mode {
        result.size
    } else {
        result.after.min(fold.after)
    };
    let mut product = memory::zeros::<T>(fold.fibres());
    let length = piece_length(product.len(), task_count(fold.cells()), run);
    product.par_chunks_mut(length).enumerate().for_each(|(task, out)| {
        let (first, transposed) = (task * length, transposed.as_ref());
        cpu.set.run(Task { cells, fold, result, a, transposed, run, first, out });
    });
    Block::new(&with_size(x.shape(), mode, 1), product)
}

/// The result's cells from `first` on.
struct Task<'a, T> {
    cells: &'a [T],
    fold: Fold,
    result: Fold,
    a: &'a [T],
    /// Aᵀ, if the sum runs along neighbouring cells.
    transposed: Option<&'a Scratch<T>>,
    run: usize,
    first: usize,
    out: &'a mut [T],
}

impl<T: Lanes> WithSimd for Task<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { cells, fold, result, a, transposed, run, first, mut out } = self;
        let (rank, mut fibre) = (result.size, first);
        let column = |fibre: usize| fibre / result.after % rank;
        if let Some(transposed) = transposed {
            let (mut r, mut left) = (column(first), result.after - first % result.after);
            for (out, cells) in
                out.iter_mut().zip(cells[first * fold.size..].chunks_exact(fold.size))
            {
                *out = dot(simd, cells, transposed.row(r));
                left -= 1;
                if left == 0 {
                    (r, left) = (if r + 1 == rank { 0 } else { r + 1 }, result.after);
                }
            }
            return;
        }
        while !out.is_empty() {
            let (slice, later) = out.split_at_mut((fold.after - fibre % fold.after).min(out.len()));
            for element in (0..fold.size).step_by(DEPTH) {
                let (start, depth) = (fold.offset(element, fibre), DEPTH.min(fold.size - element));
                let (a, mut r) = (&a[element * rank..], column(fibre));
                for (index, out) in slice.chunks_exact_mut(run).enumerate() {
                    let rows =
                        Rows { cells: &cells[start + index * run..], stride: fold.after, depth };
                    if result.after == 1 {
                        rows.add_by_column(simd, out, a);
                    } else {
                        rows.add_scaled(simd, out, &a[r..], rank);
                        r = if r + 1 == rank { 0 } else { r + 1 };
                    }
                }
            }
            (fibre, out) = (fibre + slice.len(), later);
        }
    }
}

#[inline(always)]
fn dot<T: Lanes, S: Simd>(simd: S, cells: &[T], column: &[T]) -> T {
    let lanes = T::lanes::<S>();
    let (whole, mut rest) = (cells.len() / lanes * lanes, T::ZERO);
    let mut sums = T::splat(simd, T::ZERO);
    for (x, a) in cells.chunks_exact(lanes).zip(column.chunks_exact(lanes)) {
        sums = T::mul_add(simd, [T::load::<S>(x), T::load::<S>(a), sums]);
    }
    cells[whole..].iter().zip(&column[whole..]).for_each(|(&x, &a)| rest += x * a);
    T::reduce_sum(simd, sums) + rest
}

/// A few elements' runs of cells.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    cells: &'a [T],
    stride: usize,
    depth: usize,
}

impl<T: Lanes> Rows<'_, T> {
    /// out[r] += Σ_i X[i, r] A[i, r].
    #[inline(always)]
    fn add_by_column<S: Simd>(self, simd: S, out: &mut [T], a: &[T]) {
        let rank = out.len();
        self.add(
            simd,
            out,
            #[inline(always)]
            |i, at| T::load::<S>(&a[i * rank + at..]),
            |i, at| a[i * rank + at],
        );
    }

    /// out[t] += Σ_i X[i, t] a[i·rank].
    #[inline(always)]
    fn add_scaled<S: Simd>(self, simd: S, out: &mut [T], a: &[T], rank: usize) {
        self.add(
            simd,
            out,
            #[inline(always)]
            |i, _| T::splat(simd, a[i * rank]),
            |i, _| a[i * rank],
        );
    }

    #[inline(always)]
    fn add<S: Simd>(
        self,
        simd: S,
        out: &mut [T],
        weights: impl Fn(usize, usize) -> T::Vector<S>,
        weight: impl Fn(usize, usize) -> T,
    ) {
        let Self { cells, stride, depth } = self;
        let lanes = T::lanes::<S>();
        let Some(last) = out.len().checked_sub(lanes) else {
            for (at, out) in out.iter_mut().enumerate() {
                (0..depth).for_each(|i| *out += cells[i * stride + at] * weight(i, at));
            }
            return;
        };
        // The last vector may overlap the one before, so it starts from the sums as they were.
        let old = T::load::<S>(&out[last..]);
        for at in (0..last).step_by(lanes).chain([last]) {
            let mut sums = if at == last { old } else { T::load::<S>(&out[at..]) };
            for i in 0..depth {
                sums = T::mul_add(
                    simd,
                    [T::load::<S>(&cells[i * stride + at..]), weights(i, at), sums],
                );
            }
            T::store::<S>(&mut out[at..], sums);
        }
    }
}
