//! Fetches the next piece of the data while the present one is multiplied.
//!
//! The processor's own prefetcher follows a few streams and only runs just ahead of them, so
//! memory would idle while a piece is reused from the cache.

use faer::MatRef;

const LINE: usize = 64;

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
}

impl Prefetch {
    /// Spreads `matrix` over `steps` calls of [`step`](Self::step).
    #[inline(always)]
    pub fn new<T>(matrix: Option<MatRef<'_, T>>, steps: usize) -> Self {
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
        Self {
            next: next.cast(),
            lines_left_in_run: lines_per_run,
            lines_per_run,
            gap: stride * size_of::<T>() as isize - (lines_per_run * LINE) as isize,
            runs_left: runs,
            lines_per_step: (runs * lines_per_run).div_ceil(steps.max(1)),
        }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let mut wanted = self.lines_per_step;
        while wanted > 0 && self.runs_left > 0 {
            let lines = wanted.min(self.lines_left_in_run);
            for _ in 0..lines {
                touch(self.next);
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

#[inline(always)]
fn touch(_address: *const u8) {
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
    // SAFETY: likewise on every AArch64 processor.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _address, options(nostack, readonly));
    }
}
