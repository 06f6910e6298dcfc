//! What a table's columns are, from its first rows and the user's options.

use csv::ByteRecord;

use super::values::{is_missing, is_number};
use super::{Fault, quoted};
use crate::{Error, MAX_MODES, TableOptions};

pub struct Layout {
    /// The rows before the table, such as a title.
    pub skipped: usize,
    pub width: usize,
    /// The first row, with a cell for each column.
    pub first: ByteRecord,
    /// Whether that is a header, if the first rows tell.
    pub header: Option<bool>,
    pub modes: Vec<usize>,
    pub value: Option<usize>,
}

/// The cells up to the last that is not empty.
pub fn extent(row: &ByteRecord) -> usize {
    (0..row.len()).rfind(|&column| !row[column].is_empty()).map_or(0, |last| last + 1)
}

/// Whether a line or its first cell is one. A name such as `#rust` is not.
pub fn is_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_end(), [b'#' | b'%'] | [b'#' | b'%', b' ' | b'#' | b'%', ..])
}

impl Layout {
    /// `rows` are not empty.
    pub fn new(rows: &[ByteRecord], options: &TableOptions) -> Result<Self, Fault> {
        let filled = |row: &ByteRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let mut extents: Vec<_> =
            rows.iter().filter(|row| !is_comment(&row[0])).map(extent).collect();
        extents.sort_unstable();
        let usual = extents.get(extents.len() * 3 / 4).copied().unwrap_or(0);
        // R's header has no cell above the rows' names.
        let begins =
            |row: &ByteRecord| !is_comment(&row[0]) && filled(row) >= 2 && extent(row) + 1 >= usual;
        let Some(skipped) = rows.iter().position(begins) else {
            return Err(format!(
                "it has no two columns, and begins with {}; give a column for each mode, with \
                 commas, semicolons or tabs between them",
                quoted(rows.first().map_or(&[], ByteRecord::as_slice))
            )
            .into());
        };
        let (mut first, body) = (rows[skipped].clone(), &rows[skipped + 1..]);
        let width = usual.max(extent(&first));
        if first.len() < width {
            first = [&b""[..]].into_iter().chain(&first).collect();
        }
        let holds_numbers = |column: usize| {
            let cells =
                body.iter().filter_map(|row| row.get(column)).filter(|own| !is_missing(own));
            cells.map(|cell| if is_number(cell) { 1 } else { -1 }).sum::<isize>() > 0
        };

        let names = |cell: &[u8], text: &str| cell.eq_ignore_ascii_case(text.trim().as_bytes());
        let find = |flag: &str, text: &String| {
            let exact = first.iter().position(|cell| cell == text.as_bytes());
            let named = exact.or_else(|| first.iter().position(|cell| names(cell, text)));
            let numbered = text.trim().parse().ok().filter(|&column| column < width);
            numbered.or(named).ok_or_else(|| {
                let known: Vec<_> = first.iter().take(width.min(20)).map(quoted).collect();
                let known = known.join(", ");
                Error::Usage(format!("--{flag} names no column with {text:?}; choose from {known}"))
            })
        };
        let all = |flag, list: &[String]| -> Result<Vec<_>, Error> {
            list.iter().map(|text| find(flag, text)).collect()
        };
        let (mut modes, ignored) =
            (all("columns", &options.columns)?, all("ignore", &options.ignore)?);
        if modes.is_empty() {
            // A column without a heading holds the rows' numbers or names, or nothing.
            let unheaded = (0..width - 1).take_while(|&column| first[column].is_empty()).count();
            let is_used = |&column: &usize| {
                let mut cells = body.iter().chain([&first]).filter_map(|row| row.get(column));
                cells.any(|cell| !cell.is_empty())
            };
            modes.extend((unheaded..width).filter(is_used));
        }
        modes.retain(|column| !ignored.contains(column));
        let value = match &options.value {
            Some(text) if names(b"none", text) => None,
            Some(text) => Some(find("value", text)?),
            None => modes.last().copied().filter(|&last| {
                modes.len() > 2
                    && if body.is_empty() { is_number(&first[last]) } else { holds_numbers(last) }
            }),
        };
        modes.retain(|&column| Some(column) != value);
        // Whole numbers are often names, but fractions in a table with no values hardly are.
        let is_fraction = |cell: &[u8]| is_number(cell) && cell.iter().any(|b| b".,".contains(b));
        let holds_values = |&&column: &&usize| {
            holds_numbers(column) && body.iter().filter_map(|row| row.get(column)).any(is_fraction)
        };
        if let Some(&column) = modes.iter().find(holds_values)
            && modes.len() > 2
            && value.is_none()
            && options.value.is_none()
        {
            return Err(format!(
                "column {column}, {}, holds numbers but is not the last; name it with --value, or \
                 use --value none if those are names",
                quoted(&first[column])
            )
            .into());
        }
        if !(2..=MAX_MODES).contains(&modes.len()) {
            return Err(format!(
                "it has {} columns of names; pick 2 to {MAX_MODES} with --columns or --ignore",
                modes.len()
            )
            .into());
        }

        let mut chosen = options.columns.iter().chain(&options.ignore).chain(&options.value);
        let by_name = chosen
            .any(|text| !is_number(text.as_bytes()) && first.iter().any(|cell| names(cell, text)));
        let numeric: Vec<_> = (0..width).filter(|&column| holds_numbers(column)).collect();
        let heads = |&column: &usize| {
            !(is_number(&first[column]) || (Some(column) == value && is_missing(&first[column])))
        };
        let by_numbers = (!numeric.is_empty()).then(|| numeric.iter().any(heads));
        let header = options.header.or(by_name.then_some(true)).or(by_numbers);
        Ok(Self { skipped, width, first, header, modes, value })
    }
}
