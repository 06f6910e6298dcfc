//! `fit`, whole or as an errand for another process's fit.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;

use super::cluster::{Held, Starts};
use super::convert::{Cells, Given, names, parse};
use super::model::Handle;
use super::threads;
use crate::fitting::{self, Fitting, Helpers};
use crate::search::{Executor, Journal};
use crate::{Data, FitOptions, ForMode, Init, Input, Silent};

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

impl Extras<'_> {
    fn options(&self, flags: Vec<String>) -> PyResult<FitOptions> {
        let mut options: FitOptions = parse(flags)?;
        if let Some(start) = &self.start {
            options.init = Init::Model(Box::new(start.0.clone()));
        }
        for (keyword, mode, matrix) in &self.matrices {
            let input = Input::from(matrix.as_array().to_owned());
            match keyword.as_str() {
                "fixed" => options.fixed.push(ForMode::new(mode.clone(), input)),
                "span" => options.span.push(ForMode::new(mode.clone(), input)),
                _ => options.core_pattern = Some(input),
            }
        }
        Ok(options)
    }
}

#[derive(FromPyObject)]
pub enum Anywhere<'py> {
    Here(Given<'py>),
    Held(Held),
}

/// The model; the exception that interrupted the fit, if one did; and a checkpoint to delete once
/// the model is safe.
#[pyfunction]
pub fn fit(
    data: Anywhere<'_>,
    flags: Vec<String>,
    extras: Extras<'_>,
    output: Option<PathBuf>,
    starts: Option<Starts>,
    show: &Bound<'_, PyAny>,
) -> PyResult<(Handle, Option<Py<PyBaseException>>, Option<PathBuf>)> {
    let (options, names) = (extras.options(flags)?, names(extras.names.as_deref())?);
    let (path, weighted_chunks) = match &data {
        Anywhere::Here(data) => (data.path(), false),
        Anywhere::Held(held) => (None, held.weighted),
    };
    let fitting = Fitting::new(&options, output.as_deref(), path.as_slice())?;
    let executor = starts.as_ref().map(|starts| starts as &dyn Executor);
    let sharers = starts.as_ref().map_or(1, |starts| starts.sharers);
    let run = |dense: Data<'_>| {
        let dense = names.into_iter().try_fold(dense, Data::with_names)?;
        threads::watch(show, |monitor| {
            fitting.run(dense, Helpers { monitor, executor, weighted_chunks, sharers })
        })
    };
    let (model, interruption) = match &data {
        Anywhere::Here(data) => data.with_weighted(show.py(), extras.weights, run),
        Anywhere::Held(held) => run(held.dense()),
    }?;
    let spent = fitting.spent_checkpoint(&model).map(PathBuf::from);
    Ok((Handle(model), interruption.map(|error| error.into_value(show.py())), spent))
}

/// Runs the starts that `errand` names, and returns the report for the fit that sent it.
#[pyfunction]
pub fn run_errand(
    py: Python<'_>,
    data: Given<'_>,
    flags: Vec<String>,
    extras: Extras<'_>,
    sharers: usize,
    errand: &[u8],
) -> PyResult<Vec<u8>> {
    let (mut options, names) = (extras.options(flags)?, names(extras.names.as_deref())?);
    // In threads of its own, since the sender may be in this process, and waiting in the pool.
    options.threads =
        options.threads.or(std::thread::available_parallelism().ok().map(usize::from));
    let journal = Journal::for_errand(errand)?;
    data.with_weighted(py, extras.weights, |dense| {
        let dense = names.into_iter().try_fold(dense, Data::with_names)?;
        let helpers = Helpers { sharers, ..Helpers::new(&Silent) };
        Ok(py.detach(|| fitting::fit(dense, &options, helpers, &journal))?)
    })?;
    Ok(journal.into_report().unwrap_or_default())
}
