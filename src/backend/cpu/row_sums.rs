//! `Σ_t w_t · B[j_t, :] ∘ C[k_t, :] ⋯` over the terms of each row: the loop of the sparse MTTKRP.
//!
//! A row's sums stay in registers. The time goes into the factors' rows, which lie all over memory,
//! so they are requested early and take as few cache lines as they can.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::entries::Task;
use super::{Cpu, Lanes};
use crate::MAX_MODES;
use crate::memory::{self, FIRST_LEVEL, HUGE_PAGE, LINE, touch};

/// A term's rows are requested so many terms before their turn.
pub const AHEAD: usize = 16;
/// Vectors of sums, which must fit 16 registers together with one product.
const WIDEST: usize = 7;

/// Copies of matrices with the same columns.
///
/// Rows are padded to whole vectors. But where a last vector would begin a cache line, its columns
/// lie apart and without gaps, and so mostly stay in the cache.
pub struct Tables<'a, T> {
    cells: &'a [T],
    vectors: usize,
    /// Between the rows' first vectors, and between their last.
    strides: [usize; 2],
    /// Each matrix's rows, and where those two begin.
    places: Vec<(usize, [usize; 2])>,
}

impl<T: Lanes> Cpu<T> {
    /// Calls `work` with tables of these `matrices`. They begin on a huge page, in memory that is
    /// kept for the next call.
    pub(super) fn with_tables<R>(
        &self,
        (matrices, columns): (&[&[T]], usize),
        work: impl FnOnce(&Tables<'_, T>) -> R,
    ) -> R {
        const ROWS: usize = 1024;
        let (padded, line) = (self.padded(columns), LINE / size_of::<T>());
        let body = padded - self.lanes();
        let apart = body.is_multiple_of(line) && columns < padded;
        let strides = if apart { [body, columns - body] } else { [padded; 2] };
        let (mut places, mut cells) = (Vec::new(), 0);
        for rows in matrices.iter().map(|matrix| matrix.len() / columns) {
            places.push((rows, [cells, cells + if apart { rows * body } else { body }]));
            // The last vector of all reaches beyond its row.
            cells += (rows * if apart { columns } else { padded }).next_multiple_of(line) + line;
        }
        let edge =
            if cells * size_of::<T>() > HUGE_PAGE / 2 { HUGE_PAGE } else { LINE } / size_of::<T>();
        let mut room = memory::swap(&self.tables, Vec::new());
        if room.len() < cells + 2 * edge {
            room = memory::zeros(cells + 2 * edge);
        }
        let start = room.as_ptr().align_offset(edge * size_of::<T>()).min(edge);
        let cells = &mut room[start..start + cells];
        for (matrix, &(rows, firsts)) in matrices.iter().zip(&places) {
            let parts = [0..if apart { body } else { columns }, body..columns]
                .into_iter()
                .take(1 + usize::from(apart));
            for ((part, first), stride) in parts.zip(firsts).zip(strides) {
                let targets = cells[first..][..rows * stride].par_chunks_mut(ROWS * stride.max(1));
                targets.zip(matrix.par_chunks(ROWS * columns)).for_each(|(targets, rows)| {
                    if stride == columns {
                        return targets.copy_from_slice(rows);
                    }
                    for (target, row) in targets.chunks_mut(stride).zip(rows.chunks(columns)) {
                        target[..part.len()].copy_from_slice(&row[part.clone()]);
                    }
                });
            }
        }
        let result = work(&Tables { cells, vectors: padded / self.lanes(), strides, places });
        memory::swap(&self.tables, room);
        result
    }

    /// Fills the rows of a `task`, each of whose entries has `run` terms. `rows` has for each table
    /// each term's row, and gets some more.
    pub(super) fn row_sums(
        &self,
        (task, run): (Task<'_, T>, usize),
        weights: &[T],
        tables: &Tables<'_, T>,
        rows: &mut [Vec<u32>],
    ) {
        assert!(rows.len() == tables.places.len() && weights.len() == task.entries.len() * run);
        for (rows, &(count, _)) in rows.iter_mut().zip(&tables.places) {
            rows.resize(weights.len() + AHEAD, 0);
            let greatest = self.set.run_loops(
                #[inline(always)]
                || rows.iter().fold(0, |a, &b| b.max(a)),
            );
            assert!((greatest as usize) < count);
        }
        self.set.run(RowSums { task, run, weights, tables, rows });
    }
}

struct RowSums<'a, 't, T> {
    task: Task<'t, T>,
    run: usize,
    weights: &'a [T],
    tables: &'a Tables<'a, T>,
    rows: &'a [Vec<u32>],
}

impl<T: Lanes> WithSimd for RowSums<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (vectors, mut done) = (self.tables.vectors, 0);
        for panels_left in (1..=vectors.div_ceil(WIDEST)).rev() {
            let width = (vectors - done) / panels_left;
            macro_rules! panel {
                ($($width:literal)*) => {
                    match width {
                        $($width => self.panel::<S, $width>(simd, done),)*
                        _ => unreachable!("no panel of {width} vectors"),
                    }
                };
            }
            panel!(1 2 3 4 5 6 7);
            done += width;
        }
    }
}

/// One table's part in a panel: each term's row, and the first row's first and last vector.
#[derive(Clone, Copy)]
struct Operand<T>(*const u32, [*const T; 2]);

impl<T: Lanes> Operand<T> {
    /// The vectors of a term's row, while those of a later term's are requested.
    ///
    /// # Safety
    /// There are [`AHEAD`] more terms after this one, and its row lies within the table.
    #[inline(always)]
    unsafe fn load<S: Simd, const VECTORS: usize>(
        self,
        term: usize,
        strides: [usize; 2],
    ) -> [T::Vector<S>; VECTORS] {
        let (Self(rows, [first, last]), vector) = (self, size_of::<T::Vector<S>>());
        // SAFETY: the caller vouches for both terms and for the row.
        unsafe {
            let (row, later) = (*rows.add(term) as usize, *rows.add(term + AHEAD) as usize);
            for offset in (0..(VECTORS - 1) * vector).step_by(LINE) {
                touch::<FIRST_LEVEL>(
                    first.wrapping_add(later * strides[0]).wrapping_byte_add(offset).cast(),
                );
            }
            touch::<FIRST_LEVEL>(last.wrapping_add(later * strides[1]).cast());
            let mut vectors =
                [last.add(row * strides[1]).cast::<T::Vector<S>>().read_unaligned(); VECTORS];
            for (v, own) in vectors[..VECTORS - 1].iter_mut().enumerate() {
                *own = first.add(row * strides[0]).cast::<T::Vector<S>>().add(v).read_unaligned();
            }
            vectors
        }
    }
}

impl<T: Lanes> RowSums<'_, '_, T> {
    /// The sums of so many vectors, after those that are `done`.
    #[inline(always)]
    fn panel<S: Simd, const VECTORS: usize>(&mut self, simd: S, done: usize) {
        let (Tables { cells, vectors, strides, places }, lanes) = (self.tables, T::lanes::<S>());
        let (column, is_last) = (done * lanes, done + VECTORS == *vectors);
        let strides = [strides[0], strides[usize::from(is_last)]];
        let mut operands = [Operand(std::ptr::null(), [cells.as_ptr(); 2]); MAX_MODES];
        for ((own, rows), &(_, [first, last])) in operands.iter_mut().zip(self.rows).zip(places) {
            let last = if is_last { last } else { first + column + (VECTORS - 1) * lanes };
            *own = Operand(rows.as_ptr(), [first + column, last].map(|at| cells[at..].as_ptr()));
        }
        let (earlier, last) = (&operands[..places.len() - 1], operands[places.len() - 1]);
        for (entries, out) in self.task.rows() {
            let mut sums = [T::splat(simd, T::ZERO); VECTORS];
            let terms = entries.start * self.run..entries.end * self.run;
            for (term, &weight) in terms.clone().zip(&self.weights[terms]) {
                let mut product = [T::splat(simd, weight); VECTORS];
                for operand in earlier {
                    // SAFETY: `row_sums` has lengthened the lists of rows, and checked them.
                    let row = unsafe { operand.load::<S, VECTORS>(term, strides) };
                    for (product, cells) in product.iter_mut().zip(row) {
                        *product = T::times(simd, *product, cells);
                    }
                }
                // SAFETY: likewise.
                let row = unsafe { last.load::<S, VECTORS>(term, strides) };
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = T::mul_add(simd, [product[v], row[v], *sum]);
                }
            }
            for (&sum, out) in sums.iter().zip(out[column..].chunks_mut(lanes)) {
                match out.len() == lanes {
                    true => T::store::<S>(out, sum),
                    false => out
                        .iter_mut()
                        .zip(bytemuck::cast_slice(&[sum]))
                        .for_each(|(out, &cell)| *out = cell),
                }
            }
        }
    }
}
