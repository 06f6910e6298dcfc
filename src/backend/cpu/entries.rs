//! What the sparse kernels share: tasks with equal numbers of entries, however skewed the rows are,
//! and the decoding of their keys.

use std::ops::Range;

use rayon::prelude::*;

use super::prefetch::fetch;
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::entries::Fibre;
use crate::backend::{Entries, Factor};
use crate::data::batches;

/// The most entries in a task. It also bounds the terms of a sum, and so its rounding error.
pub const TASK_ENTRIES: usize = 4096;

/// Whole rows, or a piece of a long one.
pub struct Task<'a, T> {
    pub entries: Range<usize>,
    /// Where each row ends, counted as the entries are.
    ends: &'a [u32],
    out: &'a mut [T],
}

impl<T> Task<'_, T> {
    /// Each row's entries, counted from the task's first, with its cells of the result.
    #[inline(always)]
    pub fn rows(&mut self) -> impl Iterator<Item = (Range<usize>, &mut [T])> {
        let (Range { start: first, end: last }, mut start) = (self.entries.clone(), 0);
        let rows = self.out.chunks_exact_mut(self.out.len() / self.ends.len());
        self.ends.iter().zip(rows).map(move |(&end, out)| {
            let end = last.min(end as usize) - first;
            (std::mem::replace(&mut start, end)..end, out)
        })
    }
}

impl<T: Lanes> Cpu<T> {
    /// A matrix of `width` cells for each of these `rows`, which `kernel` must overwrite. It gets
    /// at most `length` entries at a time, and some room of its thread's own.
    pub(super) fn by_entries<Room: Default>(
        &self,
        (x, rows): (&Entries<'_>, Range<usize>),
        (width, length): (usize, usize),
        kernel: impl Fn(&mut Room, Task<'_, T>) + Sync,
    ) -> Vec<T> {
        let mut cells = self.output(rows.len() * width);
        // The later pieces of long rows have sums of their own.
        let later = |row| batches(x.row(row), length).skip(1).map(move |piece| (row, piece));
        let pieces: Vec<_> = match x.longest > length {
            true => rows.clone().filter(|&row| x.row(row).len() > length).flat_map(later).collect(),
            false => Vec::new(),
        };
        let mut sums = vec![T::ZERO; pieces.len() * width];
        let piece = |((row, entries), out): (&(usize, Range<usize>), _)| Task {
            entries: entries.clone(),
            ends: &x.starts[row + 1..row + 2],
            out,
        };
        let mut tasks: Vec<_> = pieces.iter().zip(sums.chunks_mut(width)).map(piece).collect();
        let (mut row, mut rest) = (rows.start, &mut cells[..]);
        while row < rows.end {
            let (first, ends) = (x.starts[row] as usize, &x.starts[row + 1..=rows.end]);
            let ends = &ends[..ends.len().min(length)];
            let count = ends.partition_point(|&end| end as usize <= first + length).max(1);
            let out = rest.split_off_mut(..count * width).expect("each row has its cells");
            let entries = first..(ends[count - 1] as usize).min(first + length);
            tasks.push(Task { entries, ends: &ends[..count], out });
            row += count;
        }
        tasks.into_par_iter().with_max_len(8).for_each_init(Room::default, &kernel);
        for ((row, _), sums) in pieces.iter().zip(sums.chunks(width)) {
            let out = &mut cells[(row - rows.start) * width..];
            out.iter_mut().zip(sums).for_each(|(cell, &sum)| *cell += sum);
        }
        cells
    }
}

/// The entries of a slab, and the factors that compress them.
pub struct Decoder<'a, T> {
    x: &'a Entries<'a>,
    keys: &'a [u32],
    pub values: &'a [T],
    /// For each mode that is full or partitioned: the mode, any labels, and its stride.
    keyed: Vec<(usize, Option<&'a [u32]>, usize)>,
    /// For each other: the mode, the matrix, and its rank.
    pub matrices: Vec<(usize, &'a [T], usize)>,
}

/// The decoded entries of a task.
#[derive(Default)]
pub struct Decoded {
    /// Where each one's run of cells begins in the fibre.
    pub offsets: Vec<usize>,
    /// For each matrix, their rows.
    pub rows: Vec<Vec<u32>>,
    indices: Vec<u32>,
}

impl<'a, T: Lanes> Decoder<'a, T> {
    pub fn new(x: &'a Entries<'a>, fibre: &Fibre<'a>) -> Result<Self> {
        let (mut keyed, mut matrices) = (Vec::new(), Vec::new());
        for digit in &fibre.digits {
            match digit.factor {
                Factor::Identity => keyed.push((digit.mode, None, digit.stride)),
                Factor::Labels { labels, .. } => {
                    keyed.push((digit.mode, Some(labels.indices()?), digit.stride))
                }
                Factor::Matrix(matrix) => matrices.push((digit.mode, matrix.values()?, digit.size)),
            }
        }
        Ok(Self { x, keys: x.keys.indices()?, values: x.values.values()?, keyed, matrices })
    }

    #[inline(always)]
    pub fn decode(&self, entries: Range<usize>, Decoded { offsets, rows, indices }: &mut Decoded) {
        let packing = &self.x.packing;
        let unpack = |mode: usize, out: &mut Vec<u32>| {
            out.resize(entries.len(), 0);
            packing.unpack(mode, &self.keys[entries.start * packing.words..], out);
        };
        offsets.clear();
        offsets.resize(entries.len(), 0);
        for &(mode, labels, stride) in &self.keyed {
            unpack(mode, indices);
            for (offset, &j) in offsets.iter_mut().zip(&*indices) {
                *offset += labels.map_or(j, |labels| labels[j as usize]) as usize * stride;
            }
        }
        rows.resize(self.matrices.len(), Vec::new());
        self.matrices.iter().zip(rows).for_each(|(matrix, rows)| unpack(matrix.0, rows));
    }

    /// Has the matrices' rows for a decoded entry fetched, if there is such an entry.
    #[inline(always)]
    pub fn request(&self, decoded: &Decoded, entry: usize) {
        for (&(_, matrix, rank), rows) in self.matrices.iter().zip(&decoded.rows) {
            rows.get(entry).iter().for_each(|&&row| fetch(&matrix[row as usize * rank..][..rank]));
        }
    }

    /// Fills `out` with `value` times the Kronecker product of a decoded entry's rows of the first
    /// `count` matrices.
    #[inline(always)]
    pub fn kronecker(
        &self,
        (decoded, entry): (&Decoded, usize),
        count: usize,
        value: T,
        out: &mut [T],
    ) {
        let mut filled = 1;
        out[0] = value;
        for (&(_, matrix, rank), rows) in self.matrices[..count].iter().zip(&decoded.rows) {
            let row = &matrix[rows[entry] as usize * rank..][..rank];
            for place in (0..filled).rev() {
                let scale = out[place];
                scale_into(&mut out[place * rank..][..rank], scale, row);
            }
            filled *= rank;
        }
    }
}

/// `out = scale · row`, in fixed pieces, since rows are too short for a loop's own vectors.
#[inline(always)]
pub fn scale_into<T: Lanes>(out: &mut [T], scale: T, row: &[T]) {
    let ((pieces, rest), (out, out_rest)) =
        (row[..out.len()].as_chunks::<8>(), out.as_chunks_mut::<8>());
    for (out, piece) in out.iter_mut().zip(pieces) {
        *out = piece.map(|cell| scale * cell);
    }
    out_rest.iter_mut().zip(rest).for_each(|(out, &cell)| *out = scale * cell);
}
