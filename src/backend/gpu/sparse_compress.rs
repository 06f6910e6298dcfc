use std::ops::Range;

use super::Gpu;
use super::entries::RowSums;
use super::shader::SPARSE_COMPRESS;
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};

pub fn run(
    gpu: &Gpu,
    x: &Entries<'_>,
    rows: Range<usize>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let fibre = check::sparse_compress(x, &rows, factors)?;
    let (digits, columns, width) = (&fibre.digits, fibre.run, fibre.cells);
    RowSums { shader: &SPARSE_COMPRESS, x, rows, digits, columns, width, profiles: None }.run(gpu)
}
