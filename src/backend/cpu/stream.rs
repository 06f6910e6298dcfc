//! Products with the data as one operand, taken in pieces that stay in the cache.

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};

use super::matrix::strip;
use super::multiply::Update;
use super::{Cpu, Lanes};

/// A multiple of every tile's height.
pub const STRIP_ROWS: usize = 24;
/// The size of a piece. It and the next one fit the second-level cache of any processor.
const PIECE_BYTES: usize = 48 << 10;
/// Rows of the data per piece when it is the right operand.
const PANEL_DEPTH: usize = 32;

impl<T: Lanes> Cpu<T> {
    /// C = X·W or C += X·W for a small W. The caller will come back with `next` as its X.
    pub(super) fn data_times(
        &self,
        mut c: MatMut<'_, T>,
        update: Update,
        x: MatRef<'_, T>,
        w: MatRef<'_, T>,
        next: Option<MatRef<'_, T>>,
    ) {
        let height = (PIECE_BYTES / size_of::<T>() / x.ncols() / STRIP_ROWS).max(1) * STRIP_ROWS;
        for row in (0..x.nrows()).step_by(height) {
            let piece = strip(x, row, height).expect("the row is in range");
            let ahead = strip(x, row + height, height).or_else(|| strip(next?, 0, height));
            self.multiply(c.rb_mut().subrows_mut(row, piece.nrows()), update, piece, w, ahead);
        }
    }

    /// C = W·X or C += W·X for a small W. The caller will come back with `next` as its X.
    pub(super) fn times_data(
        &self,
        mut c: MatMut<'_, T>,
        update: Update,
        w: MatRef<'_, T>,
        x: MatRef<'_, T>,
        next: Option<MatRef<'_, T>>,
    ) {
        let widest = PIECE_BYTES * 2 / size_of::<T>() / PANEL_DEPTH;
        let panels = x.ncols().div_ceil(widest);
        let edge = |panel: usize| match panel {
            _ if panel == panels => x.ncols(),
            _ => panel * x.ncols() / panels / self.lanes() * self.lanes(),
        };
        let columns = |panel: usize| x.subcols(edge(panel), edge(panel + 1) - edge(panel));
        let depth = (PIECE_BYTES / size_of::<T>() / edge(1)).max(PANEL_DEPTH);
        let depth = x.nrows().div_ceil(x.nrows().div_ceil(depth));
        for panel in 0..panels {
            let later = match next {
                _ if panel + 1 < panels => Some(columns(panel + 1)),
                next => next.map(|next| next.subcols(0, edge(1).min(next.ncols()))),
            };
            for row in (0..x.nrows()).step_by(depth) {
                let piece = strip(columns(panel), row, depth).expect("the row is in range");
                let ahead =
                    strip(columns(panel), row + depth, depth).or_else(|| strip(later?, 0, depth));
                let c = c.rb_mut().subcols_mut(edge(panel), piece.ncols());
                let update = if row == 0 { update } else { Update::Add };
                self.multiply(c, update, w.subcols(row, piece.nrows()), piece, ahead);
            }
        }
    }

    /// Whether W·X, with vectors along `length` cells of the data, wastes fewer lanes than X·W,
    /// with vectors along the `rank`.
    pub(super) fn prefers_vectors_along_data(&self, length: usize, rank: usize) -> bool {
        length >= self.lanes() && self.padded(length) * rank <= self.padded(rank) * length * 5 / 4
    }
}
