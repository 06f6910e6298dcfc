use std::ops::Range;

use super::entries::{Decoded, Decoder, TASK_ENTRIES, Task};
use super::matrix::strided;
use super::multiply::Update;
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};

/// So many entries of a row are multiplied at a time.
const DEPTH: usize = 64;

/// An entry adds the outer product of its row of the last matrix with all else. Where every mode
/// has a matrix, a row's entries all add to the same cells, and that is a matrix product.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Entries<'_>,
    rows: Range<usize>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let fibre = check::sparse_compress(x, &rows, factors)?;
    let (decoder, one) = (Decoder::<T>::new(x, &fibre)?, [T::from_f64(1.0)]);
    let earlier = decoder.matrices.len().saturating_sub(1);
    let (_, last, width) = decoder.matrices.last().copied().unwrap_or((0, &one, 1));
    let (height, as_product) =
        (fibre.run / width, fibre.keyed().is_empty() && width >= cpu.lanes());

    let kernel = |(decoded, left, right): &mut (Decoded, Vec<T>, Vec<T>), mut task: Task<'_, T>| {
        let values = &decoder.values[task.entries.clone()];
        decoder.decode(task.entries.clone(), decoded);
        left.resize(DEPTH * height, T::ZERO);
        right.resize(DEPTH * width, T::ZERO);
        let last_row = |entry: usize| {
            &last[decoded.rows.last().map_or(0, |rows| rows[entry] as usize) * width..][..width]
        };
        for (entries, out) in task.rows() {
            out.fill(T::ZERO);
            if decoder.matrices.is_empty() {
                entries.for_each(|entry| out[decoded.offsets[entry]] += values[entry]);
                continue;
            }
            for batch in crate::data::batches(entries, DEPTH) {
                for (entry, left) in batch.clone().zip(left.chunks_mut(height)) {
                    decoder.kronecker((decoded, entry), earlier, values[entry], left);
                }
                if !as_product {
                    for (entry, left) in batch.zip(left.chunks(height)) {
                        let cells = out[decoded.offsets[entry]..].chunks_mut(width).zip(left);
                        for (cells, &scale) in cells {
                            let cells = cells.iter_mut().zip(last_row(entry));
                            cells.for_each(|(cell, &own)| *cell += scale * own);
                        }
                    }
                    continue;
                }
                for (entry, right) in batch.clone().zip(right.chunks_mut(width)) {
                    right.copy_from_slice(last_row(entry));
                }
                let a = strided(left, (height, batch.len()), (1, height));
                let b = strided(right, (batch.len(), width), (width, 1));
                let c = faer::MatMut::from_row_major_slice_mut(out, height, width);
                cpu.multiply(c, Update::Add, a, b, None);
            }
        }
    };
    // A piece of a long row has a whole fibre to clear and to add.
    let length = TASK_ENTRIES.max(fibre.cells);
    let product = cpu.by_entries((x, rows.clone()), (fibre.cells, length), kernel);
    Block::new(&[rows.len(), fibre.cells], product)
}
