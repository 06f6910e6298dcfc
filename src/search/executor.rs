//! Hands starts to other processes.

use std::sync::Mutex;

use super::ledger::Ledger;
use super::{Occasion, Place, Problem, Search};
use crate::Result;
use crate::codec::decode;

/// A worker gets its starts in about so many errands, of at most so many. Each repeats the fit's
/// first passes, but a checkpoint holds only the errands that have ended.
const ERRANDS: usize = 4;
const LONGEST_ERRAND: usize = 1024;

/// Runs this same fit elsewhere, each time on a [journal for an errand](super::Journal::for_errand).
pub trait Executor: Sync {
    /// How many errands it can run at once.
    fn workers(&self) -> usize;

    fn submit(&self, errand: Vec<u8>) -> Result<()>;

    /// Waits a moment for an errand to end. Its report is empty if it ran no start.
    fn next_report(&self) -> Result<Option<Vec<u8>>>;
}

impl Search<'_> {
    /// Shares out these `starts`, and enters those that come back before the search is cancelled.
    /// The first runs here meanwhile, so that there is always a best model so far.
    pub(super) fn delegate<P: Problem>(
        &self,
        (problem, ledger): (&P, &Mutex<Ledger<P::State>>),
        executor: &dyn Executor,
        starts: &[usize],
    ) -> Result<()> {
        let (own, others) = starts.split_at(1);
        let each = others.len().div_ceil(executor.workers().max(1));
        let shares = others
            .chunks(each.div_ceil(ERRANDS).max(problem.width()).min(each).min(LONGEST_ERRAND));
        let mut awaited = shares.len();
        for share in shares {
            executor.submit(self.journal.errand(self.key, share)?)?;
        }
        self.run_starts(problem, ledger, own, 1)?;
        while awaited > 0 && !self.is_cancelled() {
            let Some(report) = executor.next_report()? else { continue };
            awaited -= 1;
            if !report.is_empty() {
                let theirs =
                    decode::<Ledger<P::State>>(&report)?.carried(problem, Place::Device)?;
                let best = self.enter(problem, ledger, theirs.losses, theirs.leaders);
                self.note(problem, ledger, Occasion::Milestone, |_| Ok(()))?;
                best.iter().for_each(|progress| self.monitor.progress(*progress));
            }
        }
        Ok(())
    }
}
