use super::{Reference, khatri_rao};
use crate::Result;
use crate::backend::{Block, Profiles, check};

/// e[i] = Σ_f (X[i, f] − Σ_r A[i, r] B[r, f])².
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    rows: &Block<'_>,
    profiles: Profiles<'_>,
) -> Result<Block<'static>> {
    let (fold, rank) = check::residual(x, mode, rows, profiles)?;
    let x = x.values::<f64>()?;
    let labels = rows.bound().is_ok().then(|| rows.indices()).transpose()?;
    let a = if labels.is_some() { &[] } else { rows.values::<f64>()? };
    let mut squares = vec![0.0; fold.size];
    for f in 0..fold.fibres() {
        let b = match profiles {
            Profiles::KhatriRao(others) => khatri_rao::row(others, f)?,
            Profiles::Stored(block) => {
                let cells = block.values::<f64>()?;
                (0..rank).map(|r| cells[fold.resized(rank).offset(r, f)]).collect()
            }
        };
        for i in 0..fold.size {
            let fitted = match labels {
                Some(labels) => b[labels[i] as usize],
                None => (0..rank).map(|r| a[i * rank + r] * b[r]).sum(),
            };
            squares[i] += (x[fold.offset(i, f)] - fitted).powi(2);
        }
    }
    Block::new(&[fold.size], squares)
}
