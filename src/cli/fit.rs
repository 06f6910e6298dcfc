//! `multiway fit`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::progress::Terminal;
use super::text::{counted, list, number, row, table};
use super::{Output, tell};
use crate::data::describe_shape;
use crate::io::check_output;
use crate::{Core, Error, FitOptions, Model, NpyFile, Result, Spec, Summary};

pub const EXAMPLES: &str = "Examples:
  multiway fit eem.npy --model cp --rank 3 -o eem.npz
  multiway fit panel.npy --modes partition:4,components:2,full --center 0 --json";

#[derive(Args)]
pub struct Arguments {
    /// A .npy file with 2 to 8 modes
    data: PathBuf,

    /// Write the model to this .npz file
    #[arg(long, short, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: FitOptions,
}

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

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let Arguments { data, output: target, options } = arguments;
    let monitor = Terminal::new(output.quiet);
    let file = NpyFile::open(data)?;
    target.iter().try_for_each(|target| check_output(target, &[data]))?;
    let model = crate::fit_with(file.array()?, options, &monitor).map_err(|error| match error {
        Error::NonFiniteCell { .. } => {
            Error::Format { path: data.clone(), problem: error.to_string() }
        }
        other => other,
    })?;
    drop(monitor);

    let saved = target.iter().try_for_each(|target| model.save(target));
    model.summary().warnings.iter().for_each(|warning| tell("warning", warning));
    // Even if the file could not be written, the result is not lost.
    let target = target.as_deref().filter(|_| saved.is_ok());
    output.print(&Json::new(&model), || describe(&model, data, target)).and(saved)
}

fn describe(model: &Model, data: &Path, target: Option<&Path>) -> String {
    let (summary, shape) = (model.summary(), model.shape());
    let mut rows = vec![
        row!["Data", format!("{}, {}", data.display(), describe_shape(shape))],
        row!["Model", model.spec()],
    ];
    for &mode in model.preprocessing().offsets.keys() {
        rows.push(row![
            "Centred",
            format!("across the {} of mode {mode}", counted(shape[mode], "element"))
        ]);
    }
    for &mode in model.preprocessing().scales.keys() {
        rows.push(row![
            "Scaled",
            format!(
                "each of the {} of mode {mode} to a root mean square of 1",
                counted(shape[mode], "element")
            )
        ]);
    }
    rows.extend(fit_rows(model));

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
    rows.extend(target.map(|target| row!["Saved", target.display()]));
    table(&rows, 2)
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
    if model.spec().core == Core::Diagonal {
        rows.push(row!["Weights", list(model.core().iter().map(|&weight| number(weight, 4)))]);
    }
    for (mode, sizes) in clusters {
        rows.push(row![
            format!("Mode {mode}"),
            format!("clusters of {}", list(sizes.iter().map(usize::to_string)))
        ]);
    }
    rows
}
