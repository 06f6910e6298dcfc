//! Lines of indices and a value, as `.tns` and Matrix Market files hold them, read on all cores.

use std::io::{BufRead, Read};

use rayon::prelude::*;

use super::{Fault, quoted};
use crate::data::{Columns, MAX_MODES};
use crate::memory;

/// So many bytes are read at a time, and parsed in pieces of the second size.
const BLOCK_BYTES: (u64, usize) = (4 << 20, 256 << 10);
const GREATEST_INDEX: u32 = u32::MAX - 2;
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
        let (mut next, mut parsed) = (Vec::new(), Vec::new());
        while !(block.is_empty() && parsed.is_empty()) {
            let (mut pieces, mut rest) = (Vec::new(), &block[..]);
            while !rest.is_empty() {
                let beyond = rest.iter().skip(BLOCK_BYTES.1).position(|&byte| byte == b'\n');
                let end = beyond.map_or(rest.len(), |place| BLOCK_BYTES.1 + place + 1);
                pieces.extend(rest.split_off(..end));
            }
            // While the others parse, this thread stores the last block and reads the next.
            let earlier: Vec<Result<Body, (usize, String)>> = std::mem::take(&mut parsed);
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| {
                    parsed = pieces.par_iter().map(|piece| parse(piece, modes, valued)).collect()
                });
                for piece in earlier {
                    let fault = |(line, problem)| format!("line {} {problem}", all.lines + line);
                    all.append(&piece.map_err(fault)?)?;
                }
                next.clear();
                self.text.take(BLOCK_BYTES.0).read_to_end(&mut next)?;
                Self::finish_line(self.text, &mut next)
            })?;
            std::mem::swap(&mut block, &mut next);
        }
        Ok(all)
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

    /// The word here if it is up to seven digits, which are read at once and without a branch.
    #[inline(always)]
    fn digits(&mut self) -> Option<u32> {
        const EACH: u64 = u64::MAX / 255;
        let bytes = self.text.get(self.at..)?.first_chunk::<8>()?;
        let word = u64::from_le_bytes(*bytes) ^ (EACH * u64::from(b'0'));
        let length = ((word.wrapping_add(EACH * 118) | word) & (EACH * 128)).trailing_zeros() / 8;
        if length == 0 || !bytes.get(length as usize)?.is_ascii_whitespace() {
            return None;
        }
        self.at += length as usize;
        // Neighbouring digits join into pairs, those into fours, and those into the number.
        let word = word << (64 - 8 * length);
        let word = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
        let word = (word * 100 + (word >> 16)) & 0x0000_ffff_0000_ffff;
        Some((word.wrapping_mul(10_000) + (word >> 32)) as u32)
    }

    /// The next word as any number.
    fn number(&mut self) -> Result<f64, Problem> {
        let start = self.has_more().then_some(self.at).ok_or(Problem::Uneven)?;
        let parsed = fast_float2::parse_partial(&self.text[start..]).ok();
        self.at += parsed.map_or(0, |(_, length)| length);
        let whole = parsed.filter(|_| self.peek().is_ascii_whitespace());
        whole.map(|(number, _)| number).ok_or(Problem::Word(start))
    }

    #[inline(always)]
    fn index(&mut self, mode: usize) -> Result<u32, Problem> {
        self.has_more();
        if let Some(index) = self.digits() {
            return Ok(index);
        }
        let number = self.number()?;
        let index = (number as u32).min(GREATEST_INDEX);
        if f64::from(index) == number { Ok(index) } else { Err(Problem::Index(mode, number)) }
    }

    #[inline(always)]
    fn value(&mut self) -> Result<f64, Problem> {
        self.has_more();
        match self.digits().map_or_else(|| self.number(), |count| Ok(count.into()))? {
            value if value.is_infinite() => Err(Problem::Infinite),
            value => Ok(value),
        }
    }

    fn end_line(&mut self) {
        while self.peek() != b'\n' {
            self.at += 1;
        }
        self.at += 1;
    }
}

/// What is wrong with a line.
enum Problem {
    Uneven,
    /// The word that begins here is no number.
    Word(usize),
    Index(usize, f64),
    Infinite,
}

impl Body {
    #[inline(always)]
    fn add_line(&mut self, words: &mut Words<'_>, valued: bool) -> Result<(), Problem> {
        for (mode, (column, greatest)) in
            self.columns.indices.iter_mut().zip(&mut self.greatest).enumerate()
        {
            let index = words.index(mode)?;
            if index > greatest.0 {
                *greatest = (index, self.lines);
            } else if index == 0 {
                self.zero.get_or_insert(self.lines);
            }
            column.push(index);
        }
        self.columns.values.push(if valued { words.value()? } else { 1.0 });
        if words.has_more() { Err(Problem::Uneven) } else { Ok(()) }
    }
}

/// The entries of whole lines, or the first bad line with its problem.
fn parse(text: &[u8], modes: usize, valued: bool) -> Result<Body, (usize, String)> {
    let (mut body, mut words) = (Body::new(modes, 0), Words { text, at: 0 });
    while words.at < text.len() {
        let start = words.at;
        body.lines += 1;
        if words.has_more()
            && let Err(problem) = body.add_line(&mut words, valued)
        {
            let from = |start: usize, ends: fn(&u8) -> bool| {
                quoted(text[start..].split(ends).next().unwrap_or_default())
            };
            let value = if valued { " and a value" } else { "" };
            let problem = match problem {
                Problem::Uneven => format!(
                    "is {}; give {modes} indices{value}, as on every line",
                    from(start, |&byte| byte == b'\n')
                ),
                Problem::Word(start) => format!(
                    "has {}, which is no number; write it as in 12 or 0.5",
                    from(start, u8::is_ascii_whitespace)
                ),
                Problem::Index(mode, index) => format!(
                    "has the index {index} in mode {mode}; give a whole number up to {GREATEST_INDEX}"
                ),
                Problem::Infinite => "has an infinite value; make it finite".into(),
            };
            return Err((body.lines, problem));
        }
        words.end_line();
    }
    Ok(body)
}
