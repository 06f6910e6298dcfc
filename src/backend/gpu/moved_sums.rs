use super::{Gpu, cluster_sums};
use crate::Result;
use crate::backend::{Block, check};

pub fn run(
    gpu: &Gpu,
    x: &Block<'_>,
    mode: usize,
    from: &Block<'_>,
    to: &Block<'_>,
) -> Result<Block<'static>> {
    check::moved_sums(x, mode, from, to)?;
    cluster_sums::sum_rows(gpu, x, mode, (to, Some(from)), None)
}
