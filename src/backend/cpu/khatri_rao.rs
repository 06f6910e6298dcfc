use faer::MatMut;
use rayon::prelude::*;

use super::matrix::{Scratch, copy};
use super::profiles::Operand;
use super::tasks::TASK_CELLS;
use super::{Cpu, Lanes};
use crate::backend::{Block, Profiles, check};
use crate::data::Fold;
use crate::{Result, memory};

const TILE_ROWS: usize = 256;

/// Stacks the same tiles that the fused kernels make.
pub fn run<T: Lanes>(cpu: &Cpu<T>, factors: &[&Block<'_>]) -> Result<Block<'static>> {
    let (rows, rank) = check::khatri_rao(factors)?;
    memory::require("the Khatri-Rao product", (rows * rank * size_of::<T>()) as f64)?;
    let fold = Fold { before: rows, size: rank, after: 1 };
    let operand = Operand::new(Profiles::KhatriRao(factors), fold, rank)?;
    let mut product = memory::zeros::<T>(rows * rank);
    let task_rows = (TASK_CELLS / rank).max(TILE_ROWS);
    product.par_chunks_mut(task_rows * rank).enumerate().for_each(|(task, out)| {
        let mut tile = Scratch::new(cpu, TILE_ROWS, rank);
        for (index, out) in out.chunks_mut(TILE_ROWS * rank).enumerate() {
            let (first, count) = (task * task_rows + index * TILE_ROWS, out.len() / rank);
            operand.fill(cpu, first..first + count, &mut tile);
            copy(MatMut::from_row_major_slice_mut(out, count, rank), tile.top(count));
        }
    });
    Block::new(&[rows, rank], product)
}
