//! `multiway predict` and `multiway impute`, which apply a model file to data.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Output, tell};
use crate::data::describe_shape;
use crate::io::{check_output, signed_labels, write_npy};
use crate::report::text::{counted, number, row, table};
use crate::{ImputeOptions, Input, Model, NpyFile, PredictOptions, Reduced, Result};

#[derive(Args)]
struct Inputs {
    /// A model file from `multiway fit -o`
    model: PathBuf,

    /// A .npy file like the fitted one, but for the size of one mode
    data: PathBuf,
}

impl Inputs {
    fn open(&self, target: Option<&PathBuf>, options: &PredictOptions) -> Result<(Model, NpyFile)> {
        let opened = (Model::load(&self.model)?, NpyFile::open(&self.data)?);
        let weights = options.weights.iter().filter_map(Input::path);
        let inputs: Vec<_> = weights.chain([self.model.as_path(), &self.data]).collect();
        target.map_or(Ok(()), |target| check_output(target, &inputs)).and(Ok(opened))
    }
}

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    inputs: Inputs,

    /// Write the scores or the clusters to this .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: PredictOptions,
}

#[derive(Args)]
pub struct Impute {
    #[command(flatten)]
    inputs: Inputs,

    /// Write the filled data to this .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: ImputeOptions,
}

pub fn predict(
    Predict { inputs, output: target, options }: &Predict,
    output: Output,
) -> Result<()> {
    let (model, data) = inputs.open(target.as_ref(), options)?;
    let placed = model.predict(data.array()?, options)?;
    let (labels, scores) = (placed.labels().map(signed_labels), placed.factor());
    if let Some(target) = target {
        labels.iter().try_for_each(|labels| write_npy(target, labels.view().into_dyn()))?;
        scores.iter().try_for_each(|scores| write_npy(target, scores.view().into_dyn()))?;
    }
    let rows = || scores.into_iter().flat_map(|scores| scores.rows());
    if let Some(first) = rows().position(|row| row.is_any_nan()) {
        tell(
            "warning",
            format!("elements with no observed cell get no scores; the first is {first}"),
        );
    }
    let json = json!({
        "labels": labels.as_ref().map(|labels| labels.to_vec()),
        "scores": scores.map(|_| rows().map(|row| row.to_vec()).collect::<Vec<_>>()),
    });
    output.print(&json, || match (target, &placed) {
        (Some(target), _) => table(&[row!["Saved", target.display()]], 2),
        (_, Reduced::Partition(_)) => {
            labels.iter().flatten().map(|label| format!("{label}\n")).collect()
        }
        _ => {
            let line = |row: ndarray::ArrayView1<'_, f64>| {
                row.iter().map(|&score| number(score, 7)).collect::<Vec<_>>().join("\t")
            };
            rows().map(|row| line(row) + "\n").collect()
        }
    })
}

pub fn impute(Impute { inputs, output: target, options }: &Impute, output: Output) -> Result<()> {
    let (model, data) = inputs.open(target.as_ref(), &options.elements)?;
    let imputation = model.impute(data.array()?, options)?;
    match target {
        Some(target) => write_npy(target, imputation.data.view())?,
        None => tell("warning", "nothing is saved; name a file with -o"),
    }
    output.print(&imputation, || {
        let mut rows = vec![row!["Filled", counted(imputation.filled, "cell")]];
        if imputation.unfilled > 0 {
            let cells = counted(imputation.unfilled, "cell");
            rows.push(row!["Left NaN", format!("{cells} that the model can say nothing about")]);
        }
        let shape = describe_shape(imputation.data.shape());
        rows.extend(
            target.iter().map(|target| row!["Saved", format!("{}, {shape}", target.display())]),
        );
        table(&rows, 2)
    })
}
