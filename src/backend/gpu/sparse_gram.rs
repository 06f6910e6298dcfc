use super::Gpu;
use super::entries::RowSums;
use super::shader::SPARSE_GRAM;
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};

pub fn run(
    gpu: &Gpu,
    x: &Entries<'_>,
    factors: &[Factor<'_>],
    profiles: &Block<'_>,
) -> Result<Block<'static>> {
    let (fibre, rank) = check::sparse_gram(x, factors, profiles)?;
    profiles.expect(gpu.real)?;
    let (rows, digits, profiles) = (0..x.rows.len(), &fibre.digits, Some((profiles, fibre.run)));
    RowSums { shader: &SPARSE_GRAM, x, rows, digits, columns: rank, width: rank, profiles }.run(gpu)
}
