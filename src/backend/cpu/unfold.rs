use faer::MatMut;
use faer::reborrow::ReborrowMut;

use super::matrix::{copy, strided};
use super::tasks::{TASK_CELLS, for_each_piece};
use super::{Cpu, Lanes};
use crate::backend::{Block, check};
use crate::data::Fold;
use crate::{Result, memory};

/// Elements per task: the rows that a transposition writes to at once.
const BAND: usize = 64;

/// U[i, l·after + t] = X[l, i, t].
pub fn run<T: Lanes>(_: &Cpu<T>, x: &Block<'_>, mode: usize) -> Result<Block<'static>> {
    let fold = check::fold(x.shape(), mode)?;
    let Fold { size, after, .. } = fold;
    let cells = x.values::<T>()?;
    let mut unfolding = memory::zeros::<T>(fold.cells());
    let height = (TASK_CELLS / fold.fibres()).max(BAND).min(size);
    let width = (TASK_CELLS / height).max(1).next_multiple_of(after);
    let out = MatMut::from_row_major_slice_mut(&mut unfolding, size, fold.fibres());
    for_each_piece(out, (height, width), |element, fibre, mut out| {
        let (cells, (rows, columns)) = (&cells[fold.offset(element, fibre)..], out.shape());
        if after == 1 {
            return copy(out, strided(cells, (rows, columns), (1, size)));
        }
        for slice in 0..columns / after {
            let source = strided(&cells[slice * size * after..], (rows, after), (after, 1));
            copy(out.rb_mut().subcols_mut(slice * after, after), source);
        }
    });
    Block::new(&[size, fold.fibres()], unfolding)
}
