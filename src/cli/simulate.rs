//! `multiway simulate`.

use std::path::PathBuf;

use clap::Args;

use super::text::{row, table};
use super::{Output, fit};
use crate::data::describe_shape;
use crate::io::{check_output, write_npy};
use crate::{Precision, Result, SimulateOptions, Simulation};

#[derive(Args)]
pub struct Arguments {
    /// Write the data to this .npy file
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    /// Write the planted model to this file (by default the data's name with .truth.npz)
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,

    /// The number format of the data; auto means f64
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: Precision,

    #[command(flatten)]
    options: SimulateOptions,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let data_path = &arguments.output;
    let truth_path =
        arguments.truth.clone().unwrap_or_else(|| data_path.with_extension("truth.npz"));
    check_output(data_path, &[])?;
    check_output(&truth_path, &[data_path])?;
    let Simulation { data, truth } = crate::simulate(&arguments.options)?;
    match arguments.precision {
        Precision::F32 => write_npy(data_path, data.mapv(|cell| cell as f32).view())?,
        _ => write_npy(data_path, data.view())?,
    }
    truth.save(&truth_path)?;
    output.print(&fit::Json::new(&truth), || {
        let mut rows = vec![
            row!["Data", format!("{}, {}", data_path.display(), describe_shape(truth.shape()))],
            row!["Truth", format!("{}, {}", truth_path.display(), truth.spec())],
        ];
        rows.extend(fit::fit_rows(&truth));
        table(&rows, 2)
    })
}
