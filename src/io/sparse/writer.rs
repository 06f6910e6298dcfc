//! Writes tables that a spreadsheet opens safely, and that read back as they were.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use ndarray::ArrayView2;

use super::{Format, is_gzipped};
use crate::data::ModeNames;
use crate::io::atomic;
use crate::{Error, Result, Sparse, Unlisted};

/// Whether a spreadsheet would run this text as a formula, or it looks like one that is guarded.
fn needs_guard(text: &[u8]) -> bool {
    let bare = &text[text.iter().take_while(|&&byte| byte == b'\'').count()..];
    matches!(bare, [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', ..])
        && fast_float2::parse::<f64, _>(bare).is_err()
}

/// A name without the apostrophe that kept it text.
pub fn unguarded(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"'").filter(|rest| needs_guard(rest)).unwrap_or(name)
}

/// The heading of a column of values, which says what the cells mean that have no row.
pub fn value_heading(unlisted: Unlisted) -> String {
    format!("value (else {unlisted})")
}

/// Is given each row's names and numbers.
type Rows<'a> = &'a mut dyn FnMut(&[&str], &[f64]) -> io::Result<()>;

/// The separator that a file's name stands for.
pub fn separator(path: &Path) -> Result<u8> {
    let is_tsv = path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".tsv");
    match Format::of(path) {
        Some(Format::Table) => Ok(if is_tsv { b'\t' } else { b',' }),
        Some(Format::Tns) => Ok(b' '),
        _ => Err(Error::Usage(format!(
            "{} has no ending that can be written; use .csv or .tsv",
            path.display()
        ))),
    }
}

/// Writes the rows that `content` gives.
fn write_rows(path: &Path, content: impl FnOnce(Rows<'_>) -> io::Result<()>) -> Result<()> {
    let separator = separator(path)?;
    let write = |file: &mut dyn Write| {
        let mut builder = csv::WriterBuilder::new();
        let mut table = builder.delimiter(separator).flexible(true).from_writer(file);
        let mut text = String::new();
        content(&mut |names, numbers| {
            for &name in names {
                match needs_guard(name.as_bytes()) {
                    true => table.write_field(format!("'{name}"))?,
                    false => table.write_field(name)?,
                }
            }
            for number in numbers {
                text.clear();
                _ = write!(text, "{number:?}");
                table.write_field(text.trim_end_matches(".0"))?;
            }
            Ok(table.write_record(None::<&[u8]>)?)
        })?;
        table.flush()
    };
    atomic::write(path, |file| {
        if !is_gzipped(path) {
            return write(file);
        }
        let mut compressed = GzEncoder::new(file, Compression::fast());
        write(&mut compressed).and_then(|()| compressed.try_finish())
    })
}

/// Whether a file's name stands for a table.
pub fn is_table(path: &Path) -> bool {
    Format::of(path) == Some(Format::Table)
}

/// Writes a table with this `header`, and a name before each row of the `matrix`.
pub fn write_named(
    path: &Path,
    header: impl IntoIterator<Item = String>,
    name: impl Fn(usize) -> String,
    matrix: ArrayView2<'_, f64>,
) -> Result<()> {
    let header = Vec::from_iter(header);
    write_rows(path, |row| {
        row(&Vec::from_iter(header.iter().map(String::as_str)), &[])?;
        (0..matrix.nrows()).try_for_each(|i| row(&[&name(i)], &matrix.row(i).to_vec()))
    })
}

impl Sparse {
    /// Writes a table of links with their names (`.csv`, `.tsv`), or a `.tns` file that declares
    /// the shape and counts from 1. The name may end in `.gz`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, shape) = (path.as_ref(), self.shape());
        let is_tns = Format::of(path) == Some(Format::Tns);
        if is_tns && self.is_declared_missing() {
            let problem = "in a .tns file the missing cells would be zeros";
            return Err(Error::Usage(format!("{problem}; save to .csv or .tsv")));
        }
        let names = ModeNames::or_none(self.names().filter(|_| !is_tns), shape.len());
        let texts = |(names, &size): (&ModeNames, &usize)| {
            Vec::from_iter((0..size).map(|element| names.element(element + usize::from(is_tns))))
        };
        let texts: Vec<_> = names.iter().zip(shape).map(texts).collect();
        write_rows(path, |row| {
            if is_tns {
                row(&["sptensor"], &[])?;
                for counts in [&[shape.len()], shape, &[self.entries()]] {
                    row(&[], &Vec::from_iter(counts.iter().map(|&count| count as f64)))?;
                }
            } else {
                let modes = Vec::from_iter((0..shape.len()).map(|mode| names[mode].heading(mode)));
                let value = self.unlisted().map_or("value".into(), value_heading);
                row(&Vec::from_iter(modes.iter().chain([&value]).map(String::as_str)), &[])?;
            }
            let (mut outcome, mut own) = (Ok(()), Vec::new());
            self.visit(|index, value| {
                own.clear();
                own.extend(texts.iter().zip(index).map(|(texts, &i)| &*texts[i as usize]));
                if outcome.is_ok() {
                    outcome = row(&own, &[value]);
                }
            });
            outcome
        })
    }
}
