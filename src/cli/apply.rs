//! `multiway predict` and `multiway impute`, which apply a model file to data.

use std::path::PathBuf;

use clap::Args;
use ndarray::Axis;
use serde_json::json;

use super::{Output, tell};
use crate::data::{ModeNames, describe_shape};
use crate::io::{DataFile, check_output, is_table, signed_labels, write_named, write_npy};
use crate::report::text::{counted, number, row, table};
use crate::{Error, ImputeOptions, Input, Model, PredictOptions, Reduced, Result, TableOptions};

#[derive(Args)]
struct Inputs {
    /// A model file from `multiway fit -o`
    model: PathBuf,

    /// A file of data like the fitted one, but for the size of one mode
    data: PathBuf,

    #[command(flatten)]
    table: TableOptions,
}

impl Inputs {
    fn open(
        &self,
        target: Option<&PathBuf>,
        options: &PredictOptions,
    ) -> Result<(Model, DataFile)> {
        let opened = (Model::load(&self.model)?, DataFile::open(&self.data, &self.table)?);
        let weights = options.weights.iter().filter_map(Input::path);
        let inputs: Vec<_> = weights.chain([self.model.as_path(), &self.data]).collect();
        target.map_or(Ok(()), |target| check_output(target, &inputs)).and(Ok(opened))
    }
}

#[derive(Args)]
pub struct Predict {
    /// Write the scores or the clusters to this .npy, .csv or .tsv file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: PredictOptions,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Args)]
pub struct Impute {
    /// Write the filled data to this .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: ImputeOptions,

    #[command(flatten)]
    inputs: Inputs,
}

pub fn predict(
    Predict { inputs, output: target, options }: &Predict,
    output: Output,
) -> Result<()> {
    let (model, data) = inputs.open(target.as_ref(), options)?;
    let mode = options.mode(&model)?;
    let (data, warnings) = model.by_name(data.data()?, mode)?;
    warnings.iter().for_each(|warning| tell("warning", warning));
    let own_names = data.names().and_then(|names| names.get(mode).cloned()).unwrap_or_default();
    let names = &own_names.elements;
    let name = |element: usize| {
        names.as_ref().map_or(String::new(), |names| ModeNames::text(&names[element]) + "\t")
    };
    let placed = model.predict(data, options)?;
    let (labels, scores) = (placed.labels().map(signed_labels), placed.factor());
    if let Some(target) = target.as_ref().filter(|target| is_table(target)) {
        let clusters = labels.as_ref().map(|own| own.mapv(|k| k as f64).insert_axis(Axis(1)));
        let matrix = clusters.as_ref().or(scores).expect("a mode has scores or clusters");
        let heading =
            |r| if scores.is_some() { format!("component_{r}") } else { "cluster".into() };
        let header = [own_names.heading(mode)].into_iter().chain((0..matrix.ncols()).map(heading));
        write_named(target, header, |element| own_names.element(element), matrix.view())?;
    } else if let Some(target) = target {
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
        "names": names,
        "labels": labels.as_ref().map(|labels| labels.to_vec()),
        "scores": scores.map(|_| rows().map(|row| row.to_vec()).collect::<Vec<_>>()),
    });
    output.print(&json, || match (target, &placed) {
        (Some(target), _) => table(&[row!["Saved", target.display()]], 2),
        (_, Reduced::Partition(_)) => labels
            .iter()
            .flatten()
            .enumerate()
            .map(|(i, label)| format!("{}{label}\n", name(i)))
            .collect(),
        _ => {
            let line = |row: ndarray::ArrayView1<'_, f64>| {
                row.iter().map(|&score| number(score, 7)).collect::<Vec<_>>().join("\t")
            };
            rows().enumerate().map(|(i, row)| name(i) + &line(row) + "\n").collect()
        }
    })
}

pub fn impute(Impute { inputs, output: target, options }: &Impute, output: Output) -> Result<()> {
    if target.as_deref().is_some_and(is_table) {
        return Err(Error::Usage("the filled data are an array; name a .npy file with -o".into()));
    }
    let (model, data) = inputs.open(target.as_ref(), &options.elements)?;
    let imputation = model.impute(data.data()?, options)?;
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
