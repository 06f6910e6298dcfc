//! A first look at the data: whether it can be fitted, and its size in squares.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use rayon::prelude::*;

use super::{Region, Source};
use crate::{Error, Result};

const PIECE: usize = 2048;
const TASK_CELLS: usize = 1 << 17;
/// Independent running sums, which the compiler turns into vectors.
const LANES: usize = 32;
/// Beyond this magnitude, or below its reciprocal, sums of squares leave the range of f64.
const MAGNITUDE_LIMIT: f64 = 1e120;

/// Moments of all cells.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survey {
    count: f64,
    mean: f64,
    /// The greatest magnitude.
    pub largest: f64,
    /// Σ (x − mean)².
    pub centered_squares: f64,
}

impl Survey {
    /// Reads every cell once, and refuses data that no model could be fitted to.
    pub fn of(source: &Source<'_>) -> Result<Self> {
        let cells = source.data().cell_count();
        let task = |task: usize| {
            let (mut buffer, mut converted) = ([0.0; PIECE], [0.0; PIECE]);
            let end = cells.min((task + 1) * TASK_CELLS);
            (task * TASK_CELLS..end).step_by(PIECE).try_fold(Self::default(), |survey, offset| {
                let length = PIECE.min(end - offset);
                let piece = source.native().map(|cells| &cells[offset..][..length]);
                let piece = piece.unwrap_or_else(|| {
                    source.read_run(offset, &mut buffer[..length], &mut converted[..length]);
                    &converted[..length]
                });
                let moments = Self::of_piece(piece);
                if !moments.mean.is_finite()
                    && let Some(place) = piece.iter().position(|cell| !cell.is_finite())
                {
                    return Err(non_finite(source, offset + place, piece[place]));
                }
                Ok(survey.merge(moments))
            })
        };
        let parts: Vec<_> = (0..cells.div_ceil(TASK_CELLS)).into_par_iter().map(task).collect();
        let survey =
            parts.into_iter().try_fold(Self::default(), |all, part| Ok(all.merge(part?)))?;

        let largest = survey.largest;
        if largest != 0.0 && !(MAGNITUDE_LIMIT.recip()..=MAGNITUDE_LIMIT).contains(&largest) {
            return Err(Error::Input(format!(
                "the largest cell has magnitude {largest:e}, outside 1e-120 to 1e120, so the loss \
                 cannot be held in f64; express the data in another unit"
            )));
        }
        Ok(survey)
    }

    /// Σ x².
    pub fn squares(&self) -> f64 {
        self.centered_squares + self.count * self.mean * self.mean
    }

    pub fn root_mean_square(&self) -> f64 {
        (self.squares() / self.count).sqrt()
    }

    fn of_piece(cells: &[f64]) -> Self {
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                let count = cells.len() as f64;
                let mean = lanes(cells, |sum, x| sum + x).iter().sum::<f64>() / count;
                let squares = lanes(cells, |sum, x| sum + (x - mean) * (x - mean));
                let largest = lanes(cells, |most, x| if x.abs() > most { x.abs() } else { most });
                let largest = largest.into_iter().fold(0.0, f64::max);
                Self { count, mean, largest, centered_squares: squares.iter().sum() }
            },
        )
    }

    /// Pools two groups without the cancellation of Σ x² − n·mean².
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let (gap, share) = (other.mean - self.mean, other.count / count);
        let between = gap * gap * self.count * share;
        Self {
            count,
            mean: self.mean + gap * share,
            largest: self.largest.max(other.largest),
            centered_squares: self.centered_squares + other.centered_squares + between,
        }
    }
}

#[inline(always)]
fn lanes(cells: &[f64], step: impl Fn(f64, f64) -> f64) -> [f64; LANES] {
    let mut running = [0.0; LANES];
    let (whole, rest) = cells.as_chunks::<LANES>();
    for chunk in whole {
        running.iter_mut().zip(chunk).for_each(|(lane, &x)| *lane = step(*lane, x));
    }
    running.iter_mut().zip(rest).for_each(|(lane, &x)| *lane = step(*lane, x));
    running
}

fn non_finite(source: &Source<'_>, mut offset: usize, value: f64) -> Error {
    let mut index = source.extents().to_vec();
    for place in index.iter_mut().rev() {
        (*place, offset) = (offset % *place, offset / *place);
    }
    Error::NonFiniteCell { index: source.data().by_mode(index), value }
}

/// The number of different elements along `axis`, counted no further than `enough`.
pub fn distinct_elements(source: &Source<'_>, axis: usize, enough: usize) -> usize {
    let whole = Region::whole(source.extents());
    let pieces = whole.with_mode(axis, 0, 1).cut_contiguous(TASK_CELLS);
    let mut seen = HashSet::new();
    for element in 0..source.extents()[axis] {
        let mut hasher = DefaultHasher::new();
        for piece in &pieces {
            let cells = source.read::<f64>(&piece.with_mode(axis, element, 1));
            // Adding zero turns −0 into +0.
            cells.iter().for_each(|cell| hasher.write_u64((cell + 0.0).to_bits()));
        }
        seen.insert(hasher.finish());
        if seen.len() == enough {
            break;
        }
    }
    seen.len()
}
