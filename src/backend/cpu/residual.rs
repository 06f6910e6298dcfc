use std::ops::Range;

use faer::MatRef;
use pulp::{Simd, WithSimd};

use super::contraction::{Unfolding, sum_over_chunks};
use super::matrix::{Scratch, copy};
use super::multiply::Update;
use super::profiles::Operand;
use super::stream::STRIP_ROWS;
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Profiles, check};
use crate::data::Fold;

const TILE_FIBRES: usize = 512;

/// Rebuilds the model a few rows at a time, and subtracts it from the data while it is cached.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    rows: &Block<'_>,
    profiles: Profiles<'_>,
) -> Result<Block<'static>> {
    let (fold, rank) = check::residual(x, mode, rows, profiles)?;
    let rows = match rows.bound() {
        Ok(_) => Rows::Labels(rows.indices()?),
        Err(_) => Rows::Matrix(MatRef::from_row_major_slice(rows.values()?, fold.size, rank)),
    };
    let x = Unfolding { cells: x.values::<T>()?, fold };
    let residual = Residual { cpu, x, rows, operand: Operand::new(profiles, fold, rank)? };
    let chunks = x.chunks(TILE_FIBRES);
    let squares = sum_over_chunks(fold, chunks.count, 1, |elements, range, squares| {
        let chunks = range.map(|index| chunks.get(index));
        if fold.after == 1 {
            residual.along_elements(elements, chunks, squares);
        } else {
            residual.along_fibres(elements, chunks, squares);
        }
    });
    Block::new(&[fold.size], squares)
}

#[derive(Clone, Copy)]
enum Rows<'a, T> {
    Labels(&'a [u32]),
    Matrix(MatRef<'a, T>),
}

struct Residual<'a, T> {
    cpu: &'a Cpu<T>,
    x: Unfolding<'a, T>,
    rows: Rows<'a, T>,
    operand: Operand<'a, T>,
}

impl<T: Lanes> Residual<'_, T> {
    /// For the last mode, whose elements are neighbours in memory.
    fn along_elements(
        &self,
        elements: Range<usize>,
        chunks: impl Iterator<Item = Range<usize>>,
        squares: &mut [T],
    ) {
        const BAND: usize = 6;
        let Self { cpu, x, .. } = *self;
        let (rank, count) = (self.operand.rank, elements.len());
        let mut tile = Scratch::new(cpu, TILE_FIBRES.min(x.fold.fibres()), rank);
        let mut fitted = Scratch::new(cpu, BAND, count);
        let transposed = match self.rows {
            Rows::Matrix(a) => Scratch::copy_of(cpu, a.subrows(elements.start, count).transpose()),
            Rows::Labels(_) => Scratch::new(cpu, 0, count),
        };
        for chunk in chunks {
            self.operand.fill(cpu, chunk.clone(), &mut tile);
            for first in (0..chunk.len()).step_by(BAND) {
                let (band, fibre) = (BAND.min(chunk.len() - first), chunk.start + first);
                if let Rows::Labels(labels) = self.rows {
                    for (row, fitted) in fitted.rows_mut().take(band).enumerate() {
                        let (profile, labels) = (tile.row(first + row), &labels[elements.clone()]);
                        fitted
                            .iter_mut()
                            .zip(labels)
                            .for_each(|(cell, &k)| *cell = profile[k as usize]);
                    }
                } else {
                    let b = tile.top(chunk.len()).submatrix(first, 0, band, rank);
                    let ahead = x.ahead(elements.clone(), fibre + band..fibre + 2 * band);
                    cpu.multiply(
                        fitted.top_mut(band),
                        Update::Replace,
                        b,
                        transposed.top(rank),
                        ahead,
                    );
                }
                cpu.set.run_loops(
                    #[inline(always)]
                    || {
                        for row in 0..band {
                            let cells = &x.cells[(fibre + row) * x.fold.size + elements.start..];
                            for ((sum, &cell), &fit) in
                                squares.iter_mut().zip(cells).zip(fitted.row(row))
                            {
                                *sum += (cell - fit) * (cell - fit);
                            }
                        }
                    },
                );
            }
        }
    }

    /// For the other modes, where each element has runs of neighbouring cells.
    fn along_fibres(
        &self,
        elements: Range<usize>,
        chunks: impl Iterator<Item = Range<usize>>,
        squares: &mut [T],
    ) {
        const BAND: usize = STRIP_ROWS / 2;
        let Self { cpu, x, .. } = *self;
        let (rank, length) = (self.operand.rank, TILE_FIBRES.min(x.fold.fibres()));
        let mut tile = Scratch::new(cpu, length, rank);
        let mut profiles = Scratch::new(cpu, rank, length);
        let mut fitted = Scratch::new(cpu, BAND, length);
        for chunk in chunks {
            self.operand.fill(cpu, chunk.clone(), &mut tile);
            copy(profiles.top_mut(rank), tile.top(chunk.len()).transpose());
            let width = cpu.padded(chunk.len());
            for (index, squares) in squares.chunks_mut(BAND).enumerate() {
                let (first, band) = (elements.start + index * BAND, squares.len());
                let (fitted, labels) = match self.rows {
                    Rows::Labels(labels) => (&profiles, Some(&labels[first..])),
                    Rows::Matrix(a) => {
                        let out = fitted.top_mut(band).subcols_mut(0, width);
                        let b = profiles.top(rank).subcols(0, width);
                        let ahead = x.ahead(first + band..first + 2 * band, chunk.clone());
                        cpu.multiply(out, Update::Replace, a.subrows(first, band), b, ahead);
                        (&fitted, None)
                    }
                };
                let cells = &x.cells[x.fold.offset(first, chunk.start)..];
                cpu.set.run(Differences {
                    cells,
                    fold: x.fold,
                    fibres: chunk.len(),
                    fitted,
                    labels,
                    squares,
                });
            }
        }
    }
}

/// Adds the squared distances between a band of elements and their rows of `fitted`.
struct Differences<'a, T> {
    cells: &'a [T],
    fold: Fold,
    fibres: usize,
    fitted: &'a Scratch<T>,
    /// Each element's row, unless they follow each other.
    labels: Option<&'a [u32]>,
    squares: &'a mut [T],
}

impl<T: Lanes> WithSimd for Differences<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Fold { size, after, .. } = self.fold;
        let (lanes, run) = (T::lanes::<S>(), self.fibres.min(after));
        for (element, total) in self.squares.iter_mut().enumerate() {
            let row = self.labels.map_or(element, |labels| labels[element] as usize);
            let (mut sums, mut rest) = (T::splat(simd, T::ZERO), T::ZERO);
            for (slice, fitted) in self.fitted.row(row)[..self.fibres].chunks(run).enumerate() {
                let cells = &self.cells[(slice * size + element) * after..][..run];
                let (cells, fitted) = (cells.chunks_exact(lanes), fitted.chunks_exact(lanes));
                for (&cell, &fit) in cells.remainder().iter().zip(fitted.remainder()) {
                    rest += (cell - fit) * (cell - fit);
                }
                for (cells, fitted) in cells.zip(fitted) {
                    let gap = T::minus(simd, T::load::<S>(cells), T::load::<S>(fitted));
                    sums = T::mul_add(simd, [gap, gap, sums]);
                }
            }
            *total += T::reduce_sum(simd, sums) + rest;
        }
    }
}
