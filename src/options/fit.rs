//! The options of a fit, and the settings that they come to for one array.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::given::{check_shared_names, given_matrix, pattern};
use super::input::lossy_path;
use super::{Input, ModelOptions, WeightingOptions};
use crate::backend::{Device, Precision};
use crate::data::{self, Axis, Data, ForMode, ModeNames, Scatter, Unlisted, check_shape, without};
use crate::reduction::{Core, Entry, Known, Model, Settings, Spec, Start};
use crate::{Error, Result};

/// For each mode, its fixed factor or its covariates.
type Given<'a> = Vec<Option<&'a Input>>;

const MAX_ITER: usize = 5000;
const TOL: f64 = 1e-9;
const CHECKPOINT_EVERY: f64 = 60.0;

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

    /// Hold a mode's factor at the matrix in this .npy file
    #[arg(long, value_name = "MODE=FILE", help_heading = "Model")]
    pub fixed: Vec<ForMode<Input>>,

    /// Keep a mode's factor within the span of the columns in this .npy file
    #[arg(long, value_name = "MODE=FILE", help_heading = "Model")]
    pub span: Vec<ForMode<Input>>,

    /// Hold the core at 0 wherever this .npy file is 0
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    pub core_pattern: Option<Input>,

    /// Fit CP to the core of a Tucker model of these ranks, and expand it: for very sparse arrays
    #[arg(long, value_name = "R[,R…]", value_delimiter = ',', help_heading = "Model")]
    pub compress: Vec<usize>,

    /// What a cell means that a table or a sparse file leaves out (by default zero, unless it is a
    /// table with values)
    #[arg(long, value_enum, ignore_case = true, help_heading = "Preprocessing")]
    pub unlisted: Option<Unlisted>,

    /// A .npy file with a weight for each cell. NaN in the data is a missing cell
    #[arg(long, value_name = "FILE", help_heading = "Preprocessing")]
    pub weights: Option<Input>,

    /// Give a mode's elements values, such as wavelengths: evenly spaced, or as a list
    #[arg(long, value_name = "MODE=FIRST:LAST", help_heading = "Preprocessing")]
    pub axis: Vec<ForMode<Axis>>,

    /// Leave out elements, or ranges FROM:TO of them, as in 0=2,7 or 1=:260
    #[arg(long, value_name = "MODE=NAMES", help_heading = "Preprocessing")]
    pub exclude: Vec<ForMode<String>>,

    /// Blank the Rayleigh and Raman bands of fluorescence data, by so many nm to either side:
    /// 15, or rayleigh=10,raman=5,second=10 (the default)
    #[arg(long, value_name = "WIDTHS", num_args = 0..=1, default_missing_value = "auto", help_heading = "Preprocessing")]
    pub scatter: Option<Scatter>,

    /// Subtract the means across these modes, counted from 0
    #[arg(long, value_name = "MODES", value_delimiter = ',', help_heading = "Preprocessing")]
    pub center: Vec<usize>,

    /// Then scale each element of these modes to a root mean square of 1
    #[arg(long, value_name = "MODES", value_delimiter = ',', help_heading = "Preprocessing")]
    pub scale: Vec<usize>,

    /// The weighting of counts.
    #[command(flatten)]
    #[serde(flatten)]
    pub weighting: WeightingOptions,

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

    /// The GPUs that share the array, by their numbers in `multiway devices` (by default the first,
    /// and those like it for a large array)
    #[arg(long, value_name = "N[,N…]", value_delimiter = ',', help_heading = "Hardware")]
    pub gpus: Vec<usize>,

    /// The number format of the sweeps
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Hardware")]
    pub precision: Precision,

    /// The number of CPU threads (by default one per core)
    #[arg(long, value_name = "N", help_heading = "Hardware")]
    pub threads: Option<usize>,

    /// The most memory that the fit holds, on the host and on each GPU, as in 2GiB. A file or an
    /// array that is larger is streamed (by default the limit is what is free)
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = "Hardware")]
    pub memory: Option<usize>,

    /// Keep the fit's progress in this file, and go on from it if it is there (by default the
    /// output's name with .checkpoint added)
    #[arg(long, value_name = "FILE", help_heading = "Search")]
    #[serde(skip)]
    pub checkpoint: Option<PathBuf>,

    /// The time between two checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = CHECKPOINT_EVERY, help_heading = "Search")]
    #[serde(skip)]
    pub checkpoint_every: f64,
}

fn bytes(text: &str) -> Result<usize, String> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().filter(|size| size.as_u64() > 0);
    size.map(|size| size.as_u64() as usize)
        .ok_or_else(|| "give a size such as 512MiB or 2GB".into())
}

impl FitOptions {
    /// The defaults for a named model.
    pub fn model(name: &str, rank: impl IntoIterator<Item = usize>) -> Self {
        ModelOptions::named(name, rank).into()
    }

    /// The defaults for any model.
    pub fn modes(modes: impl IntoIterator<Item: Into<Entry>>, core: Core) -> Self {
        ModelOptions::custom(modes, core).into()
    }

    /// The arrays' files that the options name.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let matrices = self.fixed.iter().chain(&self.span).map(|given| &given.value);
        matrices.chain(&self.core_pattern).chain(&self.weights).filter_map(Input::path)
    }

    /// The model, the modes that its name centres across, and each mode's given matrix.
    fn spec(&self, data: &Data<'_>) -> Result<(Spec, &'static [usize], Given<'_>)> {
        let shape = data.shape();
        let mut given = vec![None; shape.len()];
        let (mut spec, center) = self.model.expand(&shape, |entries| {
            let flagged = self
                .fixed
                .iter()
                .map(|own| ("fixed", own))
                .chain(self.span.iter().map(|own| ("span", own)));
            for (flag, ForMode { mode, value }) in flagged {
                let mode =
                    ModeNames::find(&ModeNames::or_none(data.names(), shape.len()), mode, flag)?;
                if given[mode].replace(value).is_some() {
                    return Err(Error::Usage(format!(
                        "mode {mode} is given two matrices; keep one"
                    )));
                }
                let Some(entry) = entries.get_mut(mode) else { continue };
                if !entry.mode.is_components() || entry.is_discrete() {
                    return Err(Error::Usage(format!(
                        "--{flag} is for components, and mode {mode} is {entry}; write components:R there"
                    )));
                }
                let constraints = &mut entry.constraints;
                *if flag == "fixed" { &mut constraints.fixed } else { &mut constraints.span } =
                    true;
                // `--nonnegative` is for the factors that are fitted.
                constraints.nonnegative &= !constraints.fixed;
            }
            Ok(())
        })?;
        spec.patterned = self.core_pattern.is_some();
        if spec.patterned && spec.is_diagonal() {
            return Err(Error::Usage(
                "a diagonal core is a pattern already; use --core free with --core-pattern".into(),
            ));
        }
        Ok((spec, center, given))
    }

    /// The `data` with the meaning of any unlisted cells settled, and one list of elements for the
    /// modes that share a factor. A dense array becomes sparse if it is to be weighted.
    pub(crate) fn settle<'a>(&self, data: Data<'a>) -> Result<Data<'a>> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        check_shape(&data.shape())?;
        if data.sparse().is_none() && self.unlisted.is_some() {
            return usage(
                "--unlisted is for tables and sparse arrays, and a dense array lists every cell; leave it out",
            );
        } else if data.sparse().is_none() && self.weighting.is_empty() {
            return Ok(data);
        } else if !self.weighting.is_empty()
            && (self.weights.is_some() || data.heaviest().is_some() || data.chunks().is_some())
        {
            return usage(
                "the weighting of counts takes no --weights and no Dask array; weight the data first",
            );
        } else if self.precision == Precision::F16 || self.gpus.len() > 1 {
            return usage(
                "a sparse array stays on one device, in f32 or f64; change --precision or --gpus",
            );
        }
        let (spec, _) = self.model.expand(&data.shape(), |_| Ok(()))?;
        let owners = (0..spec.modes.len()).filter(|&mode| spec.constraints[mode].same.is_none());
        let mut shared = owners
            .map(|mode| spec.sharing(mode))
            .filter(|modes| modes.len() > 1 && spec.modes.len() == data.shape().len());
        let sparse = data.named_sparse()?.settled(self.unlisted)?;
        Ok(shared.try_fold(sparse, |sparse, modes| sparse.with_common_elements(&modes))?.into())
    }

    /// The elements to leave out of `data`, and the settings for the rest.
    pub(crate) fn settings(&self, data: &Data<'_>) -> Result<(Vec<Vec<usize>>, Settings)> {
        let shape = data.shape();
        check_shape(&shape)?;
        let (spec, implied_center, given) = self.spec(data)?;
        spec.check(&shape)?;
        check_shared_names(&spec, data)?;
        let unnamed = ModeNames::or_none(None, shape.len());
        let mut listed =
            data::picked(data.names().unwrap_or(&unnamed), &shape, &self.exclude, "exclude")?;
        self.weighting.exclude(data, &mut listed)?;
        let of_mode = |mode: usize| {
            rising(spec.sharing(mode).into_iter().flat_map(|other| listed[other].clone()))
        };
        let excluded: Vec<Vec<usize>> = (0..shape.len()).map(of_mode).collect();
        if let Some(mode) = (0..shape.len()).find(|&mode| excluded[mode].len() == shape[mode]) {
            return Err(Error::Usage(format!(
                "--exclude leaves no element in mode {mode}; keep some"
            )));
        }
        let matrices = given
            .into_iter()
            .enumerate()
            .map(|(mode, input)| given_matrix(input, &spec, &shape, &excluded, mode));
        let pattern =
            self.core_pattern.as_ref().map(|input| pattern(input, &spec, &shape, &excluded));
        let known =
            Known { matrices: matrices.collect::<Result<_>>()?, pattern: pattern.transpose()? };
        let blanked = self.scatter.as_ref().map(|scatter| scatter.bands(data)).transpose()?;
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
        // A model of the whole data can start a fit of what remains.
        let given = given
            .map(|model| if model.shape() == shape { model.without(&excluded) } else { model });
        let settings = Settings {
            spec,
            known,
            blanked: blanked.map(|blanked| without(blanked, &excluded)),
            center: rising([&self.center, implied_center].concat()),
            scale: rising(self.scale.clone()),
            compress: self.compress.clone(),
            start,
            given,
            starts: self.starts,
            seed: self.seed,
            max_iterations: self.max_iter,
            tolerance: self.tol,
            device: self.device,
            gpus: self.gpus.clone(),
            precision: self.precision,
        };
        Ok((excluded, settings))
    }
}

fn rising(numbers: impl IntoIterator<Item = usize>) -> Vec<usize> {
    numbers.into_iter().collect::<BTreeSet<_>>().into_iter().collect()
}

impl From<ModelOptions> for FitOptions {
    fn from(model: ModelOptions) -> Self {
        Self {
            model,
            loss: Loss::default(),
            fixed: Vec::new(),
            span: Vec::new(),
            core_pattern: None,
            compress: Vec::new(),
            unlisted: None,
            weighting: WeightingOptions::default(),
            weights: None,
            axis: Vec::new(),
            exclude: Vec::new(),
            scatter: None,
            center: Vec::new(),
            scale: Vec::new(),
            starts: None,
            seed: 0,
            init: Init::default(),
            max_iter: MAX_ITER,
            tol: TOL,
            device: Device::default(),
            gpus: Vec::new(),
            precision: Precision::default(),
            threads: None,
            memory: None,
            checkpoint: None,
            checkpoint_every: CHECKPOINT_EVERY,
        }
    }
}
