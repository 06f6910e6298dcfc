//! The strategy for constraints, missing cells and weights: each factor, and the core, is in turn
//! the solution of a regression on the rest.
//!
//! The device makes the regressions' [equations](regression), which is all the work that grows
//! with the data. The host [solves](super::solve) them, and holds the factors in f64.

mod core;
mod pairs;
mod penalty;
mod placing;
mod regression;
mod restarts;
mod shared;
mod starts;
mod state;

use std::ops::Range;

use ndarray::{Array1, Array2, s};
pub use pairs::{Weights, load as load_weights, load_mask, pair_cells};
pub use penalty::penalties;
use state::State;

use super::diagnosis::RUNAWAY;
use super::rebuild::Fitted;
use super::solve::{Equations, Rules, Step};
use super::state::{Part, Solution, Strategy, Task, factors, keep_every_cluster};
use super::{Constraints, Known, Spec, site};
use crate::backend::{Decomposition, Partials};
use crate::codec::{decode, encode};
use crate::data::{DENSE_CELLS, Source, total_cells};
use crate::grams::squares;
use crate::random::Generator;
use crate::search::{Monitor, Place, Problem};
use crate::{Error, Result, memory};

/// The most cells of a core that are solved for together, and the most in a row of a factor.
const MAX_LINKED_CELLS: usize = 4096;
const MAX_RANK: usize = 2048;
/// With weights, each row has a Gram matrix of its own.
const MAX_WEIGHTED_COMPONENTS: usize = 180;
/// A model this many times the data's size cancels in its equations, so each sweep is checked.
const CANCELLING: f64 = 100.0;

/// Refuses a model whose equations would be too large.
pub fn check(spec: &Spec, shape: &[usize], weighted: bool) -> Result<()> {
    let linked = core::Layout::new(spec, &spec.core_sizes(shape)).columns();
    if core::needs_core_equations(spec, weighted) && linked > MAX_LINKED_CELLS {
        return Err(Error::Usage(format!(
            "the numbers of components multiply to {linked}, but with missing cells, weights, \
             penalties or a constrained core the limit is {MAX_LINKED_CELLS}; use smaller ranks"
        )));
    }
    for (mode, kind) in spec.modes.iter().enumerate() {
        let most =
            if weighted && kind.is_components() { MAX_WEIGHTED_COMPONENTS } else { MAX_RANK };
        let rank = kind.rank().unwrap_or(0);
        if rank > most {
            return Err(Error::Usage(format!(
                "with constraints, missing cells or weights, mode {mode} cannot have a rank of \
                 {rank}; ask for at most {most}"
            )));
        }
        memory::require("a factor's equations", 48.0 * (rank * shape[mode]) as f64)?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Blockwise<'a> {
    /// Its data are the cells times their weights.
    pub task: Task<'a>,
    /// By axis.
    pub spec: &'a Spec,
    pub known: &'a Known,
    /// The cells on the host, and their weights on the device, unless all count alike.
    pub weighted: Option<(&'a Source<'a>, &'a Weights<'a>)>,
    /// The size of a cell, in which sparseness is measured.
    pub root_mean_square: f64,
    pub monitor: &'a dyn Monitor,
}

pub struct Batch {
    state: State,
    tree: Option<Partials>,
}

impl<'a> Blockwise<'a> {
    /// The axes with a factor of their own to fit, in the user's order.
    fn fitted_axes(&self) -> Vec<usize> {
        let mut axes = self.task.axes(|mode| mode.rank().is_some());
        axes.retain(|&axis| {
            self.spec.constraints[axis].same.is_none() && !self.spec.constraints[axis].fixed
        });
        axes
    }

    /// An axis whose factor can take over any change of scale in the core.
    fn carrier(&self) -> Option<usize> {
        let carries = |&axis: &usize| {
            self.spec.entry(axis).is_scalable() && self.spec.sharing(axis).len() == 1
        };
        self.fitted_axes().into_iter().find(carries)
    }

    /// The constraints of an axis, without its penalties.
    fn rules(&self, axis: usize) -> Rules<'a> {
        let mut entry = self.spec.entry(axis);
        // The update is followed by a change of basis.
        entry.constraints.orthogonal &= !self.spec.is_rotatable(axis);
        let span = self.known.matrices[axis].as_ref().filter(|_| entry.constraints.span);
        Rules::new(entry, span, self.task.backend().real().epsilon())
    }

    /// Fits the factor of `axis`. Returns about what a plain step would gain.
    fn update(&self, state: &mut State, axis: usize, tree: Option<&mut Partials>) -> Result<f64> {
        let (mut step, omega) = if self.spec.sharing(axis).len() > 1 {
            (self.shared_step(state, axis)?, 1.0)
        } else {
            self.uncouple_penalty(state, axis)?;
            let (mut rules, penalty) = self.penalised(state, axis);
            rules.brief = self.solving_outweighs_a_pass(state.matrix(axis).dim());
            let omega = if rules.relaxes() { state.relaxation.factor } else { 1.0 };
            let current = state.matrix(axis);
            let solve = |equations, rows: Range<usize>| {
                rules.solve(equations, current.slice(s![rows, ..]), omega)
            };
            (self.solve_in_bands(state, axis, (&penalty, tree), rules.is_by_row(), solve)?, omega)
        };
        if self.fills_every_cluster(axis) {
            refill(state.matrix(axis), &mut step);
        }
        state.repairs.regularised_solves += usize::from(step.singular);
        self.set(state, axis, step.rows)?;
        self.balance(state, axis)?;
        Ok(step.falls.iter().sum::<f64>() / (omega * (2.0 - omega)))
    }

    /// Whether a factor of this size takes longer to solve for than a large sparse array to read.
    fn solving_outweighs_a_pass(&self, (size, rank): (usize, usize)) -> bool {
        let data = self.task.data;
        let large = data.is_sparse() && data.cells() > DENSE_CELLS && self.weighted.is_none();
        large && size * rank * rank > data.bulk() / 8
    }

    fn fills_every_cluster(&self, axis: usize) -> bool {
        self.spec.modes[axis].is_partition() && !self.spec.constraints[axis].partial
    }

    /// Calls `solve` on the equations of all rows, or `by_row` on a band at a time, since those
    /// of a long mode can take more memory than the data.
    fn solve_in_bands(
        &self,
        state: &State,
        axis: usize,
        (penalty, tree): (&Array2<f64>, Option<&mut Partials>),
        by_row: bool,
        solve: impl Fn(Equations, Range<usize>) -> Result<Step>,
    ) -> Result<Step> {
        let (targets, size) = (self.targets(state, axis, tree)?, self.task.data.shape()[axis]);
        let bands =
            self.weighted.filter(|_| by_row).map_or(Vec::new(), |(_, weights)| weights.bands(axis));
        if bands.len() < 2 {
            return solve(self.equations(state, axis, targets, penalty, 0..size)?, 0..size);
        }
        let mut all =
            Step { rows: Array2::zeros(targets.dim()), falls: Vec::new(), singular: false };
        for rows in bands {
            let own = targets.slice(s![rows.clone(), ..]).to_owned();
            let step =
                solve(self.equations(state, axis, own, penalty, rows.clone())?, rows.clone())?;
            all.rows.slice_mut(s![rows, ..]).assign(&step.rows);
            all.falls.extend(step.falls);
            all.singular |= step.singular;
        }
        Ok(all)
    }

    /// Whether the model's cells, the missing ones too, are so many `times` as large as the data's.
    fn outgrows_the_data(&self, state: &State, times: f64) -> bool {
        let size = squares(&state.core, &state.grams) / total_cells(self.task.data.shape());
        size.abs().sqrt() > times * self.root_mean_square || size.is_nan()
    }

    /// The weighted squared residuals of each element of `axis`, which has a factor.
    fn misfits(&self, state: &State, axis: usize) -> Result<Vec<f64>> {
        match self.weighted {
            Some((source, _)) => site::misfits(
                source,
                &Fitted::new(self.spec, state.reduced(self.spec), (*state.core).clone()),
                axis,
            ),
            None => self.with_model(state, |model| self.task.data.residual(axis, model)),
        }
    }

    fn with_model<T>(
        &self,
        state: &State,
        pass: impl FnOnce(Decomposition<'_>) -> Result<T>,
    ) -> Result<T> {
        let backend = self.task.backend();
        if !self.spec.is_diagonal() {
            let (core, factors) = (backend.write(state.core.view())?, factors(&state.parts));
            return pass(Decomposition::Free { core: &core, factors: &factors });
        }
        let weights = Array1::from_iter(state.core.iter().copied());
        let (first, mut matrices) =
            (backend.write_matrix(&(state.matrix(0) * &weights))?, state.blocks());
        matrices[0] = &first;
        pass(Decomposition::Diagonal(&matrices))
    }
}

/// Takes back the moves that would leave a cluster of the `old` partition empty.
fn refill(old: &Array2<f64>, step: &mut Step) {
    let (before, mut labels) = (state::labels(old), state::labels(&step.rows));
    for element in keep_every_cluster(&before, &mut labels, old.ncols(), |i, _| step.falls[i]) {
        step.rows.row_mut(element).assign(&old.row(element));
        step.falls[element] = 0.0;
    }
}

impl Problem for Blockwise<'_> {
    type State = State;
    type Batch = Batch;

    fn start(&self, index: usize, random: &mut Generator) -> Result<State> {
        match self.task.given.get(index) {
            Some(given) => self.resume(given, random),
            None => self.begin(index, random),
        }
    }

    fn join(&self, mut states: Vec<State>) -> Result<Batch> {
        let in_turn = self.spec.is_diagonal() && self.fitted_axes().len() == self.spec.modes.len();
        let state = states.remove(0);
        let tree = in_turn.then(|| self.task.tree(Some(state.core.len())));
        Ok(Batch { state, tree })
    }

    fn member(&self, batch: &Batch, _: usize) -> Result<State> {
        Ok(batch.state.clone())
    }

    /// The host has the whole state, and the device only copies.
    fn carry(&self, state: &State, to: Place) -> Result<State> {
        let mut carried = State { parts: vec![Part::Full; state.matrices.len()], ..state.clone() };
        for (axis, matrix) in state.matrices.iter().enumerate() {
            if to == Place::Device && !matrix.is_empty() {
                self.set_one(&mut carried, axis, matrix.clone())?;
            }
        }
        Ok(carried)
    }

    fn memo(&self, batch: &Batch) -> Result<Vec<u8>> {
        encode(&batch.tree.as_ref().map_or(Vec::new(), Partials::recipe))
    }

    fn recall(&self, Batch { state, tree }: &mut Batch, memo: &[u8]) -> Result<()> {
        tree.iter_mut()
            .try_for_each(|tree| tree.remake(self.task.data, decode(memo)?, &factors(&state.parts)))
    }

    fn sweep(&self, Batch { state, tree }: &mut Batch) -> Result<Vec<f64>> {
        let (mut decrease, before) = (0.0, self.weighted.map(|_| state.clone()));
        for axis in self.fitted_axes() {
            decrease += self.update(state, axis, tree.as_mut())?;
        }
        if !self.core_is_redundant() {
            decrease += self.update_core(state)?;
        }
        if let Some(before) = before.filter(|_| self.outgrows_the_data(state, CANCELLING)) {
            let rounding = self.task.backend().real().epsilon() * self.task.squares;
            let rise = self.loss(state)? - self.loss(&before)?;
            if rise > rounding || rise.is_nan() {
                *state = before;
                return Ok(Vec::new());
            }
        }
        if !self.spec.entries().any(|entry| entry.is_discrete()) {
            state.relaxation.observe(decrease);
        }
        Ok(vec![decrease])
    }

    fn loss(&self, state: &State) -> Result<f64> {
        let loss = match self.weighted {
            Some(_) => self.misfits(state, 0)?.iter().sum(),
            None => self.with_model(state, |model| self.task.data.loss(model))?,
        };
        if !self.spec.constraints.iter().copied().any(Constraints::is_penalised) {
            return Ok(loss);
        }
        Ok(loss
            + penalties(self.spec, &state.reduced(self.spec), &state.core, self.root_mean_square))
    }

    fn has_run_away(&self, state: &State) -> bool {
        self.weighted.is_some() && self.outgrows_the_data(state, RUNAWAY)
    }

    fn move_elements(&self, state: &mut State) -> Result<bool> {
        self.revive(state)
    }

    fn swap_clusters(&self, state: &mut State, random: &mut Generator) -> Result<bool> {
        self.swap(state, random)
    }
}

impl Strategy for Blockwise<'_> {
    fn export(&self, state: State) -> Result<Solution> {
        let (reduced, core) = (state.reduced(self.spec), Some((*state.core).clone()));
        Ok(Solution { reduced, core, repairs: state.repairs, loss: None })
    }
}
