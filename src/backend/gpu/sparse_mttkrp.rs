use super::Gpu;
use super::entries::RowSums;
use super::shader::SPARSE_MTTKRP;
use crate::Result;
use crate::backend::entries::Digit;
use crate::backend::{Block, Entries, Factor, check};

pub fn run(gpu: &Gpu, x: &Entries<'_>, others: &[&Block<'_>]) -> Result<Block<'static>> {
    let rank = check::sparse_mttkrp(x, others)?;
    let digit =
        |(mode, &matrix)| Digit { mode, factor: Factor::Matrix(matrix), size: rank, stride: 1 };
    let (digits, rows) =
        (&Vec::from_iter(x.packing.others().zip(others).map(digit)), 0..x.rows.len());
    RowSums { shader: &SPARSE_MTTKRP, x, rows, digits, columns: rank, width: rank, profiles: None }
        .run(gpu)
}
