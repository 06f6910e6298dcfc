use rayon::prelude::*;

use super::tasks::{piece_length, sum_of_parts, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, check};
use crate::data::{Fold, with_size};

/// Cells of a slice summed together, so that all clusters' sums stay in the cache.
const PANEL: usize = 2048;

/// Adds each element's cells to its cluster's. The sums are f64 whatever the cells are, since a
/// cluster can have millions of members.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    labels: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, clusters) = check::cluster_sums(x, mode, labels, scales)?;
    let Fold { before, size, after } = fold;
    let (cells, labels) = (x.values::<T>()?, labels.indices()?);
    let scales = scales.map_or(Ok(vec![1.0; clusters]), Block::to_vec)?;
    let panel = piece_length(after, after.div_ceil(PANEL), 1);
    let panels = after.div_ceil(panel);

    // Sums by slice, panel, cluster and cell. The elements are split only if there are few panels.
    let tasks = task_count(fold.cells());
    let length = piece_length(size, (tasks / (before * panels)).min(size / (32 * clusters)), 1);
    let per_panel = clusters * panel;
    let per_task = piece_length(before * panels, tasks, 1);
    let sums =
        sum_of_parts::<f64>(size.div_ceil(length), before * panels * per_panel, |part, sums| {
            let labels = &labels[part * length..size.min((part + 1) * length)];
            sums.par_chunks_mut(per_task * per_panel).enumerate().for_each(|(task, sums)| {
                cpu.set.run(
                    #[inline(always)]
                    || {
                        for (index, sums) in
                            (task * per_task..).zip(sums.chunks_exact_mut(per_panel))
                        {
                            let (slice, first) = (index / panels, index % panels * panel);
                            let cells = &cells[(slice * size + part * length) * after + first..];
                            add_rows(sums, panel, cells, (after, panel.min(after - first)), labels);
                        }
                    },
                );
            });
        });

    let mut out = crate::memory::zeros::<T>(fold.resized(clusters).cells());
    let rows = out.chunks_exact_mut(clusters * after).zip(sums.chunks_exact(panels * per_panel));
    for (out, sums) in rows {
        for (k, (out, scale)) in out.chunks_exact_mut(after).zip(&scales).enumerate() {
            for (out, sums) in out.chunks_mut(panel).zip(sums.chunks(per_panel)) {
                out.iter_mut()
                    .zip(&sums[k * panel..])
                    .for_each(|(out, sum)| *out = T::from_f64(sum * scale));
            }
        }
    }
    Block::new(&with_size(x.shape(), mode, clusters), out)
}

/// Adds the first `width` cells of each row of `cells`, which are `stride` apart.
#[inline(always)]
fn add_rows<T: Lanes>(
    sums: &mut [f64],
    panel: usize,
    cells: &[T],
    (stride, width): (usize, usize),
    labels: &[u32],
) {
    if stride == 1 {
        return labels.iter().zip(cells).for_each(|(&k, cell)| sums[k as usize] += cell.to_f64());
    }
    for (&k, row) in labels.iter().zip(cells.chunks(stride)) {
        let (sums, rest) = sums[k as usize * panel..][..width].as_chunks_mut::<8>();
        let (row, last) = row[..width].as_chunks::<8>();
        for (sums, row) in sums.iter_mut().zip(row) {
            *sums = std::array::from_fn(|lane| sums[lane] + row[lane].to_f64());
        }
        rest.iter_mut().zip(last).for_each(|(sum, cell)| *sum += cell.to_f64());
    }
}
