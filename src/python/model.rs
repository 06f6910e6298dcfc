//! A model, as the Python class `Model` holds it.

use std::io::Cursor;
use std::path::PathBuf;

use ndarray::ArrayD;
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArray2, PyReadonlyArrayDyn, ToPyArray};
use pyo3::prelude::*;

use super::convert::{Cells, Given, json, parse};
use super::threads;
use crate::io::signed_labels;
use crate::{Model, Reduced, report};

type Reals<'py> = Bound<'py, PyArrayDyn<f64>>;
type ByMode<'py> = Vec<Option<Reals<'py>>>;

#[pyclass(frozen, module = "multiway._native")]
pub struct Handle(pub Model);

fn to_numpy<'py>(py: Python<'py>, reduced: &Reduced) -> Option<Bound<'py, PyAny>> {
    match reduced {
        Reduced::Full => None,
        Reduced::Components(factor) => Some(factor.to_pyarray(py).into_any()),
        Reduced::Partition(labels) => Some(signed_labels(labels).into_pyarray(py).into_any()),
    }
}

#[pymethods]
impl Handle {
    /// From the bytes of a model file, for pickle.
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(Model::read_from(Cursor::new(bytes), "a pickled model".as_ref())?))
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        let mut file = Cursor::new(Vec::new());
        self.0.write_to(&mut file)?;
        Ok((file.into_inner(),))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        threads::run(py, || Model::load(path).map(Self))
    }

    #[staticmethod]
    fn from_factors(
        core: PyReadonlyArrayDyn<'_, f64>,
        factors: Vec<PyReadonlyArray2<'_, f64>>,
    ) -> PyResult<Self> {
        let factors = factors.iter().map(|factor| factor.as_array().to_owned()).collect();
        Ok(Self(Model::from_factors(core.as_array().to_owned(), factors)?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        threads::run(py, || self.0.save(path))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    /// JSON: what the program prints, the names, the options, and the excluded elements.
    fn describe(&self) -> String {
        json(&(
            report::Json::new(&self.0),
            self.0.names(),
            self.0.options(),
            &self.0.preprocessing().excluded,
        ))
    }

    /// The core, and each mode's factor or labels.
    fn arrays<'py>(&self, py: Python<'py>) -> (Reals<'py>, Vec<Option<Bound<'py, PyAny>>>) {
        (
            self.0.core().to_pyarray(py),
            self.0.reduced.iter().map(|reduced| to_numpy(py, reduced)).collect(),
        )
    }

    /// Each mode's offsets, and each mode's scales.
    fn preprocessing<'py>(&self, py: Python<'py>) -> (ByMode<'py>, ByMode<'py>) {
        let (steps, modes) = (self.0.preprocessing(), 0..self.0.shape().len());
        let offsets = |mode| Some(steps.offsets.get(&mode)?.to_pyarray(py));
        let scales = |mode| Some(steps.scales.get(&mode)?.view().into_dyn().to_pyarray(py));
        modes.map(|mode| (offsets(mode), scales(mode))).unzip()
    }

    fn blanked<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArrayDyn<bool>>> {
        Some(self.0.preprocessing().blanked.as_ref()?.to_pyarray(py))
    }

    fn reconstruct<'py>(&self, py: Python<'py>) -> PyResult<Reals<'py>> {
        let cells: ArrayD<f64> = threads::run(py, || self.0.reconstruct())?;
        Ok(cells.into_pyarray(py))
    }

    fn reconstruct_at<'py>(
        &self,
        py: Python<'py>,
        coords: PyReadonlyArray2<'_, f64>,
    ) -> PyResult<Bound<'py, numpy::PyArray1<f64>>> {
        let coords = coords.as_array();
        Ok(threads::run(py, || self.0.reconstruct_at(coords))?.into_pyarray(py))
    }

    /// The scores or the clusters, the new elements' names as JSON, and any warnings.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Given<'_>,
        weights: Option<Cells<'_>>,
        flags: Vec<String>,
    ) -> PyResult<(Option<Bound<'py, PyAny>>, String, Vec<String>)> {
        let options: crate::PredictOptions = parse(flags)?;
        let place = |data: crate::Data<'_>| {
            let mode = options.mode(&self.0)?;
            let (data, warnings) = self.0.by_name(data, mode)?;
            let names = json(&data.names().and_then(|names| names.get(mode)?.elements.as_ref()));
            Ok((self.0.predict(data, &options)?, names, warnings))
        };
        let (reduced, names, warnings) =
            data.with_weighted(py, weights, |data| threads::run(py, || place(data)))?;
        Ok((to_numpy(py, &reduced), names, warnings))
    }

    /// The filled data, and JSON: what the program prints.
    fn impute<'py>(
        &self,
        py: Python<'py>,
        data: Given<'_>,
        weights: Option<Cells<'_>>,
        flags: Vec<String>,
    ) -> PyResult<(Reals<'py>, String)> {
        let options = parse(flags)?;
        let imputation = data.with_weighted(py, weights, |data| {
            threads::run(py, || self.0.impute(data, &options))
        })?;
        let counts = json(&imputation);
        Ok((imputation.data.into_pyarray(py), counts))
    }
}
