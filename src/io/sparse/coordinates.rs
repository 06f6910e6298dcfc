//! Lines of indices and a value, as `.tns` and Matrix Market files hold them, read on all cores.

use std::io::{BufRead, Read};

use rayon::prelude::*;

use super::{Fault, quoted};
use crate::data::{Columns, MAX_MODES};
use crate::memory;

/// So many bytes are read at a time, and parsed in pieces of the second size.
const BLOCK_BYTES: (u64, usize) = (4 << 20, 256 << 10);
const LONGEST_LINE: u64 = 1 << 20;

fn is_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().first(), None | Some(b'#' | b'%'))
}

/// A file's text, of which the first lines are read one by one.
pub struct Lines<'a> {
    text: &'a mut dyn BufRead,
    /// The last line that was read, and its number.
    pub line: Vec<u8>,
    pub number: usize,
}

/// The entries of a file, with their indices as they are written.
pub struct Body {
    pub columns: Columns,
    /// Each mode's greatest index, with a line that has it.
    pub greatest: [(u32, usize); MAX_MODES],
    /// The first line with an index of 0.
    pub zero: Option<usize>,
    lines: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a mut dyn BufRead) -> Self {
        Self { text, line: Vec::new(), number: 0 }
    }

    /// Adds the rest of the present line to `bytes`.
    fn finish_line(text: &mut dyn BufRead, bytes: &mut Vec<u8>) -> Result<(), Fault> {
        match text.take(LONGEST_LINE).read_until(b'\n', bytes)? as u64 {
            LONGEST_LINE => Err("it has no line ends; give a text file with an entry on each line"
                .to_string()
                .into()),
            _ => Ok(()),
        }
    }

    /// Reads a line. False at the end.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        self.line.clear();
        self.number += 1;
        Self::finish_line(self.text, &mut self.line).and(Ok(!self.line.is_empty()))
    }

    /// The words of the next line that is no comment, or none at the end.
    pub fn words(&mut self) -> Result<Vec<String>, Fault> {
        while self.advance()? && is_comment(&self.line) {}
        let text = String::from_utf8_lossy(&self.line);
        let words = text.split_whitespace().take_while(|word| !word.starts_with('#'));
        Ok(words.map(str::to_lowercase).collect())
    }

    /// The next line as so many whole numbers, which are `what`.
    pub fn counts(&mut self, count: usize, what: &str) -> Result<Vec<usize>, Fault> {
        let counts: Option<Vec<_>> = self.words()?.iter().map(|word| word.parse().ok()).collect();
        let wrong = || format!("line {} is {}; give {what} there", self.number, quoted(&self.line));
        Ok(counts.filter(|counts| counts.len() == count).ok_or_else(wrong)?)
    }

    /// Reads the entries from the present line on, each with so many indices and perhaps a value.
    pub fn body(self, modes: usize, valued: bool) -> Result<Body, Fault> {
        let (mut block, mut all) = (self.line, Body::new(modes, self.number - 1));
        loop {
            self.text.take(BLOCK_BYTES.0).read_to_end(&mut block)?;
            Self::finish_line(self.text, &mut block)?;
            if block.is_empty() {
                return Ok(all);
            }
            let (mut pieces, mut rest) = (Vec::new(), &block[..]);
            while !rest.is_empty() {
                let beyond = rest.iter().skip(BLOCK_BYTES.1).position(|&byte| byte == b'\n');
                let end = beyond.map_or(rest.len(), |place| BLOCK_BYTES.1 + place + 1);
                pieces.extend(rest.split_off(..end));
            }
            let parsed: Vec<_> =
                pieces.par_iter().map(|piece| parse(piece, modes, valued)).collect();
            for piece in parsed {
                let fault = |(line, problem)| format!("line {} {problem}", all.lines + line);
                all.append(&piece.map_err(fault)?)?;
            }
            block.clear();
        }
    }
}

impl Body {
    fn new(modes: usize, lines: usize) -> Self {
        Self { columns: Columns::new(modes), greatest: Default::default(), zero: None, lines }
    }

    fn append(&mut self, more: &Self) -> crate::Result<()> {
        let Columns { indices, values } = &self.columns;
        if values.capacity() < values.len() + more.columns.values.len() {
            memory::require_free("the entries", (values.len() * (8 + 4 * indices.len())) as f64)?;
        }
        self.columns.extend(&more.columns);
        for (own, &(index, line)) in self.greatest.iter_mut().zip(&more.greatest) {
            if index > own.0 {
                *own = (index, self.lines + line);
            }
        }
        self.zero = self.zero.or(more.zero.map(|line| self.lines + line));
        self.lines += more.lines;
        Ok(())
    }

    /// The entries counted from 0, given that the file counts from `first`, once they are checked
    /// against the `shape` and the number of entries that it declares.
    pub fn within(
        mut self,
        shape: &[usize],
        first: u32,
        declared: Option<usize>,
    ) -> Result<Columns, Fault> {
        for (mode, (&size, &(index, line))) in shape.iter().zip(&self.greatest).enumerate() {
            if index as usize >= size.saturating_add(first as usize) {
                return Err(format!(
                    "line {line} has the index {index} in mode {mode}, whose declared size is \
                     {size}, counting from {first}; correct the entry or the shape"
                )
                .into());
            }
        }
        let found = self.columns.values.len();
        if let Some(declared) = declared.filter(|&declared| declared != found) {
            return Err(format!(
                "it declares {declared} entries and holds {found}; copy it again, or correct the count"
            )
            .into());
        }
        self.columns.indices.iter_mut().flatten().for_each(|index| *index -= first);
        Ok(self.columns)
    }
}

/// The words of one line after another.
struct Words<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Words<'a> {
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(b'\n')
    }

    /// Goes to the next word. False at the end of the line, or at a comment.
    #[inline(always)]
    fn has_more(&mut self) -> bool {
        while matches!(self.peek(), b' ' | b'\t' | b'\r') {
            self.at += 1;
        }
        !matches!(self.peek(), b'\n' | b'#' | b'%')
    }

    /// The number here, or else the word. Most are a few digits, which need no general parser.
    #[inline(always)]
    fn number(&mut self) -> Result<f64, &'a [u8]> {
        let (start, mut whole) = (self.at, 0u32);
        while self.peek().is_ascii_digit() && self.at - start < 9 {
            (whole, self.at) = (10 * whole + u32::from(self.peek() - b'0'), self.at + 1);
        }
        if self.peek().is_ascii_whitespace() {
            return Ok(whole.into());
        }
        let parsed = fast_float2::parse_partial(&self.text[start..]).ok();
        self.at = start + parsed.map_or(0, |(_, length)| length);
        parsed.filter(|_| self.peek().is_ascii_whitespace()).map(|(number, _)| number).ok_or_else(
            || self.text[start..].split(u8::is_ascii_whitespace).next().unwrap_or_default(),
        )
    }

    fn end_line(&mut self) {
        while self.peek() != b'\n' {
            self.at += 1;
        }
        self.at += 1;
    }
}

/// The entries of whole lines, or the first bad line with its problem.
fn parse(text: &[u8], modes: usize, valued: bool) -> Result<Body, (usize, String)> {
    let (mut body, mut words, mut index) =
        (Body::new(modes, 0), Words { text, at: 0 }, [0; MAX_MODES]);
    while words.at < text.len() {
        let (start, line) = (words.at, body.lines + 1);
        let uneven = || {
            let written = text[start..].split(|&byte| byte == b'\n').next().unwrap_or_default();
            let value = if valued { " and a value" } else { "" };
            (line, format!("is {}; give {modes} indices{value}, as on every line", quoted(written)))
        };
        let next = |words: &mut Words<'_>| match words.has_more() {
            false => Err(uneven()),
            true => words.number().map_err(|word| {
                (
                    line,
                    format!("has {}, which is no number; write it as in 12 or 0.5", quoted(word)),
                )
            }),
        };
        if words.has_more() {
            for (mode, index) in index[..modes].iter_mut().enumerate() {
                let number = next(&mut words)?;
                *index = number as u32;
                if f64::from(*index) != number || *index >= u32::MAX - 1 {
                    let most = u32::MAX - 2;
                    let problem = format!("has the index {number} in mode {mode}");
                    return Err((line, format!("{problem}; give a whole number up to {most}")));
                } else if *index > body.greatest[mode].0 {
                    body.greatest[mode] = (*index, line);
                } else if *index == 0 {
                    body.zero.get_or_insert(line);
                }
            }
            let value = if valued { next(&mut words)? } else { 1.0 };
            if value.is_infinite() {
                return Err((line, "has an infinite value; make it finite".into()));
            } else if words.has_more() {
                return Err(uneven());
            }
            body.columns.push(&index[..modes], value);
        }
        words.end_line();
        body.lines = line;
    }
    Ok(body)
}
