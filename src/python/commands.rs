//! The program's commands as functions. Their options arrive as flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueEnum;
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{json, parse};
use super::model::Handle;
use super::threads;
use crate::PRESETS;
use crate::devices::Listing;
use crate::io::{Format, SimulationFiles, check_output, write_npy};

#[pyfunction]
pub fn simulate<'py>(
    py: Python<'py>,
    flags: Vec<String>,
    output: Option<PathBuf>,
    truth: Option<PathBuf>,
    precision: &str,
) -> PyResult<(Bound<'py, PyArrayDyn<f64>>, Handle)> {
    let precision = Format::from_str(precision, true).map_err(|_| {
        PyValueError::new_err(format!("`precision` must be f64 or f32, not {precision}"))
    })?;
    let options = parse(flags)?;
    let simulation = threads::run(py, || {
        let files = output.map(|output| SimulationFiles::new(output, truth.clone())).transpose()?;
        let simulation = crate::simulate(&options)?;
        match files {
            Some(files) => files.write(&simulation, precision)?,
            None => truth.iter().try_for_each(|truth| simulation.truth.save(truth))?,
        }
        Ok(simulation)
    })?;
    Ok((simulation.data.into_pyarray(py), Handle(simulation.truth)))
}

#[derive(FromPyObject)]
pub enum Numbers<'py> {
    Reals(PyReadonlyArrayDyn<'py, f64>),
    Labels(PyReadonlyArrayDyn<'py, i64>),
}

/// Writes a `.npy` file atomically, unless it is one of the `inputs`.
#[pyfunction]
pub fn save_array(path: PathBuf, array: Numbers<'_>, inputs: Vec<PathBuf>) -> PyResult<()> {
    check_output(&path, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    Ok(match array {
        Numbers::Reals(array) => write_npy(&path, array.as_array()),
        Numbers::Labels(array) => write_npy(&path, array.as_array()),
    }?)
}

#[pyfunction]
pub fn available_memory() -> Option<usize> {
    crate::memory::available()
}

#[pyfunction]
pub fn models() -> String {
    json(&serde_json::json!({ "models": PRESETS }))
}

#[pyfunction]
pub fn devices(py: Python<'_>, verify: bool) -> PyResult<String> {
    threads::run(py, || {
        let mut listing = Listing::new();
        if verify {
            listing.verify(&|_| {})?;
        }
        listing.verdict().and(Ok(json(&listing)))
    })
}

#[pyfunction]
pub fn bench(py: Python<'_>, flags: Vec<String>) -> PyResult<String> {
    let options = parse(flags)?;
    threads::run(py, || Ok(json(&crate::bench::bench(&options, &|_| {})?)))
}

/// Runs the program, and returns its exit status.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}
