use super::Reference;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

/// Y[f] = Σ_i X[i, f] A[i, r], where r is fibre f's index in the mode `columns`.
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    columns: usize,
    matrix: &Block<'_>,
) -> Result<Block<'static>> {
    let (fold, result) = check::diagonal_product(x, mode, columns, matrix)?;
    let (cells, a) = (x.values::<f64>()?, matrix.to_matrix()?);
    let mut product = vec![0.0; fold.fibres()];
    for f in 0..fold.fibres() {
        let r = f / result.after % result.size;
        for i in 0..fold.size {
            product[f] += cells[fold.offset(i, f)] * a[[i, r]];
        }
    }
    Block::new(&with_size(x.shape(), mode, 1), product)
}
