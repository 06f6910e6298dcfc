use faer::MatRef;
use rayon::prelude::*;

use super::matrix::Scratch;
use super::multiply::Update;
use super::stream::STRIP_ROWS;
use super::tasks::{piece_length, task_count};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Solved, check};

const BAND: usize = 4 * STRIP_ROWS;

/// E = Y − A G and Δ = E G⁺ for a band of rows at a time. A + Δ overwrites Y.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    mut targets: Block<'static>,
    current: &Block<'_>,
    gram: &Block<'_>,
    inverse: &Block<'_>,
) -> Result<Solved> {
    let (rows, rank) = check::row_solve(&targets, [current, gram, inverse])?;
    let padded =
        |cells| Scratch::<T>::copy_of(cpu, MatRef::from_row_major_slice(cells, rank, rank));
    let (gram, inverse) = (padded(gram.values()?), padded(inverse.values()?));
    let task = |(targets, current): (&mut [T], &[T])| {
        let [mut gradient, mut step] = [(); 2].map(|()| Scratch::new(cpu, BAND.min(rows), rank));
        let mut decrease = vec![0.0; rank];
        for (targets, current) in targets.chunks_mut(BAND * rank).zip(current.chunks(BAND * rank)) {
            let band = current.len() / rank;
            let a = MatRef::from_row_major_slice(current, band, rank);
            cpu.multiply(gradient.top_mut(band), Update::Replace, a, gram.top(rank), None);
            for (fitted, targets) in gradient.rows_mut().zip(targets.chunks_exact(rank)) {
                fitted.iter_mut().zip(targets).for_each(|(cell, &target)| *cell = target - *cell);
            }
            let e = gradient.top(band).subcols(0, rank);
            cpu.multiply(step.top_mut(band), Update::Replace, e, inverse.top(rank), None);
            for (row, (new, old)) in
                targets.chunks_exact_mut(rank).zip(current.chunks_exact(rank)).enumerate()
            {
                let (e, step) = (&gradient.row(row)[..rank], &step.row(row)[..rank]);
                new.iter_mut()
                    .zip(old.iter().zip(step))
                    .for_each(|(new, (&old, &step))| *new = old + step);
                decrease
                    .iter_mut()
                    .zip(e.iter().zip(step))
                    .for_each(|(sum, (&e, &step))| *sum += (e * step).to_f64());
            }
        }
        decrease
    };
    let length = piece_length(rows, task_count(rows * rank * rank.max(8)), BAND) * rank;
    let pieces = targets.values_mut::<T>()?.par_chunks_mut(length);
    let terms: Vec<Vec<f64>> =
        pieces.zip(current.values::<T>()?.par_chunks(length)).map(task).collect();
    Ok(Solved { rows: targets, decrease: Block::new(&[terms.len(), rank], terms.concat())? })
}
