//! Matrix Market's coordinate format, which counts from 1 and may list only one triangle.

use std::io::BufRead;

use super::coordinates::Lines;
use super::{Fault, quoted};
use crate::data::Sparse;

pub fn read(text: &mut dyn BufRead) -> Result<Sparse, Fault> {
    let mut lines = Lines::new(text);
    while lines.advance()? && lines.line.trim_ascii().is_empty() {}
    let banner = String::from_utf8_lossy(&lines.line).to_lowercase();
    let (valued, mirror) = match banner.split_whitespace().collect::<Vec<_>>()[..] {
        [
            "%%matrixmarket" | "%matrixmarket",
            "matrix",
            "coordinate",
            field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
            symmetry @ ("general" | "symmetric" | "skew-symmetric"),
        ] => {
            let sign = if symmetry == "symmetric" { 1.0 } else { -1.0 };
            (field != "pattern", (symmetry != "general").then_some(sign))
        }
        _ => {
            return Err(format!(
                "it begins with {}; give a sparse matrix of real numbers, which begins as \
                 \"%%MatrixMarket matrix coordinate real general\"",
                quoted(&lines.line)
            )
            .into());
        }
    };
    let sizes = lines.counts(3, "the numbers of rows, columns and entries")?;
    let shape = &sizes[..2];
    if mirror.is_some() && shape[0] != shape[1] {
        return Err("it is symmetric but not square; correct its first lines".to_string().into());
    }
    lines.advance()?;
    let body = lines.body(2, valued)?;
    if let Some(line) = body.zero {
        return Err(format!("line {line} has the index 0; Matrix Market counts from 1").into());
    }
    let mut columns = body.within(shape, 1, Some(sizes[2]))?;
    for (sign, entry) in mirror.iter().flat_map(|sign| (0..sizes[2]).map(move |own| (sign, own))) {
        let [row, column] = [0, 1].map(|mode| columns.indices[mode][entry]);
        if row != column {
            columns.push(&[column, row], sign * columns.values[entry]);
        }
    }
    Ok(Sparse::of(shape, columns)?)
}
