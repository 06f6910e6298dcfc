use super::Reference;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

/// Y[i, f] = scales[k] · X[k, f] with k = indices[i].
pub fn run(
    _: &Reference,
    x: &Block<'_>,
    mode: usize,
    indices: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<Block<'static>> {
    let (fold, count) = check::gather(x, mode, indices, scales)?;
    let (cells, indices) = (x.values::<f64>()?, indices.indices()?);
    let scales = scales.map_or(Ok(vec![1.0; fold.size]), Block::to_vec)?;
    let picked = fold.resized(count);
    let mut out = vec![0.0; picked.cells()];
    for i in 0..count {
        let k = indices[i] as usize;
        for f in 0..fold.fibres() {
            out[picked.offset(i, f)] = scales[k] * cells[fold.offset(k, f)];
        }
    }
    Block::new(&with_size(x.shape(), mode, count), out)
}
