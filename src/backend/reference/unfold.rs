use super::Reference;
use crate::Result;
use crate::backend::{Block, check};

/// U[i, f] = X[i, f]: each element's cells become one row.
pub fn run(_: &Reference, x: &Block<'_>, mode: usize) -> Result<Block<'static>> {
    let fold = check::fold(x.shape(), mode)?;
    let x = x.values::<f64>()?;
    let mut unfolding = vec![0.0; fold.cells()];
    for i in 0..fold.size {
        for f in 0..fold.fibres() {
            unfolding[i * fold.fibres() + f] = x[fold.offset(i, f)];
        }
    }
    Block::new(&[fold.size, fold.fibres()], unfolding)
}
