use super::Reference;
use super::sparse_compress::terms;
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};

/// G[i, r] = Σ_f Y[i, f] P[f, r], with Y the compressed rows and P the profiles.
pub fn run(
    _: &Reference,
    x: &Entries<'_>,
    factors: &[Factor<'_>],
    profiles: &Block<'_>,
) -> Result<Block<'static>> {
    let (fibre, rank) = check::sparse_gram(x, factors, profiles)?;
    let (profiles, mut gram) = (profiles.values::<f64>()?, vec![0.0; x.rows.len() * rank]);
    for i in 0..x.rows.len() {
        for entry in x.row(i) {
            for (f, term) in terms(x, entry, &fibre)? {
                for r in 0..rank {
                    gram[i * rank + r] += term * profiles[f * rank + r];
                }
            }
        }
    }
    Block::new(&[x.rows.len(), rank], gram)
}
