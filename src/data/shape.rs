//! Index arithmetic on arrays in C order: folds around a mode, and boxes of cells.

use std::ops::Range;

use super::MAX_MODES;
use crate::{Error, Result};

/// An array seen from one mode, as `before × size × after`.
///
/// A fibre is the run of `size` cells that share their other indices. Fibre `l·after + t` is
/// column `l·after + t` of the mode's unfolding.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    pub before: usize,
    pub size: usize,
    pub after: usize,
}

impl Fold {
    pub fn new(shape: &[usize], mode: usize) -> Self {
        let [before, after] = [&shape[..mode], &shape[mode + 1..]].map(cell_count);
        Self { before, size: shape[mode], after }
    }

    /// The same fibres with another length.
    pub fn resized(self, size: usize) -> Self {
        Self { size, ..self }
    }

    pub fn fibres(self) -> usize {
        self.before.saturating_mul(self.after)
    }

    pub fn cells(self) -> usize {
        self.fibres().saturating_mul(self.size)
    }

    /// Where cell (`element`, `fibre`) of the unfolding lies in the array.
    pub fn offset(self, element: usize, fibre: usize) -> usize {
        (fibre / self.after * self.size + element) * self.after + fibre % self.after
    }
}

/// Refuses a shape that no model applies to.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    if !(2..=MAX_MODES).contains(&shape.len()) {
        let count = shape.len();
        return Err(Error::Input(format!(
            "the array has {count} mode{}; reshape it to between 2 and {MAX_MODES}",
            if count == 1 { "" } else { "s" }
        )));
    }
    match shape.iter().position(|&size| size == 0 || size >= u32::MAX as usize) {
        Some(mode) => Err(Error::Input(format!(
            "mode {mode} of the {} array must have between 1 and {} elements",
            describe_shape(shape),
            u32::MAX - 1
        ))),
        None => Ok(()),
    }
}

/// The number of cells of `shape`, or `usize::MAX` for a sparse array that has more.
pub fn cell_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |cells, &size| cells.saturating_mul(size))
}

/// The number of cells of `shape`, however many they are.
pub fn total_cells(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

/// `shape` with one mode resized.
pub fn with_size(shape: &[usize], mode: usize, size: usize) -> Vec<usize> {
    let mut resized = shape.to_vec();
    resized[mode] = size;
    resized
}

/// `5 × 201 × 61`.
pub fn describe_shape(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

/// A box of cells within an array.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Region {
    pub origin: Vec<usize>,
    pub shape: Vec<usize>,
}

impl Region {
    pub fn whole(shape: &[usize]) -> Self {
        Self { origin: vec![0; shape.len()], shape: shape.to_vec() }
    }

    pub fn cells(&self) -> usize {
        cell_count(&self.shape)
    }

    /// This box with one mode replaced by the elements `start..start + size`.
    pub fn with_mode(&self, mode: usize, start: usize, size: usize) -> Self {
        Self {
            origin: with_size(&self.origin, mode, start),
            shape: with_size(&self.shape, mode, size),
        }
    }

    /// The cells that this box shares with `other`, if there are any.
    pub fn meet(&self, other: &Self) -> Option<Self> {
        let edges = (0..self.shape.len()).map(|mode| {
            let start = self.origin[mode].max(other.origin[mode]);
            let end = self.range(mode).end.min(other.range(mode).end);
            (start < end).then(|| (start, end - start))
        });
        let (origin, shape) = edges.collect::<Option<_>>()?;
        Some(Self { origin, shape })
    }

    /// This box, counted from the corner of `outer`.
    pub fn within(&self, outer: &Self) -> Self {
        let origin = self.origin.iter().zip(&outer.origin).map(|(own, first)| own - first);
        Self { origin: origin.collect(), shape: self.shape.clone() }
    }

    /// Its elements of `mode`.
    pub fn range(&self, mode: usize) -> Range<usize> {
        self.origin[mode]..self.origin[mode] + self.shape[mode]
    }

    /// The length of the runs in which this box is contiguous within `whole`.
    pub fn run_length(&self, whole: &[usize]) -> usize {
        let last_cut = (0..whole.len()).rfind(|&mode| self.shape[mode] < whole[mode]);
        self.shape[last_cut.unwrap_or(0)..].iter().product()
    }

    /// Where this box's cell number `position` lies within `whole`.
    pub fn offset(&self, mut position: usize, whole: &[usize]) -> usize {
        let (mut offset, mut stride) = (0, 1);
        for mode in (0..whole.len()).rev() {
            offset += (self.origin[mode] + position % self.shape[mode]) * stride;
            position /= self.shape[mode];
            stride *= whole[mode];
        }
        offset
    }

    /// The largest box of at most `limit` cells that goes on from this one's cell `position`.
    pub fn run_from(&self, position: usize, limit: usize) -> Self {
        let (mut piece, mut inner) = (self.clone(), self.cells());
        let mut open = true;
        for (mode, &size) in self.shape.iter().enumerate() {
            inner /= size;
            let start = position / inner % size;
            let fitting = if position.is_multiple_of(inner) { limit / inner } else { 0 };
            if open {
                piece = piece.with_mode(
                    mode,
                    self.origin[mode] + start,
                    fitting.clamp(1, size - start),
                );
            }
            open &= fitting == 0;
        }
        piece
    }

    /// Cuts this box along its leading modes, into pieces of at most `limit` cells that are each
    /// contiguous in it.
    pub fn cut_contiguous(&self, limit: usize) -> Vec<Self> {
        let mut piece = self.shape.clone();
        shrink_leading(&mut piece, limit, (1, 1));
        self.tile(&piece)
    }

    /// Cuts this box into pieces of at most `limit` cells that are thick in every mode. A kernel
    /// on a thin piece reads more of the factors than of the data.
    pub fn cut_thick(&self, limit: usize) -> Vec<Self> {
        const THICK: usize = 32;
        let mut piece = self.shape.clone();
        // Cutting only a long mode keeps the rows of its unfolding whole.
        let longest = (0..piece.len()).rev().max_by_key(|&mode| piece[mode]).unwrap_or(0);
        let fitting = limit / Fold::new(&piece, longest).fibres();
        if fitting >= 8 * THICK {
            piece[longest] = piece[longest].min(fitting);
        }
        // Short runs of the last mode are slow to fetch, so it gives way late.
        for floors in [(THICK, 8 * THICK), (THICK / 2, 8 * THICK), (THICK / 2, THICK), (1, 1)] {
            shrink_leading(&mut piece, limit, floors);
        }
        self.tile(&piece)
    }

    /// Cuts this box into pieces of at most `limit` cells, each in at most `runs` contiguous runs.
    /// That suits a disk or a bus, and still leaves the first mode thick.
    pub fn cut_in_runs(&self, limit: usize, runs: usize) -> Vec<Self> {
        let mut piece = self.shape.clone();
        let fitting = limit / Fold::new(&piece, 0).fibres();
        piece[0] = piece[0].min(fitting.max(runs.min(limit)));
        let run = limit / piece[0];
        shrink_leading(&mut piece[1..], run, (1, 1));
        self.tile(&piece)
    }

    /// Cuts the longest mode into at most so many `parts`.
    pub fn split_longest(&self, parts: usize) -> Vec<Self> {
        let longest = (0..self.shape.len()).rev().max_by_key(|&mode| self.shape[mode]).unwrap_or(0);
        self.tile(&with_size(&self.shape, longest, self.shape[longest].div_ceil(parts)))
    }

    /// Cuts this box into pieces that are whole in `mode`, of at most `limit` cells or one fibre.
    pub fn cut_across(&self, mode: usize, limit: usize) -> Vec<Self> {
        let (start, size) = (self.origin[mode], self.shape[mode]);
        let fibres = self.with_mode(mode, start, 1).cut_contiguous((limit / size).max(1));
        fibres.into_iter().map(|piece| piece.with_mode(mode, start, size)).collect()
    }

    /// Covers this box, in C order, with pieces of nearly equal size and at most `piece`.
    fn tile(&self, piece: &[usize]) -> Vec<Self> {
        let sizes = self.shape.iter().zip(piece).map(|(&size, &most)| {
            let step = size.div_ceil(size.div_ceil(most));
            (0..size).step_by(step).map(|start| step.min(size - start)).collect()
        });
        self.grid(&sizes.collect::<Vec<_>>())
    }

    /// Covers this box, in C order, with pieces of these `sizes` along each mode.
    pub fn grid(&self, sizes: &[Vec<usize>]) -> Vec<Self> {
        sizes.iter().enumerate().fold(vec![self.clone()], |regions, (mode, sizes)| {
            let cut = |region: Self| {
                sizes.iter().scan(self.origin[mode], move |next, &size| {
                    *next += size;
                    Some(region.with_mode(mode, *next - size, size))
                })
            };
            regions.into_iter().flat_map(cut).collect()
        })
    }
}

/// Shortens the modes in turn, until the piece has at most `limit` cells. The last stays at or
/// above the second of the `floors`, and the others at or above the first.
fn shrink_leading(piece: &mut [usize], limit: usize, floors: (usize, usize)) {
    for mode in 0..piece.len() {
        let fitting = limit / Fold::new(piece, mode).fibres();
        let floor = if mode + 1 < piece.len() { floors.0 } else { floors.1 };
        piece[mode] = piece[mode].min(fitting.max(floor));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_cover_every_cell_once_within_the_limit() {
        for shape in [vec![2, 1000, 7], vec![40, 40, 40], vec![1, 5], vec![3, 9000]] {
            let whole = Region::whole(&shape);
            for limit in [1, 6, 1000, 5000, usize::MAX] {
                let contiguous = whole.cut_contiguous(limit);
                assert!(contiguous.iter().all(|piece| piece.run_length(&shape) == piece.cells()));
                for pieces in [contiguous, whole.cut_thick(limit), whole.cut_in_runs(limit, 32)] {
                    let mut visits = vec![0; whole.cells()];
                    for piece in pieces {
                        assert!(piece.cells() <= limit);
                        (0..piece.cells()).for_each(|cell| visits[piece.offset(cell, &shape)] += 1);
                    }
                    assert!(visits.iter().all(|&count| count == 1));
                }
            }
        }
    }
}
