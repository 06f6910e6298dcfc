//! The small operand of a contraction, made a tile at a time with one row per fibre.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::matrix::{Scratch, copy, strided};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::Profiles;
use crate::data::Fold;

pub struct Operand<'a, T> {
    pub rank: usize,
    form: Form<'a, T>,
}

enum Form<'a, T> {
    /// An array of `before × rank × after`.
    Stored { cells: &'a [T], after: usize },
    /// Matrices of `rank` columns.
    KhatriRao(Vec<&'a [T]>),
}

impl<'a, T: Lanes> Operand<'a, T> {
    pub fn new(profiles: Profiles<'a>, fold: Fold, rank: usize) -> Result<Self> {
        let form = match profiles {
            // Such an array is a matrix with one row per fibre already.
            Profiles::Stored(block) if fold.after == 1 => Form::KhatriRao(vec![block.values()?]),
            Profiles::Stored(block) => Form::Stored { cells: block.values()?, after: fold.after },
            Profiles::KhatriRao(factors) => Form::KhatriRao(
                factors.iter().map(|factor| factor.values()).collect::<Result<_>>()?,
            ),
        };
        Ok(Self { rank, form })
    }

    /// Writes the rows for `fibres` to the top of `tile`.
    pub fn fill(&self, cpu: &Cpu<T>, fibres: Range<usize>, tile: &mut Scratch<T>) {
        let rank = self.rank;
        match self.form {
            Form::KhatriRao(ref factors) => cpu.set.run(Products { factors, rank, fibres, tile }),
            Form::Stored { cells, after } => {
                let mut fibre = fibres.start;
                while fibre < fibres.end {
                    let (slice, first) = (fibre / after, fibre % after);
                    let count = (after - first).min(fibres.end - fibre);
                    let source =
                        strided(&cells[slice * rank * after + first..], (count, rank), (1, after));
                    copy(
                        tile.top_mut(fibres.len()).subrows_mut(fibre - fibres.start, count),
                        source,
                    );
                    fibre += count;
                }
            }
        }
    }
}

/// Rows of a Khatri-Rao product.
struct Products<'a, T> {
    factors: &'a [&'a [T]],
    rank: usize,
    fibres: Range<usize>,
    tile: &'a mut Scratch<T>,
}

impl<T: Lanes> WithSimd for Products<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { factors, rank, fibres, tile } = self;
        let (last, slower) = factors.split_last().expect("there is a factor");
        let (lanes, width, last_rows) = (T::lanes::<S>(), tile.width(), last.len() / rank);
        let mut rows = tile.rows_mut();
        // The product of the slower factors' rows holds for a run of the last factor's.
        let mut prefix = vec![T::ZERO; width];
        let mut fibre = fibres.start;
        while fibre < fibres.end {
            let (mut rest, first) = (fibre / last_rows, fibre % last_rows);
            prefix[..rank].fill(T::from_f64(1.0));
            for factor in slower.iter().rev() {
                let size = factor.len() / rank;
                let row = &factor[rest % size * rank..][..rank];
                prefix.iter_mut().zip(row).for_each(|(product, &cell)| *product *= cell);
                rest /= size;
            }
            let count = (last_rows - first).min(fibres.end - fibre);
            for (row, out) in (first..first + count).zip(&mut rows) {
                let cells = &last[row * rank..];
                if cells.len() >= width {
                    // Lanes past the rank read the next row, and meet the prefix's zeros.
                    for at in (0..width).step_by(lanes) {
                        let (a, b) = (T::load::<S>(&prefix[at..]), T::load::<S>(&cells[at..]));
                        T::store::<S>(&mut out[at..], T::times(simd, a, b));
                    }
                } else {
                    (0..rank).for_each(|r| out[r] = prefix[r] * cells[r]);
                }
            }
            fibre += count;
        }
    }
}
