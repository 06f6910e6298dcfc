//! Strided views of cells, and small padded matrices.

use faer::{MatMut, MatRef};

use super::{Cpu, Lanes};
use crate::memory::LINE;

/// Up to `height` rows from `row` on, if there are any.
pub fn strip<T>(matrix: MatRef<'_, T>, row: usize, height: usize) -> Option<MatRef<'_, T>> {
    (row < matrix.nrows()).then(|| matrix.subrows(row, height.min(matrix.nrows() - row)))
}

/// A matrix whose cell (i, j) is `cells[i·strides.0 + j·strides.1]`.
pub fn strided<T>(cells: &[T], shape: (usize, usize), strides: (usize, usize)) -> MatRef<'_, T> {
    assert!((shape.0 - 1) * strides.0 + (shape.1 - 1) * strides.1 < cells.len());
    let (row_stride, column_stride) = (strides.0 as isize, strides.1 as isize);
    // SAFETY: the last cell lies within `cells`, which stays borrowed.
    unsafe { MatRef::from_raw_parts(cells.as_ptr(), shape.0, shape.1, row_stride, column_stride) }
}

/// The `count` rows `first`, `first + step`, … of a matrix.
pub fn every_nth_row<T>(
    matrix: MatRef<'_, T>,
    first: usize,
    step: usize,
    count: usize,
) -> MatRef<'_, T> {
    let span = matrix.subrows(first, (count - 1) * step + 1);
    let row_stride = span.row_stride() * step as isize;
    // SAFETY: every row chosen is a row of `span`.
    unsafe {
        MatRef::from_raw_parts(span.as_ptr(), count, span.ncols(), row_stride, span.col_stride())
    }
}

/// The `count` columns `first`, `first + step`, … of a matrix.
pub fn every_nth_column_mut<T>(
    matrix: MatMut<'_, T>,
    first: usize,
    step: usize,
    count: usize,
) -> MatMut<'_, T> {
    assert!(step > 0);
    let span = matrix.subcols_mut(first, (count - 1) * step + 1);
    let (rows, column_stride) = (span.nrows(), span.col_stride() * step as isize);
    // SAFETY: the columns chosen are distinct columns of `span`, which is given up for them.
    unsafe {
        MatMut::from_raw_parts_mut(span.as_ptr_mut(), rows, count, span.row_stride(), column_stride)
    }
}

/// A small matrix of zeros whose rows start on vector boundaries.
pub struct Scratch<T> {
    storage: Vec<T>,
    start: usize,
    width: usize,
    stride: usize,
}

impl<T: Lanes> Scratch<T> {
    /// The rows are padded to whole vectors.
    pub fn new(cpu: &Cpu<T>, rows: usize, columns: usize) -> Self {
        let (width, line) = (cpu.padded(columns), LINE / size_of::<T>());
        // Rows a power of two apart would crowd into a few sets of the cache.
        let stride = if width.is_multiple_of(4 * line) { width + line } else { width };
        let mut storage = vec![T::ZERO; rows * stride + line];
        let start = storage.as_ptr().align_offset(LINE).min(line);
        storage.truncate(start + rows * stride);
        Self { storage, start, width, stride }
    }

    /// A padded copy of a matrix.
    pub fn copy_of(cpu: &Cpu<T>, matrix: MatRef<'_, T>) -> Self {
        let mut scratch = Self::new(cpu, matrix.nrows(), matrix.ncols());
        copy(scratch.top_mut(matrix.nrows()), matrix);
        scratch
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn rows(&self) -> impl Iterator<Item = &[T]> {
        self.storage[self.start..].chunks_exact(self.stride).map(|row| &row[..self.width])
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.storage[self.start..].chunks_exact_mut(self.stride).map(|row| &mut row[..self.width])
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.storage[self.start + row * self.stride..][..self.width]
    }

    /// The first `rows` rows, with their padding.
    pub fn top(&self, rows: usize) -> MatRef<'_, T> {
        let cells = &self.storage[self.start..][..rows * self.stride];
        MatRef::from_row_major_slice(cells, rows, self.stride).subcols(0, self.width)
    }

    pub fn top_mut(&mut self, rows: usize) -> MatMut<'_, T> {
        let cells = &mut self.storage[self.start..][..rows * self.stride];
        MatMut::from_row_major_slice_mut(cells, rows, self.stride).subcols_mut(0, self.width)
    }
}

/// Copies the top left corner that both matrices have.
pub fn copy<T: Copy>(target: MatMut<'_, T>, source: MatRef<'_, T>) {
    const BAND: usize = 16;
    let (rows, columns) = (target.nrows().min(source.nrows()), target.ncols().min(source.ncols()));
    // In bands, so that a transposed operand is also read by whole cache lines.
    let band =
        if target.col_stride() == 1 && source.col_stride() == 1 { columns.max(1) } else { BAND };
    for first in (0..columns).step_by(band) {
        for i in 0..rows as isize {
            for j in first as isize..columns.min(first + band) as isize {
                // SAFETY: (i, j) lies within both matrices, and `target` is borrowed mutably.
                unsafe {
                    *target
                        .as_ptr_mut()
                        .offset(i * target.row_stride() + j * target.col_stride()) =
                        *source.as_ptr().offset(i * source.row_stride() + j * source.col_stride());
                }
            }
        }
    }
}
