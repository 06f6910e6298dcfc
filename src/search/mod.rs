//! Runs the starts of any model: seeds, stopping, local search, progress and the winner.

mod descent;
mod executor;
mod journal;
mod ledger;
mod monitor;
mod starts;
mod swaps;

pub use descent::{Run, Stop};
pub use executor::Executor;
pub use journal::{Journal, Occasion, Shelf};
pub use monitor::{Monitor, Progress, Silent};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::random::Generator;

/// Where a state's arrays are.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// In a form that can be written, and that suits any device.
    Host,
    Device,
}

/// A loss to minimise, and the steps that lower it.
pub trait Problem: Sync {
    /// One start in progress. Cloning it must be cheap.
    type State: Clone + Default + Send + Serialize + DeserializeOwned;
    /// Starts that are swept side by side, with whatever one sweep leaves for the next.
    type Batch;

    /// The most starts in a batch.
    fn width(&self) -> usize {
        1
    }

    fn start(&self, index: usize, random: &mut Generator) -> Result<Self::State>;

    fn join(&self, states: Vec<Self::State>) -> Result<Self::Batch>;

    fn member(&self, batch: &Self::Batch, place: usize) -> Result<Self::State>;

    /// The state in the other place. There and back, it goes on with the same bits.
    fn carry(&self, state: &Self::State, to: Place) -> Result<Self::State>;

    /// What the last sweep left for the next, from which `recall` restores it in a new batch.
    fn memo(&self, batch: &Self::Batch) -> Result<Vec<u8>>;

    fn recall(&self, batch: &mut Self::Batch, memo: &[u8]) -> Result<()>;

    /// Updates every part once. Returns for each member the steps' own account of the fall in
    /// the loss, which unlike a difference of two losses does not cancel. Returns none if the
    /// batch has diverged, and was left as it was.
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
    pub journal: &'a Journal<'a>,
    /// Tells this search's entry from those of the fit's other stages.
    pub key: u64,
    /// Runs the starts in other processes.
    pub executor: Option<&'a dyn Executor>,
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
