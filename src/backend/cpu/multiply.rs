//! C = A·B with a tile of C in registers, and neither operand packed.
//!
//! A's cells are broadcast one by one, so A may have any strides. B and C are read and written
//! as vectors along their rows.

use std::hint::black_box;

use faer::{MatMut, MatRef};
use pulp::{Simd, WithSimd};

use super::prefetch::Prefetch;
use super::{Cpu, Lanes};
use crate::memory::{FIRST_LEVEL, LINE, touch};

/// Whether a product replaces C or is added to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Replace,
    Add,
}

impl Update {
    pub fn replace_if(first: bool) -> Self {
        if first { Self::Replace } else { Self::Add }
    }
}

impl<T: Lanes> Cpu<T> {
    /// C = A·B or C += A·B, while `ahead` is fetched from memory. The rows of B and C must be
    /// contiguous and at least one vector long.
    pub(super) fn multiply(
        &self,
        c: MatMut<'_, T>,
        update: Update,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        ahead: Option<MatRef<'_, T>>,
    ) {
        assert!(a.nrows() == c.nrows() && a.ncols() == b.nrows() && b.ncols() == c.ncols());
        assert!(b.col_stride() == 1 && c.col_stride() == 1 && b.ncols() >= self.lanes());
        self.set.run(Product { c, update, a, b, ahead });
    }
}

struct Product<'a, T> {
    c: MatMut<'a, T>,
    update: Update,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    ahead: Option<MatRef<'a, T>>,
}

impl<T: Lanes> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { c, update, a, b, ahead } = self;
        let lanes = T::lanes::<S>();
        let (rows, columns, depth) = (c.nrows(), c.ncols(), a.ncols());
        // A tile's sums, one row of B and one cell of A must fit the registers.
        let (widest, tallest) =
            if S::REGISTER_COUNT >= 32 { (4, [12, 12, 8, 6]) } else { (3, [12, 6, 4, 0]) };
        let vectors = columns.div_ceil(lanes);
        let panels = vectors.div_ceil(widest);
        let tiles = panels * rows.div_ceil(tallest[vectors.div_ceil(panels) - 1]);
        let mut prefetch = Prefetch::new(ahead, tiles, depth);

        let mut vector = 0;
        for panels_left in (1..=panels).rev() {
            // Rounding down leaves the last panel the widest, so it has two vectors if any does.
            let width = (vectors - vector) / panels_left;
            let column = vector * lanes;
            let (mut row, mut turn) = (0, 0);
            while row < rows {
                let height = tile_height(rows - row, tallest[width - 1]);
                // Fetched any sooner, the next panel would only crowd the cache.
                let soon = rows - row <= 3 * tallest[width - 1];
                let next_panel = width * lanes * size_of::<T>() + turn * 2 * LINE;
                let tile = Tile {
                    a: a.as_ptr().wrapping_offset(row as isize * a.row_stride()),
                    a_strides: (a.row_stride(), a.col_stride()),
                    b: b.as_ptr().wrapping_add(column),
                    b_stride: b.row_stride(),
                    c: c.as_ptr_mut()
                        .wrapping_offset(row as isize * c.row_stride())
                        .wrapping_add(column),
                    c_stride: c.row_stride(),
                    last_vector: ((width - 1) * lanes).min(columns - lanes - column),
                    depth,
                    next_panel: if soon { next_panel } else { 0 },
                    update,
                };
                macro_rules! run_tile {
                    ($($width:literal: $($height:literal)*;)*) => {
                        match (width, height) {
                            // SAFETY: `multiply` checked the shapes. The tile's rows end by `rows`,
                            // and its last vector ends by `columns`.
                            $($(($width, $height) => unsafe {
                                tile.run::<S, $height, $width>(simd, &mut prefetch)
                            },)*)*
                            _ => unreachable!("no tile of {height} rows and {width} vectors"),
                        }
                    };
                }
                run_tile! {
                    1: 1 2 3 4 5 6 8 12;
                    2: 1 2 3 4 5 6 8 12;
                    3: 1 2 3 4 5 6 8;
                    4: 1 2 3 4 5 6;
                }
                (row, turn) = (row + height, (turn + 1) % 3);
            }
            vector += width;
        }
    }
}

/// The height of the next tile, such that the last is not left with a row or two.
#[inline(always)]
fn tile_height(rows_left: usize, tallest: usize) -> usize {
    let even = if rows_left >= 3 * tallest {
        tallest
    } else {
        rows_left.div_ceil(rows_left.div_ceil(tallest))
    };
    match even {
        7 if rows_left == 7 => 4,
        9..=11 if rows_left == even => even / 2,
        7 | 9..=11 => 8,
        _ => even,
    }
}

/// The first cells of the operands of one tile, and their strides.
struct Tile<T> {
    a: *const T,
    a_strides: (isize, isize),
    b: *const T,
    b_stride: isize,
    c: *mut T,
    c_stride: isize,
    /// Where the last vector starts. At a ragged edge it overlaps the one before, which needs no
    /// mask: both compute the same values for the shared columns.
    last_vector: usize,
    depth: usize,
    /// Bytes from this tile's columns of B to two cache lines of the next panel's.
    next_panel: usize,
    update: Update,
}

impl<T: Lanes> Tile<T> {
    /// # Safety
    /// A must have `ROWS × depth` cells at its strides. B must have `depth` rows and C `ROWS`
    /// rows, each reaching a whole vector past `last_vector`, and C must be borrowed mutably.
    #[inline(never)]
    unsafe fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        prefetch: &mut Prefetch,
    ) {
        simd.vectorize(
            #[inline(always)]
            // SAFETY: every offset is a row below ROWS, a step below `depth` and a vector that
            // starts by `last_vector`, which the caller vouches for.
            || unsafe {
                // Hidden from the optimiser, which would chain each row's address to the last.
                let (mut bases, offsets) = black_box((
                    [0, 4, 8].map(|row| self.a.wrapping_offset(row * self.a_strides.0)),
                    [1, 2, 3].map(|row| row * self.a_strides.0),
                ));
                let (mut b, last_vector) = (self.b, self.last_vector);
                let (a_step, b_step) = (self.a_strides.1, self.b_stride);
                let start = |v| if v + 1 == VECTORS { last_vector } else { v * T::lanes::<S>() };
                let mut sums = [[T::splat(simd, T::ZERO); VECTORS]; ROWS];
                let (mut left, burst, next_panel) = (self.depth, prefetch.burst, self.next_panel);
                while left > 0 {
                    prefetch.step();
                    for _ in 0..left.min(burst) {
                        let mut row_of_b = [T::splat(simd, T::ZERO); VECTORS];
                        for (v, vector) in row_of_b.iter_mut().enumerate() {
                            *vector = b.add(start(v)).cast::<T::Vector<S>>().read_unaligned();
                        }
                        for (r, row) in sums.iter_mut().enumerate() {
                            let offset = if r % 4 == 0 { 0 } else { offsets[r % 4 - 1] };
                            let cell = T::splat(simd, *bases[r / 4].offset(offset));
                            for (sum, &vector) in row.iter_mut().zip(&row_of_b) {
                                *sum = T::mul_add(simd, [cell, vector, *sum]);
                            }
                        }
                        if VECTORS > 1 {
                            touch::<FIRST_LEVEL>(b.wrapping_byte_add(next_panel).cast());
                            touch::<FIRST_LEVEL>(b.wrapping_byte_add(next_panel + LINE).cast());
                        }
                        bases = bases.map(|base| base.wrapping_offset(a_step));
                        b = b.wrapping_offset(b_step);
                    }
                    left = left.saturating_sub(burst);
                }
                for (r, row) in sums.iter_mut().enumerate() {
                    let c = self.c.offset(r as isize * self.c_stride);
                    // All loads come before the stores, for the sake of the overlap.
                    if self.update == Update::Add {
                        for (v, sum) in row.iter_mut().enumerate() {
                            let old = c.add(start(v)).cast::<T::Vector<S>>().read_unaligned();
                            *sum = T::plus(simd, *sum, old);
                        }
                    }
                    for (v, &sum) in row.iter().enumerate() {
                        c.add(start(v)).cast::<T::Vector<S>>().write_unaligned(sum);
                    }
                }
            },
        );
    }
}
