//! Where a search begins: orthonormal components and k-means++ partitions.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::one_mode::OneMode;
use super::state::{Part, Task};
use super::{Mode, Start, kmeans, subspace};
use crate::backend::Block;
use crate::random::{Generator, normal};
use crate::{Result, linalg};

/// Whether start number `index` takes its components from the data.
pub fn is_rational(task: &Task<'_>, index: usize) -> bool {
    match task.start {
        Start::Auto => index == task.given.len(),
        Start::Svd => true,
        Start::Random => false,
    }
}

/// Sets one mode after another, each from the data compressed by those before it.
///
/// A rational start takes the components first, short modes before long ones: a sequentially
/// truncated higher-order SVD. A random start takes the partitions first, in random order, and
/// draws the components only if there is no partition to derive them from.
pub fn parts(task: &Task<'_>, rational: bool, random: &mut Generator) -> Result<Vec<Part>> {
    let (mut components, mut partitions) =
        (task.axes(Mode::is_components), task.axes(Mode::is_partition));
    components.sort_by_key(|&axis| task.data.shape()[axis]);
    partitions.shuffle(random);
    let from_data = rational || !partitions.is_empty();
    let sequence = if rational { [components, partitions] } else { [partitions, components] };

    let mut parts = vec![Part::Full; task.modes.len()];
    for axis in sequence.concat() {
        parts[axis] = match task.modes[axis] {
            Mode::Components(rank) => {
                let mut basis = random_basis(task, axis, rank, random)?;
                if from_data {
                    let points = OneMode::new(task, &parts, axis)?;
                    for _ in 0..2 {
                        let step = subspace::improve(task, &points, &basis, false)?;
                        basis = step.basis;
                        if step.optimal {
                            break;
                        }
                    }
                }
                Part::Components(Arc::new(basis))
            }
            Mode::Partition(clusters) => {
                // Greedy seeds are better on average, and plain ones differ more between starts.
                let greedy = rational || random.random();
                let draws = if greedy { 2 + (clusters as f64).ln() as usize } else { 1 };
                Part::Partition(kmeans::seed(
                    &OneMode::new(task, &parts, axis)?,
                    clusters,
                    draws,
                    task.budget,
                    random,
                )?)
            }
            Mode::Full => Part::Full,
        };
    }
    Ok(parts)
}

pub fn random_basis(
    task: &Task<'_>,
    axis: usize,
    rank: usize,
    random: &mut Generator,
) -> Result<Block<'static>> {
    let cells = normal(random, (task.data.shape()[axis], rank));
    task.backend().write_matrix(&linalg::orthonormal_basis(cells.view(), rank))
}
