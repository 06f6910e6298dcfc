//! One entry of `--modes`: how a mode is reduced, and under which constraints.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The greatest weight of a penalty. Beyond it the data would be lost in rounding.
const MAX_PENALTY: f64 = 1e9;

/// How one mode is reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Not reduced.
    Full,
    /// Each element gets this many scores.
    Components(usize),
    /// Each element belongs to one of this many clusters.
    Partition(usize),
}

/// What a mode's factor must satisfy, and what it is penalised for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Constraints {
    /// The scores are 0 or 1: the components are overlapping clusters.
    pub overlap: bool,
    /// An element may stay out of every cluster of a partition.
    pub partial: bool,
    /// No score is below 0.
    pub nonnegative: bool,
    /// The columns are orthonormal.
    pub orthogonal: bool,
    /// Each column rises to one peak and then falls.
    pub unimodal: bool,
    /// Each row is nonnegative and adds up to 1.
    pub simplex: bool,
    /// The factor is given.
    pub fixed: bool,
    /// The columns are combinations of given covariates.
    pub span: bool,
    /// The weight of the columns' squared second differences.
    pub smooth: f64,
    /// The weight of the scores' magnitudes.
    pub sparse: f64,
    /// The weight of the scores' squares.
    pub ridge: f64,
    /// The mode whose factor this one shares.
    pub same: Option<usize>,
}

/// A mode with its constraints. It parses from, and prints as, `full`, `partition:4+partial`,
/// `components:3+nonnegative+smooth=0.1`, `overlap:2` or `same:0`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Entry {
    /// How the mode is reduced.
    pub mode: Mode,
    /// Under which constraints.
    pub constraints: Constraints,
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

impl Constraints {
    fn switches(&mut self) -> [(&'static str, &mut bool); 7] {
        [
            ("partial", &mut self.partial),
            ("nonnegative", &mut self.nonnegative),
            ("orthogonal", &mut self.orthogonal),
            ("unimodal", &mut self.unimodal),
            ("simplex", &mut self.simplex),
            ("fixed", &mut self.fixed),
            ("span", &mut self.span),
        ]
    }

    fn penalties(&mut self) -> [(&'static str, &mut f64); 3] {
        [("smooth", &mut self.smooth), ("sparse", &mut self.sparse), ("ridge", &mut self.ridge)]
    }

    /// What follows the plus signs: each name, and a penalty's weight.
    pub(super) fn terms(mut self) -> Vec<(&'static str, Option<f64>)> {
        let switches = self.switches().into_iter().filter(|(_, on)| **on);
        let mut terms: Vec<_> = switches.map(|(name, _)| (name, None)).collect();
        let penalties = self.penalties().into_iter().filter(|(_, weight)| **weight != 0.0);
        terms.extend(penalties.map(|(name, weight)| (name, Some(*weight))));
        terms
    }

    fn add(&mut self, term: &str) -> Result<()> {
        let (name, weight) = term.split_once('=').unwrap_or((term, ""));
        if let Some((_, slot)) = self.penalties().into_iter().find(|known| known.0 == name.trim()) {
            let weight = weight.trim().parse().ok().filter(|x| (0.0..=MAX_PENALTY).contains(x));
            *slot = weight.ok_or_else(|| {
                Error::Usage(format!(
                    "+{term} needs a weight from 0 to {MAX_PENALTY:e}, as in +{name}=0.1"
                ))
            })?;
            return Ok(());
        }
        let known = self.switches().into_iter().find(|known| known.0 == term.trim());
        known.map(|(_, on)| *on = true).ok_or_else(|| {
            Error::Usage(format!(
                "+{term} is no constraint; choose from nonnegative, orthogonal, unimodal, simplex, \
                 smooth=W, sparse=W, ridge=W and partial"
            ))
        })
    }

    pub(crate) fn is_penalised(self) -> bool {
        self.smooth + self.sparse + self.ridge > 0.0
    }
}

impl Entry {
    /// `overlap:K`.
    pub fn overlap(clusters: usize) -> Self {
        let constraints = Constraints { overlap: true, ..Constraints::default() };
        Self { mode: Mode::Components(clusters), constraints }
    }

    /// `same:MODE`.
    pub fn same(mode: usize) -> Self {
        Self {
            mode: Mode::Full,
            constraints: Constraints { same: Some(mode), ..Default::default() },
        }
    }

    /// Whether its elements are sorted into clusters.
    pub(crate) fn is_discrete(self) -> bool {
        self.mode.is_partition() || self.constraints.overlap
    }

    /// Whether a column may be multiplied by any positive number.
    pub(crate) fn is_scalable(self) -> bool {
        let Constraints { overlap, orthogonal, simplex, fixed, .. } = self.constraints;
        self.mode.is_components() && !(overlap || orthogonal || simplex || fixed)
    }

    /// Whether a column may be multiplied by −1.
    pub(crate) fn is_signed(self) -> bool {
        let Constraints { overlap, nonnegative, unimodal, simplex, fixed, .. } = self.constraints;
        self.mode.is_components() && !(overlap || nonnegative || unimodal || simplex || fixed)
    }

    /// Why its constraints cannot go together, if they cannot.
    pub(super) fn conflict(self) -> Option<String> {
        let names: Vec<_> = self.constraints.terms().into_iter().map(|term| term.0).collect();
        let misplaced = names.iter().find(|&&name| match self.mode {
            Mode::Full => true,
            Mode::Partition(_) => name != "partial",
            Mode::Components(_) => name == "partial" || self.constraints.overlap,
        });
        if let Some(name) = misplaced {
            let owner = if *name == "partial" { "partition:K" } else { "components:R" };
            return Some(format!("+{name} applies only to {owner}"));
        }
        let mut pairs = names.iter().flat_map(|&a| names.iter().map(move |&b| (a, b)));
        pairs.find_map(|(a, b)| {
            let reason = match (a, b) {
                _ if a == b => None,
                ("orthogonal", "span") | ("span", "orthogonal") => None,
                ("simplex", "nonnegative") => None,
                ("fixed", _) => Some("a fixed factor leaves nothing to constrain"),
                ("orthogonal", "nonnegative") => {
                    Some("such columns share no element, which partition:K describes")
                }
                ("orthogonal" | "simplex", _) => {
                    Some("the first binds the columns together, and the second shapes each alone")
                }
                ("span", _) => Some("the covariates already decide the columns' shapes"),
                ("unimodal", "sparse") if !self.constraints.nonnegative => {
                    Some("a peak's tails shrink to zero only with +nonnegative as well")
                }
                _ => None,
            };
            Some(format!("+{a} does not combine with +{b}: {}", reason?))
        })
    }
}

impl From<Mode> for Entry {
    fn from(mode: Mode) -> Self {
        Self { mode, constraints: Constraints::default() }
    }
}

impl FromStr for Entry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A weight's exponent may have a plus sign of its own.
        let lowercase = text.to_lowercase();
        let lowercase = (0..10).fold(lowercase, |text, digit| {
            text.replace(&format!("{digit}e+"), &format!("{digit}e"))
        });
        let mut terms = lowercase.split('+');
        let head = terms.next().unwrap_or_default();
        let (kind, size) = head.split_once(':').unwrap_or((head, ""));
        let mut entry = match (kind.trim(), size.trim().parse()) {
            ("full", _) if size.is_empty() => Mode::Full.into(),
            ("components", Ok(rank)) => Mode::Components(rank).into(),
            ("partition", Ok(clusters)) => Mode::Partition(clusters).into(),
            ("overlap", Ok(clusters)) => Self::overlap(clusters),
            ("same", Ok(mode)) => Self::same(mode),
            _ => {
                return Err(Error::Usage(format!(
                    "{text:?} is not a mode; write full, components:R, partition:K, overlap:K or \
                     same:MODE, with a whole number after the colon"
                )));
            }
        };
        terms.try_for_each(|term| entry.constraints.add(term)).and(Ok(entry))
    }
}

impl TryFrom<String> for Entry {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.constraints.same, self.mode) {
            (Some(mode), _) => return write!(formatter, "same:{mode}"),
            (_, Mode::Full) => write!(formatter, "full"),
            (_, Mode::Components(k)) if self.constraints.overlap => {
                write!(formatter, "overlap:{k}")
            }
            (_, Mode::Components(rank)) => write!(formatter, "components:{rank}"),
            (_, Mode::Partition(clusters)) => write!(formatter, "partition:{clusters}"),
        }?;
        self.constraints.terms().into_iter().try_for_each(|term| match term {
            (name, None) => write!(formatter, "+{name}"),
            (name, Some(weight)) => write!(formatter, "+{name}={weight:?}"),
        })
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> Self {
        entry.to_string()
    }
}
