//! The strategy for a diagonal core: row-wise alternation.
//!
//! With `D(n) ≈ A diag(w) Bᵀ` and B the Khatri-Rao product of the other modes, the update of a
//! mode needs only `Y = D(n) B`, the MTTKRP, and `G = BᵀB`, a Hadamard product of Gram matrices.
//! Each row then minimises `aᵀGa − 2aᵀy`, over all vectors or over the unit vectors.

mod clusters;

use std::sync::Arc;

use ndarray::{Array1, Array2, s};
use rand::seq::IndexedRandom;

use super::state::{Part, Solution, Strategy, Task};
use super::{Mode, Reduced, Repairs, start};
use crate::backend::{Block, Decomposition};
use crate::random::{Generator, normal};
use crate::search::Problem;
use crate::{Result, linalg};

pub struct Rowwise<'a> {
    task: Task<'a>,
    rank: usize,
    /// The components axis that absorbs the weights, which then stay 1.
    carrier: Option<usize>,
}

#[derive(Clone)]
pub struct State {
    parts: Vec<Part>,
    /// Each part as a matrix A, and AᵀA.
    matrices: Vec<Arc<Block<'static>>>,
    grams: Vec<Array2<f64>>,
    weights: Array1<f64>,
    repairs: Repairs,
}

impl<'a> Rowwise<'a> {
    pub fn new(task: Task<'a>) -> Self {
        let rank = task.modes.iter().find_map(|mode| mode.rank()).unwrap_or(1);
        Self { task, rank, carrier: task.axes(Mode::is_components).first().copied() }
    }

    fn state(&self, parts: Vec<Part>) -> Result<State> {
        let identity = Array2::eye(self.rank);
        let mut state = State {
            parts: vec![Part::Full; parts.len()],
            matrices: vec![Arc::new(self.task.backend().write_matrix(&identity)?); parts.len()],
            grams: vec![identity; parts.len()],
            weights: Array1::ones(self.rank),
            repairs: Repairs::default(),
        };
        for (axis, part) in parts.into_iter().enumerate() {
            self.set(&mut state, axis, part, &[])?;
        }
        Ok(state)
    }

    /// Replaces one part. Returns the sum of the cells of `terms`, read in the same wait.
    fn set(&self, state: &mut State, axis: usize, part: Part, terms: &[&Block<'_>]) -> Result<f64> {
        let (backend, mut total) = (self.task.backend(), 0.0);
        match &part {
            Part::Components(matrix) => {
                let gram = backend.gram(matrix, matrix, 1)?;
                let read = backend.download(&[&[&gram], terms].concat())?;
                (state.matrices[axis], state.grams[axis]) = (matrix.clone(), read[0].to_matrix()?);
                for terms in &read[1..] {
                    total += terms.to_vec()?.iter().sum::<f64>();
                }
            }
            Part::Partition(partition) => {
                let identity = backend.write_matrix(&Array2::eye(self.rank))?;
                state.matrices[axis] =
                    Arc::new(backend.gather(&identity, 0, &partition.labels, None)?);
                state.grams[axis] = Array2::from_diag(&Array1::from_iter(
                    partition.counts.iter().map(|&n| n as f64),
                ));
            }
            Part::Full => {}
        }
        state.parts[axis] = part;
        Ok(total)
    }

    /// Y and G for one axis.
    fn normal_equations(
        &self,
        state: &State,
        axis: usize,
    ) -> Result<(Block<'static>, Array2<f64>)> {
        let others = || (0..state.parts.len()).filter(move |&other| other != axis);
        let matrices: Vec<_> = others().map(|other| &*state.matrices[other]).collect();
        let gram = others()
            .fold(Array2::ones((self.rank, self.rank)), |gram, other| gram * &state.grams[other]);
        Ok((self.task.data.mttkrp(axis, &matrices)?, gram))
    }

    fn update_components(&self, state: &mut State, axis: usize) -> Result<f64> {
        let backend = self.task.backend();
        let (targets, gram) = self.normal_equations(state, axis)?;
        let inverse = linalg::invert(&gram, backend.real().epsilon())?;
        state.repairs.regularised_solves += usize::from(inverse.singular);
        let (gram, inverse) =
            (backend.write_matrix(&gram)?, backend.write_matrix(&inverse.matrix)?);
        let solved = backend.row_solve(targets, &state.matrices[axis], &gram, &inverse)?;
        self.set(state, axis, Part::Components(Arc::new(solved.rows)), &[&solved.decrease])
    }

    fn set_weights(&self, state: &mut State, weights: Array1<f64>) -> Result<()> {
        match self.carrier {
            Some(axis) => {
                let scaled = self.scaled(&state.matrices[axis], &weights)?;
                self.set(state, axis, Part::Components(Arc::new(scaled)), &[])?;
            }
            None => state.weights = weights,
        }
        Ok(())
    }

    /// `A diag(w)`.
    fn scaled(&self, matrix: &Block<'_>, weights: &Array1<f64>) -> Result<Block<'static>> {
        let backend = self.task.backend();
        backend.mode_product(matrix, 1, &backend.write_matrix(&Array2::from_diag(weights))?)
    }

    fn with_model<T>(
        &self,
        state: &State,
        pass: impl FnOnce(Decomposition<'_>) -> Result<T>,
    ) -> Result<T> {
        let weighted = self
            .carrier
            .is_none()
            .then(|| self.scaled(&state.matrices[0], &state.weights))
            .transpose()?;
        let mut matrices: Vec<_> = state.matrices.iter().map(|matrix| &**matrix).collect();
        matrices[0] = weighted.as_ref().unwrap_or(matrices[0]);
        pass(Decomposition::Diagonal(&matrices))
    }

    /// Singular vectors or k-means++ labels, and random columns where the data gives none.
    fn first_parts(&self, index: usize, random: &mut Generator) -> Result<Vec<Part>> {
        let (task, backend) = (&self.task, self.task.backend());
        // Singular vectors would not pair up with the clusters. The carrier is fitted first.
        let rational = start::is_rational(task, index) && task.axes(Mode::is_partition).is_empty();
        let from_data = |(axis, (&mode, &size)): (usize, (&Mode, &usize))| match mode {
            Mode::Components(rank) if rational && Some(axis) != self.carrier => {
                Mode::Components(rank.min(size))
            }
            Mode::Components(_) => Mode::Full,
            other => other,
        };
        let modes: Vec<_> =
            task.modes.iter().zip(task.data.shape()).enumerate().map(from_data).collect();
        let mut parts = start::parts(&Task { modes: &modes, ..*task }, rational, random)?;
        for axis in task.axes(Mode::is_components) {
            let size = task.data.shape()[axis];
            let matrix = if Some(axis) == self.carrier {
                backend.zeros(backend.real(), &[size, self.rank])?
            } else {
                let mut matrix = normal(random, (size, self.rank)) / (size as f64).sqrt();
                if let Part::Components(basis) = &parts[axis] {
                    matrix
                        .slice_mut(s![.., ..basis.shape()[1]])
                        .assign(&backend.read_matrix(basis)?);
                }
                backend.write_matrix(&matrix)?
            };
            parts[axis] = Part::Components(Arc::new(matrix));
        }
        Ok(parts)
    }
}

impl Problem for Rowwise<'_> {
    type State = State;

    fn start(&self, index: usize, random: &mut Generator) -> Result<State> {
        let task = &self.task;
        if let Some(given) = task.given.filter(|_| index == 0) {
            let mut state =
                self.state(Part::upload_all(task.backend(), task.modes, &given.reduced)?)?;
            return self.set_weights(&mut state, given.weights.clone()).and(Ok(state));
        }
        let mut state = self.state(self.first_parts(index, random)?)?;
        if let Some(&axis) = task.axes(Mode::is_partition).first() {
            self.fit_to_labels(&mut state, axis)?;
        }
        Ok(state)
    }

    fn sweep(&self, state: &mut State) -> Result<f64> {
        let update = |&axis: &usize| match self.task.modes[axis] {
            Mode::Components(_) => self.update_components(state, axis),
            Mode::Partition(_) => self.update_partition(state, axis),
            Mode::Full => Ok(0.0),
        };
        self.task.order.iter().map(update).sum()
    }

    fn loss(&self, state: &State) -> Result<f64> {
        self.with_model(state, |model| self.task.data.loss(model))
    }

    fn move_elements(&self, state: &mut State) -> Result<bool> {
        self.task
            .movable_axes()
            .into_iter()
            .try_fold(false, |moved, axis| Ok(self.move_in(state, axis)? || moved))
    }

    fn swap_clusters(&self, state: &mut State, random: &mut Generator) -> Result<bool> {
        let Some(&axis) = self.task.movable_axes().choose(random) else { return Ok(false) };
        self.swap_in(state, axis, random).and(Ok(true))
    }
}

impl Strategy for Rowwise<'_> {
    /// The components get unit length, so that only the weights carry the data's unit.
    fn export(&self, state: State) -> Result<Solution> {
        let State { parts, matrices, mut weights, repairs, .. } = state;
        drop(matrices);
        let mut reduced = Part::download_all(self.task.backend(), parts)?;
        for reduced in &mut reduced {
            if let Reduced::Components(factor) = reduced {
                weights *= &super::canonical::normalise(factor);
            }
        }
        Ok(Solution { reduced, weights, repairs })
    }
}
