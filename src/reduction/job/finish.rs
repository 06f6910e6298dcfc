//! Runs a search where the settings say, goes on with the CPU if a GPU fails, and finishes in f64.

use super::{Exact, FORMAT_KEY, Job};
use crate::backend::{Device, Kind, Precision, Storage};
use crate::reduction::site::{Placement, Site};
use crate::reduction::state::Solution;
use crate::reduction::{Model, Repairs, Summary};
use crate::search::{Effort, Occasion, Outcome, Run, Stop};
use crate::{Error, Result};

/// A loss below this share of the sum of squares is finished in f64.
const F32_LOSS: f64 = 1e-3;
/// Below this share, f32 cannot tell which start is the best, and all run again in f64.
const F32_RANKING: f64 = 1e-9;
/// Likewise for a search on data in f16, or on a sparse array, whose loss cancels.
const F16_RANKING: f64 = 1e-5;

impl Job<'_> {
    /// Searches on the devices that the settings choose. If `auto`'s GPU fails, the CPU goes on
    /// from the journal's last entry.
    pub fn search_where_best(&self, exact: Exact<'_>) -> Result<(Outcome<Solution>, Summary)> {
        let placement = self.placement(exact.spread)?;
        let (site, device_reason) = placement.open()?;
        match self.search_and_finish(&site, exact) {
            Err(Error::Device(failure)) if placement.device == Device::Auto => {
                drop(site);
                let (cpu, _) =
                    Placement { device: Device::Cpu, ..self.placement(exact.spread)? }.open()?;
                let ((outcome, mut summary), cause) =
                    (self.search_and_finish(&cpu, exact)?, Error::cause(&failure));
                summary.warnings.push(format!("the fit went on with the CPU: {cause}"));
                Ok((outcome, Summary { device_reason: Some("the GPU failed".into()), ..summary }))
            }
            searched => {
                searched.map(|(outcome, summary)| (outcome, Summary { device_reason, ..summary }))
            }
        }
    }

    fn search_and_finish(
        &self,
        site: &Site,
        exact: Exact<'_>,
    ) -> Result<(Outcome<Solution>, Summary)> {
        let (backend, journal) = (site.backend(), self.session.journal);
        if site.has_gpu() {
            journal.guard();
        }
        if journal.wants(Occasion::Milestone) {
            journal.note(FORMAT_KEY, &(backend.real(), site.halved), Occasion::Milestone)?;
        }
        let mut effort =
            self.settings.effort(&self.modes, self.blockwise, self.cells(), backend.device());
        effort.parallel &= site.is_single() && !site.room.is_tight;
        let given = self.settings.given.as_ref().map(|model| self.solution_of(model));
        let (mut outcome, squares) = self.search("search", site, exact, effort, given)?;
        let ((device, device_name), log) = (site.device(), site.log().clone());
        let halved = self.storage(site) == Storage::Packed(Kind::F16);
        let mut summary = Summary {
            device,
            device_name,
            precision: if halved { Precision::F16 } else { backend.real().into() },
            device_peak_bytes: site.peak_bytes(),
            streamed: log.streamed,
            warnings: log.warnings.into_iter().collect(),
            ..Summary::default()
        };

        let winner = &outcome.winner;
        let trusted = !halved
            && winner.stop == Stop::Tolerance
            && winner.loss > F32_LOSS * squares
            && winner.state.repairs.regularised_solves == 0;
        let rough = self.settings.precision == Precision::Auto && backend.real() == Kind::F32;
        // A model of a compression is not finished on the data.
        let trusted = trusted || !self.settings.compress.is_empty();
        if !rough || trusted || !winner.stop.converged() || outcome.interrupted {
            return Ok((outcome, summary));
        }
        let (spent, repairs) = (winner.iterations, winner.state.repairs);
        let given = Some(winner.state.clone());
        if winner.loss
            < squares * if halved || self.is_sparse() { F16_RANKING } else { F32_RANKING }
        {
            // The winner takes the place of the first start.
            let (again, _) = self.search("again", exact.site, exact, effort, given)?;
            summary.finishing_iterations = again.winner.iterations;
            return Ok((again, summary));
        }
        if spent >= effort.max_iterations {
            outcome.winner.stop = Stop::MaxIterations;
            return Ok((outcome, summary));
        }
        let max_iterations = effort.max_iterations - spent;
        let effort = Effort { starts: 1, patience: 0, max_iterations, ..effort };
        let (finish, _) = self.search("finish", exact.site, exact, effort, given)?;
        let Run { state, iterations, stop, .. } = finish.winner;
        outcome.winner = Run {
            state: Solution { repairs, ..state },
            iterations: spent + iterations,
            stop,
            ..outcome.winner
        };
        (summary.finishing_iterations, outcome.interrupted) = (iterations, finish.interrupted);
        Ok((outcome, summary))
    }

    fn solution_of(&self, model: &Model) -> Solution {
        let (reduced, core) = model.known_by_axis(self.source.data(), &self.spec);
        Solution { reduced, core: Some(core), repairs: Repairs::default(), loss: None }
    }
}
