use super::Reference;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

/// S[k, f] = scales[k] · Σ X[i, f] over the i with labels[i] = k.
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    labels: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, clusters) = check::cluster_sums(x, mode, labels, scales)?;
    let (cells, labels) = (x.values::<f64>()?, labels.indices()?);
    let scales = scales.map_or(Ok(vec![1.0; clusters]), Block::to_vec)?;
    let reduced = fold.resized(clusters);
    let mut sums = vec![0.0; reduced.cells()];
    for i in 0..fold.size {
        let k = labels[i] as usize;
        for f in 0..fold.fibres() {
            sums[reduced.offset(k, f)] += scales[k] * cells[fold.offset(i, f)];
        }
    }
    Block::new(&with_size(x.shape(), mode, clusters), sums)
}
