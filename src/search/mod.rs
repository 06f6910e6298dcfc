//! Runs the starts of any model: seeds, stopping, local search, progress and the winner.

mod descent;
mod monitor;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use descent::{Run, Stop};
pub use monitor::{Monitor, Progress, Silent};
use rayon::prelude::*;

use crate::Result;
use crate::random::{Generator, generator};

/// A start that has run away wins only if every other's loss is this many times its own.
const RUNAWAY_HANDICAP: f64 = 1.1;

/// A loss to minimise, and the steps that lower it.
pub trait Problem: Sync {
    /// One start in progress. Cloning it must be cheap.
    type State: Clone + Default + Send;
    /// Starts that are swept side by side, with whatever one sweep leaves for the next.
    type Batch;

    /// The most starts in a batch.
    fn width(&self) -> usize {
        1
    }

    fn start(&self, index: usize, random: &mut Generator) -> Result<Self::State>;

    fn join(&self, states: Vec<Self::State>) -> Result<Self::Batch>;

    fn member(&self, batch: &Self::Batch, place: usize) -> Result<Self::State>;

    /// Updates every part once. Returns for each member the steps' own account of the fall in
    /// the loss, which unlike a difference of two losses does not cancel.
    fn sweep(&self, batch: &mut Self::Batch) -> Result<Vec<f64>>;

    /// The loss, to six digits or better.
    fn loss(&self, state: &Self::State) -> Result<f64>;

    /// Whether the state is on its way to no minimum, and of no use however low its loss.
    fn has_run_away(&self, _state: &Self::State) -> bool {
        false
    }

    /// Moves single elements between clusters where that lowers the loss. True if any moved.
    fn move_elements(&self, state: &mut Self::State) -> Result<bool>;

    /// Dissolves a cluster and founds it elsewhere, which may well raise the loss. False if the
    /// model has no cluster to swap.
    fn swap_clusters(&self, state: &mut Self::State, random: &mut Generator) -> Result<bool>;
}

/// How long to search.
#[derive(Clone, Copy)]
pub struct Effort {
    pub starts: usize,
    pub seed: u64,
    /// Sweeps per start, those of its swaps included.
    pub max_iterations: usize,
    pub tolerance: f64,
    /// How many of the best starts are kept, and go on to cluster swaps.
    pub finalists: usize,
    /// Swaps in a row that may fail before a finalist is left.
    pub patience: usize,
    /// Whether each thread takes starts of its own, where a kernel is too small to share.
    pub parallel: bool,
}

/// A search, with the scale of its losses.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub effort: Effort,
    pub monitor: &'a dyn Monitor,
    /// The loss of a model of zeros.
    pub squares: f64,
    /// The relative rounding error of the sweeps.
    pub epsilon: f64,
}

pub struct Outcome<State> {
    pub winner: Run<State>,
    /// The other finalists, the best first.
    pub runners_up: Vec<Run<State>>,
    /// The final loss of each start that ran, in order.
    pub start_losses: Vec<f64>,
    /// Losses closer than this differ only by rounding.
    pub resolution: f64,
    pub interrupted: bool,
}

impl<State> Outcome<State> {
    /// The same outcome with the states in another form.
    pub fn map<New>(self, convert: impl Fn(State) -> Result<New>) -> Result<Outcome<New>> {
        let convert = |Run { start, state, loss, iterations, stop }| {
            Ok(Run { start, state: convert(state)?, loss, iterations, stop })
        };
        Ok(Outcome {
            winner: convert(self.winner)?,
            runners_up: self.runners_up.into_iter().map(convert).collect::<Result<_>>()?,
            start_losses: self.start_losses,
            resolution: self.resolution,
            interrupted: self.interrupted,
        })
    }
}

impl Search<'_> {
    /// The result depends on the seed, but not on the thread count or on the order of finishing.
    pub fn run<P: Problem>(&self, problem: &P) -> Result<Outcome<P::State>> {
        let Effort { starts, seed, finalists, patience, .. } = self.effort;
        let kept = finalists.min(starts);
        let (done, planned) = (AtomicUsize::new(0), starts + if patience > 0 { kept } else { 0 });
        let report = |run: &Run<P::State>| {
            let (done, explained) = (done.load(Ordering::Relaxed), 1.0 - run.loss / self.squares);
            self.monitor.progress(Progress {
                done,
                planned,
                iterations: run.iterations,
                explained,
            });
        };

        // Only the leaders' states are held, so memory does not grow with the starts.
        let leaders = Mutex::new(Vec::new());
        let width = starts.div_ceil(starts.div_ceil(problem.width()));
        let losses = self.each((0..starts).step_by(width).collect(), |first| {
            let mut runs = Vec::new();
            for index in first..starts.min(first + width) {
                if index == 0 || !self.monitor.cancelled() {
                    let state = problem.start(index, &mut generator(seed, index as u64))?;
                    runs.push(Run::new(index, state, self.squares));
                }
            }
            if runs.is_empty() {
                return Ok(Vec::new());
            }
            self.descend(problem, &mut runs, self.effort.tolerance, &report)?;
            done.fetch_add(runs.len(), Ordering::Relaxed);
            let losses: Vec<_> = runs.iter().map(|run| (run.start, run.loss)).collect();
            let mut leaders = leaders.lock().expect("ranking does not panic");
            leaders.extend(runs);
            self.rank(problem, &mut leaders, kept);
            Ok(losses)
        })?;

        let mut leaders =
            self.each(leaders.into_inner().expect("ranking does not panic"), |run| {
                let mut random = generator(seed, !(run.start as u64));
                let run = self.swap_while_it_helps(problem, run, &mut random, &report);
                done.fetch_add(1, Ordering::Relaxed);
                run
            })?;
        let last_loss = |(index, loss)| {
            leaders.iter().find(|run| run.start == index).map_or(loss, |run| run.loss)
        };
        let start_losses = losses.into_iter().flatten().map(last_loss).collect();
        self.rank(problem, &mut leaders, kept);
        Ok(Outcome {
            winner: leaders.remove(0),
            runners_up: leaders,
            start_losses,
            resolution: self.resolution(),
            interrupted: self.monitor.cancelled(),
        })
    }

    /// Keeps the best `count` runs, the best first. Among exact fits the earliest start wins.
    fn rank<P: Problem>(&self, problem: &P, runs: &mut Vec<Run<P::State>>, count: usize) {
        let loss = |run: &Run<P::State>| {
            run.loss.max(self.floor())
                * if problem.has_run_away(&run.state) { RUNAWAY_HANDICAP } else { 1.0 }
        };
        runs.sort_by(|a, b| loss(a).total_cmp(&loss(b)).then(a.start.cmp(&b.start)));
        runs.truncate(count);
    }

    fn each<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<U> + Sync + Send,
    ) -> Result<Vec<U>> {
        if self.effort.parallel {
            items.into_par_iter().with_max_len(1).map(work).collect()
        } else {
            items.into_iter().map(work).collect()
        }
    }
}
