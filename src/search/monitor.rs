//! How a caller watches a fit, and stops it.

/// Where a search stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Rounds finished. A round is one start, or the cluster swaps of one of the best starts.
    pub done: usize,
    /// Rounds in all.
    pub planned: usize,
    /// Sweeps so far in the round that reports.
    pub iterations: usize,
    /// The fraction of the sum of squares that it explained when last measured.
    pub explained: f64,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "sweep {}", self.iterations)?;
        if self.explained > 0.0 {
            write!(formatter, ", {:.4}% explained", 100.0 * self.explained)?;
        }
        Ok(())
    }
}

/// Called between sweeps, from any thread.
pub trait Monitor: Sync {
    /// Hears of each sweep.
    fn progress(&self, _progress: Progress) {}

    /// Once this is true, the fit ends and returns the best model so far.
    fn cancelled(&self) -> bool {
        false
    }
}

/// Shows nothing and never cancels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Monitor for Silent {}
