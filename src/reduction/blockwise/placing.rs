//! The scores or clusters of new elements, with the rest of a model held fixed.

use std::ops::Range;

use ndarray::{Array2, ArrayD};

use super::state::labels;
use super::{Blockwise, State};
use crate::Result;
use crate::data::with_size;
use crate::grams::profile_gram;
use crate::reduction::diagnosis::NULL_COMPONENT;
use crate::reduction::solve::{Equations, Rules};
use crate::reduction::{Constraints, Entry, Mode, Reduced};

/// The most calls of a solver that only approaches the minimum.
const ROUNDS: usize = 100;

impl Blockwise<'_> {
    fn fitted(&self, reduced: &[Reduced], core: ArrayD<f64>) -> Result<State> {
        let mut state = self.blank(core)?;
        for (axis, rank) in
            self.spec.modes.iter().enumerate().filter_map(|(axis, mode)| Some((axis, mode.rank()?)))
        {
            self.set_one(&mut state, axis, reduced[axis].matrix(rank).into())?;
        }
        Ok(state)
    }

    /// For the data's elements of a full mode, their slices of a core that is not diagonal.
    pub fn place_in_core(
        &self,
        reduced: &[Reduced],
        core: &ArrayD<f64>,
        axis: usize,
    ) -> Result<ArrayD<f64>> {
        let shape = with_size(core.shape(), axis, self.task.data.shape()[axis]);
        let mut state = self.fitted(reduced, ArrayD::zeros(shape))?;
        let first = self.update_core(&mut state)?;
        for _ in 1..ROUNDS {
            if self.update_core(&mut state)? <= 1e-14 * first {
                break;
            }
        }
        Ok((*state.core).clone())
    }

    /// For the data's elements of any other mode, their rows under the constraints on single rows.
    pub fn place(&self, reduced: &[Reduced], core: &ArrayD<f64>, axis: usize) -> Result<Reduced> {
        let state = self.fitted(reduced, core.clone())?;
        let ((fitted, penalty), rank) = (self.penalised(&state, axis), state.matrix(axis).ncols());
        let own = fitted.entry.constraints;
        let constraints =
            Constraints { orthogonal: false, unimodal: false, span: false, smooth: 0.0, ..own };
        let mode = if fitted.entry.mode == Mode::Full {
            Mode::Components(rank)
        } else {
            fitted.entry.mode
        };
        let mut rules = Rules::new(Entry { mode, constraints }, None, fitted.epsilon);
        if own.is_penalised() {
            rules.sparse = fitted.sparse;
        }

        // A component that is nothing but rounding gets scores of zero.
        let squares = profile_gram(&state.core, &state.grams, axis).into_diag();
        if !(self.fills_every_cluster(axis) || constraints.simplex) {
            rules.idle_below(&squares, NULL_COMPONENT);
        }
        let solve = |equations: Equations, rows: Range<usize>| {
            let mut start = rules.project(Array2::zeros((rows.len(), rank)))?;
            if self.fills_every_cluster(axis) {
                start.column_mut(0).fill(1.0);
            }
            let mut step = rules.solve(equations.clone(), start.view(), 1.0)?;
            let first = step.falls.clone();
            for _ in 1..if rules.is_exact() { 2 } else { ROUNDS } {
                step = rules.solve(equations.clone(), step.rows.view(), 1.0)?;
                if step.falls.iter().zip(&first).all(|(fall, first)| *fall <= 1e-20 * first) {
                    break;
                }
            }
            Ok(step)
        };
        let rows = self.solve_in_bands(&state, axis, (&penalty, None), true, solve)?.rows;
        Ok(if mode.is_partition() {
            Reduced::Partition(labels(&rows))
        } else {
            Reduced::Components(rows)
        })
    }
}
