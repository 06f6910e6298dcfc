use rayon::prelude::*;

use super::tasks::TASK_CELLS;
use super::{Cpu, Lanes};
use crate::backend::{Block, check};
use crate::data::with_size;
use crate::{Result, memory};

/// Y[l, i, :] = scales[k] · X[l, k, :] with k = indices[i].
pub fn run<T: Lanes>(
    _: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    indices: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, count) = check::gather(x, mode, indices, scales)?;
    let (cells, indices) = (x.values::<T>()?, indices.indices()?);
    let scales = scales.map(Block::values::<T>).transpose()?;
    let mut out = memory::zeros::<T>(fold.resized(count).cells());
    let rows = TASK_CELLS.div_ceil(fold.after);
    out.par_chunks_mut(rows * fold.after).enumerate().for_each(|(task, out)| {
        let (mut slice, mut element) = (task * rows / count, task * rows % count);
        for out in out.chunks_exact_mut(fold.after) {
            let k = indices[element] as usize;
            let scale = scales.map_or(T::from_f64(1.0), |scales| scales[k]);
            let row = &cells[(slice * fold.size + k) * fold.after..];
            out.iter_mut().zip(row).for_each(|(out, &cell)| *out = scale * cell);
            (slice, element) =
                if element + 1 == count { (slice + 1, 0) } else { (slice, element + 1) };
        }
    });
    Block::new(&with_size(x.shape(), mode, count), out)
}
