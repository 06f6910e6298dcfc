//! Cuts work into tasks by shape alone, and adds their results in a fixed order.

use faer::MatMut;
use rayon::prelude::*;

use super::Lanes;

/// Fewer cells than this do not repay handing them to another thread.
pub const TASK_CELLS: usize = 1 << 16;
const MOST_TASKS: usize = 256;

/// How many tasks a pass over `cells` is worth.
pub fn task_count(cells: usize) -> usize {
    (cells / TASK_CELLS).clamp(1, MOST_TASKS)
}

/// The length of each of about `parts` pieces of `total`, as a multiple of `unit`.
pub fn piece_length(total: usize, parts: usize, unit: usize) -> usize {
    total.div_ceil(parts.max(1)).next_multiple_of(unit)
}

/// Σ over `part < parts` of what `fill(part, cells)` leaves in cells like those of `total`. It gets
/// `total` itself if there is one part, and zeros otherwise.
pub fn sum_of_parts<T: Lanes>(
    parts: usize,
    mut total: Vec<T>,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Vec<T> {
    let length = total.len();
    if parts == 1 {
        fill(0, &mut total);
        return total;
    }
    let part = |part| {
        let mut cells = vec![T::ZERO; length];
        fill(part, &mut cells);
        cells
    };
    let filled: Vec<Vec<T>> = (0..parts).into_par_iter().with_max_len(1).map(part).collect();
    let step = (TASK_CELLS / parts).next_multiple_of(64);
    total.par_chunks_mut(step).enumerate().for_each(|(task, total)| {
        total.fill(T::ZERO);
        for part in &filled {
            total.iter_mut().zip(&part[task * step..]).for_each(|(sum, &term)| *sum += term);
        }
    });
    total
}

/// Calls `task(row, column, piece)` in parallel on pieces of `height × width` cells. A remainder
/// of columns joins the last piece, so that none is narrower than a vector.
pub fn for_each_piece<T: Send + Sync>(
    matrix: MatMut<'_, T>,
    (height, width): (usize, usize),
    task: impl Fn(usize, usize, MatMut<'_, T>) + Sync,
) {
    let mut pieces = Vec::new();
    let (mut below, mut row) = (matrix, 0);
    while below.nrows() > 0 {
        let rows = height.min(below.nrows());
        let (mut right, rest) = below.split_at_row_mut(rows);
        let mut column = 0;
        while right.ncols() >= 2 * width {
            let (piece, rest) = right.split_at_col_mut(width);
            pieces.push((row, column, piece));
            (right, column) = (rest, column + width);
        }
        pieces.push((row, column, right));
        (below, row) = (rest, row + rows);
    }
    pieces
        .into_par_iter()
        .with_max_len(1)
        .for_each(|(row, column, piece)| task(row, column, piece));
}

/// The places, counted from `first`, where `wanted` is true. It cannot be predicted, so no branch
/// depends on it.
#[inline(always)]
pub fn places_where(first: usize, wanted: impl ExactSizeIterator<Item = bool>) -> Vec<usize> {
    let (mut places, mut count) = (Vec::with_capacity(wanted.len()), 0);
    let room = places.spare_capacity_mut();
    for (place, wanted) in (first..).zip(wanted) {
        room[count].write(place);
        count += usize::from(wanted);
    }
    // SAFETY: `count` passed each of these places only after it was written.
    unsafe { places.set_len(count) };
    places
}
