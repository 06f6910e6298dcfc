//! A model in a few lines.

use std::fmt;

use serde::Serialize;

use super::text::{counted, list, number, row, table};
use crate::data::describe_shape;
use crate::{Core, Device, Model, Multipliers, Scheme, Spec, Summary, Unlisted, Weighting};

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
    if let Some((entries, unlisted)) = summary.entries.zip(summary.unlisted) {
        let repeats = match summary.repeated_entries {
            0 => String::new(),
            count => format!(", with {} added in", counted(count, "repeat")),
        };
        let rest = match summary.unlisted_cells {
            0.0 => String::new(),
            cells => format!(
                "; the other {} are {unlisted}",
                number(cells, if cells < 1e10 { 1 } else { 4 })
            ),
        };
        rows.push(row!["Listed", format!("{}{repeats}{rest}", counted(entries, "cell"))]);
    }
    for (&mode, elements) in &model.preprocessing().excluded {
        let numbers = list(elements.iter().map(usize::to_string));
        let count = counted(elements.len(), "element");
        rows.push(row![
            "Excluded",
            format!("{count} of mode {}, numbered {numbers}", mode_label(model, mode))
        ]);
    }
    let Weighting { log, multipliers } = &model.preprocessing().weighting;
    rows.extend(log.then(|| row!["Weighted", "each value x as ln(1 + x)"]));
    for Multipliers { mode, scheme, .. } in multipliers {
        let how = if *scheme == Scheme::Idf {
            "by its inverse document frequency"
        } else {
            "to unit length"
        };
        rows.push(row![
            "Weighted",
            format!("each element of mode {} {how}", mode_label(model, *mode))
        ]);
    }
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    if let Some(blanked) = &model.preprocessing().blanked {
        let share = blanked.iter().filter(|&&blank| blank).count() as f64 / blanked.len() as f64;
        rows.push(row![
            "Blanked",
            format!("the scatter bands: {}% of the cells", number(100.0 * share, 3))
        ]);
    }
    // Unlisted cells are counted above.
    let unlisted = summary.unlisted == Some(Unlisted::Missing)
        && summary.missing_cells as f64 <= summary.unlisted_cells;
    if summary.missing_cells > 0 && !unlisted {
        let share = number(100.0 * summary.missing_cells as f64 / cells, 3);
        rows.push(row![
            "Missing",
            format!("{} ({share}%)", counted(summary.missing_cells, "cell"))
        ]);
    }
    rows.extend(
        summary
            .mean_weight
            .map(|mean| row!["Weighted", format!("each cell, by {} on average", number(mean, 3))]),
    );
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
    if summary.streamed > 0.0 {
        let way =
            if summary.device == Device::Gpu { "crossed to the GPU" } else { "was read from disk" };
        rows.push(row![
            "Streamed",
            format!("{}% of the array {way} in every pass", number(100.0 * summary.streamed, 3))
        ]);
    }
    let since = if summary.resumed { " since the checkpoint" } else { "" };
    rows.push(row!["Time", format!("{} s{since}", number(summary.seconds, 3))]);
    rows
}

/// How well the model fits, and the sizes of its components and clusters.
pub fn fit_rows(model: &Model) -> Vec<Vec<String>> {
    let summary = model.summary();
    let clusters: Vec<_> = (0..model.shape().len())
        .filter_map(|mode| Some((mode, model.cluster_sizes(mode)?)))
        .collect();
    let (plain, centered) = (100.0 * summary.explained, 100.0 * summary.explained_centered);
    let explained = if !model.spec().modes.iter().any(|mode| mode.is_partition()) {
        format!("{plain:.4}% of the sum of squares")
    } else {
        format!(
            "{centered:.4}% of the variation about the mean ({plain:.4}% of the sum of squares)"
        )
    };
    let mut rows = vec![row!["Explained", explained], row!["Loss", number(summary.loss, 7)]];
    if summary.objective != summary.loss {
        rows.push(row!["Objective", number(summary.objective, 7)]);
    }
    if summary.loss.is_nan() {
        rows = vec![row!["Fit", "unknown: the model was made from its factors"]];
    }
    if model.spec().core == Core::Diagonal {
        rows.push(row!["Weights", list(model.core().iter().map(|&weight| number(weight, 4)))]);
    }
    for (mode, sizes) in clusters {
        let kind = if model.factor(mode).is_some() { "overlapping clusters" } else { "clusters" };
        let outside =
            model.labels(mode).map_or(0, |labels| labels.len() - sizes.iter().sum::<usize>());
        let rest = if outside > 0 { format!(", and {outside} in none") } else { String::new() };
        rows.push(row![
            format!("Mode {}", mode_label(model, mode)),
            format!("{kind} of {}{rest}", list(sizes.iter().map(usize::to_string)))
        ]);
    }
    rows
}
