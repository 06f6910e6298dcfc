use super::{Reference, khatri_rao};
use crate::Result;
use crate::backend::{Block, Kind, Profiles, check};

/// M[i, r] = Σ_f X[i, f] K[f, r], with K the Khatri-Rao product of the other factors.
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    let (fold, rank) = check::profiles(x.shape(), mode, Profiles::KhatriRao(others))?;
    let x = x.view().converted(Kind::F64)?;
    let x = x.values::<f64>()?;
    let mut product = vec![0.0; fold.size * rank];
    for f in 0..fold.fibres() {
        let k = khatri_rao::row(others, f)?;
        for i in 0..fold.size {
            for r in 0..rank {
                product[i * rank + r] += x[fold.offset(i, f)] * k[r];
            }
        }
    }
    Block::new(&[fold.size, rank], product)
}
