//! Takes a start past its local optimum by cluster swaps.

use serde::{Deserialize, Serialize};

use super::descent::{Round, Snapshot, Watch};
use super::{Problem, Run, Search, Stop};
use crate::Result;
use crate::random::Generator;

/// Tight enough to tell whether a swap has found a better optimum.
const TRIAL_TOLERANCE: f64 = 1e-5;

#[derive(Clone, Serialize, Deserialize)]
pub struct Swaps<State> {
    pub best: Run<State>,
    random: Generator,
    failures: usize,
    /// Whether the trial in progress has won, and now goes on to the full tolerance.
    refining: bool,
}

impl<State> Swaps<State> {
    pub fn new(best: Run<State>, random: Generator) -> Self {
        Self { best, random, failures: 0, refining: false }
    }
}

/// As [`Watch::pause`], with the swaps that the round is a trial of.
pub type Pause<'a, State> = &'a dyn Fn(&Swaps<State>, Snapshot<'_, State>) -> Result<bool>;

impl Search<'_> {
    /// Swaps a cluster and descends again; keeps the result only if it is better. `resumed` is a
    /// trial that was in progress.
    pub(super) fn swap_while_it_helps<P: Problem>(
        &self,
        problem: &P,
        (mut swaps, mut resumed): (Swaps<P::State>, Option<Round<P::State>>),
        report: &dyn Fn(&Run<P::State>),
        pause: Pause<'_, P::State>,
    ) -> Result<Run<P::State>> {
        let super::Effort { tolerance, patience, max_iterations, .. } = self.effort;
        // A return to the same optimum differs by this much.
        let margin = (100.0 * tolerance).min(TRIAL_TOLERANCE).max(16.0 * self.epsilon);
        loop {
            let round = match resumed.take() {
                Some(round) => round,
                None => {
                    let mut trial = Run { loss: self.squares, ..swaps.best.clone() };
                    let goes_on = swaps.failures < patience
                        && swaps.best.iterations < max_iterations
                        && swaps.best.loss > self.floor()
                        && !pause(&swaps, &|| Ok(None))?
                        && problem.swap_clusters(&mut trial.state, &mut swaps.random)?;
                    if !goes_on {
                        return Ok(swaps.best);
                    }
                    Round::new([trial])
                }
            };
            let watch = Watch { report, pause: &|round| pause(&swaps, round) };
            let rough = if swaps.refining { tolerance } else { tolerance.max(TRIAL_TOLERANCE) };
            let mut trial = self.descend(problem, round, rough, &watch)?.remove(0);
            let better = trial.loss < swaps.best.loss * (1.0 - margin);
            if better && !swaps.refining {
                if trial.iterations < max_iterations {
                    (swaps.refining, resumed) = (true, Some(Round::new([trial])));
                    continue;
                }
                trial.stop = Stop::MaxIterations;
            }
            (swaps.refining, swaps.best.iterations) = (false, trial.iterations);
            (swaps.best, swaps.failures) =
                if better { (trial, 0) } else { (swaps.best, swaps.failures + 1) };
        }
    }
}
