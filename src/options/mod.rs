//! The options of each command, defined once: these structs are also the program's flags.

mod fit;
mod given;
mod input;
mod links;
mod model;
mod table;
mod weighting;

use clap::Args;
use serde::Serialize;

pub use fit::{FitOptions, Init, Loss};
pub use input::Input;
pub use links::{FingerprintOptions, Links, Measure, RelateOptions, SimilarOptions, TopicsOptions};
pub use model::{Link, ModelOptions};
pub use table::TableOptions;
pub use weighting::WeightingOptions;

use crate::data::ModeNames;
use crate::{Model, Result};

const NOISE: f64 = 0.1;

/// The options of [`simulate`](crate::simulate).
#[derive(Clone, Debug, PartialEq, Args, Serialize)]
#[non_exhaustive]
pub struct SimulateOptions {
    /// The size of each mode
    #[arg(long, value_name = "I,J[,K…]", value_delimiter = ',', required = true)]
    pub shape: Vec<usize>,

    /// The root mean square of the noise, relative to that of the signal
    #[arg(long, value_name = "RATIO", default_value_t = NOISE)]
    pub noise: f64,

    /// The share of cells to replace by NaN
    #[arg(long, value_name = "SHARE", default_value_t)]
    pub missing: f64,

    /// The same seed gives the same data
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,

    /// Which model to plant.
    #[command(flatten)]
    #[serde(flatten)]
    pub model: ModelOptions,
}

impl SimulateOptions {
    /// The defaults for planting `model` in an array of `shape`.
    pub fn new(shape: &[usize], model: ModelOptions) -> Self {
        Self { shape: shape.to_vec(), noise: NOISE, missing: 0.0, seed: 0, model }
    }
}

/// Which elements of some data a fitted model is applied to.
#[derive(Clone, Debug, Default, PartialEq, Args)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The mode whose elements get scores or clusters, by number or name (0 unless given)
    #[arg(long, value_name = "MODE")]
    pub mode: Option<String>,

    /// A .npy file with a weight for each cell of these data
    #[arg(long, value_name = "FILE")]
    pub weights: Option<Input>,
}

impl PredictOptions {
    pub(crate) fn mode(&self, model: &Model) -> Result<usize> {
        let names = ModeNames::or_none(model.names(), model.shape().len());
        self.mode.as_ref().map_or(Ok(0), |mode| ModeNames::find(&names, mode, "mode"))
    }
}

/// The options of [`Model::impute`].
#[derive(Clone, Debug, Default, PartialEq, Args)]
#[non_exhaustive]
pub struct ImputeOptions {
    /// Which mode's elements get their scores from the data.
    #[command(flatten)]
    pub elements: PredictOptions,

    /// Make so many copies, with noise of the residuals' size in the filled cells
    #[arg(long, value_name = "M")]
    pub draws: Option<usize>,

    /// The same seed gives the same draws
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
}
