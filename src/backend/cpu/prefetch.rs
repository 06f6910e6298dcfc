//! Fetches the next piece of the data while the present one is multiplied.
//!
//! The processor's own prefetcher follows a few streams and only runs just ahead of them, so
//! memory would idle while a piece is reused from the cache.

use faer::MatRef;

use crate::memory::{LINE, SECOND_LEVEL, touch};

/// Lines requested together. Many more would fill the queue of misses, and stall the sums.
const LINES_PER_STEP: usize = 6;

/// A cursor that walks through a matrix in memory order, a few cache lines at a time.
pub struct Prefetch {
    /// Never read through, so it may point anywhere.
    next: *const u8,
    lines_left_in_run: usize,
    lines_per_run: usize,
    /// From the end of one run to the start of the next.
    gap: isize,
    runs_left: usize,
    lines_per_step: usize,
    /// Terms of a sum between two calls of [`step`](Self::step).
    pub burst: usize,
}

impl Prefetch {
    /// Spreads `matrix` over as many sums as there are `tiles`, each of `depth` terms.
    #[inline(always)]
    pub fn new<T>(matrix: Option<MatRef<'_, T>>, tiles: usize, depth: usize) -> Self {
        let by_rows = matrix.map(|m| if m.row_stride() == 1 { m.transpose() } else { m });
        let (next, mut runs, mut length, stride) = match by_rows {
            Some(m) if m.col_stride() == 1 => (m.as_ptr(), m.nrows(), m.ncols(), m.row_stride()),
            _ => (std::ptr::null(), 0, 0, 0),
        };
        if stride == length as isize {
            (runs, length) = (runs.min(1), runs * length);
        }
        // One more, because a run rarely starts on a line.
        let lines_per_run = (length * size_of::<T>()).div_ceil(LINE) + 1;
        // A little fast, so that the last lines have arrived when their turn comes.
        let lines = runs * lines_per_run * 9 / 8;
        let burst = (LINES_PER_STEP * tiles * depth / lines.max(1)).clamp(4, 64);
        Self {
            burst,
            next: next.cast(),
            lines_left_in_run: lines_per_run,
            lines_per_run,
            gap: stride * size_of::<T>() as isize - (lines_per_run * LINE) as isize,
            runs_left: runs,
            lines_per_step: lines.div_ceil((tiles * depth.div_ceil(burst)).max(1)),
        }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let mut wanted = self.lines_per_step;
        while wanted > 0 && self.runs_left > 0 {
            let lines = wanted.min(self.lines_left_in_run);
            for _ in 0..lines {
                touch::<SECOND_LEVEL>(self.next);
                self.next = self.next.wrapping_add(LINE);
            }
            wanted -= lines;
            self.lines_left_in_run -= lines;
            if self.lines_left_in_run == 0 {
                self.next = self.next.wrapping_offset(self.gap);
                self.lines_left_in_run = self.lines_per_run;
                self.runs_left -= 1;
            }
        }
    }
}

/// Requests all of a short run at once.
#[inline(always)]
pub fn fetch<T>(cells: &[T]) {
    cells
        .chunks(LINE / size_of::<T>())
        .for_each(|line| touch::<SECOND_LEVEL>(line.as_ptr().cast()));
}
