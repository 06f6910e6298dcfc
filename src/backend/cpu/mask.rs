//! The MTTKRP of a mask, which multiplies by nothing: it adds up the rows of the ones, or takes
//! those of the zeros from the total, whichever are fewer. Where that difference cancels, it adds
//! the ones after all.

use std::ops::Range;

use rayon::prelude::*;

use super::tasks::{piece_length, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Backend, Block, Profiles, check};
use crate::data::Fold;

/// Columns that are summed at a time, in registers.
const WIDTH: usize = 16;
/// Trailing modes are merged into lines of at least the first number of cells, and at most the second.
const LINE_CELLS: (usize, usize) = (96, 1 << 14);
/// The cells of a line whose sums a task keeps in the cache.
const PIECE_CELLS: usize = 512;

/// Part of a row. No vector of it straddles two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Chunk<T>([T; WIDTH]);

/// For each byte, the places of its ones.
static ONES: [[u8; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut rest, mut count) = (byte, 0);
        while rest != 0 {
            table[byte][count] = usize::trailing_zeros(rest) as u8;
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        byte += 1;
    }
    table
};

pub fn mttkrp<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    let (fold, rank) = check::profiles(x.shape(), mode, Profiles::KhatriRao(others))?;
    let (shape, chunks) = (x.shape(), rank.div_ceil(WIDTH));
    let length = |first: usize| shape[first..].iter().product::<usize>();
    let mut split = shape.len() - 1;
    while split > 1 && length(split) < LINE_CELLS.0 && length(split - 1) <= LINE_CELLS.1 {
        split -= 1;
    }
    // Short lines repay no lists, and a thin array's padded factors would outweigh it.
    if length(split) < WIDTH || shape.iter().sum::<usize>() * WIDTH > x.cells().max(1 << 18) {
        return cpu.contract(&x.view().converted(cpu.real())?, mode, Profiles::KhatriRao(others));
    }
    let (mut factors, mut least) =
        (Vec::new(), vec![Chunk([T::from_f64(cpu.real().epsilon().cbrt()); WIDTH]); chunks]);
    for factor in others {
        let mut padded = vec![Chunk([T::ZERO; WIDTH]); factor.shape()[0] * chunks];
        for (row, cells) in padded.chunks_mut(chunks).zip(factor.values()?.chunks(rank)) {
            row.iter_mut()
                .zip(cells.chunks(WIDTH))
                .for_each(|(chunk, cells)| chunk.0[..cells.len()].copy_from_slice(cells));
        }
        for row in padded.chunks(chunks) {
            combine(&mut least, row, |share, cell| if cell < T::ZERO { T::ZERO } else { share });
        }
        factors.push(Some(padded));
    }
    factors.insert(mode, None);

    let mask = Lines {
        cpu,
        words: x.words()?,
        shape,
        factors,
        least,
        chunks,
        split,
        length: length(split),
    };
    let sums = if mode < split { mask.gather(mode) } else { mask.scatter(mode) };
    let rows = sums.chunks(chunks).flat_map(|row| row.iter().flat_map(|chunk| &chunk.0).take(rank));
    Block::new(&[fold.size, rank], rows.copied().collect::<Vec<T>>())
}

/// A mask as a matrix, whose lines run over the modes from `split` on.
struct Lines<'a, T> {
    cpu: &'a Cpu<T>,
    words: &'a [u32],
    shape: &'a [usize],
    /// Rows of `chunks` chunks, for every mode but the one that is kept.
    factors: Vec<Option<Vec<Chunk<T>>>>,
    /// The share of a total that a difference must leave. 0 in columns whose terms have both signs.
    least: Vec<Chunk<T>>,
    chunks: usize,
    split: usize,
    length: usize,
}

#[inline(always)]
fn combine<T: Copy>(into: &mut [Chunk<T>], from: &[Chunk<T>], with: impl Fn(T, T) -> T) {
    for (into, from) in into.iter_mut().zip(from) {
        let (mut a, b) = (into.0, from.0);
        for c in 0..WIDTH {
            a[c] = with(a[c], b[c]);
        }
        into.0 = a;
    }
}

impl<T: Lanes> Lines<'_, T> {
    fn filled(&self, rows: usize, value: f64) -> Vec<Chunk<T>> {
        vec![Chunk([T::from_f64(value); WIDTH]); rows * self.chunks]
    }

    /// Multiplies `row` by row number `index` of the Khatri-Rao product of the factors of `modes`.
    #[inline(always)]
    fn multiply(&self, row: &mut [Chunk<T>], modes: Range<usize>, mut index: usize) {
        for mode in modes.rev() {
            if let Some(factor) = &self.factors[mode] {
                combine(row, &factor[index % self.shape[mode] * self.chunks..], |a, b| a * b);
            }
            index /= self.shape[mode];
        }
    }

    /// Whether `rest` has kept too few digits of `total`.
    #[inline(always)]
    fn has_cancelled(&self, rest: &[Chunk<T>], total: &[Chunk<T>]) -> bool {
        let mut cancelled = false;
        for ((rest, total), least) in rest.iter().zip(total).zip(&self.least) {
            for c in 0..WIDTH {
                cancelled |= (least.0[c] > T::ZERO) & (rest.0[c] < least.0[c] * total.0[c]);
            }
        }
        cancelled
    }

    /// Whether zero is the rarer value among `count` cells from `first` on, and the first chunks of
    /// the rows where that value lies. They are listed in `room`, which has a word to spare. With
    /// `only_ones`, zero never is.
    #[inline(always)]
    fn rarer<'r>(
        &self,
        (first, count): (usize, usize),
        only_ones: bool,
        room: &'r mut [u32],
    ) -> (bool, &'r [u32]) {
        let word = |place: usize, flip: u32| {
            let (index, shift) = ((first + place) / 32, (first + place) % 32);
            let next = self.words.get(index + 1).copied().unwrap_or(0);
            let bits = ((u64::from(next) << 32 | u64::from(self.words[index])) >> shift) as u32;
            (bits ^ flip) & u32::MAX >> 32usize.saturating_sub(count - place)
        };
        let mut ones = 0;
        for place in (0..count).step_by(32) {
            ones += word(place, 0).count_ones() as usize;
        }
        let zeros = 2 * ones > count && !only_ones;
        let (mut listed, chunks) = (0, self.chunks as u32);
        for place in (0..count).step_by(32) {
            let bytes = word(place, if zeros { u32::MAX } else { 0 }).to_le_bytes();
            for (first, byte) in (place as u32..).step_by(8).zip(bytes) {
                // Writing all eight spares a branch that could not be predicted.
                let (out, ones) = (&mut room[listed..][..8], ONES[usize::from(byte)]);
                for bit in 0..8 {
                    out[bit] = (first + u32::from(ones[bit])) * chunks;
                }
                listed += byte.count_ones() as usize;
            }
        }
        (zeros, &room[..listed])
    }

    /// For a leading mode: each line picks rows of the trailing modes' Khatri-Rao product.
    fn gather(&self, mode: usize) -> Vec<Chunk<T>> {
        let (mut table, mut total) = (self.filled(self.length, 1.0), self.filled(1, 0.0));
        for (place, row) in table.chunks_mut(self.chunks).enumerate() {
            self.multiply(row, self.split..self.shape.len(), place);
            combine(&mut total, row, |a, b| a + b);
        }
        let lines = Fold::new(&self.shape[..self.split], mode);
        let height = piece_length(lines.size, task_count(lines.cells() * self.length), 1);
        let mut out = self.filled(lines.size, 0.0);
        out.par_chunks_mut(height * self.chunks).enumerate().for_each(|(task, out)| {
            let (mut sums, mut room) = (self.filled(1, 0.0), vec![0; self.length + 32]);
            self.cpu.set.run_loops(
                #[inline(always)]
                || {
                    for (element, out) in (task * height..).zip(out.chunks_mut(self.chunks)) {
                        for fibre in 0..lines.fibres() {
                            let line = lines.offset(element, fibre);
                            self.sum_line(line, (&table, &total), &mut sums, &mut room);
                            self.multiply(&mut sums, 0..self.split, line);
                            combine(out, &sums, |a, b| a + b);
                        }
                    }
                },
            );
        });
        out
    }

    /// The sum of the rows of `table` where the line is one.
    #[inline(always)]
    fn sum_line(
        &self,
        line: usize,
        (table, total): (&[Chunk<T>], &[Chunk<T>]),
        sums: &mut [Chunk<T>],
        room: &mut [u32],
    ) {
        for only_ones in [false, true] {
            let (zeros, places) = self.rarer((line * self.length, self.length), only_ones, room);
            for (chunk, sums) in sums.iter_mut().enumerate() {
                let (mut sum, table) = ([Chunk([T::ZERO; WIDTH])], &table[chunk..]);
                for &place in places {
                    combine(&mut sum, &[table[place as usize]], |a, b| a + b);
                }
                *sums = sum[0];
            }
            if zeros {
                combine(sums, total, |sum, total| total - sum);
            }
            if !(zeros && self.has_cancelled(sums, total)) {
                return;
            }
        }
    }

    /// For a trailing mode: each line's row of the leading modes' product goes to its places.
    fn scatter(&self, mode: usize) -> Vec<Chunk<T>> {
        let lines: usize = self.shape[..self.split].iter().product();
        let parts = task_count(lines * self.length).min(lines / 512);
        let height = piece_length(lines, parts, 1);
        let part = |first: usize| {
            let mut sums = self.filled(self.length, 0.0);
            sums.par_chunks_mut(PIECE_CELLS * self.chunks).enumerate().for_each(|(piece, sums)| {
                let own = first..lines.min(first + height);
                self.cpu.set.run_loops(
                    #[inline(always)]
                    || self.scatter_piece(own, piece * PIECE_CELLS, sums),
                );
            });
            sums
        };
        let mut parts: Vec<_> = (0..lines).into_par_iter().step_by(height).map(part).collect();
        let mut sums = parts.remove(0);
        parts.iter().for_each(|part| combine(&mut sums, part, |a, b| a + b));
        let trailing = Fold::new(&self.shape[self.split..], mode - self.split);
        let mut out = self.filled(trailing.size, 0.0);
        for (place, row) in sums.chunks_mut(self.chunks).enumerate() {
            self.multiply(row, self.split..self.shape.len(), place);
            let element = place / trailing.after % trailing.size;
            combine(&mut out[element * self.chunks..], row, |a, b| a + b);
        }
        out
    }

    #[inline(always)]
    fn scatter_piece(&self, lines: Range<usize>, first: usize, sums: &mut [Chunk<T>]) {
        let (mut row, mut everywhere) = (self.filled(1, 0.0), self.filled(1, 0.0));
        let (count, mut room) = (sums.len() / self.chunks, [0; PIECE_CELLS + 32]);
        for line in lines.clone() {
            let (zeros, places) = self.rarer((line * self.length + first, count), false, &mut room);
            row.fill(Chunk([T::from_f64(if zeros { -1.0 } else { 1.0 }); WIDTH]));
            self.multiply(&mut row, 0..self.split, line);
            if zeros {
                combine(&mut everywhere, &row, |a, b| a - b);
            }
            for (chunk, &term) in row.iter().enumerate() {
                let sums = &mut sums[chunk..];
                for &place in places {
                    combine(&mut sums[place as usize..][..1], &[term], |a, b| a + b);
                }
            }
        }
        for (place, sums) in (first..).zip(sums.chunks_mut(self.chunks)) {
            combine(sums, &everywhere, |a, b| a + b);
            if self.has_cancelled(sums, &everywhere) {
                sums.fill(Chunk([T::ZERO; WIDTH]));
                for line in lines.clone().filter(|line| self.is_one(line * self.length + place)) {
                    row.fill(Chunk([T::from_f64(1.0); WIDTH]));
                    self.multiply(&mut row, 0..self.split, line);
                    combine(sums, &row, |a, b| a + b);
                }
            }
        }
    }

    #[inline(always)]
    fn is_one(&self, cell: usize) -> bool {
        self.words[cell / 32] >> (cell % 32) & 1 == 1
    }
}
