//! A model in a few lines.

use std::fmt;

use serde::Serialize;

use super::text::{counted, list, number, row, table};
use crate::data::describe_shape;
use crate::{Core, Model, Spec, Summary};

/// What `--json` prints for a model.
#[derive(Serialize)]
pub struct Json<'a> {
    shape: &'a [usize],
    spec: &'a Spec,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl<'a> Json<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { shape: model.shape(), spec: model.spec(), summary: model.summary() }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![row!["Data", describe_shape(self.shape())]];
        rows.extend(model_rows(self));
        rows.extend(self.summary().warnings.iter().map(|warning| row!["Warning", warning]));
        formatter.write_str(table(&rows, 2).trim_end())
    }
}

/// `mode 1`, or `mode 1 (emission)`.
fn mode_label(model: &Model, mode: usize) -> String {
    let name = model.names().and_then(|names| names[mode].name.as_ref());
    format!("{mode}{}", name.map_or(String::new(), |name| format!(" ({name})")))
}

/// The model, its preprocessing, its fit, and the search that found it.
pub fn model_rows(model: &Model) -> Vec<Vec<String>> {
    let (summary, shape) = (model.summary(), model.shape());
    let mut rows = vec![row!["Model", model.spec()]];
    for &mode in model.preprocessing().offsets.keys() {
        rows.push(row![
            "Centred",
            format!(
                "across the {} of mode {}",
                counted(shape[mode], "element"),
                mode_label(model, mode)
            )
        ]);
    }
    for &mode in model.preprocessing().scales.keys() {
        rows.push(row![
            "Scaled",
            format!(
                "each of the {} of mode {} to a root mean square of 1",
                counted(shape[mode], "element"),
                mode_label(model, mode)
            )
        ]);
    }
    rows.extend(fit_rows(model));
    if summary.start_losses.is_empty() {
        return rows;
    }

    let ending = if summary.converged { "converged" } else { "had not converged" };
    let (starts, sweeps) =
        (counted(summary.start_losses.len(), "start"), counted(summary.iterations, "sweep"));
    rows.push(row![
        "Search",
        format!(
            "{} of {starts} reached this loss; the best {ending} after {sweeps}",
            summary.starts_at_best
        )
    ]);
    let finish = if summary.finishing_iterations > 0 { ", finished in f64" } else { "" };
    let reason = summary
        .device_reason
        .as_ref()
        .map_or(String::new(), |reason| format!("; chosen because {reason}"));
    rows.push(row![
        "Device",
        format!(
            "{} ({}) in {}{finish}{reason}",
            summary.device, summary.device_name, summary.precision
        )
    ]);
    rows.push(row!["Time", format!("{} s", number(summary.seconds, 3))]);
    rows
}

/// How well the model fits, and the sizes of its components and clusters.
pub fn fit_rows(model: &Model) -> Vec<Vec<String>> {
    let summary = model.summary();
    let clusters: Vec<_> = (0..model.shape().len())
        .filter_map(|mode| Some((mode, model.cluster_sizes(mode)?)))
        .collect();
    let (plain, centered) = (100.0 * summary.explained, 100.0 * summary.explained_centered);
    let explained = if clusters.is_empty() {
        format!("{plain:.4}% of the sum of squares")
    } else {
        format!(
            "{centered:.4}% of the variation about the mean ({plain:.4}% of the sum of squares)"
        )
    };
    let mut rows = vec![row!["Explained", explained], row!["Loss", number(summary.loss, 7)]];
    if summary.loss.is_nan() {
        rows = vec![row!["Fit", "unknown: the model was made from its factors"]];
    }
    if model.spec().core == Core::Diagonal {
        rows.push(row!["Weights", list(model.core().iter().map(|&weight| number(weight, 4)))]);
    }
    for (mode, sizes) in clusters {
        rows.push(row![
            format!("Mode {}", mode_label(model, mode)),
            format!("clusters of {}", list(sizes.iter().map(usize::to_string)))
        ]);
    }
    rows
}
