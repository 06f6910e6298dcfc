use super::Reference;
use crate::Result;
use crate::backend::{Backend, Block, check};

/// The cluster sums after the move, less those before.
pub fn run(
    reference: &Reference,
    x: &Block<'_>,
    mode: usize,
    from: &Block<'_>,
    to: &Block<'_>,
) -> Result<Block<'static>> {
    check::moved_sums(x, mode, from, to)?;
    let sums = |labels| reference.cluster_sums(x, mode, labels, None)?.to_ndarray();
    Ok(Block::from_ndarray(&(sums(to)? - sums(from)?)))
}
