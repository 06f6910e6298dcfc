//! Where one search stands, as its entry in the journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::descent::Round;
use super::swaps::Swaps;
use super::{Place, Problem, Run};
use crate::Result;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger<State> {
    /// The loss of each start that has descended.
    pub losses: BTreeMap<usize, f64>,
    /// The best of them, before and after their swaps. So memory does not grow with the starts.
    pub leaders: Vec<Run<State>>,
    pub finished: Vec<Run<State>>,
    /// What was in progress: a round of starts, or a leader's swaps with or without one.
    pub round: Option<Round<State>>,
    pub swaps: Option<Swaps<State>>,
}

impl<State> Ledger<State> {
    pub fn carried<P: Problem<State = State>>(mut self, problem: &P, to: Place) -> Result<Self> {
        let in_progress = self.round.iter_mut().flat_map(Round::runs);
        let best = self.swaps.iter_mut().map(|swaps| &mut swaps.best);
        for run in self.leaders.iter_mut().chain(&mut self.finished).chain(in_progress).chain(best)
        {
            run.state = problem.carry(&run.state, to)?;
        }
        Ok(self)
    }
}
