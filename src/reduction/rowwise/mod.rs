//! The strategy for a diagonal core: row-wise alternation.
//!
//! With `D(n) ≈ A diag(w) Bᵀ` and B the Khatri-Rao product of the other modes, the update of a
//! mode needs only `Y = D(n) B`, the MTTKRP, and `G = BᵀB`, a Hadamard product of Gram matrices.
//! Each row then minimises `aᵀGa − 2aᵀy`, over all vectors or over the unit vectors.

mod batch;
mod clusters;
mod relaxation;

use std::sync::Arc;

use batch::Batch;
use ndarray::{Array1, Array2, s};
use rand::seq::IndexedRandom;
pub use relaxation::Relaxation;
use serde::{Deserialize, Serialize};

use super::state::{Part, Solution, Strategy, Task};
use super::{Mode, Reduced, Repairs, start};
use crate::backend::{Block, Decomposition, Factor, Solved};
use crate::codec::{decode, encode};
use crate::random::{Generator, normal};
use crate::search::{Effort, Place, Problem};
use crate::{Result, linalg};

/// A step's account of its own decrease is off by about ε times the condition of G.
const ACCOUNTED_CONDITION: f64 = 1e5;

pub struct Rowwise<'a> {
    task: Task<'a>,
    rank: usize,
    /// Starts per batch.
    width: usize,
    /// The components axis that absorbs the weights, which then stay 1.
    carrier: Option<usize>,
}

/// One start, or several side by side.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    parts: Vec<Part>,
    /// Each part as a matrix A, and AᵀA.
    #[serde(skip)]
    matrices: Vec<Arc<Block<'static>>>,
    grams: Vec<Array2<f64>>,
    weights: Array1<f64>,
    /// One per start.
    courses: Vec<Course>,
}

/// How a start has fared.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Course {
    repairs: Repairs,
    relaxation: Relaxation,
    /// The first loss less every step's decrease, while that account is exact.
    loss: Option<f64>,
}

impl<'a> Rowwise<'a> {
    pub fn new(task: Task<'a>, effort: Effort) -> Self {
        let rank = task.modes.iter().find_map(|mode| mode.rank()).unwrap_or(1);
        let width = batch::width(task, rank, effort.starts, effort.parallel);
        Self { task, rank, width, carrier: task.axes(Mode::is_components).first().copied() }
    }

    fn state(&self, parts: Vec<Part>) -> Result<State> {
        let identity = Array2::eye(self.rank);
        let on_device = Arc::new(self.task.backend().write_matrix(&identity)?);
        let mut state = State {
            parts: vec![Part::Full; parts.len()],
            matrices: vec![on_device; parts.len()],
            grams: vec![identity; parts.len()],
            weights: Array1::ones(self.rank),
            courses: vec![Course::default()],
        };
        for (axis, part) in parts.into_iter().enumerate() {
            self.set(&mut state, axis, part)?;
        }
        Ok(state)
    }

    fn set(&self, state: &mut State, axis: usize, part: Part) -> Result<()> {
        let backend = self.task.backend();
        match &part {
            Part::Components(matrix) => {
                state.grams[axis] = backend.read_matrix(&backend.gram(matrix, matrix, 1)?)?;
                state.matrices[axis] = matrix.clone();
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
        Ok(())
    }

    /// Y for one axis, by a pass of its own.
    fn targets(&self, state: &State, axis: usize) -> Result<Block<'static>> {
        let others = state.matrices.iter().enumerate().filter(|(other, _)| *other != axis);
        self.task.data.mttkrp(axis, &others.map(|(_, matrix)| &**matrix).collect::<Vec<_>>())
    }

    /// G for one axis and the start in `place`.
    fn gram(&self, state: &State, axis: usize, place: usize) -> Array2<f64> {
        let own = s![self.columns(place), self.columns(place)];
        let others = state.grams.iter().enumerate().filter(|(other, _)| *other != axis);
        others
            .fold(Array2::ones((self.rank, self.rank)), |gram, (_, other)| gram * other.slice(own))
    }

    /// Returns what a plain least-squares step would gain for each start.
    fn update_components(
        &self,
        state: &mut State,
        axis: usize,
        targets: Block<'static>,
    ) -> Result<Array1<f64>> {
        let (backend, starts) = (self.task.backend(), state.courses.len());
        let [mut grams, mut inverses] = [(); 2].map(|()| Array2::zeros([starts * self.rank; 2]));
        for place in 0..starts {
            let (gram, own) =
                (self.gram(state, axis, place), s![self.columns(place), self.columns(place)]);
            let (inverse, course) =
                (linalg::invert(&gram, backend.real().epsilon())?, &mut state.courses[place]);
            course.repairs.regularised_solves += usize::from(inverse.singular);
            course.loss = course.loss.filter(|_| inverse.condition < ACCOUNTED_CONDITION);
            grams.slice_mut(own).assign(&gram);
            inverses.slice_mut(own).scaled_add(course.relaxation.factor, &inverse.matrix);
        }
        let (grams, inverses) = (backend.write_matrix(&grams)?, backend.write_matrix(&inverses)?);
        let Solved { rows, decrease } =
            backend.row_solve(targets, &state.matrices[axis], &grams, &inverses)?;

        let gram = backend.gram(&rows, &rows, 1)?;
        let read = backend.download(&[&gram, &decrease])?;
        let (rows, terms) = (Arc::new(rows), read[1].to_matrix()?);
        state.parts[axis] = Part::Components(rows.clone());
        let old = Arc::into_inner(std::mem::replace(&mut state.matrices[axis], rows));
        // A dense array's partial products have more use for the back end's spare memory.
        old.into_iter().filter(|_| self.task.data.is_sparse()).for_each(|old| backend.recycle(old));
        state.grams[axis] = read[0].to_matrix()?;
        let plain = |place| {
            terms.slice(s![.., self.columns(place)]).sum() / state.courses[place].relaxation.factor
        };
        Ok((0..starts).map(plain).collect())
    }

    fn set_weights(&self, state: &mut State, weights: Array1<f64>) -> Result<()> {
        match self.carrier {
            Some(axis) => {
                let scaled = self.scaled(&state.matrices[axis], &weights)?;
                self.set(state, axis, Part::Components(Arc::new(scaled)))?;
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
    type Batch = Batch;

    fn width(&self) -> usize {
        self.width
    }

    fn start(&self, index: usize, random: &mut Generator) -> Result<State> {
        let task = &self.task;
        if let Some(given) = task.given.get(index) {
            let mut state =
                self.state(Part::upload_all(task.backend(), task.modes, &given.reduced)?)?;
            let weights = given.core.iter().flatten().copied().collect();
            return self.set_weights(&mut state, weights).and(Ok(state));
        }
        let mut state = self.state(self.first_parts(index, random)?)?;
        match task.axes(Mode::is_partition).first() {
            Some(&axis) => self.fit_to_labels(&mut state, axis)?,
            // The carrier starts as zeros.
            None => state.courses[0].loss = Some(task.squares),
        }
        Ok(state)
    }

    fn join(&self, states: Vec<State>) -> Result<Batch> {
        self.side_by_side(states)
    }

    fn member(&self, batch: &Batch, place: usize) -> Result<State> {
        self.one_of(&batch.state, place)
    }

    fn carry(&self, state: &State, to: Place) -> Result<State> {
        let parts = Part::carry_all(self.task.backend(), &state.parts, to)?;
        let matrices =
            if to == Place::Device { self.state(parts.clone())?.matrices } else { Vec::new() };
        Ok(State { parts, matrices, ..state.clone() })
    }

    fn memo(&self, batch: &Batch) -> Result<Vec<u8>> {
        encode(&batch.partials.recipe())
    }

    fn recall(&self, Batch { state, partials }: &mut Batch, memo: &[u8]) -> Result<()> {
        let factors: Vec<_> = state.matrices.iter().map(|matrix| Factor::Matrix(matrix)).collect();
        partials.remake(self.task.data, decode(memo)?, &factors)
    }

    fn sweep(&self, batch: &mut Batch) -> Result<Vec<f64>> {
        self.sweep_batch(batch)
    }

    fn loss(&self, state: &State) -> Result<f64> {
        match self.task.trusted(state.courses[0].loss) {
            Some(loss) => Ok(loss),
            None => self
                .with_model(state, |model| Ok(self.task.data.loss(model)? + self.task.discarded)),
        }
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
        let State { parts, matrices, mut weights, courses, .. } = state;
        drop(matrices);
        let mut reduced = Part::download_all(self.task.backend(), parts)?;
        for reduced in &mut reduced {
            if let Reduced::Components(factor) = reduced {
                weights *= &super::canonical::normalise(factor);
            }
        }
        Ok(Solution {
            reduced,
            core: Some(weights.into_dyn()),
            repairs: courses[0].repairs,
            loss: self.task.trusted(courses[0].loss),
        })
    }
}
