//! The `multiway` program: parse, call, print.

mod apply;
mod bench;
mod devices;
mod fit;
mod links;
mod models;
mod progress;
mod simulate;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Args, Parser, Subcommand};
use serde::Serialize;

use crate::{Error, Result};

/// Clusters and components of multiway arrays: CP, Tucker, k-means, multimode partitioning and
/// their hybrids
#[derive(Parser)]
#[command(name = "multiway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Fit a model to an array
    #[command(after_help = fit::EXAMPLES)]
    Fit(Box<fit::Arguments>),
    /// Give new elements their scores or clusters in a fitted model
    Predict(apply::Predict),
    /// Fill missing cells from a fitted model
    Impute(apply::Impute),
    /// Print each component's leading names in every mode
    Topics(links::OfModel<crate::TopicsOptions>),
    /// Rank the elements that are most like some others
    Similar(links::OfModel<crate::SimilarOptions>),
    /// Export one mode's elements as features
    Fingerprints(links::Fingerprints),
    /// Build slices of similar documents from their terms or authors
    Relate(links::Relate),
    /// Weight counts of terms or links, and save them
    Weigh(links::Weigh),
    /// Make an array from a random model, and save the truth beside it
    Simulate(simulate::Arguments),
    /// List the named models
    Models,
    /// List the CPU and the GPUs, and check their kernels
    Devices(devices::Arguments),
    /// Time the kernels and whole fits beside the hardware's limits
    Bench(crate::bench::BenchOptions),
}

/// Results go to standard output; progress and warnings go to standard error.
#[derive(Clone, Copy, Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,

    /// Show no progress
    #[arg(long, short, global = true)]
    quiet: bool,
}

impl Output {
    fn print(self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(json).expect("results are plain values")
        } else {
            text()
        };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(Error::writing("the standard output".as_ref())),
        }
    }
}

fn tell(kind: &str, message: impl std::fmt::Display) {
    // With standard error closed there is nobody left to tell.
    _ = writeln!(io::stderr(), "{kind}: {message}");
}

/// Runs the program on `arguments`, the first being its name. Returns the exit status: 0, 1 for
/// a failure, or 2 for wrong usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, output } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let outcome = match command {
        Command::Fit(arguments) => fit::run(&arguments, output),
        Command::Predict(arguments) => apply::predict(&arguments, output),
        Command::Impute(arguments) => apply::impute(&arguments, output),
        Command::Topics(arguments) => links::topics(&arguments, output),
        Command::Similar(arguments) => links::similar(&arguments, output),
        Command::Fingerprints(arguments) => links::fingerprints(&arguments, output),
        Command::Relate(arguments) => links::relate(&arguments, output),
        Command::Weigh(arguments) => links::weigh(&arguments, output),
        Command::Simulate(arguments) => simulate::run(arguments, output),
        Command::Models => models::run(output),
        Command::Devices(arguments) => devices::run(&arguments, output),
        Command::Bench(options) => bench::run(&options, output),
    };
    let Err(error) = outcome else { return 0 };
    tell("error", &error);
    if matches!(error, Error::Usage(_)) { 2 } else { 1 }
}
