//! `multiway simulate`.

use std::path::PathBuf;

use clap::Args;

use super::Output;
use crate::data::describe_shape;
use crate::io::{Format, SimulationFiles};
use crate::report::text::{row, table};
use crate::{Result, SimulateOptions, report};

#[derive(Args)]
pub struct Arguments {
    /// Write the data to this .npy file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    /// Write the planted model to this file (by default the data's name with .truth.npz)
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,

    /// The number format of the data
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: Format,

    #[command(flatten)]
    options: SimulateOptions,
}

pub fn run(arguments: Arguments, output: Output) -> Result<()> {
    let files = SimulationFiles::new(arguments.output, arguments.truth)?;
    let simulation = crate::simulate(&arguments.options)?;
    files.write(&simulation, arguments.precision)?;
    let truth = &simulation.truth;
    output.print(&report::Json::new(truth), || {
        let mut rows = vec![
            row!["Data", format!("{}, {}", files.data.display(), describe_shape(truth.shape()))],
            row!["Truth", format!("{}, {}", files.truth.display(), truth.spec())],
        ];
        rows.extend(report::fit_rows(truth));
        table(&rows, 2)
    })
}
