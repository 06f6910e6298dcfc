//! A fitted model, and what is known about its fit.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayD, ArrayView2, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::rebuild::{Cellwise, rebuild};
use super::{Core, Entry, Mode, Spec, state};
use crate::backend::{Device, Precision};
use crate::data::{Element, ModeNames, Preprocessing, Unlisted, check_indices};
use crate::{Error, Result, linalg};

/// The label of an element that is in no cluster. Files and Python have −1 for it.
pub const UNASSIGNED: u32 = u32::MAX;

/// What a model says about the elements of one mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reduced {
    /// Nothing: the mode is not reduced.
    Full,
    /// Their scores or memberships, as elements × components. NaN for an unobserved element.
    Components(Array2<f64>),
    /// Their clusters, counted from 0, or [`UNASSIGNED`].
    Partition(Vec<u32>),
}

impl Reduced {
    /// The scores, for a `components` mode.
    pub fn factor(&self) -> Option<&Array2<f64>> {
        if let Self::Components(factor) = self { Some(factor) } else { None }
    }

    /// The clusters, for a `partition` mode.
    pub fn labels(&self) -> Option<&[u32]> {
        if let Self::Partition(labels) = self { Some(labels) } else { None }
    }

    /// Gives a factor orthonormal columns with the same span.
    pub(super) fn orthonormalise(&mut self) {
        if let Self::Components(factor) = self {
            *factor = linalg::orthonormal_basis(factor.view(), factor.ncols());
        }
    }

    /// The mode's matrix A, with `columns` columns.
    pub(crate) fn matrix(&self, columns: usize) -> Array2<f64> {
        match self {
            Self::Full => Array2::eye(columns),
            Self::Components(factor) => factor.clone(),
            Self::Partition(labels) => Array2::from_shape_fn((labels.len(), columns), |(i, k)| {
                f64::from(labels[i] as usize == k)
            }),
        }
    }
}

/// What the winning start had to mend on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repairs {
    /// Times that a cluster lost all its elements and was given one.
    pub reseeded_clusters: usize,
    /// Updates whose Gram matrix was singular, and was inverted only where it is not.
    pub regularised_solves: usize,
}

/// How well a model fits, and how it was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The weighted sum of squared residuals over the observed cells of the preprocessed data,
    /// computed in f64.
    #[serde(deserialize_with = "unknown_as_nan")]
    pub loss: f64,
    /// 1 − loss / the sum of squares.
    #[serde(deserialize_with = "unknown_as_nan")]
    pub explained: f64,
    /// 1 − loss / the sum of squares about the mean across the clustered modes, or about the
    /// grand mean if there are none.
    #[serde(deserialize_with = "unknown_as_nan")]
    pub explained_centered: f64,
    /// What was minimised: the loss plus any penalties, or the criterion of factorial k-means.
    #[serde(deserialize_with = "unknown_as_nan")]
    pub objective: f64,
    /// That of the preprocessed data, over the observed cells.
    pub root_mean_square: f64,
    /// The cells that were NaN, blanked, of weight 0, or unlisted and missing; up to 2⁶⁴ − 1.
    pub missing_cells: usize,
    /// For each mode that has any, the elements without an observed cell. They have no scores.
    pub unobserved: BTreeMap<usize, Vec<usize>>,
    /// The cells that a sparse array or a table lists.
    pub entries: Option<usize>,
    /// How many more were at the same places, and were added to them.
    pub repeated_entries: usize,
    /// What its other cells were taken for.
    pub unlisted: Option<Unlisted>,
    /// How many they are, which may pass 2⁶⁴.
    pub unlisted_cells: f64,
    /// That of the observed cells, if they had weights.
    pub mean_weight: Option<f64>,
    /// The sweeps of the winning start, those of its cluster swaps included.
    pub iterations: usize,
    /// How many of them finished an f32 search in f64.
    pub finishing_iterations: usize,
    /// Whether the winning start settled before its sweeps ran out.
    pub converged: bool,
    /// Whether the search was cancelled.
    pub interrupted: bool,
    /// The final objective of each start.
    pub start_losses: Vec<f64>,
    /// How many starts came within 10⁻⁶ of the best.
    pub starts_at_best: usize,
    /// Where the search ran.
    pub device: Device,
    /// The adapter, or the instruction set and the threads.
    pub device_name: String,
    /// Why `auto` chose that device.
    pub device_reason: Option<String>,
    /// The precision of the search.
    pub precision: Precision,
    /// The most bytes of a GPU's memory that the search held at once.
    pub device_peak_bytes: Option<usize>,
    /// The share of the array that came from the disk, or crossed to a GPU, in every pass.
    pub streamed: f64,
    /// Whether the fit went on from a checkpoint.
    pub resumed: bool,
    /// The time of the whole fit, or of its part since the checkpoint.
    pub seconds: f64,
    /// What the winning start had to mend.
    pub repairs: Repairs,
    /// What the user should know before trusting the model.
    pub warnings: Vec<String>,
}

/// JSON writes NaN as null.
fn unknown_as_nan<'de, D: serde::Deserializer<'de>>(json: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or(f64::NAN))
}

/// A fitted model in canonical form, so that equal fits compare equal.
///
/// As far as the constraints allow, components have unit length and are sorted by size, which the
/// core carries. With a free core they are orthogonal, and clusters are numbered by their first
/// element.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) spec: Spec,
    pub(crate) shape: Vec<usize>,
    pub(crate) reduced: Vec<Reduced>,
    pub(crate) core: ArrayD<f64>,
    pub(crate) names: Option<Vec<ModeNames>>,
    pub(crate) preprocessing: Preprocessing,
    pub(crate) options: serde_json::Value,
    pub(crate) summary: Summary,
}

impl Model {
    /// A model with these `factors` as they are, to start a fit from, to apply or to save. A
    /// `core` of one mode is diagonal. Its fit is unknown, so the summary's figures are NaN.
    pub fn from_factors(core: ArrayD<f64>, factors: Vec<Array2<f64>>) -> Result<Self> {
        let shape: Vec<usize> = factors.iter().map(|factor| factor.nrows()).collect();
        let entries: Vec<Entry> =
            factors.iter().map(|factor| Mode::Components(factor.ncols()).into()).collect();
        let spec = Spec::new(&entries, if core.ndim() == 1 { Core::Diagonal } else { Core::Free })?;
        spec.check(&shape)?;
        let finite = factors.iter().flatten().chain(&core).all(|cell| cell.is_finite());
        if core.shape() != spec.core_shape(&shape) || !finite {
            return Err(Error::Input(
                "the core and the factors must be finite, and agree in their ranks".into(),
            ));
        }
        let [loss, explained, explained_centered, objective] = [f64::NAN; 4];
        Ok(Self {
            spec,
            shape,
            reduced: factors.into_iter().map(Reduced::Components).collect(),
            core,
            names: None,
            preprocessing: Preprocessing::default(),
            options: serde_json::Value::Null,
            summary: Summary {
                loss,
                explained,
                explained_centered,
                objective,
                ..Summary::default()
            },
        })
    }

    /// This model with names for each mode, which its file keeps.
    pub fn with_names(self, names: Vec<ModeNames>) -> Result<Self> {
        ModeNames::check(&names, &self.shape).and(Ok(Self { names: Some(names), ..self }))
    }

    /// The names of each mode, if the data had any.
    pub fn names(&self) -> Option<&[ModeNames]> {
        self.names.as_deref()
    }

    /// The modes and the kind of core.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The shape of the data.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The scores of a `components` mode or the memberships of an `overlap` one, as elements × rank.
    pub fn factor(&self, mode: usize) -> Option<&Array2<f64>> {
        self.reduced.get(mode)?.factor()
    }

    /// The clusters of the elements of a `partition` mode.
    pub fn labels(&self, mode: usize) -> Option<&[u32]> {
        self.reduced.get(mode)?.labels()
    }

    /// The number of elements in each cluster of a `partition` or an `overlap` mode.
    pub fn cluster_sizes(&self, mode: usize) -> Option<Vec<usize>> {
        if self.spec.constraints.get(mode)?.overlap {
            let columns = self.factor(mode)?.columns().into_iter();
            return Some(
                columns.map(|column| column.iter().filter(|&&cell| cell == 1.0).count()).collect(),
            );
        }
        Some(state::count(self.labels(mode)?, self.spec.modes[mode].rank()?))
    }

    /// The core. A diagonal one is the vector of its diagonal.
    pub fn core(&self) -> &ArrayD<f64> {
        &self.core
    }

    /// The cleaning, centring and scaling that the factors and the core apply after.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.preprocessing
    }

    /// The options that made the model, as the model file records them.
    pub fn options(&self) -> &serde_json::Value {
        &self.options
    }

    /// The fit, and how it was found.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The model's value of every cell, in the data's own units. It is NaN where no observed cell
    /// bears on it.
    pub fn reconstruct(&self) -> Result<ArrayD<f64>> {
        let mut cells = rebuild(&self.spec, &self.shape, &self.reduced, &self.core)?;
        self.preprocessing.undo(&mut cells);
        for (&mode, elements) in &self.summary.unobserved {
            elements.iter().for_each(|&i| cells.index_axis_mut(Axis(mode), i).fill(f64::NAN));
        }
        Ok(cells)
    }

    /// As [`reconstruct`](Self::reconstruct), for the cells at `coords` only: entries × modes.
    pub fn reconstruct_at<I: Element>(&self, coords: ArrayView2<'_, I>) -> Result<Vec<f64>> {
        check_indices(&Vec::from_iter(coords.columns()), &self.shape)?;
        let model = Cellwise::new(self.spec.is_diagonal(), &self.reduced, &self.core);
        let cell = |index: &mut Vec<u32>, entry: usize| {
            index.clear();
            index.extend(coords.row(entry).iter().map(|own| own.to_f64() as u32));
            let mut unobserved = self.summary.unobserved.iter();
            match unobserved
                .any(|(&mode, list)| list.binary_search(&(index[mode] as usize)).is_ok())
            {
                true => f64::NAN,
                false => self.preprocessing.undo_at(index, model.at(index)),
            }
        };
        Ok((0..coords.nrows())
            .into_par_iter()
            .with_min_len(1024)
            .map_init(Vec::new, cell)
            .collect())
    }
}
