//! Extrapolation by over-relaxation: each update goes ω times as far as least squares would.
//!
//! The loss is quadratic in one factor, so such a step lowers it by ω(2 − ω) times what the plain
//! one would. Any ω below 2 is therefore safe, and costs no pass over the data. The best ω turns a
//! rate of convergence 1 − ε into about 1 − 2√ε.

/// Sweeps between two changes of ω, for the rate to show.
const PERIOD: usize = 3;
const HIGHEST: f64 = 1.98;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Relaxation {
    /// ω.
    pub factor: f64,
    sweeps: usize,
    last_decrease: f64,
}

impl Default for Relaxation {
    fn default() -> Self {
        Self { factor: 1.0, sweeps: 0, last_decrease: 0.0 }
    }
}

impl Relaxation {
    /// The fall in the loss, given what plain steps would have gained.
    pub fn fall(&self, decrease: f64) -> f64 {
        self.factor * (2.0 - self.factor) * decrease
    }

    /// Hears what one sweep's plain steps would have gained.
    pub fn observe(&mut self, decrease: f64) {
        let (rate, omega) = ((decrease / self.last_decrease).sqrt(), self.factor);
        (self.sweeps, self.last_decrease) = (self.sweeps + 1, decrease);
        if self.sweeps.is_multiple_of(PERIOD) && rate < 1.0 {
            self.factor = if rate > omega - 1.0 {
                // Young's relation gives the rate μ² of plain sweeps, and from it the best ω.
                let plain = ((rate + omega - 1.0).powi(2) / (rate * omega * omega)).min(1.0);
                (2.0 / (1.0 + (1.0 - plain).sqrt())).min(1.0 + omega / 2.0).min(HIGHEST)
            } else {
                1.0 + 0.9 * (omega - 1.0)
            };
        }
    }
}
