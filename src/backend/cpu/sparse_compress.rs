use std::ops::Range;

use faer::MatMut;

use super::entries::{Decoded, Decoder, TASK_ENTRIES, Task, scale_into};
use super::matrix::strided;
use super::multiply::Update;
use super::row_sums::AHEAD;
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};
use crate::data::batches;

/// So many entries of a row are multiplied at a time.
const DEPTH: usize = 64;

/// An entry adds the outer product of its row of the last matrix with all else.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Entries<'_>,
    rows: Range<usize>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let fibre = check::sparse_compress(x, &rows, factors)?;
    let decoder = Decoder::<T>::new(x, &fibre)?;
    let kernel = |room: &mut Room<T>, mut task: Task<'_, T>| {
        cpu.set.run_loops(
            #[inline(always)]
            || {
                let values = &decoder.values[task.entries.clone()];
                decoder.decode(task.entries.clone(), &mut room.decoded);
                for (entries, out) in task.rows() {
                    out.fill(T::ZERO);
                    if decoder.matrices.is_empty() {
                        entries.for_each(|entry| out[room.decoded.offsets[entry]] += values[entry]);
                    } else {
                        for batch in batches(entries, DEPTH) {
                            room.add(cpu, &decoder, (batch, values), fibre.run, out);
                        }
                    }
                }
            },
        )
    };
    // A piece of a long row has a whole fibre to clear and to add.
    let length = TASK_ENTRIES.max(fibre.cells);
    let product = cpu.by_entries((x, rows.clone()), (fibre.cells, length), kernel);
    Block::new(&[rows.len(), fibre.cells], product)
}

/// A thread's decoded entries, and for a batch of them the two sides of their outer products.
struct Room<T> {
    decoded: Decoded,
    left: Vec<T>,
    right: Vec<T>,
}

impl<T> Default for Room<T> {
    fn default() -> Self {
        Self { decoded: Decoded::default(), left: Vec::new(), right: Vec::new() }
    }
}

impl<T: Lanes> Room<T> {
    /// Adds a batch of entries, each to a `run` of the fibre `out`. Where that is all of it, they
    /// are one matrix product.
    #[inline(always)]
    fn add(
        &mut self,
        cpu: &Cpu<T>,
        decoder: &Decoder<'_, T>,
        (batch, values): (Range<usize>, &[T]),
        run: usize,
        out: &mut [T],
    ) {
        let (Self { decoded, left, right }, earlier) = (self, decoder.matrices.len() - 1);
        let (_, last, width) = decoder.matrices[earlier];
        let height = run / width;
        left.resize(DEPTH * height, T::ZERO);
        right.resize(DEPTH * width, T::ZERO);
        let sides = left.chunks_exact_mut(height).zip(right.chunks_exact_mut(width));
        for (entry, (left, right)) in batch.clone().zip(sides) {
            decoder.request(decoded, entry + AHEAD);
            decoder.kronecker((decoded, entry), earlier, values[entry], left);
            scale_into(
                right,
                T::from_f64(1.0),
                &last[decoded.rows[earlier][entry] as usize * width..],
            );
        }
        if run == out.len() && width >= cpu.lanes() {
            let a = strided(left, (height, batch.len()), (1, height));
            let b = strided(right, (batch.len(), width), (width, 1));
            return cpu.multiply(
                MatMut::from_row_major_slice_mut(out, height, width),
                Update::Add,
                a,
                b,
                None,
            );
        }
        for (entry, (left, right)) in
            batch.zip(left.chunks_exact(height).zip(right.chunks_exact(width)))
        {
            for (cells, &scale) in out[decoded.offsets[entry]..].chunks_mut(width).zip(left) {
                cells.iter_mut().zip(right).for_each(|(cell, &own)| *cell += scale * own);
            }
        }
    }
}
