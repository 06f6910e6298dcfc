//! Takes starts to a local optimum. A round of them can be left and taken up between any two sweeps.

use serde::{Deserialize, Serialize};

use super::{Problem, Search};
use crate::{Error, Result};

/// Sweeps between two measurements of the loss, while the steps are still large.
const MEASURE_EVERY: usize = 32;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// A sweep lowered the loss by less than the tolerance.
    Tolerance,
    /// The loss, or its fall, is below what the precision can show.
    Rounding,
    MaxIterations,
    /// The state has grown until rounding makes a sweep raise the loss.
    Diverged,
    Cancelled,
}

impl Stop {
    pub fn converged(self) -> bool {
        matches!(self, Self::Tolerance | Self::Rounding)
    }
}

#[derive(Clone, Serialize, Deserialize)]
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

/// Runs that descend together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Round<State> {
    descents: Vec<Descent<State>>,
    /// What the last sweep of their batch left for the next.
    memo: Option<serde_bytes::ByteBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Descent<State> {
    run: Run<State>,
    stage: Stage,
    /// The loss at the last regular measurement, and before the last moves of single elements.
    measured: f64,
    before_moves: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stage {
    Sweeping,
    Settled,
    Done,
}

impl<State> Round<State> {
    pub fn new(runs: impl IntoIterator<Item = Run<State>>) -> Self {
        let [measured, before_moves] = [f64::INFINITY; 2];
        let descent = |run| Descent { run, stage: Stage::Sweeping, measured, before_moves };
        Self { descents: runs.into_iter().map(descent).collect(), memo: None }
    }

    pub fn runs(&mut self) -> impl Iterator<Item = &mut Run<State>> {
        self.descents.iter_mut().map(|descent| &mut descent.run)
    }

    fn sweeping(&mut self) -> impl Iterator<Item = &mut Descent<State>> {
        self.descents.iter_mut().filter(|descent| descent.stage == Stage::Sweeping)
    }
}

/// Makes a copy of the round in progress, if there is one.
pub type Snapshot<'a, State> = &'a dyn Fn() -> Result<Option<Round<State>>>;

/// Who follows a descent.
pub struct Watch<'a, State> {
    /// Hears of each sweep.
    pub report: &'a dyn Fn(&Run<State>),
    /// Is called wherever the search could be taken up again. True if it is cancelled.
    pub pause: &'a dyn Fn(Snapshot<'_, State>) -> Result<bool>,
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
        mut round: Round<P::State>,
        tolerance: f64,
        watch: &Watch<'_, P::State>,
    ) -> Result<Vec<Run<P::State>>> {
        self.sweep_until_settled(problem, &mut round, tolerance, watch)?;
        while let Some(descent) = round.descents.iter_mut().find(|own| own.stage == Stage::Settled)
        {
            let Descent { run, before_moves, .. } = descent;
            if run.stop.converged()
                && run.iterations < self.effort.max_iterations
                && self.floor() < run.loss
                && run.loss < *before_moves * (1.0 - tolerance)
                && problem.move_elements(&mut run.state)?
            {
                (*before_moves, descent.measured, descent.stage) =
                    (run.loss, f64::INFINITY, Stage::Sweeping);
                self.sweep_until_settled(problem, &mut round, tolerance, watch)?;
            } else {
                descent.stage = Stage::Done;
            }
        }
        Ok(round.descents.into_iter().map(|descent| descent.run).collect())
    }

    /// Sweeps the runs side by side. One that stops leaves the batch.
    fn sweep_until_settled<P: Problem>(
        &self,
        problem: &P,
        round: &mut Round<P::State>,
        tolerance: f64,
        watch: &Watch<'_, P::State>,
    ) -> Result<()> {
        while round.sweeping().next().is_some() {
            let states = round.sweeping().map(|descent| std::mem::take(&mut descent.run.state));
            let mut batch = problem.join(states.collect())?;
            round.memo.take().iter().try_for_each(|memo| problem.recall(&mut batch, memo))?;
            let mut stops = Vec::new();
            while stops.iter().all(Option::is_none) {
                let cancelled = (watch.pause)(&|| {
                    let mut copy =
                        Round { memo: Some(problem.memo(&batch)?.into()), ..round.clone() };
                    for (place, descent) in copy.sweeping().enumerate() {
                        descent.run.state = problem.member(&batch, place)?;
                    }
                    Ok(Some(copy))
                })?;
                let decreases = if cancelled { Vec::new() } else { problem.sweep(&mut batch)? };
                let halt = if cancelled { Stop::Cancelled } else { Stop::Diverged };
                stops.clear();
                for (place, descent) in round.sweeping().enumerate() {
                    let measure = || match problem.loss(&problem.member(&batch, place)?)? {
                        loss if loss.is_finite() => Ok(loss),
                        _ => Err(Error::overflow()),
                    };
                    stops.push(self.judge(
                        descent,
                        decreases.get(place).copied().ok_or(halt),
                        tolerance,
                        measure,
                    )?);
                    (watch.report)(&descent.run);
                }
            }
            for (place, (descent, stop)) in round.sweeping().zip(stops).enumerate() {
                descent.run.state = problem.member(&batch, place)?;
                if let Some(stop) = stop {
                    (descent.run.stop, descent.stage) = (stop, Stage::Settled);
                }
            }
        }
        Ok(())
    }

    /// Whether a run stops after a sweep with this `decrease`, or with the reason why there was none.
    fn judge<State>(
        &self,
        Descent { run, measured, .. }: &mut Descent<State>,
        decrease: Result<f64, Stop>,
        tolerance: f64,
        measure: impl Fn() -> Result<f64>,
    ) -> Result<Option<Stop>> {
        let Ok(decrease) = decrease else {
            run.loss = measure()?;
            return Ok(decrease.err());
        };
        if !decrease.is_finite() {
            return Err(Error::overflow());
        }
        run.iterations += 1;
        // With a tolerance of 0, only a sweep that changes nothing ends the run early.
        let floor = if tolerance > 0.0 { self.floor() } else { -1.0 };
        let regular = tolerance > 0.0 && run.iterations.is_multiple_of(MEASURE_EVERY);
        let last = run.iterations >= self.effort.max_iterations;
        if regular
            || decrease <= (tolerance * run.loss).max(floor)
            || (last && self.has_rivals(run))
        {
            run.loss = measure()?;
            if decrease <= tolerance * run.loss {
                return Ok(Some(Stop::Tolerance));
            }
            if run.loss.min(decrease) <= floor || (regular && run.loss >= *measured) {
                return Ok(Some(Stop::Rounding));
            }
            if regular {
                *measured = run.loss;
            }
        }
        Ok(last.then_some(Stop::MaxIterations))
    }
}
