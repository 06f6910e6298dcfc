//! `Σ_t w_t · B[j_t, :] ∘ C[k_t, :] ⋯` over the terms of each row: the loop of the sparse MTTKRP.
//!
//! A row's sums stay in registers, while the factors' rows for later terms are fetched.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::entries::Task;
use super::prefetch::{FIRST_LEVEL, LINE, touch};
use super::{Cpu, Lanes};

/// A term's rows are requested so many terms before their turn.
const AHEAD: usize = 8;
/// Vectors of sums, which must fit 16 registers together with one product.
const WIDEST: usize = 7;

/// A copy of a matrix with its rows padded to whole vectors, from the start of a cache line on.
pub struct Table<T> {
    cells: Vec<T>,
    start: usize,
    stride: usize,
}

impl<T: Lanes> Table<T> {
    pub fn new(cpu: &Cpu<T>, matrix: &[T], columns: usize) -> Self {
        const ROWS: usize = 1024;
        let (stride, line) = (cpu.padded(columns), LINE / size_of::<T>());
        let mut cells = crate::memory::zeros::<T>(matrix.len() / columns * stride + line);
        let start = cells.as_ptr().align_offset(LINE).min(line);
        let tasks =
            cells[start..].par_chunks_mut(ROWS * stride).zip(matrix.par_chunks(ROWS * columns));
        tasks.for_each(|(padded, rows)| {
            for (padded, row) in padded.chunks_mut(stride).zip(rows.chunks(columns)) {
                padded[..columns].copy_from_slice(row);
            }
        });
        Self { cells, start, stride }
    }
}

/// The terms of one task.
pub struct RowSums<'a, 't, T> {
    pub task: Task<'t, T>,
    /// Terms per entry.
    pub run: usize,
    pub weights: &'a [T],
    pub tables: &'a [Table<T>],
    /// For each table, each term's row.
    pub rows: &'a [Vec<u32>],
}

impl<T: Lanes> WithSimd for RowSums<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = T::lanes::<S>();
        let (vectors, mut done) = (self.tables[0].stride / lanes, 0);
        for panels_left in (1..=vectors.div_ceil(WIDEST)).rev() {
            let (width, column) = ((vectors - done) / panels_left, done * lanes);
            macro_rules! panel {
                ($($width:literal)*) => {
                    match width {
                        $($width => self.panel::<S, $width>(simd, column),)*
                        _ => unreachable!("no panel of {width} vectors"),
                    }
                };
            }
            panel!(1 2 3 4 5 6 7);
            done += width;
        }
    }
}

impl<T: Lanes> RowSums<'_, '_, T> {
    /// The sums of so many vectors from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let (lanes, stride, run) = (T::lanes::<S>(), self.tables[0].stride, self.run);
        let mut tables = [(&[][..], &[][..]); crate::MAX_MODES];
        for (own, (table, rows)) in tables.iter_mut().zip(self.tables.iter().zip(self.rows)) {
            *own = (&table.cells[table.start + column..], &rows[..self.weights.len()]);
        }
        let (earlier, last) = (&tables[..self.tables.len() - 1], tables[self.tables.len() - 1]);
        for (entries, out) in self.task.rows() {
            let mut sums = [T::splat(simd, T::ZERO); VECTORS];
            let terms = entries.start * run..entries.end * run;
            for (term, &weight) in terms.clone().zip(&self.weights[terms]) {
                let mut product = [T::splat(simd, weight); VECTORS];
                for &table in earlier {
                    let row = row(table, term, stride, VECTORS * lanes);
                    for (v, product) in product.iter_mut().enumerate() {
                        *product = T::times(simd, *product, T::load::<S>(&row[v * lanes..]));
                    }
                }
                let row = row(last, term, stride, VECTORS * lanes);
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = T::mul_add(simd, [product[v], T::load::<S>(&row[v * lanes..]), *sum]);
                }
            }
            let (spilled, out) = ({ sums }, &mut out[column..]);
            let (sums, count) = (bytemuck::cast_slice(&spilled), out.len().min(VECTORS * lanes));
            out[..count].copy_from_slice(&sums[..count]);
        }
    }
}

/// So many cells of a term's row, while those of a later one are requested.
#[inline(always)]
fn row<'a, T>(
    (cells, rows): (&'a [T], &[u32]),
    term: usize,
    stride: usize,
    count: usize,
) -> &'a [T] {
    if let Some(&later) = rows.get(term + AHEAD) {
        let first = cells.as_ptr().wrapping_add(later as usize * stride).cast::<u8>();
        let bytes = count * size_of::<T>();
        for offset in (0..bytes).step_by(LINE) {
            touch::<FIRST_LEVEL>(first.wrapping_add(offset));
        }
    }
    &cells[rows[term] as usize * stride..][..count]
}
