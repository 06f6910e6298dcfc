//! `multiway fit`.

use std::path::PathBuf;

use clap::Args;

use super::progress::Terminal;
use super::{Output, tell};
use crate::commands::on_threads;
use crate::data::describe_shape;
use crate::fitting::{Fitting, Helpers};
use crate::io::DataFile;
use crate::report;
use crate::report::text::{row, table};
use crate::{Error, FitOptions, Result, TableOptions};

pub const EXAMPLES: &str = "Examples:
  multiway fit eem.npy --model cp --rank 3 -o eem.npz
  multiway fit eem.npy --model cp --rank 3 --nonnegative --axis 1=250:450 --axis 2=240:300 --scatter
  multiway fit panel.npy --modes partition:4,components:2,full --center 0 --json
  multiway fit links.csv --model tophits --rank 20 --log -o links.npz";

#[derive(Args)]
pub struct Arguments {
    /// An array of 2 to 8 modes: .npy, sparse as .tns or .mtx, or a table of links as .csv or .tsv
    data: PathBuf,

    /// Write the model to this .npz file
    #[arg(long, short, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: FitOptions,

    #[command(flatten)]
    table: TableOptions,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let Arguments { data, output: target, options, table: columns } = arguments;
    let monitor = Terminal::new(output.quiet);
    let fitting = Fitting::new(options, target.as_deref(), &[data])?;
    let file = on_threads(options.threads, || DataFile::open(data, columns))?;
    let model = fitting.run(file.data()?, Helpers::new(&monitor)).map_err(|error| match error {
        Error::InfiniteCell { .. } => {
            Error::Format { path: data.clone(), problem: error.to_string() }
        }
        other => other,
    })?;
    drop(monitor);

    let saved =
        target.iter().try_for_each(|target| model.save(target)).map(|()| fitting.finish(&model));
    model.summary().warnings.iter().for_each(|warning| tell("warning", warning));
    // Even if the file could not be written, the result is not lost.
    let target = target.as_deref().filter(|_| saved.is_ok());
    let text = || {
        let mut rows =
            vec![row!["Data", format!("{}, {}", data.display(), describe_shape(model.shape()))]];
        rows.extend(report::model_rows(&model));
        rows.extend(target.map(|target| row!["Saved", target.display()]));
        table(&rows, 2)
    };
    output.print(&report::Json::new(&model), text).and(saved)
}
