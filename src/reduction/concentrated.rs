//! The strategy for a free core, which is the regression `W = D ×₁ A₁⁺ ⋯ ×_N A_N⁺`.
//!
//! With the core concentrated out, each mode in turn solves a one-mode problem on the data
//! compressed by the others: HOOI for components, and k-means for a partition.

use std::sync::Arc;

use rand::seq::IndexedRandom;

use super::one_mode::OneMode;
use super::state::{Part, Solution, Strategy, Task, factors};
use super::{Mode, Repairs, kmeans, start, subspace};
use crate::Result;
use crate::backend::Decomposition;
use crate::random::Generator;
use crate::search::Problem;

pub struct Concentrated<'a>(pub Task<'a>);

#[derive(Clone)]
pub struct State {
    parts: Vec<Part>,
    repairs: Repairs,
    /// The only reduced mode has its best basis, so no sweep can change anything.
    solved: bool,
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

    fn start(&self, index: usize, random: &mut Generator) -> Result<State> {
        let task = &self.0;
        let parts = match task.given {
            Some(given) if index == 0 => {
                Part::upload_all(task.backend(), task.modes, &given.reduced)?
            }
            // A single mode's sweeps are the SVD, so a start from the data would only repeat it.
            _ if task.axes(|mode| mode != Mode::Full).len() == 1
                && task.axes(Mode::is_partition).is_empty() =>
            {
                start::parts(task, false, random)?
            }
            _ => start::parts(task, start::is_rational(task, index), random)?,
        };
        Ok(State { parts, repairs: Repairs::default(), solved: false })
    }

    fn sweep(&self, state: &mut State) -> Result<f64> {
        let (task, mut decrease) = (&self.0, 0.0);
        let axes = task.axes(|mode| mode != Mode::Full && !state.solved);
        for &axis in &axes {
            let points = OneMode::new(task, &state.parts, axis)?;
            let (part, gain) = match &state.parts[axis] {
                Part::Components(basis) => {
                    let step = subspace::improve(task, &points, basis, axes.len() == 1)?;
                    state.solved = step.optimal && axes.len() == 1;
                    (Part::Components(Arc::new(step.basis)), step.gain)
                }
                Part::Partition(partition) => {
                    let (partition, gain) =
                        kmeans::improve(&points, partition, &mut state.repairs)?;
                    (Part::Partition(partition), gain)
                }
                Part::Full => continue,
            };
            state.parts[axis] = part;
            decrease += gain;
        }
        Ok(decrease)
    }

    fn loss(&self, state: &State) -> Result<f64> {
        let (data, factors) = (self.0.data, &factors(&state.parts));
        data.loss(Decomposition::Free { core: &data.core_regression(factors)?, factors })
    }

    fn move_elements(&self, state: &mut State) -> Result<bool> {
        let (task, mut moved) = (&self.0, false);
        for axis in task.movable_axes() {
            let Some(partition) = state.parts[axis].partition() else { continue };
            let better = kmeans::move_elements(
                &OneMode::new(task, &state.parts, axis)?,
                &partition,
                task.budget,
            )?;
            if let Some(partition) = better {
                (state.parts[axis], moved) = (Part::Partition(partition), true);
            }
        }
        Ok(moved)
    }

    fn swap_clusters(&self, state: &mut State, random: &mut Generator) -> Result<bool> {
        let task = &self.0;
        let Some(&axis) = task.movable_axes().choose(random) else { return Ok(false) };
        let Some(partition) = state.parts[axis].partition() else { return Ok(false) };
        let swapped = kmeans::swap(
            &OneMode::new(task, &state.parts, axis)?,
            &partition,
            &mut state.repairs,
            random,
        )?;
        state.parts[axis] = Part::Partition(swapped);
        Ok(true)
    }
}

impl Strategy for Concentrated<'_> {
    fn export(&self, state: State) -> Result<Solution> {
        let reduced = Part::download_all(self.0.backend(), state.parts)?;
        Ok(Solution { reduced, weights: Default::default(), repairs: state.repairs })
    }
}
