use rayon::prelude::*;

use super::prefetch::fetch;
use super::tasks::{piece_length, places_where, sum_of_parts, task_count};
use super::{Cpu, Lanes, mode_product};
use crate::backend::{Block, check};
use crate::data::{Fold, with_size};
use crate::{Result, memory};

/// Cells of a slice summed together, so that all clusters' sums stay in the cache.
const PANEL: usize = 1024;
/// How far ahead rows are fetched.
const AHEAD_BYTES: usize = 4096;
/// Up to this many clusters, a product with the membership matrix is as fast as reading.
const FEW_CLUSTERS: usize = 16;

pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    labels: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, clusters) = check::cluster_sums(x, mode, labels, scales)?;
    let (labels, scales) =
        (labels.indices()?, scales.map_or(Ok(vec![1.0; clusters]), Block::to_vec)?);
    if fold.after < cpu.lanes() && clusters <= FEW_CLUSTERS && fold.before >= 8 * clusters {
        // Rows this short would be added cell by cell.
        let mut membership = vec![T::ZERO; fold.size * clusters];
        for (row, &k) in membership.chunks_exact_mut(clusters).zip(labels) {
            row[k as usize] = T::from_f64(scales[k as usize]);
        }
        return mode_product::run(cpu, x, mode, &Block::new(&[fold.size, clusters], membership)?);
    }
    sum_rows(cpu, x, mode, &scales, labels, None)
}

/// Adds each element's cells to its cluster's. With `previous` labels, does so only for those that
/// have moved, and takes their cells from where they were.
/// The sums are f64 whatever the cells are, since a cluster can have millions of members.
pub fn sum_rows<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    scales: &[f64],
    labels: &[u32],
    previous: Option<&[u32]>,
) -> Result<Block<'static>> {
    let (fold, clusters, cells) = (Fold::new(x.shape(), mode), scales.len(), x.values::<T>()?);
    let Fold { before, size, after } = fold;
    let panel = piece_length(after, after.div_ceil(PANEL), 1);
    let (panels, per_panel) = (after.div_ceil(panel), clusters * panel);
    let ahead = AHEAD_BYTES.div_ceil(panel * size_of::<T>());

    // Sums by slice, panel, cluster and cell. The elements are split only if there are few panels.
    let tasks = task_count(fold.cells());
    let length = piece_length(size, (tasks / (before * panels)).min(size / (64 * clusters)), 1);
    let per_task = piece_length(before * panels, tasks, 1);
    let total = memory::zeros(before * panels * per_panel);
    let sums = sum_of_parts::<f64>(size.div_ceil(length), total, |part, sums| {
        let range = part * length..size.min((part + 1) * length);
        let elements = match previous {
            Some(previous) => places_where(
                range.start,
                previous[range.clone()].iter().zip(&labels[range]).map(|(from, to)| from != to),
            ),
            None => range.collect(),
        };
        sums.par_chunks_mut(per_task * per_panel).enumerate().for_each(|(task, sums)| {
            cpu.set.run_loops(
                #[inline(always)]
                || {
                    for (index, sums) in (task * per_task..).zip(sums.chunks_exact_mut(per_panel)) {
                        let (slice, first) = (index / panels, index % panels * panel);
                        let (cells, width) =
                            (&cells[slice * size * after + first..], panel.min(after - first));
                        if after == 1 {
                            add_cells(sums, cells, &elements, labels, previous);
                            continue;
                        }
                        let row = |element: usize| &cells[element * after..][..width];
                        for (place, &element) in elements.iter().enumerate() {
                            elements.get(place + ahead).inspect(|&&later| fetch(row(later)));
                            add(&mut sums[labels[element] as usize * panel..], row(element), 1.0);
                            if let Some(previous) = previous {
                                add(
                                    &mut sums[previous[element] as usize * panel..],
                                    row(element),
                                    -1.0,
                                );
                            }
                        }
                    }
                },
            );
        });
    });

    let mut out = memory::zeros::<T>(fold.resized(clusters).cells());
    let rows = out.chunks_exact_mut(clusters * after).zip(sums.chunks_exact(panels * per_panel));
    for (out, sums) in rows {
        for (k, (out, scale)) in out.chunks_exact_mut(after).zip(scales).enumerate() {
            for (out, sums) in out.chunks_mut(panel).zip(sums.chunks(per_panel)) {
                out.iter_mut()
                    .zip(&sums[k * panel..])
                    .for_each(|(out, sum)| *out = T::from_f64(sum * scale));
            }
        }
    }
    Block::new(&with_size(x.shape(), mode, clusters), out)
}

#[inline(always)]
fn add<T: Lanes>(sums: &mut [f64], row: &[T], sign: f64) {
    sums.iter_mut().zip(row).for_each(|(sum, cell)| *sum += sign * cell.to_f64());
}

/// For rows of one cell, as in a table that is stored by columns.
#[inline(always)]
fn add_cells<T: Lanes>(
    sums: &mut [f64],
    cells: &[T],
    elements: &[usize],
    labels: &[u32],
    previous: Option<&[u32]>,
) {
    for &element in elements {
        let cell = cells[element].to_f64();
        sums[labels[element] as usize] += cell;
        if let Some(previous) = previous {
            sums[previous[element] as usize] -= cell;
        }
    }
}
