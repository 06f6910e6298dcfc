//! The numbers in a table's column of values.

use super::quoted;

const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "nan", "?", "null", "none", "."];

pub fn is_missing(cell: &[u8]) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a cell is a number under some convention.
pub fn is_number(cell: &[u8]) -> bool {
    ['.', ','].into_iter().any(|mark| grouped(cell, mark as u8).is_some_and(f64::is_finite))
}

/// The number with this decimal `mark`, where the other mark or a space may group thousands.
fn grouped(cell: &[u8], mark: u8) -> Option<f64> {
    let text = str::from_utf8(cell).ok()?.replace('\u{2212}', "-");
    let (whole, fraction) = text.split_once(mark as char).unwrap_or((&text, ""));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let point = if fraction.is_empty() { "" } else { "." };
    let regular = groups[1..].iter().all(|group| group.len() == 3);
    format!("{}{point}{fraction}", groups.concat()).parse().ok().filter(|_| regular)
}

/// Reads a column's values, and sees to it that they keep to one decimal mark.
pub struct Values {
    /// As the user gave it.
    given: Option<u8>,
    /// As a value has shown it.
    shown: Option<u8>,
    /// The first value such as 1,234, with its line. It is read as a fraction meanwhile.
    doubtful: [Option<(String, u64)>; 2],
    /// The mark that goes with the file's separator, and needs no proof.
    usual: u8,
}

impl Values {
    pub fn new(given: Option<char>, separator: u8) -> Self {
        let (given, usual) =
            (given.map(|mark| mark as u8), if separator == b';' { b',' } else { b'.' });
        Self { given, shown: None, doubtful: [None, None], usual }
    }

    pub fn read(&mut self, cell: &[u8], line: u64) -> Result<f64, String> {
        let last_mark = cell.iter().rposition(|byte| matches!(byte, b'.' | b','));
        let mark = self.given.or(last_mark.map(|place| cell[place])).unwrap_or(b'.');
        let plain = (mark == b'.').then(|| fast_float2::parse(cell).ok()).flatten();
        let value: f64 = match plain.or_else(|| grouped(cell, mark)) {
            Some(value) if !f64::is_infinite(value) => value,
            None if is_missing(cell) => return Ok(f64::NAN),
            _ => {
                return Err(format!(
                    "line {line} has the value {}, which is no finite number; correct it, or give \
                     --value none if that column holds names",
                    quoted(cell)
                ));
            }
        };
        let Some(place) = last_mark.filter(|_| self.given.is_none()) else { return Ok(value) };
        let digits = cell[..place].strip_prefix(b"-").unwrap_or(&cell[..place]);
        if cell.len() - place == 4 && matches!(digits, [b'1'..=b'9', rest @ ..] if rest.len() < 3) {
            self.doubtful[usize::from(mark == b',')].get_or_insert_with(|| (quoted(cell), line));
        } else if *self.shown.get_or_insert(mark) != mark {
            return Err(ambiguous(&quoted(cell), line));
        }
        Ok(value)
    }

    /// Refuses values whose mark may have grouped thousands.
    pub fn finish(self) -> Result<(), String> {
        match &self.doubtful[usize::from(self.shown.unwrap_or(self.usual) == b'.')] {
            Some((cell, line)) => Err(ambiguous(cell, *line)),
            None => Ok(()),
        }
    }
}

fn ambiguous(cell: &str, line: u64) -> String {
    format!(
        "line {line} has the value {cell}, and the other values do not show that this is their \
         decimal mark; say which it is with --decimal"
    )
}
