//! Puts a solution in its one canonical form, and measures its loss in f64.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, Axis};

use super::state::{Part, Solution, count, factors, weighted_matrices};
use super::{Core, Mode, Reduced};
use crate::backend::{Array, Decomposition};
use crate::{Result, linalg};

/// A model by axis.
pub struct Canonical {
    pub reduced: Vec<Reduced>,
    pub core: ArrayD<f64>,
}

/// Scales each column to unit length and returns the lengths. A zero column becomes constant.
pub fn normalise(factor: &mut Array2<f64>) -> Array1<f64> {
    let lengths = factor.fold_axis(Axis(0), 0.0, |sum: &f64, cell| sum + cell * cell).sqrt();
    let constant = (factor.nrows() as f64).sqrt().recip();
    factor.zip_mut_with(&lengths, |cell, &length| {
        *cell = if length > 0.0 { *cell / length } else { constant }
    });
    lengths
}

/// The sign of the first entry that is, but for rounding, the largest in magnitude.
fn leading_sign(entries: ArrayView1<'_, f64>) -> f64 {
    let largest = entries.fold(0.0, |largest: f64, entry| largest.max(entry.abs()));
    let leading = entries.iter().find(|entry| entry.abs() >= largest * (1.0 - 1e-4));
    if leading.is_some_and(|&entry| entry < 0.0) { -1.0 } else { 1.0 }
}

fn column_signs(matrix: &Array2<f64>) -> Array1<f64> {
    matrix.columns().into_iter().map(leading_sign).collect()
}

impl Canonical {
    /// `data` is in f64, and `order` lists its axes in the order of the user's modes.
    pub fn new(
        data: &Array<'_>,
        modes: &[Mode],
        core: Core,
        order: &[usize],
        solution: Solution,
    ) -> Result<Self> {
        let components: Vec<usize> =
            order.iter().copied().filter(|&axis| modes[axis].is_components()).collect();
        match core {
            Core::Diagonal => Ok(Self::diagonal(solution, &components)),
            Core::Free => Self::free(data, modes, order, &components, solution.reduced),
        }
    }

    /// Each column's leading entry is positive, except in the first components mode, which makes
    /// the weights positive. Components are sorted by the squares that each would explain alone.
    fn diagonal(solution: Solution, components: &[usize]) -> Self {
        let Solution { mut reduced, mut weights, .. } = solution;
        for &axis in components.iter().rev() {
            if let Reduced::Components(factor) = &mut reduced[axis] {
                weights *= &normalise(factor);
                let signs =
                    if axis == components[0] { weights.signum() } else { column_signs(factor) };
                *factor *= &signs;
                weights *= &signs;
            }
        }
        let mut sizes = weights.abs();
        for labels in reduced.iter().filter_map(Reduced::labels) {
            sizes
                .iter_mut()
                .zip(count(labels, weights.len()))
                .for_each(|(size, n)| *size *= (n as f64).sqrt());
        }
        let mut sorted: Vec<usize> = (0..weights.len()).collect();
        // The elements of a full mode fix the order.
        if !reduced.contains(&Reduced::Full) {
            sorted.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        }
        for reduced in &mut reduced {
            match reduced {
                Reduced::Components(factor) => {
                    *factor = Array2::from_shape_fn(factor.dim(), |(i, r)| factor[[i, sorted[r]]])
                }
                Reduced::Partition(labels) => renumber(labels, &sorted),
                Reduced::Full => {}
            }
        }
        Self { reduced, core: weights.select(Axis(0), &sorted).into_dyn() }
    }

    /// Components are turned to the principal axes of the fitted array. Each column's leading
    /// entry is positive, except in the first components mode, which makes the leading cell of
    /// each slice of the core positive. Clusters are numbered by their first element.
    fn free(
        data: &Array<'_>,
        modes: &[Mode],
        order: &[usize],
        components: &[usize],
        mut reduced: Vec<Reduced>,
    ) -> Result<Self> {
        let backend = data.backend();
        for (reduced, mode) in reduced.iter_mut().zip(modes) {
            reduced.orthonormalise();
            if let Reduced::Partition(labels) = reduced {
                let mut first = vec![usize::MAX; mode.rank().unwrap_or(0)];
                labels.iter().enumerate().rev().for_each(|(i, &k)| first[k as usize] = i);
                let mut sorted: Vec<usize> = (0..first.len()).collect();
                sorted.sort_by_key(|&k| first[k]);
                renumber(labels, &sorted);
            }
        }
        let mut core = backend
            .read(&data.core_regression(&factors(&Part::upload_all(backend, modes, &reduced)?))?)?;

        // A mode that the search left out takes its components from the core.
        for (axis, reduced) in reduced.iter_mut().enumerate() {
            if let (Mode::Components(rank), Reduced::Full) = (modes[axis], &reduced) {
                let (shape, rows) =
                    (core.shape().to_vec(), linalg::unfolded(&std::mem::take(&mut core), axis));
                let basis = linalg::orthonormal_basis(rows.view(), rank);
                core = linalg::folded(basis.t().dot(&rows), &shape, axis);
                *reduced = Reduced::Components(basis);
            }
        }

        for &axis in components.iter().rev() {
            let rows = linalg::unfolded(&weighted_by_counts(&core, &reduced), axis);
            let (_, mut turn) = linalg::eigen(&rows.dot(&rows.t()))?;
            let Reduced::Components(factor) = &mut reduced[axis] else { continue };
            *factor = factor.dot(&turn);
            let turned = |turn: &Array2<f64>| {
                linalg::folded(turn.t().dot(&linalg::unfolded(&core, axis)), core.shape(), axis)
            };
            let signs = if axis == components[0] {
                let (by_mode, mode) =
                    (turned(&turn).permuted_axes(order), order.iter().position(|&a| a == axis));
                linalg::unfolded(&by_mode, mode.unwrap_or(0))
                    .rows()
                    .into_iter()
                    .map(leading_sign)
                    .collect()
            } else {
                column_signs(factor)
            };
            *factor *= &signs;
            turn *= &signs;
            core = turned(&turn);
        }
        Ok(Self { reduced, core })
    }

    /// The loss on the data that it was made from, which has these `squares`.
    pub fn loss(&self, data: &Array<'_>, modes: &[Mode], core: Core, squares: f64) -> Result<f64> {
        let explained = || weighted_by_counts(&self.core, &self.reduced).pow2().sum();
        let known = (core == Core::Free).then(|| remainder(squares, explained())).flatten();
        known.map_or_else(|| self.residual(data, modes, core), Ok)
    }

    /// The sum of squared residuals.
    pub fn residual(&self, data: &Array<'_>, modes: &[Mode], core: Core) -> Result<f64> {
        let backend = data.backend();
        if core == Core::Diagonal {
            let matrices = weighted_matrices(backend, &self.reduced, self.core.view())?;
            return data.loss(Decomposition::Diagonal(&matrices.iter().collect::<Vec<_>>()));
        }
        let (parts, core) =
            (Part::upload_all(backend, modes, &self.reduced)?, backend.write(self.core.view())?);
        data.loss(Decomposition::Free { core: &core, factors: &factors(&parts) })
    }
}

/// What a projection leaves of `squares`, unless that difference would lose too many digits.
pub fn remainder(squares: f64, explained: f64) -> Option<f64> {
    Some(squares - explained).filter(|&rest| rest > 1e-4 * squares)
}

/// The core as it would be if the clusters' columns had unit length.
fn weighted_by_counts(core: &ArrayD<f64>, reduced: &[Reduced]) -> ArrayD<f64> {
    let mut weighted = core.clone();
    for (axis, labels) in
        reduced.iter().enumerate().filter_map(|(axis, r)| Some((axis, r.labels()?)))
    {
        let slices = weighted.axis_iter_mut(Axis(axis)).zip(count(labels, core.shape()[axis]));
        slices.for_each(|(mut slice, count)| slice *= (count as f64).sqrt());
    }
    weighted
}

/// Gives cluster `sorted[k]` the number k.
fn renumber(labels: &mut [u32], sorted: &[usize]) {
    let mut numbers = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(new, &old)| numbers[old] = new as u32);
    labels.iter_mut().for_each(|label| *label = numbers[*label as usize]);
}
