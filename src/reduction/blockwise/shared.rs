//! One factor in several modes.
//!
//! The loss is then not quadratic in it. The sum of those modes' equations has the right gradient
//! and proposes a step, which is shortened until the loss itself falls.

use std::sync::Arc;

use ndarray::Array2;

use super::{Blockwise, State, refill};
use crate::Result;
use crate::reduction::solve::{Equations, Step};

/// The shares of a step that are tried.
const SHARES: [f64; 7] = [1.0, 0.5, 0.25, 0.1, 0.02, 0.003, 0.0003];
/// How many elements try their moves alone, when no larger group can move.
const LONE_MOVES: usize = 4;

impl Blockwise<'_> {
    pub(super) fn shared_step(&self, state: &State, owner: usize) -> Result<Step> {
        let (axes, rules, current) =
            (self.spec.sharing(owner), self.rules(owner), state.matrix(owner));
        let first = self.all_equations(state, owner)?;
        let mut both = first.clone();
        for &axis in &axes[1..] {
            both.add(&self.all_equations(state, axis)?);
        }
        let accepted = |rows: Array2<f64>, fall: f64| {
            let mut falls = vec![0.0; rows.nrows()];
            falls[0] = fall;
            Step { rows, falls, singular: false }
        };
        if !rules.entry.is_discrete() {
            for share in SHARES {
                let rows =
                    rules.solve(both.stretched(current.view(), share), current.view(), 1.0)?.rows;
                let promised = both.fall(current.view(), rows.view());
                let fall = self.true_fall(state, &axes, &first, &rows)?;
                if fall >= 0.25 * promised && fall >= 0.0 {
                    return Ok(accepted(rows, fall));
                }
            }
            return Ok(accepted(current.clone(), 0.0));
        }

        let proposal = rules.solve(both, current.view(), 1.0)?;
        let mut movers: Vec<usize> =
            (0..current.nrows()).filter(|&i| proposal.falls[i] > 0.0).collect();
        movers.sort_by(|&a, &b| proposal.falls[b].total_cmp(&proposal.falls[a]));
        let halves = std::iter::successors(Some(movers.len()), |count| Some(count / 2));
        let groups = halves.take_while(|&count| count > 1).map(|count| &movers[..count]);
        for group in groups.chain(movers.chunks(1).take(LONE_MOVES)) {
            let mut step =
                Step { rows: current.clone(), falls: proposal.falls.clone(), singular: false };
            group.iter().for_each(|&i| step.rows.row_mut(i).assign(&proposal.rows.row(i)));
            if self.fills_every_cluster(owner) {
                refill(current, &mut step);
            }
            let fall = self.true_fall(state, &axes, &first, &step.rows)?;
            if fall > rules.epsilon * self.task.squares / current.nrows() as f64 {
                return Ok(accepted(step.rows, fall));
            }
        }
        Ok(accepted(current.clone(), 0.0))
    }

    /// The fall in the objective if the `axes` took these rows, as the sum of the falls of one axis
    /// after another. `first` holds the equations of the first.
    fn true_fall(
        &self,
        state: &State,
        axes: &[usize],
        first: &Equations,
        rows: &Array2<f64>,
    ) -> Result<f64> {
        let (mut trial, old, new) =
            (state.clone(), state.matrix(axes[0]).view(), Arc::new(rows.clone()));
        let mut fall = first.fall(old, rows.view());
        for &[changed, next] in axes.array_windows() {
            self.set_one(&mut trial, changed, new.clone())?;
            fall += self.all_equations(&trial, next)?.fall(old, rows.view());
        }
        Ok(fall)
    }
}
