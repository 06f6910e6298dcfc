use super::Reference;
use crate::Result;
use crate::backend::{Block, Entries, check};

/// An entry's index in a mode other than that of the rows.
pub fn index(x: &Entries<'_>, entry: usize, mode: usize) -> Result<usize> {
    let mut index = [0];
    x.packing.unpack(mode, &x.keys.indices()?[entry * x.packing.words..], &mut index);
    Ok(index[0] as usize)
}

/// M[i, r] = Σ x · B[j, r] C[k, r] ⋯ over the entries (i, j, k, …) of value x.
pub fn run(_: &Reference, x: &Entries<'_>, others: &[&Block<'_>]) -> Result<Block<'static>> {
    let rank = check::sparse_mttkrp(x, others)?;
    let mut product = vec![0.0; x.rows.len() * rank];
    for i in 0..x.rows.len() {
        for entry in x.row(i) {
            let mut terms = vec![x.values.values::<f64>()?[entry]; rank];
            for (mode, factor) in x.packing.others().zip(others) {
                let (j, factor) = (index(x, entry, mode)?, factor.values::<f64>()?);
                for r in 0..rank {
                    terms[r] *= factor[j * rank + r];
                }
            }
            for r in 0..rank {
                product[i * rank + r] += terms[r];
            }
        }
    }
    Block::new(&[x.rows.len(), rank], product)
}
