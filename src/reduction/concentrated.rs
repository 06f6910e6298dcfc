//! The strategy for a free core, which is the regression `W = D ×₁ A₁⁺ ⋯ ×_N A_N⁺`.
//!
//! With the core concentrated out, each mode in turn solves a one-mode problem on the data
//! compressed by the others: HOOI for components, and k-means for a partition.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::factorial::Factorial;
use super::one_mode::OneMode;
use super::state::{Part, Solution, Strategy, Task, bases, factors};
use super::{Mode, Reduced, Repairs, kmeans, lanczos, lloyd, start, subspace};
use crate::Result;
use crate::backend::{Decomposition, Partials};
use crate::codec::{decode, encode};
use crate::random::Generator;
use crate::search::{Place, Problem};

pub struct Concentrated<'a> {
    pub task: Task<'a>,
    /// Another criterion for the components, which leaves the partition's step as it is.
    pub factorial: Option<Factorial>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    parts: Vec<Part>,
    repairs: Repairs,
    /// The only reduced mode has its best basis, so no sweep can change anything.
    solved: bool,
    /// The model's sum of squares, if the last step gave it.
    explained: Option<f64>,
    /// For the SVD of a sparse array from no given start, where its random blocks come from.
    random: Option<Generator>,
}

pub struct Batch {
    state: State,
    partials: Partials,
    lloyd: Option<lloyd::Memory>,
    lanczos: Option<lanczos::Memory>,
}

/// `modes` without the longest mode that has as many components as the rest of the core has
/// cells. Such a mode fits as well as a `full` one, so the search can leave it out. That turns
/// PCA into one eigenproblem on the shorter mode.
pub fn without_redundant_mode(modes: &[Mode], shape: &[usize], order: &[usize]) -> Vec<Mode> {
    let sizes = || modes.iter().zip(shape).map(|(mode, &size)| mode.rank().unwrap_or(size) as f64);
    let redundant = |&axis: &usize| matches!(modes[axis], Mode::Components(rank) if (rank * rank) as f64 >= sizes().product());
    let mut modes = modes.to_vec();
    if modes.iter().filter(|&&mode| mode != Mode::Full).count() > 1
        && let Some(axis) = order.iter().copied().filter(redundant).max_by_key(|&axis| shape[axis])
    {
        modes[axis] = Mode::Full;
    }
    modes
}

impl Problem for Concentrated<'_> {
    type State = State;
    type Batch = Batch;

    fn start(&self, index: usize, random: &mut Generator) -> Result<State> {
        let task = &self.task;
        let parts = match task.given.get(index) {
            // Bases from a search in f32 are orthonormal only to that precision.
            Some(given) => {
                let mut reduced = given.reduced.clone();
                reduced.iter_mut().for_each(Reduced::orthonormalise);
                Part::upload_all(task.backend(), task.modes, &reduced)?
            }
            _ if let Some(factorial) = &self.factorial => factorial.start(task, random)?,
            // A single mode's sweeps are the SVD, so a start from the data would only repeat it.
            _ if task.axes(|mode| mode != Mode::Full).len() == 1
                && task.axes(Mode::is_partition).is_empty() =>
            {
                let parts = start::parts(task, false, random)?;
                let random = task.data.is_sparse().then(|| random.clone());
                return Ok(State { parts, random, ..State::default() });
            }
            _ => start::parts(task, start::is_rational(task, index), random)?,
        };
        Ok(State { parts, ..State::default() })
    }

    fn join(&self, mut states: Vec<State>) -> Result<Batch> {
        let state = states.remove(0);
        let lanczos = state.random.clone().map(lanczos::Memory::new);
        Ok(Batch { state, partials: self.task.tree(None), lloyd: None, lanczos })
    }

    fn member(&self, batch: &Batch, _: usize) -> Result<State> {
        Ok(batch.state.clone())
    }

    fn carry(&self, state: &State, to: Place) -> Result<State> {
        Ok(State {
            parts: Part::carry_all(self.task.backend(), &state.parts, to)?,
            ..state.clone()
        })
    }

    fn memo(&self, Batch { partials, lloyd, lanczos, .. }: &Batch) -> Result<Vec<u8>> {
        let lloyd = lloyd.as_ref().map(|memory| memory.carried(self.task.backend(), Place::Host));
        let lanczos = lanczos.as_ref().map(|own| own.carried(self.task.backend(), Place::Host));
        encode(&(partials.recipe(), lloyd.transpose()?, lanczos.transpose()?))
    }

    fn recall(
        &self,
        Batch { state, partials, lloyd, lanczos }: &mut Batch,
        memo: &[u8],
    ) -> Result<()> {
        let (recipe, memory, blocks): (_, Option<lloyd::Memory>, Option<lanczos::Memory>) =
            decode(memo)?;
        *lanczos = blocks.map(|own| own.carried(self.task.backend(), Place::Device)).transpose()?;
        *lloyd =
            memory.map(|memory| memory.carried(self.task.backend(), Place::Device)).transpose()?;
        partials.remake(self.task.data, recipe, &bases(&state.parts))
    }

    fn sweep(&self, Batch { state, partials, lloyd, lanczos }: &mut Batch) -> Result<Vec<f64>> {
        let (task, mut decrease) = (&self.task, 0.0);
        let axes = task.axes(|mode| mode != Mode::Full && !state.solved);
        for &axis in &axes {
            if let Some(factorial) =
                self.factorial.as_ref().filter(|_| task.modes[axis].is_components())
            {
                partials.forget(task.data, axis);
                decrease += factorial.improve(task.data, &mut state.parts)?;
                continue;
            }
            let product = partials.without(task.data, axis, &bases(&state.parts))?;
            let points = match product {
                Some(product) => OneMode::formed(task.data, axis, product),
                None => OneMode::new(task, &state.parts, axis)?,
            };
            let (part, gain, explained) = match &state.parts[axis] {
                Part::Components(basis) => {
                    let step = match lanczos {
                        Some(memory) => memory.sweep(&points, basis.shape()[1], task.squares)?,
                        None => subspace::improve(task, &points, basis, axes.len() == 1)?,
                    };
                    state.solved = step.optimal && axes.len() == 1;
                    (Part::Components(Arc::new(step.basis)), step.gain, Some(step.explained))
                }
                Part::Partition(partition) => {
                    let step = lloyd::improve(&points, partition, lloyd, &mut state.repairs)?;
                    (Part::Partition(step.partition), step.gain, step.explained)
                }
                Part::Full => continue,
            };
            drop(points);
            (state.parts[axis], state.explained) = (part, explained);
            decrease += gain;
        }
        Ok(vec![decrease])
    }

    fn loss(&self, state: &State) -> Result<f64> {
        if let Some(factorial) = &self.factorial {
            return factorial.criterion(self.task.data, &state.parts);
        }
        let (task, factors) = (&self.task, &factors(&state.parts));
        match task.trusted(state.explained.map(|explained| task.squares - explained)) {
            Some(loss) => Ok(loss),
            None => task
                .data
                .loss(Decomposition::Free { core: &task.data.core_regression(factors)?, factors }),
        }
    }

    fn move_elements(&self, state: &mut State) -> Result<bool> {
        let (task, mut moved) = (&self.task, false);
        if let Some(factorial) = &self.factorial
            && factorial.move_elements(task.data, &mut state.parts)?
        {
            return Ok(true);
        }
        for axis in task.movable_axes() {
            let Some(partition) = state.parts[axis].partition() else { continue };
            let better = kmeans::move_elements(
                &OneMode::new(task, &state.parts, axis)?,
                &partition,
                task.budget,
            )?;
            if let Some(partition) = better {
                (state.parts[axis], state.explained, moved) =
                    (Part::Partition(partition), None, true);
            }
        }
        Ok(moved)
    }

    fn swap_clusters(&self, state: &mut State, random: &mut Generator) -> Result<bool> {
        let task = &self.task;
        let Some(&axis) = task.movable_axes().choose(random) else { return Ok(false) };
        if let Some(factorial) = &self.factorial {
            return factorial.swap(task.data, &mut state.parts, random);
        }
        let Some(partition) = state.parts[axis].partition() else { return Ok(false) };
        let swapped = kmeans::swap(
            &OneMode::new(task, &state.parts, axis)?,
            &partition,
            &mut state.repairs,
            random,
        )?;
        (state.parts[axis], state.explained) = (Part::Partition(swapped), None);
        Ok(true)
    }
}

impl Strategy for Concentrated<'_> {
    fn export(&self, state: State) -> Result<Solution> {
        let reduced = Part::download_all(self.task.backend(), state.parts)?;
        Ok(Solution { reduced, core: None, repairs: state.repairs, loss: None })
    }
}
