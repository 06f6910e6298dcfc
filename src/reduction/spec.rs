//! Which model to fit: what happens to each mode, and how the core links them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::backend::MAX_RANK;
use crate::data::{MAX_MODES, describe_shape};
use crate::{Error, Result};

/// The most components in a diagonal core. Each update inverts a matrix of this size.
const MAX_DIAGONAL_RANK: usize = 2048;

/// How one mode is reduced. It parses from, and prints as, `full`, `components:3` or
/// `partition:4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Mode {
    /// Not reduced.
    Full,
    /// Each element gets this many real scores.
    Components(usize),
    /// Each element belongs to one of this many clusters.
    Partition(usize),
}

/// Which cells of the core may be nonzero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Core {
    /// Every component or cluster is linked with all those of the other modes
    #[default]
    Free,
    /// Number r of each mode is linked only with number r of the others
    Diagonal,
}

/// A model: one entry per mode, and the core.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// How each mode is reduced.
    pub modes: Vec<Mode>,
    /// How they are linked.
    pub core: Core,
}

impl Mode {
    /// The number of components or clusters.
    pub fn rank(self) -> Option<usize> {
        match self {
            Self::Full => None,
            Self::Components(rank) | Self::Partition(rank) => Some(rank),
        }
    }

    pub(crate) fn is_components(self) -> bool {
        matches!(self, Self::Components(_))
    }

    pub(crate) fn is_partition(self) -> bool {
        matches!(self, Self::Partition(_))
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase = text.to_lowercase();
        let (kind, size) = lowercase.split_once(':').unwrap_or((&lowercase, ""));
        match (kind.trim(), size.trim().parse()) {
            ("full", _) if size.is_empty() => Ok(Self::Full),
            ("components", Ok(rank)) => Ok(Self::Components(rank)),
            ("partition", Ok(clusters)) => Ok(Self::Partition(clusters)),
            _ => Err(Error::Usage(format!(
                "{text:?} is not a mode; write full, components:R or partition:K, with a whole \
                 number for R or K"
            ))),
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => write!(formatter, "full"),
            Self::Components(rank) => write!(formatter, "components:{rank}"),
            Self::Partition(clusters) => write!(formatter, "partition:{clusters}"),
        }
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        mode.to_string()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let modes: Vec<String> = self.modes.iter().map(Mode::to_string).collect();
        let core = if self.core == Core::Free { "free" } else { "diagonal" };
        write!(formatter, "{} with a {core} core", modes.join(","))
    }
}

/// Refuses a shape that no model applies to.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    if !(2..=MAX_MODES).contains(&shape.len()) {
        let count = shape.len();
        return Err(Error::Input(format!(
            "the array has {count} mode{}; reshape it to between 2 and {MAX_MODES}",
            if count == 1 { "" } else { "s" }
        )));
    }
    match shape.iter().position(|&size| size == 0 || size >= u32::MAX as usize) {
        Some(mode) => Err(Error::Input(format!(
            "mode {mode} of the {} array must have between 1 and {} elements",
            describe_shape(shape),
            u32::MAX - 1
        ))),
        None => Ok(()),
    }
}

impl Spec {
    /// The size of the core in each mode, for data of `shape`.
    pub(crate) fn core_sizes(&self, shape: &[usize]) -> Vec<usize> {
        self.modes.iter().zip(shape).map(|(mode, &size)| mode.rank().unwrap_or(size)).collect()
    }

    /// The shape of the core as it is stored: a diagonal one is a vector.
    pub(crate) fn core_shape(&self, shape: &[usize]) -> Vec<usize> {
        let mut sizes = self.core_sizes(shape);
        if self.core == Core::Diagonal {
            sizes.truncate(1);
        }
        sizes
    }

    /// The cells of the factors and the core, as a fit holds them.
    pub(crate) fn parameter_cells(&self, shape: &[usize]) -> f64 {
        let diagonal = self.core == Core::Diagonal;
        let factor = |(mode, &size): (&Mode, &usize)| match *mode {
            Mode::Partition(_) if !diagonal => size as f64,
            _ => size as f64 * mode.rank().unwrap_or(0) as f64,
        };
        let core: f64 = self.core_shape(shape).iter().map(|&size| size as f64).product();
        self.modes.iter().zip(shape).map(factor).sum::<f64>() + core
    }

    /// Refuses a model that cannot be fitted to an array of `shape`.
    pub(crate) fn check(&self, shape: &[usize]) -> Result<()> {
        check_shape(shape)?;
        if self.modes.len() != shape.len() {
            return Err(Error::Input(format!(
                "the model has {} modes, but the {} array has {}; give one entry per mode",
                self.modes.len(),
                describe_shape(shape),
                shape.len()
            )));
        }
        let diagonal = self.core == Core::Diagonal;
        let Some(first_rank) = self.modes.iter().find_map(|mode| mode.rank()) else {
            return Err(Error::Usage(
                "every mode is full; give at least one components or clusters".into(),
            ));
        };
        let most = if diagonal { MAX_DIAGONAL_RANK } else { MAX_RANK };
        for (mode, (&kind, &size)) in self.modes.iter().zip(shape).enumerate() {
            let noun = if kind.is_partition() { "clusters" } else { "components" };
            let requested = kind.rank().unwrap_or(size);
            // CP's rank may exceed any mode's size.
            if requested > size && !(diagonal && kind.is_components()) {
                return Err(Error::ModeTooSmall { mode, size, requested, noun });
            }
            if kind != Mode::Full && !(1..=most).contains(&requested) {
                return Err(Error::Usage(format!(
                    "mode {mode} cannot have {requested} {noun}; ask for 1 to {most}"
                )));
            }
            if diagonal && requested != first_rank {
                return Err(Error::Usage(format!(
                    "a diagonal core needs one size in every mode, but mode {mode} ({kind}) has \
                     {requested} and another {first_rank}; use components:{first_rank} there, or --core free"
                )));
            }
        }
        Ok(())
    }
}
