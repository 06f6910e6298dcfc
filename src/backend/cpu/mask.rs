//! The MTTKRP of a mask, which multiplies by nothing: it adds up the rows of the ones, or takes
//! those of the zeros from the total, whichever are fewer.

use std::ops::Range;

use rayon::prelude::*;

use super::tasks::{piece_length, sum_of_parts, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Profiles, check};
use crate::data::Fold;

/// Columns that are summed at a time, in registers.
const WIDTH: usize = 16;
/// Trailing modes are merged into lines of at least this many cells.
const LINE_CELLS: usize = 96;
/// The cells of a line whose sums a task keeps in the cache.
const PIECE_CELLS: usize = 512;

type Chunk<T> = [T; WIDTH];

pub fn mttkrp<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    let (fold, rank) = check::profiles(x.shape(), mode, Profiles::KhatriRao(others))?;
    let (shape, chunks) = (x.shape(), rank.div_ceil(WIDTH));
    let mut factors = Vec::new();
    for factor in others {
        let mut padded = vec![[T::ZERO; WIDTH]; factor.shape()[0] * chunks];
        for (row, cells) in padded.chunks_mut(chunks).zip(factor.values()?.chunks(rank)) {
            row.as_flattened_mut()[..rank].copy_from_slice(cells);
        }
        factors.push(Some(padded));
    }
    factors.insert(mode, None);

    let length = |first: usize| shape[first..].iter().product::<usize>();
    let split = (1..shape.len()).rfind(|&first| length(first) >= LINE_CELLS).unwrap_or(1);
    let mask =
        Lines { cpu, words: x.words()?, shape, factors, chunks, split, length: length(split) };
    let sums = if mode < split { mask.gather(mode) } else { mask.scatter(mode) };
    let rows = sums.chunks(chunks).flat_map(|row| &row.as_flattened()[..rank]);
    Block::new(&[fold.size, rank], rows.copied().collect::<Vec<T>>())
}

/// A mask as a matrix, whose lines run over the modes from `split` on.
struct Lines<'a, T> {
    cpu: &'a Cpu<T>,
    words: &'a [u32],
    shape: &'a [usize],
    /// Rows of `chunks` chunks, for every mode but the one that is kept.
    factors: Vec<Option<Vec<Chunk<T>>>>,
    chunks: usize,
    split: usize,
    length: usize,
}

#[inline(always)]
fn combine<T: Copy>(into: &mut [Chunk<T>], from: &[Chunk<T>], with: impl Fn(T, T) -> T) {
    for (into, from) in into.iter_mut().zip(from) {
        *into = std::array::from_fn(|c| with(into[c], from[c]));
    }
}

impl<T: Lanes> Lines<'_, T> {
    fn filled(&self, rows: usize, value: f64) -> Vec<Chunk<T>> {
        vec![[T::from_f64(value); WIDTH]; rows * self.chunks]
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

    /// Lists where the rarer value lies among `count` cells from `first` on. True if it is zero.
    #[inline(always)]
    fn rarer(&self, first: usize, count: usize, places: &mut Vec<usize>) -> bool {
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
        let zeros = 2 * ones > count;
        places.clear();
        for place in (0..count).step_by(32) {
            let mut bits = word(place, if zeros { u32::MAX } else { 0 });
            while bits != 0 {
                places.push((place + bits.trailing_zeros() as usize) * self.chunks);
                bits &= bits - 1;
            }
        }
        zeros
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
            let (mut sums, mut places) = (self.filled(1, 0.0), Vec::new());
            self.cpu.set.run_loops(
                #[inline(always)]
                || {
                    for (element, out) in (task * height..).zip(out.chunks_mut(self.chunks)) {
                        for fibre in 0..lines.fibres() {
                            let line = lines.offset(element, fibre);
                            let zeros = self.rarer(line * self.length, self.length, &mut places);
                            for (chunk, sums) in sums.iter_mut().enumerate() {
                                let mut sum = [[T::ZERO; WIDTH]];
                                for place in &places {
                                    combine(&mut sum, &[table[place + chunk]], |a, b| a + b);
                                }
                                *sums = sum[0];
                            }
                            if zeros {
                                combine(&mut sums, &total, |sum, total| total - sum);
                            }
                            self.multiply(&mut sums, 0..self.split, line);
                            combine(out, &sums, |a, b| a + b);
                        }
                    }
                },
            );
        });
        out
    }

    /// For a trailing mode: each line's row of the leading modes' product goes to its places.
    fn scatter(&self, mode: usize) -> Vec<Chunk<T>> {
        let lines: usize = self.shape[..self.split].iter().product();
        let parts = task_count(lines * self.length).min(lines / 1024);
        let height = piece_length(lines, parts, 1);
        let zeros = self.filled(self.length, 0.0).into_flattened();
        let mut sums = sum_of_parts(lines.div_ceil(height), zeros, |part, sums| {
            let pieces = sums.as_chunks_mut().0.par_chunks_mut(PIECE_CELLS * self.chunks);
            pieces.enumerate().for_each(|(piece, sums)| {
                let own = part * height..lines.min((part + 1) * height);
                self.cpu.set.run_loops(
                    #[inline(always)]
                    || self.scatter_piece(own, piece * PIECE_CELLS, sums),
                );
            });
        });
        let trailing = Fold::new(&self.shape[self.split..], mode - self.split);
        let mut out = self.filled(trailing.size, 0.0);
        for (place, row) in sums.as_chunks_mut().0.chunks_mut(self.chunks).enumerate() {
            self.multiply(row, self.split..self.shape.len(), place);
            let element = place / trailing.after % trailing.size;
            combine(&mut out[element * self.chunks..], row, |a, b| a + b);
        }
        out
    }

    #[inline(always)]
    fn scatter_piece(&self, lines: Range<usize>, first: usize, sums: &mut [Chunk<T>]) {
        let (mut row, mut everywhere) = (self.filled(1, 0.0), self.filled(1, 0.0));
        let (count, mut places) = (sums.len() / self.chunks, Vec::new());
        for line in lines {
            let zeros = self.rarer(line * self.length + first, count, &mut places);
            row.fill([T::from_f64(if zeros { -1.0 } else { 1.0 }); WIDTH]);
            self.multiply(&mut row, 0..self.split, line);
            if zeros {
                combine(&mut everywhere, &row, |a, b| a - b);
            }
            for &place in &places {
                combine(&mut sums[place..], &row, |a, b| a + b);
            }
        }
        for sums in sums.chunks_mut(self.chunks) {
            combine(sums, &everywhere, |a, b| a + b);
        }
    }
}
