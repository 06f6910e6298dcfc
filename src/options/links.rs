//! The options of the commands that read a model of links, or build links.

use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::{ForMode, Result, Sparse, TableOptions, Unlisted};

const TOP: usize = 10;
const THRESHOLD: f64 = 0.2;

/// A sparse array in a file, or in memory.
#[derive(Clone, Debug)]
pub enum Links {
    /// The file's path. See [`Sparse::read`].
    File(PathBuf),
    /// The array.
    Array(Sparse),
}

impl FromStr for Links {
    type Err = Infallible;

    fn from_str(path: &str) -> Result<Self, Infallible> {
        Ok(Self::File(path.into()))
    }
}

impl Links {
    /// The array, with its unlisted cells as zeros.
    pub(crate) fn read(&self) -> Result<Sparse> {
        let sparse = match self {
            Self::File(path) => Sparse::read(path, &TableOptions::default())?,
            Self::Array(sparse) => sparse.clone(),
        };
        Ok(sparse.with_unlisted(Unlisted::Zero))
    }

    pub(crate) fn path(&self) -> Option<&std::path::Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

/// The options of [`Model::topics`](crate::Model::topics).
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
pub struct TopicsOptions {
    /// The names to give in each mode
    #[arg(long, value_name = "N", default_value_t = TOP)]
    pub top: usize,
}

impl Default for TopicsOptions {
    fn default() -> Self {
        Self { top: TOP }
    }
}

/// How two fingerprints are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// Their inner product, which favours prominent elements
    Product,
    /// The cosine of their angle, with each component at its weight
    Cosine,
}

/// The options of [`Model::similar`](crate::Model::similar).
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
pub struct SimilarOptions {
    /// The element to compare with, or several for their centroid
    #[arg(long, value_name = "MODE=NAME[,NAME…]")]
    pub to: Vec<ForMode<String>>,

    /// Instead, a text whose words are terms of this mode. They are weighted as the data were
    #[arg(long, value_name = "MODE=TEXT")]
    pub query: Option<ForMode<String>>,

    /// The mode whose elements are ranked (by default that of --to; for a query, the first other)
    #[arg(long, value_name = "MODE")]
    pub among: Option<String>,

    /// Instead of a ranking, compare with the centroid of this second set
    #[arg(long, value_name = "MODE=NAME[,NAME…]")]
    pub versus: Vec<ForMode<String>>,

    /// A table that links one mode's elements to groups, such as documents to their authors. The
    /// groups' centroids are then one more mode
    #[arg(long, value_name = "FILE")]
    pub groups: Option<Links>,

    /// How to compare (by default the cosine for --query, --versus and --groups)
    #[arg(long, value_enum, ignore_case = true)]
    pub measure: Option<Measure>,

    /// Where two modes hold the same elements, as sources and targets do, use only the one named
    #[arg(long)]
    pub alone: bool,

    /// The names to give
    #[arg(long, value_name = "N", default_value_t = TOP)]
    pub top: usize,
}

impl SimilarOptions {
    /// The defaults for ranking by likeness to these `names` of a `mode`.
    pub fn to<'a>(mode: impl ToString, names: impl IntoIterator<Item = &'a str>) -> Self {
        let to = names.into_iter().map(|name| ForMode::new(mode.to_string(), name)).collect();
        let (query, among, groups, measure) = (None, None, None, None);
        Self { to, query, among, versus: Vec::new(), groups, measure, alone: false, top: TOP }
    }
}

/// The options of [`Model::fingerprints`](crate::Model::fingerprints).
#[derive(Clone, Debug, Default, Args)]
#[non_exhaustive]
pub struct FingerprintOptions {
    /// The mode, by number or name (by default the groups, or else mode 0)
    #[arg(long, value_name = "MODE")]
    pub mode: Option<String>,

    /// A table that links one mode's elements to groups, whose centroids are then one more mode
    #[arg(long, value_name = "FILE")]
    pub groups: Option<Links>,
}

/// The options of [`relate`](crate::relate).
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
pub struct RelateOptions {
    /// Keep the pairs whose cosine is at least this: one number, or one for each table
    #[arg(long, value_name = "T[,T…]", value_delimiter = ',', default_values_t = [THRESHOLD])]
    pub threshold: Vec<f64>,

    /// First replace each count x by ln(1 + x)
    #[arg(long)]
    pub log: bool,

    /// Multiply each feature by its inverse document frequency
    #[arg(long)]
    pub idf: bool,

    /// Links between documents, such as citations, that are one more slice as they are
    #[arg(long, value_name = "FILE")]
    pub links: Vec<Links>,
}

impl Default for RelateOptions {
    fn default() -> Self {
        Self { threshold: vec![THRESHOLD], log: false, idf: false, links: Vec::new() }
    }
}
