use super::Reference;
use crate::Result;
use crate::backend::{Block, Solved, check};

/// E = Y − A G, Δ = E G⁺; the loss falls by Σ E ∘ Δ.
pub fn run(
    _: &Reference,
    targets: Block<'static>,
    current: &Block<'_>,
    gram: &Block<'_>,
    inverse: &Block<'_>,
) -> Result<Solved> {
    let (rows, rank) = check::row_solve(&targets, [current, gram, inverse])?;
    let (y, g, inverse) = (targets.to_matrix()?, gram.to_matrix()?, inverse.to_matrix()?);
    let mut a = current.to_matrix()?;
    let mut decrease = vec![0.0; rank];
    for i in 0..rows {
        let fitted = |r: usize| (0..rank).map(|s| a[[i, s]] * g[[s, r]]).sum::<f64>();
        let e: Vec<f64> = (0..rank).map(|r| y[[i, r]] - fitted(r)).collect();
        for r in 0..rank {
            let step: f64 = (0..rank).map(|s| e[s] * inverse[[s, r]]).sum();
            a[[i, r]] += step;
            decrease[r] += e[r] * step;
        }
    }
    Ok(Solved { rows: Block::from_ndarray(&a), decrease: Block::new(&[1, rank], decrease)? })
}
