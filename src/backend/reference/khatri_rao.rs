use super::Reference;
use crate::Result;
use crate::backend::{Block, check};

pub fn run(_: &Reference, factors: &[&Block<'_>]) -> Result<Block<'static>> {
    let (rows, rank) = check::khatri_rao(factors)?;
    let mut product = Vec::with_capacity(rows * rank);
    for index in 0..rows {
        product.extend(row(factors, index)?);
    }
    Block::new(&[rows, rank], product)
}

/// K[(i, j, …), r] = A[i, r] B[j, r] ⋯ for all r.
pub fn row(factors: &[&Block<'_>], mut index: usize) -> Result<Vec<f64>> {
    let rank = factors[0].shape()[1];
    let mut row = vec![1.0; rank];
    for factor in factors.iter().rev() {
        let (cells, size) = (factor.values::<f64>()?, factor.shape()[0]);
        for r in 0..rank {
            row[r] *= cells[index % size * rank + r];
        }
        index /= size;
    }
    Ok(row)
}
