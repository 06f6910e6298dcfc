//! Runs the starts and then the leaders' swaps, from wherever the journal says they stand.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::descent::{Round, Snapshot, Watch};
use super::ledger::Ledger;
use super::swaps::Swaps;
use super::{Occasion, Outcome, Place, Problem, Progress, Run, Search};
use crate::Result;
use crate::random::generator;

/// A start that has run away wins only if every other's loss is this many times its own.
const RUNAWAY_HANDICAP: f64 = 1.1;

type Shared<P> = Mutex<Ledger<<P as Problem>::State>>;

fn lock<T>(ledger: &Mutex<T>) -> MutexGuard<'_, T> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Search<'_> {
    /// The result depends on the seed, but not on the thread count, on the order of finishing, or
    /// on whether the search was left and taken up again.
    pub fn run<P: Problem>(&self, problem: &P) -> Result<Outcome<P::State>> {
        let recalled = self.journal.recall::<Ledger<P::State>>(self.key)?;
        let assigned = self.journal.assigned(self.key).filter(|_| recalled.is_none());
        let mut ledger = recalled.unwrap_or_default().carried(problem, Place::Device)?;
        let (round, swaps) = (ledger.round.take(), ledger.swaps.take());
        let (trial, round) = if swaps.is_some() { (round, None) } else { (None, round) };
        let ledger = Mutex::new(ledger);

        if assigned.is_some_and(<[usize]>::is_empty) {
            self.journal.close();
        }
        round.into_iter().try_for_each(|round| self.descend_round(problem, &ledger, round))?;
        let pending = || {
            let all = assigned
                .filter(|own| !own.is_empty())
                .map_or_else(|| (0..self.effort.starts).collect(), Vec::from);
            let ledger = lock(&ledger);
            all.into_iter().filter(|start| !ledger.losses.contains_key(start)).collect::<Vec<_>>()
        };
        if let Some(executor) = self.executor.filter(|_| pending().len() > 1) {
            self.delegate((problem, &ledger), executor, &pending())?;
        }
        self.run_starts(
            problem,
            &ledger,
            &pending(),
            assigned.map_or(self.effort.starts, <[usize]>::len),
        )?;
        if assigned.is_some() {
            self.note(problem, &ledger, Occasion::Milestone, |_| Ok(()))?;
            self.journal.close();
        }
        swaps
            .into_iter()
            .zip([trial])
            .try_for_each(|swaps| self.swap_leader(problem, &ledger, swaps))?;
        let leaders: Vec<_> = lock(&ledger).leaders.iter().map(|run| run.start).collect();
        self.each(leaders, |start| {
            let best = lock(&ledger).leaders.iter().find(|run| run.start == start).cloned();
            let swaps =
                best.map(|best| Swaps::new(best, generator(self.effort.seed, !(start as u64))));
            swaps
                .into_iter()
                .try_for_each(|swaps| self.swap_leader(problem, &ledger, (swaps, None)))
        })?;
        let interrupted = self.is_cancelled();
        let occasion = if interrupted { Occasion::Cancellation } else { Occasion::Milestone };
        self.note(problem, &ledger, occasion, |_| Ok(()))?;

        let Ledger { mut losses, mut finished, .. } = std::mem::take(&mut *lock(&ledger));
        losses.extend(finished.iter().map(|run| (run.start, run.loss)));
        self.rank(problem, &mut finished);
        Ok(Outcome {
            winner: finished.remove(0),
            runners_up: finished,
            start_losses: losses.into_values().collect(),
            resolution: self.resolution(),
            interrupted,
        })
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.monitor.cancelled() || self.journal.is_closed()
    }

    /// Runs the `pending` starts of so many in `all`, in batches of equal width.
    pub(super) fn run_starts<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        pending: &[usize],
        all: usize,
    ) -> Result<()> {
        let width = all.div_ceil(all.div_ceil(problem.width()).max(1)).max(1);
        // Even a cancelled search has a winner.
        let needed = pending.first().filter(|_| lock(ledger).losses.is_empty());
        self.each(pending.chunks(width).collect(), |batch| {
            let mut runs = Vec::new();
            for index in batch.iter().filter(|&index| Some(index) == needed || !self.is_cancelled())
            {
                let state =
                    problem.start(*index, &mut generator(self.effort.seed, *index as u64))?;
                runs.push(Run::new(*index, state, self.squares));
            }
            // Starts that a cancellation has cut short are not worth keeping.
            self.pause(problem, ledger, None, &|| Ok(None))?;
            self.descend_round(problem, ledger, Round::new(runs))
        })
    }

    fn descend_round<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        round: Round<P::State>,
    ) -> Result<()> {
        let watch = Watch {
            report: &|run| self.report(ledger, run),
            pause: &|round| self.pause(problem, ledger, None, round),
        };
        let runs = self.descend(problem, round, self.effort.tolerance, &watch)?;
        self.enter(problem, ledger, runs.iter().map(|run| (run.start, run.loss)).collect(), runs);
        Ok(())
    }

    /// Enters starts that have descended. Returns the progress of the best so far.
    pub(super) fn enter<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        losses: BTreeMap<usize, f64>,
        runs: Vec<Run<P::State>>,
    ) -> Option<Progress> {
        let mut ledger = lock(ledger);
        ledger.losses.extend(losses);
        ledger.leaders.extend(runs);
        self.rank(problem, &mut ledger.leaders);
        ledger.leaders.first().map(|best| self.progress(&ledger, best))
    }

    fn swap_leader<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        swaps: (Swaps<P::State>, Option<Round<P::State>>),
    ) -> Result<()> {
        let pause = |swaps: &Swaps<_>, round: Snapshot<'_, _>| {
            self.pause(problem, ledger, Some(swaps), round)
        };
        let run =
            self.swap_while_it_helps(problem, swaps, &|run| self.report(ledger, run), &pause)?;
        let mut ledger = lock(ledger);
        ledger.leaders.retain(|leader| leader.start != run.start);
        ledger.finished.push(run);
        Ok(())
    }

    fn progress<State>(&self, ledger: &Ledger<State>, run: &Run<State>) -> Progress {
        let super::Effort { starts, finalists, patience, .. } = self.effort;
        Progress {
            done: ledger.losses.len() + ledger.finished.len(),
            planned: starts + if patience > 0 { finalists.min(starts) } else { 0 },
            iterations: run.iterations,
            explained: 1.0 - run.loss / self.squares,
        }
    }

    fn report<State>(&self, ledger: &Mutex<Ledger<State>>, run: &Run<State>) {
        let progress = self.progress(&lock(ledger), run);
        self.monitor.progress(progress);
    }

    /// Notes where the search stands, if it is time. True if the search is cancelled.
    fn pause<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        swaps: Option<&Swaps<P::State>>,
        round: Snapshot<'_, P::State>,
    ) -> Result<bool> {
        let cancelled = self.is_cancelled();
        let occasion = if cancelled { Occasion::Cancellation } else { Occasion::Sweep };
        self.note(problem, ledger, occasion, |copy| {
            (copy.round, copy.swaps) = (round()?, swaps.cloned());
            Ok(())
        })?;
        Ok(cancelled)
    }

    /// Notes a copy of the ledger that `complete` has added to, if the journal wants one.
    pub(super) fn note<P: Problem>(
        &self,
        problem: &P,
        ledger: &Shared<P>,
        occasion: Occasion,
        complete: impl FnOnce(&mut Ledger<P::State>) -> Result<()>,
    ) -> Result<()> {
        // Asked under the lock, so that no other thread enters a cancelled run before the copy.
        let own = lock(ledger);
        let Some(mut copy) = self.journal.wants(occasion).then(|| own.clone()) else {
            return Ok(());
        };
        drop(own);
        complete(&mut copy)?;
        self.journal.note(self.key, &copy.carried(problem, Place::Host)?, occasion)
    }

    /// Keeps the finalists, the best first. Among exact fits the earliest start wins.
    fn rank<P: Problem>(&self, problem: &P, runs: &mut Vec<Run<P::State>>) {
        let loss = |run: &Run<P::State>| {
            run.loss.max(self.floor())
                * if problem.has_run_away(&run.state) { RUNAWAY_HANDICAP } else { 1.0 }
        };
        runs.sort_by(|a, b| loss(a).total_cmp(&loss(b)).then(a.start.cmp(&b.start)));
        runs.truncate(self.effort.finalists);
    }

    fn each<T: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<()> + Sync + Send,
    ) -> Result<()> {
        if self.effort.parallel {
            items.into_par_iter().with_max_len(1).try_for_each(work)
        } else {
            items.into_iter().try_for_each(work)
        }
    }
}
