//! Tables and numbers for people.

/// Rows of cells in columns, each as wide as its widest cell. The first `left` columns are
/// aligned left, and the others right.
pub fn table(rows: &[Vec<String>], left: usize) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, cell): (usize, &String)| match widths[column].min(u16::MAX.into()) {
            width if column < left => format!("{cell:<width$}"),
            width => format!("{cell:>width$}"),
        };
        row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_string()
            + "\n"
    };
    rows.iter().map(line).collect()
}

/// A row of a [`table`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// `value` with at least `digits` significant digits.
pub fn number(value: f64, digits: usize) -> String {
    if value == 0.0 || value.is_nan() {
        return value.abs().to_string();
    }
    match value.abs().log10().floor() as i32 {
        exponent @ -4..=9 => format!("{value:.*}", (digits as i32 - 1 - exponent).max(0) as usize),
        _ => format!("{value:.*e}", digits - 1),
    }
}

/// The first few items, and how many follow.
pub fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let hidden = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).collect::<Vec<_>>().join(", ");
    if hidden == 0 { shown } else { format!("{shown} and {hidden} more") }
}

/// `1 start`, `2 starts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
