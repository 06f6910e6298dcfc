//! The checked options of a fit, and the defaults that depend on the model and the data's size.

use super::{Core, Mode, Model, Spec};
use crate::backend::{Device, Precision};
use crate::data::describe_shape;
use crate::search::Effort;
use crate::{Error, Result, memory};

const MAX_STARTS: usize = 1_000_000;

/// Whether a kernel is too short to share between threads.
pub fn is_tiny(cells: usize, device: Device) -> bool {
    cells <= 1 << 19 && device != Device::Gpu
}

/// Where the starts' components come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The first from the data, and the rest at random.
    Auto,
    Random,
    Svd,
}

/// Everything that decides a fit. [`fit`](super::fit) checks it against the data once.
pub struct Settings {
    pub spec: Spec,
    /// Modes in rising order, without repeats.
    pub center: Vec<usize>,
    pub scale: Vec<usize>,
    pub start: Start,
    /// A model to take as the first start.
    pub given: Option<Model>,
    pub starts: Option<usize>,
    pub seed: u64,
    pub max_iterations: usize,
    pub tolerance: f64,
    pub device: Device,
    pub precision: Precision,
}

impl Settings {
    pub(super) fn check(&self, shape: &[usize]) -> Result<()> {
        self.spec.check(shape)?;
        let usage = |message: String| Err(Error::Usage(message));
        for (flag, modes) in [("center", &self.center), ("scale", &self.scale)] {
            if let Some(mode) = modes.iter().find(|&&mode| mode >= shape.len()) {
                return usage(format!(
                    "--{flag} names mode {mode}, but the array's modes are 0 to {}",
                    shape.len() - 1
                ));
            }
        }
        if let Some(starts) = self.starts.filter(|starts| !(1..=MAX_STARTS).contains(starts)) {
            return usage(format!("--starts must be between 1 and {MAX_STARTS}, not {starts}"));
        }
        if self.max_iterations == 0 {
            return usage("--max-iter must be at least 1".into());
        }
        if !(0.0..1.0).contains(&self.tolerance) {
            return usage(format!("--tol must be at least 0 and below 1, not {}", self.tolerance));
        }
        if let Some(given) =
            self.given.as_ref().filter(|given| given.shape != shape || given.spec != self.spec)
        {
            return Err(Error::Input(format!(
                "--init holds {} for an array of {}, but this fit is {} for {}; start from a model of the same kind and shape",
                given.spec,
                describe_shape(&given.shape),
                self.spec,
                describe_shape(shape)
            )));
        }
        // The fit in progress, its update and the best so far.
        memory::require("the factors and the core", 3.0 * 8.0 * self.spec.parameter_cells(shape))
    }

    /// How hard to search, for the `modes` that the search reduces.
    pub(super) fn effort(&self, modes: &[Mode], cells: usize, device: Device) -> Effort {
        let size = [1 << 20, 1 << 24].iter().filter(|&&limit| cells > limit).count();
        let clusters: usize =
            modes.iter().filter(|mode| mode.is_partition()).filter_map(|mode| mode.rank()).sum();
        let reduced = modes.iter().filter(|&&mode| mode != Mode::Full).count();
        let starts = match self.spec.core {
            _ if self.given.is_some() => 1,
            _ if clusters > 0 => [20, 8, 3][size],
            _ if self.start == Start::Svd => 1,
            Core::Diagonal => [10, 8, 4][size],
            // One reduced mode has one optimum.
            Core::Free if reduced == 1 => 1,
            Core::Free => [5, 2, 1][size],
        };
        Effort {
            starts: self.starts.unwrap_or(starts),
            seed: self.seed,
            max_iterations: self.max_iterations,
            tolerance: self.tolerance,
            finalists: if clusters > 0 { [3, 2, 1][size] } else { 1 },
            patience: (2 * clusters).min([24, 6, 2][size]),
            parallel: is_tiny(cells, device),
        }
    }
}
