//! Which model to fit: what happens to each mode, and how the core links them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Constraints, Entry, Mode};
use crate::backend::MAX_RANK;
use crate::data::{Data, Dropped, check_shape, describe_shape};
use crate::{Error, Result};

/// The most components in a diagonal core. Each update inverts a matrix of this size.
const MAX_DIAGONAL_RANK: usize = 2048;

/// What the cells of the core may be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Core {
    /// Every component or cluster is linked with all those of the other modes
    #[default]
    Free,
    /// Number r of each mode is linked only with number r of the others
    Diagonal,
    /// Like free, with no link below 0
    Nonnegative,
    /// Like free, with links of 0 or 1
    Binary,
}

/// A model: one entry per mode, and the core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
#[non_exhaustive]
pub struct Spec {
    /// How each mode is reduced. One that shares a factor repeats its owner's entry.
    pub modes: Vec<Mode>,
    /// Under which constraints.
    pub constraints: Vec<Constraints>,
    /// How the modes are linked.
    pub core: Core,
    /// Whether some cells of the core are held at 0.
    pub patterned: bool,
    /// Whether the objective is the loss within the components' space: factorial k-means.
    pub factorial: bool,
}

#[derive(Serialize, Deserialize)]
struct Written {
    modes: Vec<Entry>,
    core: Core,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    patterned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    factorial: bool,
}

impl From<Spec> for Written {
    fn from(spec: Spec) -> Self {
        let Spec { core, patterned, factorial, .. } = spec;
        Self { modes: spec.entries().collect(), core, patterned, factorial }
    }
}

impl TryFrom<Written> for Spec {
    type Error = Error;

    fn try_from(Written { modes, core, patterned, factorial }: Written) -> Result<Self> {
        Ok(Self { patterned, factorial, ..Self::new(&modes, core)? })
    }
}

impl fmt::Display for Core {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let modes: Vec<String> = self.entries().map(String::from).collect();
        let zeros = if self.patterned { " that has fixed zeros" } else { "" };
        let criterion = if self.factorial { ", by factorial k-means" } else { "" };
        write!(formatter, "{} with a {} core{zeros}{criterion}", modes.join(","), self.core)
    }
}

impl Spec {
    /// The model of these entries, unless their constraints contradict each other.
    pub fn new(entries: &[Entry], core: Core) -> Result<Self> {
        let resolve = |(mode, &entry): (usize, &Entry)| {
            let refuse = |reason: &str| Err(Error::Usage(format!("in mode {mode}, {reason}")));
            let Some(owner) = entry.constraints.same else {
                return entry.conflict().map_or(Ok(entry), |reason| refuse(&reason));
            };
            match entries.get(owner) {
                _ if !entry.constraints.terms().is_empty() => {
                    refuse(&format!("same:{owner} takes no constraints; give them to mode {owner}"))
                }
                Some(shared) if shared.constraints.is_penalised() => refuse(
                    "a shared factor takes no penalty, since no other mode could fix its scale",
                ),
                Some(&Entry { mode, constraints })
                    if mode != Mode::Full && constraints.same.is_none() =>
                {
                    Ok(Entry {
                        mode,
                        constraints: Constraints { same: Some(owner), ..constraints },
                    })
                }
                _ => refuse(&format!(
                    "same:{owner} must name a mode with components or clusters of its own"
                )),
            }
        };
        let entries: Vec<Entry> = entries.iter().enumerate().map(resolve).collect::<Result<_>>()?;
        let (modes, constraints) =
            entries.iter().map(|entry| (entry.mode, entry.constraints)).unzip();
        Ok(Self { modes, constraints, core, patterned: false, factorial: false })
    }

    /// One mode with its constraints.
    pub fn entry(&self, mode: usize) -> Entry {
        Entry { mode: self.modes[mode], constraints: self.constraints[mode] }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        (0..self.modes.len()).map(|mode| self.entry(mode))
    }

    /// The same model with the modes in the data's memory order.
    pub(super) fn by_axis(&self, data: &Data<'_>) -> Self {
        let (mut constraints, axes) = (data.by_axis(self.constraints.clone()), data.axes());
        constraints
            .iter_mut()
            .flat_map(|own| &mut own.same)
            .for_each(|owner| *owner = axes[*owner]);
        Self { modes: data.by_axis(self.modes.clone()), constraints, ..*self }
    }

    /// The same model with every penalty multiplied by `factor`.
    pub(super) fn with_penalties_times(mut self, factor: f64) -> Self {
        for own in &mut self.constraints {
            (own.smooth, own.sparse, own.ridge) =
                (own.smooth * factor, own.sparse * factor, own.ridge * factor);
        }
        self
    }

    /// Whether an offset that is constant across the partitions changes only the core.
    pub(super) fn has_only_clusters(&self) -> bool {
        (self.core, self.patterned) == (Core::Free, false)
            && !self.entries().any(|entry| entry.mode.is_components() || entry.constraints.partial)
    }

    pub(crate) fn is_diagonal(&self) -> bool {
        self.core == Core::Diagonal
    }

    /// The modes that have the factor of `mode`, its owner first.
    pub(crate) fn sharing(&self, mode: usize) -> Vec<usize> {
        let owner = self.constraints[mode].same.unwrap_or(mode);
        let others =
            (0..self.modes.len()).filter(|&other| self.constraints[other].same == Some(owner));
        [owner].into_iter().chain(others).collect()
    }

    /// Whether any basis of the components' span would do, since the core can follow.
    pub(super) fn is_rotatable(&self, mode: usize) -> bool {
        let rest = Constraints {
            orthogonal: false,
            same: None,
            smooth: 0.0,
            ridge: 0.0,
            ..self.constraints[mode]
        };
        self.modes[mode].is_components()
            && (self.core, self.patterned, rest) == (Core::Free, false, Constraints::default())
    }

    /// Whether no constraint costs any fit.
    pub(super) fn is_unconstrained(&self) -> bool {
        let free = |(mode, own): (usize, &Constraints)| {
            *own == Constraints::default()
                || (own.same.is_none() && !own.is_penalised() && self.is_rotatable(mode))
        };
        matches!(self.core, Core::Free | Core::Diagonal)
            && !self.patterned
            && self.constraints.iter().enumerate().all(free)
    }

    /// The size of the core in each mode, for data of `shape`.
    pub(crate) fn core_sizes(&self, shape: &[usize]) -> Vec<usize> {
        self.modes.iter().zip(shape).map(|(mode, &size)| mode.rank().unwrap_or(size)).collect()
    }

    /// Of the `dropped` elements, those that have slices of their own in the core.
    pub(crate) fn in_core(&self, dropped: &Dropped) -> Vec<Vec<usize>> {
        let own = |(mode, list): (&Mode, &Vec<usize>)| {
            if *mode == Mode::Full { list.clone() } else { Vec::new() }
        };
        if self.is_diagonal() {
            Vec::new()
        } else {
            self.modes.iter().zip(dropped).map(own).collect()
        }
    }

    /// The shape of the core as it is stored: a diagonal one is a vector.
    pub(crate) fn core_shape(&self, shape: &[usize]) -> Vec<usize> {
        let mut sizes = self.core_sizes(shape);
        if self.is_diagonal() {
            sizes.truncate(1);
        }
        sizes
    }

    /// The cells of the factors and the core, as a fit holds them.
    pub(crate) fn parameter_cells(&self, shape: &[usize]) -> f64 {
        let diagonal = self.is_diagonal();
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
        let diagonal = self.is_diagonal();
        let Some(first_rank) = self.modes.iter().find_map(|mode| mode.rank()) else {
            return Err(Error::Usage(
                "every mode is full; give at least one components or clusters".into(),
            ));
        };
        let most = if diagonal { MAX_DIAGONAL_RANK } else { MAX_RANK };
        for (mode, (&kind, &size)) in self.modes.iter().zip(shape).enumerate() {
            let entry = self.entry(mode);
            let noun = if entry.is_discrete() { "clusters" } else { "components" };
            let requested = kind.rank().unwrap_or(size);
            // CP's rank may exceed any mode's size.
            if requested > size
                && (!diagonal || entry.is_discrete() || entry.constraints.orthogonal)
            {
                return Err(Error::ModeTooSmall { mode, size, requested, noun });
            }
            if kind != Mode::Full && !(1..=most).contains(&requested) {
                return Err(Error::Usage(format!(
                    "mode {mode} cannot have {requested} {noun}; ask for 1 to {most}"
                )));
            }
            if let Some(owner) = entry.constraints.same.filter(|&owner| shape[owner] != size) {
                return Err(Error::Input(format!(
                    "modes {owner} and {mode} cannot share a factor, since they have {} and {size} \
                     elements; give both the same elements",
                    shape[owner]
                )));
            }
            if diagonal && requested != first_rank {
                return Err(Error::Usage(format!(
                    "a diagonal core needs one size in every mode, but mode {mode} ({entry}) has \
                     {requested} and another {first_rank}; use components:{first_rank} there, or --core free"
                )));
            }
        }
        Ok(())
    }
}
