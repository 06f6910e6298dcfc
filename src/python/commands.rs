//! The program's commands as functions. Their options arrive as flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueEnum;
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::exceptions::{PyBaseException, PyValueError};
use pyo3::prelude::*;

use super::convert::{Cells, Data, json, parse};
use super::model::Handle;
use super::threads;
use crate::devices::Listing;
use crate::io::{Format, SimulationFiles, check_output, write_npy};
use crate::{Dense, FitOptions, ForMode, Init, Input, PRESETS};

/// What a fit takes from memory instead of flags.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Extras<'py> {
    start: Option<PyRef<'py, Handle>>,
    /// As JSON.
    names: Option<String>,
    weights: Option<Cells<'py>>,
    /// Each with its keyword and its mode.
    matrices: Vec<(String, String, PyReadonlyArrayDyn<'py, f64>)>,
}

/// The model, and the exception that interrupted the fit, if one did.
#[pyfunction]
pub fn fit(
    data: Data<'_>,
    flags: Vec<String>,
    extras: Extras<'_>,
    output: Option<PathBuf>,
    show: &Bound<'_, PyAny>,
) -> PyResult<(Handle, Option<Py<PyBaseException>>)> {
    let Extras { start, names, weights, matrices } = extras;
    let mut options: FitOptions = parse(flags)?;
    if let Some(start) = start {
        options.init = Init::Model(Box::new(start.0.clone()));
    }
    for (keyword, mode, matrix) in matrices {
        let input = Input::from(matrix.as_array().to_owned());
        match keyword.as_str() {
            "fixed" => options.fixed.push(ForMode::new(mode, input)),
            "span" => options.span.push(ForMode::new(mode, input)),
            _ => options.core_pattern = Some(input),
        }
    }
    let names = names
        .as_deref()
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let inputs: Vec<_> = options.files().chain(data.path()).collect();
    output.iter().try_for_each(|output| check_output(output, &inputs))?;
    let (model, interruption) = data.with_weighted(weights, |dense| {
        let dense = names.into_iter().try_fold(dense, Dense::with_names)?;
        threads::watch(show, |monitor| crate::fit_with(dense, &options, monitor))
    })?;
    Ok((Handle(model), interruption.map(|error| error.into_value(show.py()))))
}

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
