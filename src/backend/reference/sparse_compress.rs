use std::ops::Range;

use super::Reference;
use super::sparse_mttkrp::index;
use crate::Result;
use crate::backend::entries::Fibre;
use crate::backend::{Block, Entries, Factor, check};

/// The cells of a fibre that an entry adds to, each with what it adds.
pub fn terms(x: &Entries<'_>, entry: usize, fibre: &Fibre<'_>) -> Result<Vec<(usize, f64)>> {
    let mut terms = vec![(0, x.values.values::<f64>()?[entry])];
    for digit in &fibre.digits {
        let j = index(x, entry, digit.mode)?;
        let row: Vec<(usize, f64)> = match digit.factor {
            Factor::Identity => vec![(j, 1.0)],
            Factor::Labels { labels, .. } => vec![(labels.indices()?[j] as usize, 1.0)],
            Factor::Matrix(matrix) => (0..digit.size)
                .zip(matrix.values::<f64>()?[j * digit.size..].iter().copied())
                .collect(),
        };
        let with = |(f, term): (usize, f64)| {
            row.iter().map(move |(r, cell)| (f + r * digit.stride, term * cell))
        };
        terms = terms.into_iter().flat_map(with).collect();
    }
    Ok(terms)
}

/// Y[i, (s, t, …)] = Σ x · B[j, s] C[k, t] ⋯ over the entries (i, j, k, …) of value x.
pub fn run(
    _: &Reference,
    x: &Entries<'_>,
    rows: Range<usize>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let fibre = check::sparse_compress(x, &rows, factors)?;
    let mut product = vec![0.0; rows.len() * fibre.cells];
    for i in 0..rows.len() {
        for entry in x.row(rows.start + i) {
            for (f, term) in terms(x, entry, &fibre)? {
                product[i * fibre.cells + f] += term;
            }
        }
    }
    Block::new(&[rows.len(), fibre.cells], product)
}
