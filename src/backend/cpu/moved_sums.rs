use super::cluster_sums::sum_rows;
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, check};

pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    from: &Block<'_>,
    to: &Block<'_>,
) -> Result<Block<'static>> {
    let (_, clusters) = check::moved_sums(x, mode, from, to)?;
    sum_rows(cpu, x, mode, &vec![1.0; clusters], to.indices()?, Some(from.indices()?))
}
