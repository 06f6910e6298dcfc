//! An array that an option refers to.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ndarray::{Array, ArrayD, Dimension};
use serde::Serialize;

use crate::{Data, Error, NpyFile, Result};

/// An array in a `.npy` file, or in memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    /// The file's path.
    File(#[serde(serialize_with = "lossy_path")] PathBuf),
    /// The cells.
    Array(#[serde(skip)] ArrayD<f64>),
}

pub(super) fn lossy_path<S: serde::Serializer>(
    path: &Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl FromStr for Input {
    type Err = Infallible;

    fn from_str(path: &str) -> Result<Self, Infallible> {
        Ok(Self::File(path.into()))
    }
}

impl<D: Dimension> From<Array<f64, D>> for Input {
    fn from(array: Array<f64, D>) -> Self {
        Self::Array(array.into_dyn())
    }
}

impl Input {
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Runs `call` on the data with these `weights`, if there are any.
    pub(crate) fn weigh<T>(
        weights: Option<&Self>,
        data: Data<'_>,
        call: impl FnOnce(Data<'_>) -> Result<T>,
    ) -> Result<T> {
        match weights {
            None => call(data),
            Some(Self::File(path)) => call(data.with_weights(NpyFile::open(path)?.array()?)?),
            Some(Self::Array(weights)) => call(data.with_weights(weights)?),
        }
    }

    /// The cells, which must be finite. `flag` is the option's name.
    pub(super) fn read(&self, flag: &str) -> Result<ArrayD<f64>> {
        let array = match self {
            Self::File(path) => NpyFile::open(path)?.array()?.to_ndarray()?,
            Self::Array(array) => array.clone(),
        };
        match array.indexed_iter().find(|(_, cell)| !cell.is_finite()) {
            Some((index, cell)) => Err(Error::Input(format!(
                "cell {:?} of --{flag} is {cell}; make it finite",
                index.slice()
            ))),
            None => Ok(array),
        }
    }
}
