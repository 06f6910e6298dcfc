//! Takes one start to a local optimum, and past it by cluster swaps.

use super::{Problem, Search};
use crate::random::Generator;
use crate::{Error, Result};

/// Sweeps between two measurements of the loss, while the steps are still large.
const MEASURE_EVERY: usize = 32;
/// Tight enough to tell whether a swap has found a better optimum.
const TRIAL_TOLERANCE: f64 = 1e-5;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A sweep lowered the loss by less than the tolerance.
    Tolerance,
    /// The loss, or its fall, is below what the precision can show.
    Rounding,
    MaxIterations,
    Cancelled,
}

impl Stop {
    pub fn converged(self) -> bool {
        matches!(self, Self::Tolerance | Self::Rounding)
    }
}

#[derive(Clone)]
pub struct Run<State> {
    pub start: usize,
    pub state: State,
    /// As last measured, and so never below the present loss.
    pub loss: f64,
    pub iterations: usize,
    pub stop: Stop,
}

impl<State> Run<State> {
    pub(super) fn new(start: usize, state: State, loss: f64) -> Self {
        Self { start, state, loss, iterations: 0, stop: Stop::MaxIterations }
    }
}

impl Search<'_> {
    /// The loss of an exact fit, with each cell off by a few roundings.
    pub(super) fn floor(&self) -> f64 {
        (8.0 * self.epsilon).powi(2) * self.squares
    }

    /// Sweeps until they settle, moves single elements, and repeats while that helps.
    pub(super) fn descend<P: Problem>(
        &self,
        problem: &P,
        run: &mut Run<P::State>,
        tolerance: f64,
        report: &dyn Fn(&Run<P::State>),
    ) -> Result<()> {
        let mut before_moves = f64::INFINITY;
        loop {
            run.stop = self.sweep_until_settled(problem, run, tolerance, report)?;
            let open = run.stop.converged() && run.iterations < self.effort.max_iterations;
            let gaining = run.loss > self.floor() && run.loss < before_moves * (1.0 - tolerance);
            if !(open && gaining && problem.move_elements(&mut run.state)?) {
                return Ok(());
            }
            before_moves = run.loss;
        }
    }

    fn sweep_until_settled<P: Problem>(
        &self,
        problem: &P,
        run: &mut Run<P::State>,
        tolerance: f64,
        report: &dyn Fn(&Run<P::State>),
    ) -> Result<Stop> {
        let measure = |state: &P::State| match problem.loss(state)? {
            loss if loss.is_finite() => Ok(loss),
            _ => Err(Error::Input(
                "the fit overflowed its number format; use --precision f64".into(),
            )),
        };
        // With a tolerance of 0, only a sweep that changes nothing ends the run early.
        let floor = if tolerance > 0.0 { self.floor() } else { -1.0 };
        let mut at_checkpoint = f64::INFINITY;
        while run.iterations < self.effort.max_iterations && !self.monitor.cancelled() {
            let decrease = problem.sweep(&mut run.state)?;
            run.iterations += 1;
            let checkpoint = tolerance > 0.0 && run.iterations.is_multiple_of(MEASURE_EVERY);
            if checkpoint || decrease <= (tolerance * run.loss).max(floor) {
                run.loss = measure(&run.state)?;
                if decrease <= tolerance * run.loss {
                    return Ok(Stop::Tolerance);
                }
                if run.loss <= floor || (checkpoint && run.loss >= at_checkpoint) {
                    return Ok(Stop::Rounding);
                }
                if checkpoint {
                    at_checkpoint = run.loss;
                }
            }
            report(run);
        }
        run.loss = measure(&run.state)?;
        Ok(if self.monitor.cancelled() { Stop::Cancelled } else { Stop::MaxIterations })
    }

    /// Swaps a cluster and descends again; keeps the result only if it is better.
    pub(super) fn swap_while_it_helps<P: Problem>(
        &self,
        problem: &P,
        mut best: Run<P::State>,
        random: &mut Generator,
        report: &dyn Fn(&Run<P::State>),
    ) -> Result<Run<P::State>> {
        let tolerance = self.effort.tolerance;
        // A return to the same optimum differs by this much.
        let margin = (100.0 * tolerance).min(TRIAL_TOLERANCE).max(16.0 * self.epsilon);
        let mut failures = 0;
        while failures < self.effort.patience
            && best.iterations < self.effort.max_iterations
            && best.loss > self.floor()
            && !self.monitor.cancelled()
        {
            let mut trial = Run { loss: self.squares, ..best.clone() };
            if !problem.swap_clusters(&mut trial.state, random)? {
                break;
            }
            self.descend(problem, &mut trial, tolerance.max(TRIAL_TOLERANCE), report)?;
            let target = best.loss * (1.0 - margin);
            if trial.loss < target {
                self.descend(problem, &mut trial, tolerance, report)?;
            }
            best.iterations = trial.iterations;
            (best, failures) = if trial.loss < target { (trial, 0) } else { (best, failures + 1) };
        }
        Ok(best)
    }
}
