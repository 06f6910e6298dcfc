use super::Reference;
use crate::Result;
use crate::backend::{Block, Profiles, check};

/// G[i, j] = Σ_f X[i, f] Y[j, f].
pub fn run(_: &Reference, x: &Block<'_>, y: &Block<'_>, mode: usize) -> Result<Block<'static>> {
    let (fold, columns) = check::profiles(x.shape(), mode, Profiles::Stored(y))?;
    let (x, y, other) = (x.values::<f64>()?, y.values::<f64>()?, fold.resized(columns));
    let mut gram = vec![0.0; fold.size * columns];
    for f in 0..fold.fibres() {
        for i in 0..fold.size {
            for j in 0..columns {
                gram[i * columns + j] += x[fold.offset(i, f)] * y[other.offset(j, f)];
            }
        }
    }
    Block::new(&[fold.size, columns], gram)
}
