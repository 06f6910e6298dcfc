//! The program's commands as functions. Their options arrive as flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueEnum;
use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::exceptions::{PyBaseException, PyValueError};
use pyo3::prelude::*;

use super::convert::{Data, json, parse};
use super::model::Handle;
use super::threads;
use crate::devices::Listing;
use crate::io::{Format, SimulationFiles, check_output};
use crate::{FitOptions, Init, PRESETS};

/// The model, and the exception that interrupted the fit, if one did.
#[pyfunction]
pub fn fit(
    data: Data<'_>,
    flags: Vec<String>,
    start: Option<&Handle>,
    names: Option<&str>,
    output: Option<PathBuf>,
    show: &Bound<'_, PyAny>,
) -> PyResult<(Handle, Option<Py<PyBaseException>>)> {
    let mut options: FitOptions = parse(flags)?;
    if let Some(start) = start {
        options.init = Init::Model(Box::new(start.0.clone()));
    }
    let names = names
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let input = if let Data::File(path) = &data { Some(path.as_path()) } else { None };
    output.iter().try_for_each(|output| check_output(output, input.as_slice()))?;
    let (mut model, interruption) = data.with_dense(|dense| {
        threads::watch(show, |monitor| crate::fit_with(dense, &options, monitor))
    })?;
    if let Some(names) = names {
        model = model.with_names(names)?;
    }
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
