//! Places new elements of one mode in a fitted model.

use ndarray::Array2;

use super::diagnosis::NULL_COMPONENT;
use super::one_mode::OneMode;
use super::preprocess::{self, Request};
use super::state::{Part, factors};
use super::{Core, Mode, Model, Reduced, distances};
use crate::backend::{Array, Backend, Block, Cpu, Kind, Query, Storage, expand_block};
use crate::data::{Dense, Source, Survey, describe_shape, with_size};
use crate::{Error, Result, linalg};

impl Model {
    /// The scores or clusters of new elements of mode 0, with everything else held fixed.
    ///
    /// See [`transform_mode`](Self::transform_mode).
    pub fn transform<'a>(&self, new: impl Into<Dense<'a>>) -> Result<Reduced> {
        self.transform_mode(new, 0)
    }

    /// The scores or clusters of new elements of `mode`, with everything else held fixed.
    ///
    /// `new` has the data's shape but for that mode, and the data's own units: the model's
    /// centring and scaling are applied to it. An element's result does not depend on the others.
    /// For a `full` mode, the scores are each element's slice of the core, unfolded into a row.
    pub fn transform_mode<'a>(&self, new: impl Into<Dense<'a>>, mode: usize) -> Result<Reduced> {
        let (new, cpu) = (new.into(), Cpu::<f64>::new());
        self.check_new(&new.shape(), mode)?;
        Survey::of(&Source::new(&new, &Default::default()))?;
        let center: Vec<usize> = self.preprocessing.offsets.keys().copied().collect();
        let scale: Vec<usize> = self.preprocessing.scales.keys().copied().collect();
        let request =
            Request { center: &center, scale: &scale, known: Some((&self.preprocessing, mode)) };
        let preprocessing = preprocess::estimate(&cpu, &new, &request, &mut Vec::new())?;
        let data =
            Array::load(&cpu, &Source::new(&new, &preprocessing), usize::MAX, Storage::Lean)?;

        let axis = new.axes()[mode];
        let (targets, gram) = match self.spec.core {
            Core::Diagonal => self.diagonal_equations(&new, &data, axis)?,
            Core::Free => {
                let (modes, reduced) =
                    (new.by_axis(self.spec.modes.clone()), new.by_axis(self.reduced.clone()));
                let mut parts = Part::upload_all(&cpu, &modes, &reduced)?;
                parts[axis] = Part::Full;
                if modes[axis] == Mode::Full {
                    let slices =
                        new.array_by_mode(cpu.read(&data.core_regression(&factors(&parts))?)?);
                    return Ok(Reduced::Components(linalg::unfolded(&slices, mode)));
                }
                let core = cpu.write(new.array_by_axis(self.core.view()))?;
                let profiles = expand_block(&cpu, core, &factors(&parts))?;
                if let Mode::Partition(clusters) = modes[axis] {
                    let points = OneMode::of_data(&data, axis);
                    let current = cpu.zeros(Kind::Index { bound: clusters }, &[points.size()])?;
                    let nearest = distances::nearest(
                        &points,
                        &points.read_rows(&profiles)?,
                        &current,
                        false,
                    )?;
                    return cpu.read_labels(&nearest.labels).map(Reduced::Partition);
                }
                (
                    data.gram_with(&profiles, axis)?,
                    cpu.read_matrix(&cpu.gram(&profiles, &profiles, axis)?)?,
                )
            }
        };
        solve_rows(&cpu, self.spec.modes[mode], targets, &gram)
    }

    fn check_new(&self, shape: &[usize], mode: usize) -> Result<()> {
        if mode >= self.shape.len() {
            return Err(Error::Usage(format!(
                "there is no mode {mode}; the model's are 0 to {}",
                self.shape.len() - 1
            )));
        }
        match shape.get(mode) {
            Some(&size) if size > 0 && shape == with_size(&self.shape, mode, size) => Ok(()),
            Some(0) => Err(Error::Input(format!(
                "the new data have no elements in mode {mode}; give at least one"
            ))),
            _ => Err(Error::Input(format!(
                "new elements of mode {mode} must match the fitted {} in every other mode, but they are {}",
                describe_shape(&self.shape),
                describe_shape(shape)
            ))),
        }
    }

    /// `Y = D(n) B` and `G = BᵀB`, with the weights in B.
    fn diagonal_equations(
        &self,
        new: &Dense<'_>,
        data: &Array<'_>,
        axis: usize,
    ) -> Result<(Block<'static>, Array2<f64>)> {
        let mut others: Vec<_> = new.by_axis(self.reduced.iter().collect());
        others.remove(axis);
        let mut others: Vec<Array2<f64>> =
            others.iter().map(|reduced| reduced.matrix(self.core.len())).collect();
        others[0] *= &self.core;
        let gram = others
            .iter()
            .fold(Array2::ones([self.core.len(); 2]), |gram, other| gram * other.t().dot(other));
        let others: Vec<_> = others.iter().map(|other| Block::from_ndarray(other)).collect();
        Ok((data.mttkrp(axis, &others.iter().collect::<Vec<_>>())?, gram))
    }
}

/// Minimises `aᵀGa − 2aᵀy` for each row of `targets`.
fn solve_rows(
    backend: &dyn Backend,
    mode: Mode,
    targets: Block<'static>,
    gram: &Array2<f64>,
) -> Result<Reduced> {
    let Mode::Partition(clusters) = mode else {
        // A component that is nothing but rounding gets scores of zero.
        let least = NULL_COMPONENT * gram.diag().fold(0.0, |most: f64, &square| most.max(square));
        let used = |(r, s): (usize, usize)| gram[[r, r]].min(gram[[s, s]]) > least;
        let gram =
            Array2::from_shape_fn(gram.dim(), |cell| if used(cell) { gram[cell] } else { 0.0 });
        let inverse = backend.write_matrix(&linalg::invert(&gram, f64::EPSILON)?.matrix)?;
        return backend
            .read_matrix(&backend.mode_product(&targets, 1, &inverse)?)
            .map(Reduced::Components);
    };
    let current = backend.zeros(Kind::Index { bound: clusters }, &[targets.shape()[0]])?;
    let (centres, biases) =
        (backend.write_matrix(&Array2::eye(clusters))?, backend.write(gram.diag().into_dyn())?);
    let query = Query::new(&centres, &biases, &current);
    backend.read_labels(&backend.nearest_centre(&targets, 0, query)?.labels).map(Reduced::Partition)
}
