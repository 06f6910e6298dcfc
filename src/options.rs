//! The options of each command, defined once: these structs are also the program's flags.

use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::backend::{Device, Precision};
use crate::reduction::{Core, Mode, Model, Preset, Settings, Spec, Start};
use crate::{Error, Result};

const MAX_ITER: usize = 5000;
const TOL: f64 = 1e-9;
const NOISE: f64 = 0.1;

/// Which model: a named one with its ranks, or any other by its modes.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Model")]
pub struct ModelOptions {
    /// A named model: cp, tucker, pca, kmeans, partition or reduced-kmeans
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,

    /// Its numbers of components or clusters
    #[arg(long, value_name = "R[,R…]", value_delimiter = ',')]
    pub rank: Vec<usize>,

    /// Any other model, with one entry per mode: full, components:R or partition:K
    #[arg(long, value_name = "SPEC", value_delimiter = ',')]
    pub modes: Vec<Mode>,

    /// How the entries of --modes are linked (free unless given)
    #[arg(long, value_enum, ignore_case = true)]
    pub core: Option<Core>,

    /// How a cell follows from the factors and the core
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub link: Link,
}

/// How a cell follows from the factors and the core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Link {
    /// A sum of products
    #[default]
    Product,
}

/// What a fit minimises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Loss {
    /// The sum of squared residuals
    #[default]
    L2,
}

/// Where the starts come from. Partitions start by k-means++ unless a model gives them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    /// The first start from singular vectors, and the rest at random.
    #[default]
    Auto,
    /// Every start at random.
    Random,
    /// Every start from singular vectors.
    Svd,
    /// The first start from a model file.
    File(#[serde(serialize_with = "lossy_path")] PathBuf),
    /// The first start from a model in memory.
    Model(#[serde(skip)] Box<Model>),
}

fn lossy_path<S: serde::Serializer>(
    path: &std::path::Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl FromStr for Init {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.to_lowercase().as_str() {
            "auto" => Self::Auto,
            "random" => Self::Random,
            "svd" => Self::Svd,
            _ => Self::File(text.into()),
        })
    }
}

/// The options of [`fit`](crate::fit). Begin with [`model`](Self::model) or
/// [`modes`](Self::modes), and set the other fields as needed.
#[derive(Clone, Debug, PartialEq, Args, Serialize)]
#[non_exhaustive]
pub struct FitOptions {
    /// Which model.
    #[command(flatten)]
    #[serde(flatten)]
    pub model: ModelOptions,

    /// What the fit minimises
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Model")]
    pub loss: Loss,

    /// Subtract the means across these modes, counted from 0
    #[arg(long, value_name = "MODES", value_delimiter = ',', help_heading = "Preprocessing")]
    pub center: Vec<usize>,

    /// Then scale each element of these modes to a root mean square of 1
    #[arg(long, value_name = "MODES", value_delimiter = ',', help_heading = "Preprocessing")]
    pub scale: Vec<usize>,

    /// The number of starts (by default chosen from the model and the size of the data)
    #[arg(long, value_name = "N", help_heading = "Search")]
    pub starts: Option<usize>,

    /// The same seed on the same device gives the same bits
    #[arg(long, value_name = "N", default_value_t, help_heading = "Search")]
    pub seed: u64,

    /// Where the starts come from: auto, random, svd or a model file
    #[arg(long, value_name = "HOW", default_value = "auto", help_heading = "Search")]
    pub init: Init,

    /// The most sweeps of one start
    #[arg(long, value_name = "N", default_value_t = MAX_ITER, help_heading = "Search")]
    pub max_iter: usize,

    /// Stop when a sweep lowers the loss by less than this fraction
    #[arg(long, value_name = "T", default_value_t = TOL, help_heading = "Search")]
    pub tol: f64,

    /// Where to compute
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Hardware")]
    pub device: Device,

    /// The number format of the sweeps
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Hardware")]
    pub precision: Precision,

    /// The number of CPU threads (by default one per core)
    #[arg(long, value_name = "N", help_heading = "Hardware")]
    pub threads: Option<usize>,
}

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

    /// The same seed gives the same data
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,

    /// Which model to plant.
    #[command(flatten)]
    #[serde(flatten)]
    pub model: ModelOptions,
}

impl ModelOptions {
    /// A named model, as `--model NAME --rank R,…`.
    pub fn named(name: &str, rank: impl IntoIterator<Item = usize>) -> Self {
        Self { model: Some(name.into()), rank: rank.into_iter().collect(), ..Self::default() }
    }

    /// Any model, as `--modes SPEC --core CORE`.
    pub fn custom(modes: impl IntoIterator<Item = Mode>, core: Core) -> Self {
        Self { modes: modes.into_iter().collect(), core: Some(core), ..Self::default() }
    }

    /// The model for an array of `shape`, and the modes that its name implies centring across.
    pub(crate) fn expand(&self, shape: &[usize]) -> Result<(Spec, &'static [usize])> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match (&self.model, self.modes.is_empty()) {
            (None, true) => usage(
                "say which model, as in --model cp --rank 3 or --modes partition:4,components:2,full",
            ),
            (Some(_), false) => {
                usage("--model and --modes each give a whole model; use one of them")
            }
            (None, false) if !self.rank.is_empty() => {
                usage("--rank goes with --model; --modes carries its own sizes")
            }
            (None, false) => {
                Ok((Spec { modes: self.modes.clone(), core: self.core.unwrap_or_default() }, &[]))
            }
            (Some(name), true) => match Preset::named(name)? {
                preset if self.rank.is_empty() => {
                    usage(&format!("--model {name} needs --rank {}", preset.rank))
                }
                preset if self.core.is_some_and(|core| core != preset.core) => usage(&format!(
                    "--model {name} has a core of its own; use --modes to choose another"
                )),
                preset => Ok((preset.spec(&self.rank, shape)?, preset.center)),
            },
        }
    }
}

impl FitOptions {
    /// The defaults for a named model.
    pub fn model(name: &str, rank: impl IntoIterator<Item = usize>) -> Self {
        ModelOptions::named(name, rank).into()
    }

    /// The defaults for any model.
    pub fn modes(modes: impl IntoIterator<Item = Mode>, core: Core) -> Self {
        ModelOptions::custom(modes, core).into()
    }

    pub(crate) fn settings(&self, shape: &[usize]) -> Result<Settings> {
        let (spec, implied_center) = self.model.expand(shape)?;
        let rising = |modes: Vec<usize>| {
            modes.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        };
        let (start, given) = match &self.init {
            Init::Auto => (Start::Auto, None),
            Init::Random => (Start::Random, None),
            Init::Svd => (Start::Svd, None),
            Init::File(path) if path.extension().is_none() && !path.exists() => {
                return Err(Error::Usage(format!(
                    "--init takes auto, random, svd or a model file, not {path:?}"
                )));
            }
            Init::File(path) => (Start::Auto, Some(Model::load(path)?)),
            Init::Model(model) => (Start::Auto, Some((**model).clone())),
        };
        Ok(Settings {
            spec,
            center: rising([&self.center, implied_center].concat()),
            scale: rising(self.scale.clone()),
            start,
            given,
            starts: self.starts,
            seed: self.seed,
            max_iterations: self.max_iter,
            tolerance: self.tol,
            device: self.device,
            precision: self.precision,
        })
    }
}

impl From<ModelOptions> for FitOptions {
    fn from(model: ModelOptions) -> Self {
        Self {
            model,
            loss: Loss::default(),
            center: Vec::new(),
            scale: Vec::new(),
            starts: None,
            seed: 0,
            init: Init::default(),
            max_iter: MAX_ITER,
            tol: TOL,
            device: Device::default(),
            precision: Precision::default(),
            threads: None,
        }
    }
}

impl SimulateOptions {
    /// The defaults for planting `model` in an array of `shape`.
    pub fn new(shape: &[usize], model: ModelOptions) -> Self {
        Self { shape: shape.to_vec(), noise: NOISE, seed: 0, model }
    }
}
