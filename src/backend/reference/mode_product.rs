use super::Reference;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

/// Y[r, f] = Σ_i A[i, r] X[i, f].
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    matrix: &Block<'_>,
) -> Result<Block<'static>> {
    let (fold, rank) = check::mode_product(x, mode, matrix)?;
    let (cells, a, reduced) = (x.values::<f64>()?, matrix.values::<f64>()?, fold.resized(rank));
    let mut product = vec![0.0; reduced.cells()];
    for f in 0..fold.fibres() {
        for i in 0..fold.size {
            for r in 0..rank {
                product[reduced.offset(r, f)] += a[i * rank + r] * cells[fold.offset(i, f)];
            }
        }
    }
    Block::new(&with_size(x.shape(), mode, rank), product)
}
