//! A sparse array, as the Python class `Sparse` holds it, and the commands of link analysis.

use std::path::PathBuf;

use clap::ValueEnum;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{Given, json, parse};
use super::model::Handle;
use super::threads;
use crate::io::check_output;
use crate::{Element, FingerprintOptions, Links, RelateOptions, SimilarOptions, Sparse, Unlisted};

#[pyclass(frozen, module = "multiway._native")]
pub struct Entries(pub Sparse);

/// A list of indices for each mode.
#[derive(FromPyObject)]
enum Indices<'py> {
    Narrow(Vec<PyReadonlyArray1<'py, i32>>),
    Wide(Vec<PyReadonlyArray1<'py, i64>>),
    Real(Vec<PyReadonlyArray1<'py, f64>>),
}

fn build<I: Element + numpy::Element>(
    indices: &[PyReadonlyArray1<'_, I>],
    values: &PyReadonlyArray1<'_, f64>,
    shape: &[usize],
) -> PyResult<Sparse> {
    let (columns, cells) =
        (Vec::from_iter(indices.iter().map(|own| own.as_array())), values.as_array());
    threads::run(values.py(), || Sparse::from_columns(&columns, cells, shape))
}

#[pymethods]
impl Entries {
    /// `names` are JSON.
    #[new]
    fn new(
        indices: Indices<'_>,
        values: PyReadonlyArray1<'_, f64>,
        shape: Vec<usize>,
        names: Option<&str>,
        unlisted: Option<&str>,
    ) -> PyResult<Self> {
        let meaning = |text| {
            Unlisted::from_str(text, true).map_err(|_| {
                PyValueError::new_err(format!("`unlisted` must be zero or missing, not {text}"))
            })
        };
        let unlisted = unlisted.map(meaning).transpose()?;
        let sparse = match indices {
            Indices::Narrow(indices) => build(&indices, &values, &shape),
            Indices::Wide(indices) => build(&indices, &values, &shape),
            Indices::Real(indices) => build(&indices, &values, &shape),
        }?;
        let names = super::convert::names(names)?;
        Ok(Self(names.into_iter().try_fold(sparse.with_unlisted(unlisted), Sparse::with_names)?))
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf, flags: Vec<String>) -> PyResult<Self> {
        let options = parse(flags)?;
        threads::run(py, || Sparse::read(path, &options).map(Self))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        threads::run(py, || self.0.save(path))
    }

    /// JSON: the shape, the entries, the repeats, the meaning of the rest, and the modes' names.
    fn describe(&self) -> String {
        let (Self(own), modes) = (self, 0..self.0.shape().len());
        let names: Vec<_> = modes.map(|mode| own.names()?[mode].name.as_ref()).collect();
        json(&(own.shape(), own.entries(), own.repeats(), own.unlisted(), names))
    }

    /// As JSON.
    fn names(&self) -> String {
        json(&self.0.names())
    }

    fn indices<'py>(&self, py: Python<'py>, mode: usize) -> Bound<'py, PyArray1<u32>> {
        self.0.indices(mode).into_pyarray(py)
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.values())
    }

    fn dense<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, numpy::PyArrayDyn<f64>>> {
        Ok(threads::run(py, || self.0.to_ndarray())?.into_pyarray(py))
    }
}

fn links(given: Given<'_>) -> PyResult<Links> {
    match given {
        Given::File(path) => Ok(Links::File(path)),
        Given::Sparse { handle } => Ok(Links::Array(handle.0.clone())),
        Given::Cells(cells) => Ok(Links::Array(cells.dense()?.named_sparse()?)),
    }
}

/// Refuses an `output` that cannot be written, or is one of the `inputs`.
#[pyfunction]
pub fn check_target(output: PathBuf, inputs: Vec<PathBuf>) -> PyResult<()> {
    Ok(check_output(&output, &Vec::from_iter(inputs.iter().map(PathBuf::as_path)))?)
}

/// JSON, and the text.
#[pyfunction]
pub fn topics(py: Python<'_>, model: &Handle, flags: Vec<String>) -> PyResult<(String, String)> {
    let options = parse(flags)?;
    let topics = threads::run(py, || model.0.topics(&options))?;
    Ok((json(&topics), topics.to_string()))
}

/// JSON, and the text.
#[pyfunction]
pub fn similar(
    py: Python<'_>,
    model: &Handle,
    flags: Vec<String>,
    groups: Option<Given<'_>>,
) -> PyResult<(String, String)> {
    let options = SimilarOptions { groups: groups.map(links).transpose()?, ..parse(flags)? };
    let similarity = threads::run(py, || model.0.similar(&options))?;
    Ok((json(&similarity), similarity.to_string()))
}

/// The matrix, and all else as JSON.
#[pyfunction]
pub fn fingerprints<'py>(
    py: Python<'py>,
    model: &Handle,
    flags: Vec<String>,
    groups: Option<Given<'_>>,
    output: Option<PathBuf>,
) -> PyResult<(Bound<'py, PyArray2<f64>>, String)> {
    let options = FingerprintOptions { groups: groups.map(links).transpose()?, ..parse(flags)? };
    let mut prints = threads::run(py, || {
        let prints = model.0.fingerprints(&options)?;
        output.iter().try_for_each(|output| prints.save(output)).and(Ok(prints))
    })?;
    Ok((std::mem::take(&mut prints.fingerprints).into_pyarray(py), json(&prints)))
}

#[pyfunction]
pub fn relate(
    py: Python<'_>,
    tables: Vec<Given<'_>>,
    ready: Vec<Given<'_>>,
    flags: Vec<String>,
) -> PyResult<Entries> {
    let [tables, ready] =
        [tables, ready].map(|all| all.into_iter().map(links).collect::<PyResult<Vec<_>>>());
    let (tables, options) = (tables?, RelateOptions { links: ready?, ..parse(flags)? });
    threads::run(py, || crate::relate(&tables, &options).map(Entries))
}

#[pyfunction]
pub fn weigh(py: Python<'_>, data: Given<'_>, flags: Vec<String>) -> PyResult<Entries> {
    let options = parse(flags)?;
    data.with_weighted(py, None, |data| {
        threads::run(py, || crate::weigh(data, &options).map(Entries))
    })
}
