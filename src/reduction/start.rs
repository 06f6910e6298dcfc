//! Where a search begins: orthonormal components and k-means++ partitions.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::one_mode::OneMode;
use super::state::{Part, Task};
use super::{Mode, Start, kmeans, subspace};
use crate::backend::Block;
use crate::data::Fold;
use crate::random::{Generator, normal};
use crate::{Result, linalg};

/// A sketch has at most so many columns per mode, unless a rank is higher.
const SKETCH_COLUMNS: usize = 32;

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
    let first =
        if rational { components.iter().chain(&partitions).next() } else { partitions.first() };
    let sketch = first.map(|&first| sketch(task, first, random)).transpose()?.flatten();
    // What was found through a sketch is found again through the other modes' own bases.
    let components = components.repeat(1 + usize::from(sketch.is_some()));
    let sequence =
        if rational { [components, partitions] } else { [partitions, components] }.concat();

    let mut parts = sketch.unwrap_or_else(|| vec![Part::Full; task.modes.len()]);
    for (step, &axis) in sequence.iter().enumerate() {
        parts[axis] = match task.modes[axis] {
            Mode::Components(rank) => {
                let mut basis = match &parts[axis] {
                    Part::Components(found) if sequence[..step].contains(&axis) => found.clone(),
                    _ => Arc::new(random_basis(task, axis, rank, random)?),
                };
                if from_data {
                    let points = OneMode::new(task, &parts, axis)?;
                    for _ in 0..2 {
                        let step = subspace::improve(task, &points, &basis, false)?;
                        basis = Arc::new(step.basis);
                        if step.optimal {
                            break;
                        }
                    }
                }
                Part::Components(basis)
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
    task.axes(|mode| mode == Mode::Full).into_iter().for_each(|axis| parts[axis] = Part::Full);
    Ok(parts)
}

/// Random bases for all long modes, if the `first` could not afford to be set from the whole data.
/// They keep distances and leading directions about as they are.
fn sketch(task: &Task<'_>, first: usize, random: &mut Generator) -> Result<Option<Vec<Part>>> {
    let (shape, ranks) = (task.data.shape(), task.modes.iter().filter_map(|mode| mode.rank()));
    let profiles = Fold::new(shape, first).resized(task.modes[first].rank().unwrap_or(1)).cells();
    if shape.len() < 3 || profiles <= task.start_budget {
        return Ok(None);
    }
    let fibres = task.start_budget as f64 / shape[first] as f64;
    let per_mode = |fibres: f64| fibres.powf(((shape.len() - 1) as f64).recip());
    let columns = match task.data.is_sparse() {
        // Every entry meets every fibre of the sketch.
        true => per_mode(4.0 * ranks.fold(SKETCH_COLUMNS, usize::max) as f64).ceil() as usize,
        false => ranks.fold(SKETCH_COLUMNS.min(per_mode(fibres) as usize), usize::max),
    };
    let basis = |axis: usize| match axis != first && shape[axis] > columns {
        true => Ok(Part::Components(Arc::new(random_basis(task, axis, columns, random)?))),
        false => Ok(Part::Full),
    };
    (0..shape.len()).map(basis).collect::<Result<_>>().map(Some)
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
