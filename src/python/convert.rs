//! Python's arrays, keywords and exceptions, from and to ours.

use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Command, FromArgMatches};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::links::Entries;
use crate::io::DataFile;
use crate::{Data, Error, ModeNames, Result};

/// An array's bytes, its type, its shape, and its modes in memory order.
#[derive(FromPyObject)]
pub struct Cells<'py>(PyReadonlyArray1<'py, u8>, String, Vec<usize>, Vec<usize>);

impl Cells<'_> {
    pub fn dense(&self) -> PyResult<Data<'_>> {
        let Self(bytes, descriptor, shape, modes) = self;
        Data::from_bytes((bytes.as_slice()?, None), descriptor, shape, modes.clone())
            .map_err(PyValueError::new_err)
    }
}

#[derive(FromPyObject)]
pub enum Given<'py> {
    Cells(Cells<'py>),
    File(PathBuf),
    Sparse {
        #[pyo3(attribute("_handle"))]
        handle: PyRef<'py, Entries>,
    },
}

impl Given<'_> {
    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Runs `call` on the array, with its `weights` if it has any.
    pub fn with_weighted<T>(
        &self,
        py: Python<'_>,
        weights: Option<Cells<'_>>,
        call: impl FnOnce(Data<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        let file;
        let dense = match self {
            Self::Cells(cells) => cells.dense()?,
            Self::File(path) => {
                file = super::threads::run(py, || DataFile::open(path, &Default::default()))?;
                file.data()?
            }
            Self::Sparse { handle } => Data::from(&handle.0),
        };
        let Some(weights) = &weights else { return call(dense) };
        // Their check must not start rayon's own pool, which a forked child would wait for.
        let weights = weights.dense()?;
        call(super::threads::run(py, || dense.with_weights(weights))?)
    }
}

/// The modes' names from their JSON.
pub fn names(json: Option<&str>) -> PyResult<Option<Vec<ModeNames>>> {
    let names = json.map(serde_json::from_str).transpose();
    names.map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Reads keywords, given as `--flag=text`, with the program's own parser.
pub fn parse<Options: Args + FromArgMatches>(flags: Vec<String>) -> Result<Options> {
    let command = Options::augment_args(Command::new("multiway").no_binary_name(true));
    let options =
        command.try_get_matches_from(flags).and_then(|matches| Options::from_arg_matches(&matches));
    options.map_err(|error| {
        let text = error.to_string();
        // The later paragraphs are about the command line.
        let paragraph = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let advice = if error.kind() == ErrorKind::ValueValidation {
            "; see help() for the form"
        } else {
            ""
        };
        // A flag comes in quotes with its placeholder, as in '--rank <R>'.
        let quoted = error.get(ContextKind::InvalidArg).map_or(String::new(), ToString::to_string);
        let flag = quoted.split(' ').next().unwrap_or_default();
        let paragraph = paragraph.replace(&format!("'{quoted}'"), flag);
        Error::Usage(paragraph.split_whitespace().collect::<Vec<_>>().join(" ") + advice)
    })
}

/// A message with each `--max-iter` spelt as the keyword `max_iter`.
#[pyfunction]
pub fn in_keywords(message: &str) -> String {
    let word = |word: &str| match word.split_once("--") {
        Some(("", flag)) => {
            let end = flag.find(|c: char| !c.is_alphabetic() && c != '-').unwrap_or(flag.len());
            format!("`{}`{}", flag[..end].replace('-', "_"), &flag[end..])
        }
        _ => word.into(),
    };
    message.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = in_keywords(&error.to_string());
        match error {
            // The kind picks the subclass, such as FileNotFoundError.
            Error::File { source, .. } => std::io::Error::new(source.kind(), message).into(),
            Error::Format { .. } => PyOSError::new_err(message),
            Error::Worker(cause) => match cause.downcast::<Self>() {
                Ok(exception) => *exception,
                Err(_) => PyRuntimeError::new_err(message),
            },
            Error::Memory { .. } | Error::MemoryLimit { .. } => PyMemoryError::new_err(message),
            Error::Device(_) => PyRuntimeError::new_err(message),
            _ => PyValueError::new_err(message),
        }
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("results are plain values")
}
