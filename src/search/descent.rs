//! Takes one start to a local optimum, and past it by cluster swaps.

use std::slice::from_mut;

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

/// A run in a batch.
struct Descent<'a, State> {
    run: &'a mut Run<State>,
    at_checkpoint: f64,
    stop: Option<Stop>,
}

impl Search<'_> {
    /// Whether a run's last loss decides anything: it has other starts to beat, or is a swap.
    fn has_rivals<State>(&self, run: &Run<State>) -> bool {
        self.effort.starts > 1 || run.stop.converged()
    }

    /// The loss of an exact fit, with each cell off by a few roundings.
    pub(super) fn floor(&self) -> f64 {
        (8.0 * self.epsilon).powi(2) * self.squares
    }

    /// Losses closer than this differ only by rounding.
    pub fn resolution(&self) -> f64 {
        100.0 * self.floor()
    }

    /// Sweeps until they settle, moves single elements, and repeats while that helps.
    pub(super) fn descend<P: Problem>(
        &self,
        problem: &P,
        runs: &mut [Run<P::State>],
        tolerance: f64,
        report: &dyn Fn(&Run<P::State>),
    ) -> Result<()> {
        self.sweep_until_settled(problem, runs.iter_mut().collect(), tolerance, report)?;
        for run in runs {
            let mut before_moves = f64::INFINITY;
            while run.stop.converged()
                && run.iterations < self.effort.max_iterations
                && self.floor() < run.loss
                && run.loss < before_moves * (1.0 - tolerance)
                && problem.move_elements(&mut run.state)?
            {
                before_moves = run.loss;
                self.sweep_until_settled(problem, vec![run], tolerance, report)?;
            }
        }
        Ok(())
    }

    /// Sweeps the runs side by side. One that stops leaves the batch.
    fn sweep_until_settled<P: Problem>(
        &self,
        problem: &P,
        runs: Vec<&mut Run<P::State>>,
        tolerance: f64,
        report: &dyn Fn(&Run<P::State>),
    ) -> Result<()> {
        let mut active: Vec<_> = runs
            .into_iter()
            .map(|run| Descent { run, at_checkpoint: f64::INFINITY, stop: None })
            .collect();
        while !active.is_empty() {
            let states = active.iter_mut().map(|descent| std::mem::take(&mut descent.run.state));
            let mut batch = problem.join(states.collect())?;
            while active.iter().all(|descent| descent.stop.is_none()) {
                let cancelled = self.monitor.cancelled();
                let decreases = if cancelled { Vec::new() } else { problem.sweep(&mut batch)? };
                for (place, descent) in active.iter_mut().enumerate() {
                    let measure = || match problem.loss(&problem.member(&batch, place)?)? {
                        loss if loss.is_finite() => Ok(loss),
                        _ => Err(Error::overflow()),
                    };
                    descent.stop =
                        self.judge(descent, decreases.get(place).copied(), tolerance, measure)?;
                    report(descent.run);
                }
            }
            for (place, Descent { run, stop, .. }) in active.iter_mut().enumerate() {
                (run.state, run.stop) = (problem.member(&batch, place)?, stop.unwrap_or(run.stop));
            }
            active.retain(|descent| descent.stop.is_none());
        }
        Ok(())
    }

    /// Whether a run stops after a sweep with this `decrease`, or with none if it is cancelled.
    fn judge<State>(
        &self,
        Descent { run, at_checkpoint, .. }: &mut Descent<'_, State>,
        decrease: Option<f64>,
        tolerance: f64,
        measure: impl Fn() -> Result<f64>,
    ) -> Result<Option<Stop>> {
        let Some(decrease) = decrease else {
            run.loss = measure()?;
            return Ok(Some(Stop::Cancelled));
        };
        if !decrease.is_finite() {
            return Err(Error::overflow());
        }
        run.iterations += 1;
        // With a tolerance of 0, only a sweep that changes nothing ends the run early.
        let floor = if tolerance > 0.0 { self.floor() } else { -1.0 };
        let checkpoint = tolerance > 0.0 && run.iterations.is_multiple_of(MEASURE_EVERY);
        let last = run.iterations >= self.effort.max_iterations;
        if checkpoint
            || decrease <= (tolerance * run.loss).max(floor)
            || (last && self.has_rivals(run))
        {
            run.loss = measure()?;
            if decrease <= tolerance * run.loss {
                return Ok(Some(Stop::Tolerance));
            }
            if run.loss.min(decrease) <= floor || (checkpoint && run.loss >= *at_checkpoint) {
                return Ok(Some(Stop::Rounding));
            }
            if checkpoint {
                *at_checkpoint = run.loss;
            }
        }
        Ok(last.then_some(Stop::MaxIterations))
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
            self.descend(problem, from_mut(&mut trial), tolerance.max(TRIAL_TOLERANCE), report)?;
            let target = best.loss * (1.0 - margin);
            if trial.loss < target && trial.iterations >= self.effort.max_iterations {
                trial.stop = Stop::MaxIterations;
            } else if trial.loss < target {
                self.descend(problem, from_mut(&mut trial), tolerance, report)?;
            }
            best.iterations = trial.iterations;
            (best, failures) = if trial.loss < target { (trial, 0) } else { (best, failures + 1) };
        }
        Ok(best)
    }
}
