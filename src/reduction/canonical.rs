//! Puts a solution in its one canonical form, and measures its loss in f64.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, Axis};

use super::rebuild::Fitted;
use super::state::{Part, Solution, factors, weighted_matrices};
use super::{Core, Mode, Reduced, Spec, UNASSIGNED, site};
use crate::backend::{Array, Decomposition};
use crate::data::{Source, Survey};
use crate::grams::{Gram, profile_gram, squares};
use crate::{Result, linalg};

/// A model by axis.
pub struct Canonical {
    pub reduced: Vec<Reduced>,
    pub core: ArrayD<f64>,
    /// Whether the core is the regression of the data on the factors.
    projected: bool,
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

/// The numbers of the `sizes`, the largest first.
fn largest_first(sizes: &Array1<f64>) -> Vec<usize> {
    let mut sorted: Vec<usize> = (0..sizes.len()).collect();
    sorted.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    sorted
}

impl Canonical {
    /// `data` is in f64, and `order` lists its axes in the order of the user's modes. Nothing is
    /// done that would break a constraint.
    pub fn new(data: &Array<'_>, spec: &Spec, order: &[usize], solution: Solution) -> Result<Self> {
        let mut model = match solution.core {
            Some(core) => Self::as_it_is(solution.reduced, core),
            None => Self::projection(data, &spec.modes, solution.reduced)?,
        };
        let components: Vec<usize> =
            order.iter().copied().filter(|&axis| spec.modes[axis].is_components()).collect();
        if spec.is_diagonal() {
            model.arrange_diagonal(spec, &components);
        } else {
            model.arrange_free(spec, order, &components)?;
        }
        Ok(model)
    }

    pub fn as_it_is(reduced: Vec<Reduced>, core: ArrayD<f64>) -> Self {
        Self { reduced, core, projected: false }
    }

    fn projection(data: &Array<'_>, modes: &[Mode], mut reduced: Vec<Reduced>) -> Result<Self> {
        let backend = data.backend();
        reduced.iter_mut().for_each(Reduced::orthonormalise);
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
        Ok(Self { reduced, core, projected: true })
    }

    /// What may be rotated is orthonormal.
    fn grams(&self, spec: &Spec) -> Vec<Gram> {
        let gram = |axis: usize| match spec.is_rotatable(axis) {
            true => Gram::Identity,
            false => Gram::of(&self.reduced[axis], spec.modes[axis]),
        };
        (0..self.reduced.len()).map(gram).collect()
    }

    /// What each component or cluster of `axis` would explain alone.
    fn sizes(&self, spec: &Spec, axis: usize) -> Array1<f64> {
        let grams = self.grams(spec);
        let squares = profile_gram(&self.core, &grams, axis).into_diag();
        grams[axis].matrix(squares.len()).into_diag() * squares
    }

    /// Multiplies the core's slices of `axis` by what `change` has divided its columns by.
    fn rescale(&mut self, axis: usize, change: impl FnOnce(&mut Array2<f64>) -> Array1<f64>) {
        if let Reduced::Components(factor) = &mut self.reduced[axis] {
            let along = Axis(axis % self.core.ndim());
            let slices = self.core.axis_iter_mut(along);
            slices.zip(change(factor)).for_each(|(mut slice, by)| slice *= by);
        }
    }

    /// Gives the columns unit length. Under a span, one of zeros has no constant to become.
    fn normalise(&mut self, spec: &Spec, axis: usize) {
        self.rescale(axis, |factor| {
            let lengths = normalise(factor);
            if spec.constraints[axis].span {
                *factor *= &lengths.mapv(|length| f64::from(length > 0.0));
            }
            lengths
        });
    }

    fn flip(&mut self, axis: usize, signs: impl FnOnce(&Array2<f64>) -> Array1<f64>) {
        self.rescale(axis, |factor| {
            let signs = signs(factor);
            *factor *= &signs;
            signs
        });
    }

    /// Gives component or cluster `sorted[k]` of `axis` the number k, in the factor only.
    fn renumber(&mut self, axis: usize, sorted: &[usize]) {
        match &mut self.reduced[axis] {
            Reduced::Components(factor) => {
                *factor = Array2::from_shape_fn(factor.dim(), |(i, r)| factor[[i, sorted[r]]])
            }
            Reduced::Partition(labels) => {
                let mut numbers = vec![0; sorted.len()];
                sorted.iter().enumerate().for_each(|(new, &old)| numbers[old] = new as u32);
                let assigned = labels.iter_mut().filter(|label| **label != UNASSIGNED);
                assigned.for_each(|label| *label = numbers[*label as usize]);
            }
            Reduced::Full => {}
        }
    }

    /// Each column's leading entry is positive, except in the first components mode, which makes
    /// the weights positive. Components are sorted by the squares that each would explain alone.
    fn arrange_diagonal(&mut self, spec: &Spec, components: &[usize]) {
        for &axis in components {
            if spec.entry(axis).is_scalable() {
                self.normalise(spec, axis);
            }
            if spec.entry(axis).is_signed() {
                self.flip(axis, column_signs);
            }
        }
        let alone = |&&axis: &&usize| spec.entry(axis).is_signed() && spec.sharing(axis).len() == 1;
        if let Some(&axis) = components.iter().find(alone) {
            let signs = self.core.iter().map(|weight| weight.signum()).collect();
            self.flip(axis, |_| signs);
        }
        // The elements of a full mode, or the columns of a fixed factor, fix the order.
        if !spec.entries().any(|entry| entry.mode == Mode::Full || entry.constraints.fixed) {
            let sorted = largest_first(&self.sizes(spec, 0));
            (0..self.reduced.len()).for_each(|axis| self.renumber(axis, &sorted));
            self.core = self.core.select(Axis(0), &sorted);
        }
    }

    /// Components are turned to the principal axes of the fitted array, or else scaled and sorted.
    /// Each column's leading entry is positive, except in the first components mode, which makes
    /// the leading cell of each slice of the core positive. Clusters are numbered by their first
    /// element.
    fn arrange_free(&mut self, spec: &Spec, order: &[usize], components: &[usize]) -> Result<()> {
        for &axis in components {
            if spec.is_rotatable(axis) && !self.projected {
                let old = self.reduced[axis].matrix(0);
                self.reduced[axis].orthonormalise();
                let change = self.reduced[axis].matrix(0).t().dot(&old);
                self.core = linalg::mode_times(&self.core, axis, change.view());
            } else if !spec.is_rotatable(axis)
                && spec.entry(axis).is_scalable()
                && spec.core != Core::Binary
            {
                self.normalise(spec, axis);
            }
        }
        for owner in
            order.iter().copied().rev().filter(|&axis| spec.constraints[axis].same.is_none())
        {
            if spec.is_rotatable(owner) {
                let (_, turn) = linalg::eigen(&profile_gram(&self.core, &self.grams(spec), owner))?;
                for axis in spec.sharing(owner) {
                    self.reduced[axis] =
                        Reduced::Components(self.reduced[axis].matrix(0).dot(&turn));
                    self.core = linalg::mode_times(&self.core, axis, turn.t());
                }
            } else if let Some(sorted) = self.numbering(spec, owner) {
                for axis in spec.sharing(owner) {
                    self.renumber(axis, &sorted);
                    self.core = self.core.select(Axis(axis), &sorted);
                }
            }
        }
        // Where singular values tie, each mode's principal axes are open, and must be paired.
        if let &[axis, other] = order
            && [axis, other].iter().all(|&n| spec.is_rotatable(n) && spec.sharing(n).len() == 1)
        {
            let core = linalg::unfolded(&self.core, axis);
            if !core.is_any_nan() {
                let turn = linalg::orthonormal_basis(core.view(), core.nrows());
                self.reduced[axis] = Reduced::Components(self.reduced[axis].matrix(0).dot(&turn));
                self.core = linalg::mode_times(&self.core, axis, turn.t());
            }
        }
        let signed = |&axis: &usize| spec.entry(axis).is_signed() && spec.core == Core::Free;
        components.iter().copied().filter(signed).for_each(|axis| self.flip(axis, column_signs));
        if let Some(axis) =
            components.iter().copied().find(|axis| signed(axis) && spec.sharing(*axis).len() == 1)
        {
            let mode = order.iter().position(|&own| own == axis).unwrap_or(0);
            let slices = linalg::unfolded(&self.core.clone().permuted_axes(order), mode);
            self.flip(axis, |_| slices.rows().into_iter().map(leading_sign).collect());
        }
        Ok(())
    }

    /// The order of an axis's clusters or components, unless the user has fixed it.
    fn numbering(&self, spec: &Spec, axis: usize) -> Option<Vec<usize>> {
        let rank =
            spec.modes[axis].rank().filter(|_| !spec.patterned && !spec.constraints[axis].fixed)?;
        let Some(labels) = self.reduced[axis].labels() else {
            return Some(largest_first(&self.sizes(spec, axis)));
        };
        let mut earliness = Array1::zeros(rank);
        for (&k, left) in labels.iter().rev().zip(1u32..).filter(|(k, _)| **k != UNASSIGNED) {
            earliness[k as usize] = left.into();
        }
        Some(largest_first(&earliness))
    }

    /// The loss on the cells of `source`, which has this `survey`. If they all count alike, `data`
    /// holds them.
    pub fn loss(
        &self,
        data: &Array<'_>,
        source: &Source<'_>,
        survey: Survey,
        spec: &Spec,
    ) -> Result<f64> {
        let backend = data.backend();
        if survey.uneven {
            let model = Fitted::new(spec, self.reduced.clone(), self.core.clone());
            return Ok(site::misfits(source, &model, 0)?.iter().sum());
        }
        if spec.is_diagonal() {
            let matrices = weighted_matrices(backend, &self.reduced, self.core.view())?;
            return data.loss(Decomposition::Diagonal(&matrices.iter().collect::<Vec<_>>()));
        }
        let explained = || squares(&self.core, &self.grams(spec));
        if let Some(rest) =
            self.projected.then(explained).and_then(|part| remainder(survey.squares(), part))
        {
            return Ok(rest);
        }
        let (parts, core) = (
            Part::upload_all(backend, &spec.modes, &self.reduced)?,
            backend.write(self.core.view())?,
        );
        data.loss(Decomposition::Free { core: &core, factors: &factors(&parts) })
    }
}

/// What a projection leaves of `squares`, unless that difference would lose too many digits.
pub fn remainder(squares: f64, explained: f64) -> Option<f64> {
    Some(squares - explained).filter(|&rest| rest > 1e-4 * squares)
}
