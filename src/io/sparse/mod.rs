//! Sparse arrays in text files, which may be compressed by gzip.

mod coordinates;
mod layout;
mod matrix_market;
mod table;
mod tns;
mod values;
mod writer;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
pub use writer::{is_table, separator, write_named};

use crate::{Error, Result, Sparse, TableOptions};

const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Tns,
    MatrixMarket,
    Table,
}

fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}

impl Format {
    /// The format that a file's name stands for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = if is_gzipped(path) { Path::new(path.file_stem()?) } else { path };
        match &*name.extension()?.to_str()?.to_lowercase() {
            "tns" => Some(Self::Tns),
            "mtx" | "mm" => Some(Self::MatrixMarket),
            "csv" | "tsv" | "tab" | "txt" | "dat" | "edges" => Some(Self::Table),
            _ => None,
        }
    }
}

/// Why a file could not be read, before its name is added.
enum Fault {
    Reading(io::Error),
    Content(String),
    Other(Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            InvalidData | InvalidInput | UnexpectedEof => {
                Self::Content(format!("it is damaged or cut off ({error}); copy it again"))
            }
            _ => Self::Reading(error),
        }
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Content(problem)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if let Error::Input(problem) = error { Self::Content(problem) } else { Self::Other(error) }
    }
}

/// The start of some text, for a message.
fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(text.trim_ascii()).chars().take(60).collect::<String>())
}

impl Sparse {
    /// Reads a `.tns` file, a Matrix Market file (`.mtx`) or a table of links (`.csv`, `.tsv`,
    /// `.txt`), any of which may end in `.gz`.
    pub fn read(path: impl AsRef<Path>, options: &TableOptions) -> Result<Self> {
        let path = path.as_ref();
        let read = || -> Result<Self, Fault> {
            let file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
            let format = Format::of(path).ok_or_else(|| {
                "its format is not known; end its name in .tns, .mtx, .csv or .tsv".to_string()
            })?;
            if format != Format::Table && *options != TableOptions::default() {
                return Err(not_a_table(path).into());
            }
            let bytes: Box<dyn io::Read> =
                if is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let text: &mut dyn BufRead = &mut BufReader::with_capacity(BUFFER_BYTES, text);
            match format {
                Format::Tns => tns::read(text),
                Format::MatrixMarket => matrix_market::read(text),
                Format::Table => table::read(text, options),
            }
        };
        read().map_err(|fault| match fault {
            Fault::Reading(error) => Error::reading(path)(error),
            Fault::Content(problem) => Error::Format { path: path.into(), problem },
            Fault::Other(error) => error,
        })
    }
}

pub fn not_a_table(path: &Path) -> Error {
    Error::Usage(format!(
        "{} is no table; leave out --columns --ignore --value --header and --decimal",
        path.display()
    ))
}
