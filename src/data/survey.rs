//! A first look at the data: whether it can be fitted, and its size in squares.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::distinct::stir;
use super::source::PIECE;
use super::{Data, Source, Sparse, View, in_rounds};
use crate::{Error, Result};

const TASK_CELLS: usize = 1 << 17;
/// So many tasks report at a time, so that a bad cell of a huge array is soon named.
const ROUND_TASKS: usize = 1 << 12;
const STREAMED_TASKS: usize = 8;
/// Independent running sums, which the compiler turns into vectors.
const LANES: usize = 32;
/// Beyond this magnitude, or below its reciprocal, sums of squares leave the range of f64.
const MAGNITUDE_LIMIT: f64 = 1e120;

/// Weighted moments of the observed cells.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// Σ w.
    count: f64,
    /// The number of cells that are NaN or weigh nothing.
    pub missing: usize,
    /// Whether the cells count for more than each other.
    pub uneven: bool,
    mean: f64,
    /// The greatest magnitude.
    pub largest: f64,
    /// Σ w (x − mean)².
    pub centered_squares: f64,
    /// Of the cells and the weights, if it was asked for.
    pub checksum: u64,
}

impl Survey {
    /// Reads every cell of a part of the data.
    pub fn of_part(source: &Source<'_>, with_checksum: bool) -> Result<Self> {
        if let Some(sparse) = source.sparse() {
            return Self::of_sparse(source.data(), &sparse, with_checksum);
        }
        let (cells, weights) = (source.data().cell_count(), source.view(View::Weights));
        let weighted = source.data().heaviest().is_some();
        let cells_of = |task: usize| task * TASK_CELLS..cells.min((task + 1) * TASK_CELLS);
        let task = |task: usize| {
            let [mut buffer, mut converted, mut weighing] = [[0.0; PIECE]; 3];
            let (Range { start, end }, stored) = (cells_of(task), source.stored(cells_of(task)));
            let plain = stored.as_deref().or(source.native().map(|cells| &cells[start..end]));
            (start..end).step_by(PIECE).try_fold(Self::default(), |survey, offset| {
                let length = PIECE.min(end - offset);
                let piece = plain.map(|cells| &cells[offset - start..][..length]);
                let piece = piece.unwrap_or_else(|| {
                    source.read_run(offset, &mut buffer[..length], &mut converted[..length]);
                    &converted[..length]
                });
                // After one missing cell, more are likely.
                let whole = (!weighted && survey.missing == 0).then(|| Self::of_piece(piece));
                let mut moments =
                    whole.filter(|moments| !moments.mean.is_nan()).unwrap_or_else(|| {
                        weights.read_run(offset, &mut buffer[..length], &mut weighing[..length]);
                        Self::of_uneven_piece(piece, &weighing[..length], &mut buffer[..length])
                    });
                if !moments.mean.is_finite()
                    && let Some(place) = piece.iter().position(|cell| cell.is_infinite())
                {
                    return Err(Error::InfiniteCell {
                        index: source.data().index_of(offset + place),
                    });
                }
                if with_checksum {
                    let weights = &weighing[..if weighted { length } else { 0 }];
                    moments.checksum = [piece, weights].into_iter().fold(0, |seed, cells| {
                        XxHash3_64::oneshot_with_seed(seed, bytemuck::cast_slice(cells))
                    });
                }
                Ok(survey.merge(moments))
            })
        };
        let (data, mut survey) = (source.data(), Self::default());
        let tasks = Vec::from_iter(0..cells.div_ceil(TASK_CELLS));
        let fetch = |round: &[usize]| data.read_ahead(round.iter().map(|&task| cells_of(task)));
        in_rounds(
            &tasks,
            if data.is_streamed() { STREAMED_TASKS } else { ROUND_TASKS },
            fetch,
            |round| {
                let parts: Vec<_> = round.par_iter().copied().map(task).collect();
                data.check_files()?;
                survey = parts.into_iter().try_fold(survey, |all, part| Ok(all.merge(part?)))?;
                Ok(())
            },
        )?;
        Ok(survey)
    }

    /// The listed values are a dense array of their own, and the other cells all alike.
    fn of_sparse(data: &Data<'_>, sparse: &Sparse, with_checksum: bool) -> Result<Self> {
        let values = Data::from(ndarray::aview1(sparse.values()));
        let mut listed =
            Self::of_part(&Source::new(&values), with_checksum).map_err(|error| match error {
                Error::InfiniteCell { index } => {
                    Error::InfiniteCell { index: data.in_users_array(sparse.index_of(index[0])) }
                }
                other => other,
            })?;
        let places = [&sparse.pattern().starts, &sparse.pattern().keys];
        for words in places.into_iter().filter(|_| with_checksum) {
            let seed = listed.checksum ^ u64::from(sparse.is_complete());
            listed.checksum = XxHash3_64::oneshot_with_seed(seed, bytemuck::cast_slice(words));
        }
        let missing = data.cell_count() - sparse.entries();
        let unlisted = match sparse.is_complete() {
            true => Self { count: sparse.unlisted_cells(), ..Self::default() },
            false => Self { missing, uneven: true, ..Self::default() },
        };
        Ok(unlisted.merge(listed))
    }

    /// The survey of the whole data from those of its parts. Refuses cells of no usable size.
    pub fn pooled(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let survey = parts.into_iter().fold(Self::default(), Self::merge);
        let largest = survey.largest;
        if largest != 0.0 && !(MAGNITUDE_LIMIT.recip()..=MAGNITUDE_LIMIT).contains(&largest) {
            return Err(Error::Input(format!(
                "the largest cell has magnitude {largest:e}, outside 1e-120 to 1e120, so the loss \
                 cannot be held in f64; express the data in another unit"
            )));
        }
        Ok(survey)
    }

    /// Σ w x².
    pub fn squares(&self) -> f64 {
        self.centered_squares + self.count * self.mean * self.mean
    }

    /// Over the observed cells of the `data`.
    pub fn mean_weight(&self, data: &Data<'_>) -> f64 {
        data.heaviest().map_or(1.0, |_| self.count / (data.cell_count() - self.missing) as f64)
    }

    pub fn root_mean_square(&self) -> f64 {
        (self.squares() / self.count.max(f64::MIN_POSITIVE)).sqrt()
    }

    fn of_piece(cells: &[f64]) -> Self {
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || Self::moments(cells, cells, cells.len() as f64, |_| 1.0),
        )
    }

    fn of_uneven_piece(cells: &[f64], weights: &[f64], room: &mut [f64]) -> Self {
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                room.iter_mut()
                    .zip(cells)
                    .for_each(|(out, &x)| *out = if x.is_nan() { 0.0 } else { x });
                let count = lanes(room, weights, |sum, _, weight| sum + weight).iter().sum();
                let missing = weights.iter().filter(|&&weight| weight == 0.0).count();
                Self {
                    missing,
                    uneven: true,
                    ..Self::moments(room, weights, count, |weight| weight)
                }
            },
        )
    }

    /// `weight` turns an entry of `weights` into the cell's weight. They add up to `count`.
    #[inline(always)]
    fn moments(cells: &[f64], weights: &[f64], count: f64, weight: impl Fn(f64) -> f64) -> Self {
        let total = |sums: [f64; LANES]| sums.iter().sum::<f64>();
        let sum = total(lanes(cells, weights, |sum, x, w| sum + weight(w) * x));
        let mean = if count > 0.0 { sum / count } else { 0.0 };
        let squares = lanes(cells, weights, |sum, x, w| sum + weight(w) * (x - mean) * (x - mean));
        let largest =
            lanes(cells, weights, |most, x, _| if x.abs() > most { x.abs() } else { most });
        let largest = largest.into_iter().fold(0.0, f64::max);
        Self { count, mean, largest, centered_squares: total(squares), ..Self::default() }
    }

    /// Pools two groups without the cancellation of Σ x² − n·mean².
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let gap = other.mean - self.mean;
        let share = if count > 0.0 { other.count / count } else { 0.0 };
        let between = gap * gap * self.count * share;
        Self {
            count,
            missing: self.missing + other.missing,
            uneven: self.uneven || other.uneven,
            mean: self.mean + gap * share,
            largest: self.largest.max(other.largest),
            centered_squares: self.centered_squares + other.centered_squares + between,
            checksum: stir(self.checksum) ^ other.checksum,
        }
    }
}

#[inline(always)]
fn lanes(cells: &[f64], weights: &[f64], step: impl Fn(f64, f64, f64) -> f64) -> [f64; LANES] {
    let mut running = [0.0; LANES];
    let [(whole, rest), (whole_weights, rest_weights)] =
        [cells, weights].map(<[f64]>::as_chunks::<LANES>);
    for (x, w) in whole.iter().zip(whole_weights) {
        for (lane, (&x, &w)) in running.iter_mut().zip(x.iter().zip(w)) {
            *lane = step(*lane, x, w);
        }
    }
    for (lane, (&x, &w)) in running.iter_mut().zip(rest.iter().zip(rest_weights)) {
        *lane = step(*lane, x, w);
    }
    running
}
