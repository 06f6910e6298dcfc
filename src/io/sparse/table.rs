//! A table of links: a column of names for each mode, and perhaps one of values.

use std::io::{BufRead, Read};

use csv::{ByteRecord, ReaderBuilder};
use indexmap::IndexSet;
use serde_json::Value;

use super::layout::{Layout, extent, is_comment};
use super::values::Values;
use super::writer::{unguarded, value_heading};
use super::{Fault, quoted};
use crate::data::{Columns, MAX_MODES, ModeNames, Sparse, Unlisted};
use crate::{TableOptions, memory};

/// The separator is found from so many bytes, and the layout from so many rows.
const SAMPLE: (u64, usize) = (16 << 10, 1000);

/// The different names of a column, in the order that they first appear.
type Vocabulary = IndexSet<Box<[u8]>, foldhash::fast::RandomState>;

fn line(row: &ByteRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

pub fn read(text: &mut dyn BufRead, options: &TableOptions) -> Result<Sparse, Fault> {
    let mut sample = Vec::new();
    text.take(SAMPLE.0).read_to_end(&mut sample)?;
    text.take(SAMPLE.0).read_until(b'\n', &mut sample)?;
    let lines = sample.split_inclusive(|&byte| byte == b'\n');
    let uncommented = Vec::from_iter(lines.skip_while(|line| is_comment(line))).concat();
    let found = csv_nose::Sniffer::new().sniff_bytes(&uncommented).ok();
    // A table of links has two columns or more.
    let separator =
        found.filter(|own| own.num_fields > 1).map_or(b' ', |own| own.dialect.delimiter);
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    let mut reader = builder.from_reader(sample.chain(text));
    let mut next = |row: &mut ByteRecord| -> Result<bool, Fault> {
        while reader.read_byte_record(row).map_err(std::io::Error::from)? {
            if row.iter().any(|cell| cell.trim_ascii().len() < cell.len()) {
                row.trim();
            }
            // Columns that are lined up have several spaces between them.
            if separator == b' ' && row.iter().any(<[u8]>::is_empty) {
                let position = row.position().cloned();
                *row = row.iter().filter(|cell| !cell.is_empty()).collect();
                row.set_position(position);
            }
            if !row.as_slice().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    };

    let (mut rows, mut row) = (Vec::new(), ByteRecord::new());
    while rows.len() < SAMPLE.1 && next(&mut row)? {
        rows.push(row.clone());
    }
    let layout = Layout::new(&rows, options)?;
    let mut links = Links::new(&layout, Values::new(options.decimal, separator));
    rows[layout.skipped + usize::from(layout.header == Some(true))..]
        .iter()
        .try_for_each(|row| links.add(row))?;
    while next(&mut row)? {
        links.add(&row)?;
    }
    links.finish()
}

struct Links<'a> {
    layout: &'a Layout,
    vocabularies: Vec<Vocabulary>,
    values: Values,
    columns: Columns,
    /// The rows that equal the first, while it may be a header. They are added last.
    like_first: usize,
}

impl<'a> Links<'a> {
    fn new(layout: &'a Layout, values: Values) -> Self {
        let (modes, vocabulary) = (layout.modes.len(), Vocabulary::default());
        let (vocabularies, columns) = (vec![vocabulary; modes], Columns::new(modes));
        Self { layout, vocabularies, values, columns, like_first: 0 }
    }

    fn add(&mut self, row: &ByteRecord) -> Result<(), Fault> {
        let (Layout { width, first, header, modes, value, .. }, line) = (self.layout, line(row));
        let like_first = *header != Some(false) && row.as_slice() == first.as_slice();
        if like_first && header.is_some() {
            return Ok(());
        }
        let row = if like_first { first } else { row };
        if row.len() != *width && (row.len() < *width || extent(row) > *width) {
            return Err(format!(
                "line {line} has {} cells, and the rows before have {width}; correct it, and put \
                 quotes around a name that holds the separator",
                row.len()
            )
            .into());
        }
        let mut index = [0; MAX_MODES];
        for ((index, &column), known) in index.iter_mut().zip(modes).zip(&mut self.vocabularies) {
            let name = unguarded(&row[column]);
            *index = match known.get_index_of(name) {
                Some(number) => number,
                None => known.insert_full(checked(name, line, column)?.into()).0,
            } as u32;
        }
        if like_first {
            self.like_first += 1;
            return Ok(());
        }
        let value = value.map_or(Ok(1.0), |column| self.values.read(&row[column], line))?;
        if self.columns.values.len() == self.columns.values.capacity() {
            memory::require_free(
                "the links",
                (self.columns.values.len() * (8 + 4 * modes.len())) as f64,
            )?;
        }
        self.columns.push(&index[..modes.len()], value);
        Ok(())
    }

    /// Among names alone, a header is a first row whose cells never come back.
    fn settle_header(&mut self) -> Result<bool, Fault> {
        let (modes, indices) = (self.layout.modes.len(), &mut self.columns.indices);
        let returns = |name: &[u8]| {
            let mut columns = self.vocabularies.iter().zip(indices.iter());
            columns.any(|(known, column)| match known.get_index_of(name) {
                Some(0) => column.contains(&0),
                place => place.is_some(),
            })
        };
        let returning = self.vocabularies.iter().filter(|known| returns(&known[0])).count();
        if 2 * returning > modes {
            (0..self.like_first).for_each(|_| self.columns.push(&[0; MAX_MODES][..modes], 1.0));
            return Ok(false);
        } else if returning > 0 {
            return Err(format!(
                "its first row, {}, may be a header or a link; say which with --header yes or \
                 --header no",
                Vec::from_iter(self.layout.first.iter().map(quoted)).join(", ")
            )
            .into());
        }
        self.vocabularies.iter_mut().for_each(|known| _ = known.shift_remove_index(0));
        indices.iter_mut().flatten().for_each(|index| *index -= 1);
        Ok(true)
    }

    fn finish(mut self) -> Result<Sparse, Fault> {
        let header = self.layout.header.map_or_else(|| self.settle_header(), Ok)?;
        let Self { layout, vocabularies, values, mut columns, .. } = self;
        values.finish()?;
        if columns.values.is_empty() {
            return Err("it has no rows below its header; give some links".to_string().into());
        }
        let shape: Vec<usize> = vocabularies.iter().map(IndexSet::len).collect();
        let modes = layout.modes.iter().zip(vocabularies).zip(&mut columns.indices);
        let names = modes.map(|((&column, known), indices)| ModeNames {
            name: header.then(|| String::from_utf8_lossy(&layout.first[column]).into()),
            elements: Some(elements(known, indices)),
            time_type: None,
        });
        let names = names.collect();
        let declared = |column: usize| {
            let is_heading =
                |&own: &Unlisted| value_heading(own).as_bytes() == &layout.first[column];
            [Unlisted::Zero, Unlisted::Missing].into_iter().find(is_heading)
        };
        let unlisted = layout.value.map_or(Some(Unlisted::Zero), declared);
        Ok(Sparse::of(&shape, columns)?.with_unlisted(unlisted).with_names(names)?)
    }
}

fn checked(name: &[u8], line: u64, column: usize) -> Result<&[u8], String> {
    let problem = match str::from_utf8(name) {
        Ok("") => "is empty; name the element, or remove the row",
        Ok(text) if text.contains('\0') => "is not text; save the table as CSV in UTF-8",
        Ok(_) => return Ok(name),
        Err(_) => "is not UTF-8; save the table in that encoding",
    };
    Err(format!("on line {line}, the name in column {column} {problem}"))
}

/// A column's names. If all are numbers as they would be printed, they rise, and `indices` follow.
fn elements(known: Vocabulary, indices: &mut [u32]) -> Vec<Value> {
    let texts = known.iter().map(|name| String::from_utf8_lossy(name));
    let number =
        |text: &str| text.parse::<serde_json::Number>().ok().filter(|own| own.to_string() == text);
    let Some(numbers) = texts.clone().map(|text| number(&text)).collect::<Option<Vec<_>>>() else {
        return texts.map(Value::from).collect();
    };
    let size = |&element: &usize| numbers[element].as_f64().unwrap_or_default();
    let (mut order, mut places) = (Vec::from_iter(0..numbers.len()), vec![0; numbers.len()]);
    order.sort_by(|a, b| size(a).total_cmp(&size(b)));
    (0..).zip(&order).for_each(|(place, &element)| places[element] = place);
    indices.iter_mut().for_each(|index| *index = places[*index as usize]);
    order.into_iter().map(|element| numbers[element].clone().into()).collect()
}
