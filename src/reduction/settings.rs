//! The checked options of a fit, and the defaults that depend on the model and the data's size.

use ndarray::{Array2, ArrayD};

use super::factorial::MAX_VARIABLES;
use super::{Core, Mode, Model, Spec};
use crate::backend::{Device, MAX_RANK, Precision};
use crate::codec::digest;
use crate::data::{Data, Dropped, Survey, describe_shape, total_cells, without};
use crate::search::Effort;
use crate::{Error, Result, linalg, memory};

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

/// The parts of a model that the user gives.
#[derive(Clone)]
pub struct Known {
    /// For each mode, its fixed factor or its covariates.
    pub matrices: Vec<Option<Array2<f64>>>,
    /// False where the core is 0.
    pub pattern: Option<ArrayD<bool>>,
}

impl Known {
    pub(super) fn nothing(modes: usize) -> Self {
        Self { matrices: vec![None; modes], pattern: None }
    }

    /// In the data's memory order, with an orthonormal basis in the place of covariates.
    pub(super) fn by_axis(&self, data: &Data<'_>, spec: &Spec) -> Result<Self> {
        let mut matrices = self.matrices.clone();
        for (mode, covariates) in matrices.iter_mut().enumerate() {
            let Some(covariates) = covariates.as_mut().filter(|_| spec.constraints[mode].span)
            else {
                continue;
            };
            let whitened =
                covariates.dot(&linalg::whitener(&covariates.t().dot(covariates), 1e-14)?);
            let needed =
                if spec.constraints[mode].orthogonal { spec.modes[mode].rank() } else { None };
            if whitened.ncols() < needed.unwrap_or(1) {
                return Err(Error::Input(format!(
                    "the covariates of mode {mode} span {} dimensions, and the model needs {}; give more",
                    whitened.ncols(),
                    needed.unwrap_or(1)
                )));
            }
            *covariates = linalg::orthonormal_basis(whitened.view(), whitened.ncols());
        }
        let pattern =
            self.pattern.as_ref().map(|pattern| data.array_by_axis(pattern.view()).to_owned());
        Ok(Self { matrices: data.by_axis(matrices), pattern })
    }
}

/// Everything that decides a fit. [`fit`](super::fit) checks it against the data once.
#[derive(Clone)]
pub struct Settings {
    pub spec: Spec,
    pub known: Known,
    /// See [`Preprocessing::blanked`](crate::Preprocessing::blanked).
    pub blanked: Option<ArrayD<bool>>,
    /// Modes in rising order, without repeats.
    pub center: Vec<usize>,
    pub scale: Vec<usize>,
    /// The ranks of a Tucker model whose core is fitted in the place of the data: one, or one each.
    pub compress: Vec<usize>,
    pub start: Start,
    /// A model to take as the first start.
    pub given: Option<Model>,
    pub starts: Option<usize>,
    pub seed: u64,
    pub max_iterations: usize,
    pub tolerance: f64,
    pub device: Device,
    pub gpus: Vec<usize>,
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
        if !self.gpus.is_empty() && matches!(self.device, Device::Cpu | Device::Reference) {
            return usage(format!("--gpus contradicts --device {}; leave one out", self.device));
        }
        if self.max_iterations == 0 {
            return usage("--max-iter must be at least 1".into());
        }
        if !(0.0..1.0).contains(&self.tolerance) {
            return usage(format!("--tol must be at least 0 and below 1, not {}", self.tolerance));
        }
        if self.spec.core == Core::Binary && self.precision == Precision::F16 {
            return usage(
                "a binary core fixes the data's unit, which f16 cannot keep; use --precision f32"
                    .into(),
            );
        }
        if !self.compress.is_empty() {
            self.check_compression(shape)?;
        }
        if self.spec.factorial && shape[1] > MAX_VARIABLES {
            return usage(format!(
                "factorial k-means takes at most {MAX_VARIABLES} variables, not {}; use --model reduced-kmeans",
                shape[1]
            ));
        }
        // The constraints may differ, so that one fit can lead to a stricter one.
        let kind = |spec: &Spec| (spec.modes.clone(), spec.is_diagonal());
        if let Some(given) = self
            .given
            .as_ref()
            .filter(|given| given.shape != shape || kind(&given.spec) != kind(&self.spec))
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

    fn check_compression(&self, shape: &[usize]) -> Result<()> {
        let ranks = self.compress.iter().cycle().zip(shape).map(|(&rank, &size)| rank.min(size));
        let problem = if !self.spec.is_diagonal()
            || !self.spec.modes.iter().all(|mode| mode.is_components())
        {
            "is for --model cp; leave it out"
        } else if self.given.is_some() {
            "finds its own start; leave it out, or --init"
        } else if ![1, shape.len()].contains(&self.compress.len()) {
            "takes one rank, or one for each mode"
        } else if self.compress.iter().any(|rank| !(1..=MAX_RANK).contains(rank)) {
            &format!("takes ranks from 1 to {MAX_RANK}")
        } else if ranks.clone().eq(shape.iter().copied()) {
            "leaves every mode as large as it is; lower its ranks"
        } else {
            return memory::require_free(
                "the core of --compress",
                24.0 * total_cells(&Vec::from_iter(ranks)),
            );
        };
        Err(Error::Usage(format!("--compress {problem}")))
    }

    /// Tells this fit of these cells from any other, whatever hardware it runs on. The `survey` has
    /// its checksum.
    pub(super) fn fingerprint(&self, data: &Data<'_>, survey: Survey) -> Result<u64> {
        let Self { spec, known, center, scale, start, given, starts, seed, .. } = self;
        let given = given.as_ref().map(|model| (&model.reduced, &model.core));
        let model =
            (format!("{spec:?}"), &known.matrices, &known.pattern, center, scale, &self.compress);
        let search = (
            *start as u8,
            given,
            starts,
            seed,
            self.max_iterations,
            self.tolerance,
            self.precision,
        );
        digest(&(
            env!("CARGO_PKG_VERSION"),
            data.extents(),
            data.axes(),
            survey.checksum,
            model,
            search,
        ))
    }

    /// The settings for data without these elements.
    pub(super) fn without(&self, dropped: &Dropped) -> Self {
        let matrices = self.known.matrices.clone();
        let pattern =
            self.known.pattern.clone().map(|pattern| without(pattern, &self.spec.in_core(dropped)));
        Self {
            known: Known { matrices, pattern },
            blanked: self.blanked.clone().map(|blanked| without(blanked, dropped)),
            given: self.given.as_ref().map(|given| given.without(dropped)),
            ..self.clone()
        }
    }

    /// How hard to search, for the `modes` that the search reduces.
    pub(super) fn effort(
        &self,
        modes: &[Mode],
        blockwise: bool,
        cells: usize,
        device: Device,
    ) -> Effort {
        let size = [1 << 20, 1 << 24].iter().filter(|&&limit| cells > limit).count();
        let discrete = || self.spec.entries().filter(|entry| entry.is_discrete());
        let clusters: usize = discrete().filter_map(|entry| entry.mode.rank()).sum();
        // These have far more local optima.
        let rugged = self.spec.factorial || discrete().any(|entry| entry.constraints.overlap);
        let reduced = modes.iter().filter(|&&mode| mode != Mode::Full).count();
        let starts = match self.spec.core {
            _ if self.given.is_some() => 1,
            _ if rugged => [50, 10, 3][size],
            _ if clusters > 0 => [20, 8, 3][size],
            _ if self.start == Start::Svd => 1,
            Core::Diagonal => [10, 8, 4][size],
            // One reduced mode of complete data has one optimum.
            Core::Free if reduced == 1 && !blockwise => 1,
            _ => [5, 2, 1][size],
        };
        Effort {
            starts: self.starts.unwrap_or(starts),
            seed: self.seed,
            max_iterations: self.max_iterations,
            tolerance: self.tolerance,
            finalists: if clusters > 0 { [if rugged { 10 } else { 3 }, 2, 1][size] } else { 1 },
            patience: (clusters * if rugged { 8 } else { 2 }).min([24, 6, 2][size]),
            parallel: is_tiny(cells, device),
        }
    }
}
