//! `multiway topics`, `similar` and `fingerprints`, which read a model, and `relate` and `weigh`,
//! which make links from links.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::{Output, tell};
use crate::data::{ModeNames, describe_shape};
use crate::io::{DataFile, check_output};
use crate::report::sparse_rows;
use crate::report::text::{number, row, table};
use crate::{
    FingerprintOptions, Links, Model, RelateOptions, Result, SimilarOptions, Sparse, TableOptions,
    TopicsOptions, WeightingOptions,
};

#[derive(Args)]
pub struct OfModel<Options: Args> {
    /// A model file from `multiway fit -o`
    model: PathBuf,

    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct Fingerprints {
    /// Write them to this .csv, .tsv or .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    of: OfModel<FingerprintOptions>,
}

#[derive(Args)]
pub struct Relate {
    /// Files that link documents to features, such as terms or authors
    #[arg(required = true)]
    tables: Vec<Links>,

    /// Write the links to this .csv, .tsv or .tns file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    options: RelateOptions,
}

#[derive(Args)]
pub struct Weigh {
    /// A file of counts, as `multiway fit` takes it
    data: PathBuf,

    /// Write the weighted links to this .csv, .tsv or .tns file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    options: WeightingOptions,

    #[command(flatten)]
    table: TableOptions,
}

pub fn topics(OfModel { model, options }: &OfModel<TopicsOptions>, output: Output) -> Result<()> {
    let topics = Model::load(model)?.topics(options)?;
    output.print(&topics, || topics.to_string())
}

pub fn similar(OfModel { model, options }: &OfModel<SimilarOptions>, output: Output) -> Result<()> {
    let similarity = Model::load(model)?.similar(options)?;
    similarity.warnings.iter().for_each(|warning| tell("warning", warning));
    output.print(&similarity, || similarity.to_string())
}

pub fn fingerprints(
    Fingerprints { output: target, of }: &Fingerprints,
    output: Output,
) -> Result<()> {
    let inputs: Vec<_> =
        of.options.groups.iter().filter_map(Links::path).chain([&*of.model]).collect();
    target.iter().try_for_each(|target| check_output(target, &inputs))?;
    let prints = Model::load(&of.model)?.fingerprints(&of.options)?;
    prints.warnings.iter().for_each(|warning| tell("warning", warning));
    target.iter().try_for_each(|target| prints.save(target))?;
    output.print(&prints, || match target {
        Some(target) => {
            let shape = describe_shape(prints.fingerprints.shape());
            table(&[row!["Saved", format!("{}, {shape}", target.display())]], 2)
        }
        None => {
            let rows = prints.names.iter().zip(prints.fingerprints.rows()).map(|(name, print)| {
                let scores = print.iter().map(|&score| format!("\t{}", number(score, 7)));
                format!("{}{}\n", ModeNames::text(name), String::from_iter(scores))
            });
            rows.collect()
        }
    })
}

fn save(
    make: impl FnOnce() -> Result<Sparse>,
    target: &Path,
    inputs: &[&Path],
    output: Output,
) -> Result<()> {
    check_output(target, inputs)?;
    crate::io::separator(target)?;
    let sparse = make()?;
    sparse.save(target)?;
    output.print(&json!({ "shape": sparse.shape(), "entries": sparse.entries() }), || {
        table(&[sparse_rows(&sparse), vec![row!["Saved", target.display()]]].concat(), 2)
    })
}

pub fn relate(Relate { tables, output: target, options }: &Relate, output: Output) -> Result<()> {
    let inputs: Vec<_> = tables.iter().chain(&options.links).filter_map(Links::path).collect();
    save(|| crate::relate(tables, options), target, &inputs, output)
}

pub fn weigh(Weigh { data, output: target, options, table }: &Weigh, output: Output) -> Result<()> {
    save(|| crate::weigh(DataFile::open(data, table)?.data()?, options), target, &[data], output)
}
