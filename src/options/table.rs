//! How to read a table of links.

use clap::Args;
use clap::builder::BoolishValueParser;

/// What the columns of a table are, where its content does not say. A column is given by its name
/// or by its number from 0.
#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Tables")]
#[non_exhaustive]
pub struct TableOptions {
    /// Read only these columns, in this order: one for each mode, then any value
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// Leave out these columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub ignore: Vec<String>,

    /// The column of values, or none if each row counts 1 (by default the last of three or more
    /// columns, if it holds numbers)
    #[arg(long, value_name = "COLUMN")]
    pub value: Option<String>,

    /// Whether the first row names the columns
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,

    /// The values' decimal mark. The other of the two may then group thousands
    #[arg(long, value_name = ".|,", value_parser = decimal_mark)]
    pub decimal: Option<char>,
}

fn decimal_mark(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|mark| ['.', ','].contains(mark)).ok_or("give a point or a comma")
}
