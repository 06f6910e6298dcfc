//! Puts a search on a back end: its slabs, unit and precision, and the finish in f64.

use ndarray::ArrayD;

use super::concentrated::{Concentrated, without_redundant_mode};
use super::state::{Solution, Strategy, Task};
use super::subspace::WHOLE_GRAM_SIZE;
use super::{Core, Mode, Model, Repairs, Settings, Summary, compression, preprocess};
use crate::backend::{Array, Backend, Device, Kind, Placement, Precision, Storage};
use crate::data::{Source, Survey, distinct_elements};
use crate::search::{Effort, Monitor, Outcome, Run, Search, Stop};
use crate::{Error, Result, memory};

/// A partial product may take the data's size over the first number, and the second in bytes more.
const BUDGET: (usize, usize) = (16, 8 << 20);
const TREE_BUDGET: (usize, usize) = (6, 16 << 20);
/// Converting the data takes as long as f32 saves in about this many sweeps.
const COPY_SWEEPS: usize = 20;
/// Variation below this share of the sum of squares is too fine for a search in f32.
const F32_VARIATION: f64 = 1e-5;
/// A loss below this share of the sum of squares is finished in f64.
const F32_LOSS: f64 = 1e-3;
/// Below this share, f32 cannot tell which start is the best, and all run again in f64.
const F32_RANKING: f64 = 1e-9;

/// The data's variation about the mean that one cluster, or a constant, would fit.
pub struct Spread {
    pub squares: f64,
    /// That mean, if subtracting it changes nothing in the model but the core.
    removable: Option<ArrayD<f64>>,
}

/// A checked fit of preprocessed data, by axis.
pub struct Job<'a> {
    settings: &'a Settings,
    source: &'a Source<'a>,
    survey: Survey,
    monitor: &'a dyn Monitor,
    /// The modes that the search reduces.
    modes: Vec<Mode>,
    pub order: Vec<usize>,
}

impl<'a> Job<'a> {
    pub fn new(
        settings: &'a Settings,
        source: &'a Source<'a>,
        survey: Survey,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let (order, mut modes) =
            (source.data().axes(), source.data().by_axis(settings.spec.modes.clone()));
        for (mode, &axis) in order.iter().enumerate() {
            if let Mode::Partition(clusters) = modes[axis] {
                let distinct = distinct_elements(source, axis, clusters);
                if distinct < clusters {
                    return Err(Error::TooFewDistinct { mode, distinct, clusters });
                }
            }
        }
        if settings.spec.core == Core::Free {
            modes = without_redundant_mode(&modes, source.extents(), &order);
        }
        Ok(Self { settings, source, survey, monitor, modes, order })
    }

    fn cells(&self) -> usize {
        self.source.data().cell_count()
    }

    fn budget(&self, backend: &dyn Backend, (share, bytes): (usize, usize)) -> usize {
        (self.cells() / share + bytes / backend.real().bytes()).min(backend.block_limit())
    }

    /// What to keep of the data for sweeps in `real`.
    fn storage(&self, real: Kind) -> Storage {
        match self.settings.precision {
            Precision::F16 => Storage::Halved,
            Precision::Auto if real == Kind::F32 && self.repays_a_copy() => Storage::Converted,
            _ => Storage::Lean,
        }
    }

    /// Whether a copy in f32 takes half the data's memory, and enough passes will read it.
    fn repays_a_copy(&self) -> bool {
        let sized = self.modes.iter().zip(self.source.extents());
        let reduced: Vec<_> = sized.filter(|(mode, _)| **mode != Mode::Full).collect();
        self.source.data().cell_bytes() == 8
            && self.settings.max_iterations >= COPY_SWEEPS
            && !matches!(reduced[..], [(Mode::Components(_), ..=WHOLE_GRAM_SIZE)])
            && memory::require("a copy", 4.0 * self.cells() as f64).is_ok()
    }

    /// Cuts the data into slabs if a first partial product of the whole would pass the budget.
    pub fn load<'b>(
        &self,
        backend: &'b dyn Backend,
        source: &Source<'b>,
        storage: Storage,
    ) -> Result<Array<'b>> {
        let modes = self.source.data().by_axis(self.settings.spec.modes.clone());
        let shares = modes
            .iter()
            .zip(source.extents())
            .filter_map(|(mode, &size)| Some(mode.rank()? as f64 / size as f64));
        let mut shares: Vec<f64> = shares.collect();
        shares.sort_by(f64::total_cmp);
        // While the mode that shrinks most is updated, the next best is compressed first.
        let first_product = shares.get(1).map_or(0.0, |share| share * self.cells() as f64);
        let cut = self.settings.spec.core == Core::Free
            && first_product > self.budget(backend, TREE_BUDGET) as f64;
        Array::load(
            backend,
            source,
            if cut { self.budget(backend, BUDGET) } else { usize::MAX },
            storage,
        )
    }

    pub fn spread(&self, exact: &Array<'_>) -> Result<Spread> {
        let partitions: Vec<usize> =
            (0..self.modes.len()).filter(|&axis| self.modes[axis].is_partition()).collect();
        if partitions.is_empty() {
            return Ok(Spread { squares: self.survey.centered_squares, removable: None });
        }
        let (means, squares) = preprocess::about_means(exact, &partitions, self.survey.squares())?;
        let only_clusters = self.settings.spec.core == Core::Free
            && !self.modes.iter().any(|mode| mode.is_components());
        Ok(Spread { squares, removable: only_clusters.then_some(means) })
    }

    /// Searches on the device that the settings choose, and on the CPU if `auto`'s GPU fails.
    pub fn search_where_best(
        &self,
        host: &dyn Backend,
        exact: &Array<'_>,
        spread: &Spread,
    ) -> Result<(Outcome<Solution>, Summary)> {
        let Settings { device, precision, .. } = *self.settings;
        let placement = Placement {
            device,
            precision,
            cells: self.cells(),
            stays_in_f64: self.source.data().native::<f64>().is_some() && !self.repays_a_copy(),
            needs_f64: spread.removable.is_none()
                && spread.squares < F32_VARIATION * self.survey.squares(),
        };
        let (backend, device_reason) = placement.open()?;
        let searched = match self.search_and_finish(&*backend, host, exact, spread) {
            Err(Error::Device(failure)) if device == Device::Auto => {
                let (cpu, _) = Placement { device: Device::Cpu, ..placement }.open()?;
                let (outcome, summary) = self.search_and_finish(&*cpu, host, exact, spread)?;
                let cause = failure.split(';').next().map(String::from);
                return Ok((outcome, Summary { device_reason: cause, ..summary }));
            }
            searched => searched?,
        };
        Ok((searched.0, Summary { device_reason, ..searched.1 }))
    }

    fn search_and_finish(
        &self,
        backend: &dyn Backend,
        host: &dyn Backend,
        exact: &Array<'_>,
        spread: &Spread,
    ) -> Result<(Outcome<Solution>, Summary)> {
        let effort = self.settings.effort(&self.modes, self.cells(), backend.device());
        let given = self.settings.given.as_ref().map(|model| self.solution_of(model));
        let (mut outcome, squares) = self.search(backend, exact, spread, effort, given)?;
        let mut summary = Summary {
            device: backend.device(),
            device_name: backend.name(),
            precision: if self.settings.precision == Precision::F16 {
                Precision::F16
            } else {
                backend.real().into()
            },
            device_peak_bytes: backend.peak_bytes(),
            ..Summary::default()
        };

        let winner = &outcome.winner;
        let trusted = winner.stop == Stop::Tolerance
            && winner.loss > F32_LOSS * squares
            && winner.state.repairs.regularised_solves == 0;
        let rough = self.settings.precision == Precision::Auto && backend.real() == Kind::F32;
        if !rough || trusted || !winner.stop.converged() || outcome.interrupted {
            return Ok((outcome, summary));
        }
        let (spent, repairs) = (winner.iterations, winner.state.repairs);
        let given = Some(winner.state.clone());
        if winner.loss < F32_RANKING * squares {
            // The winner takes the place of the first start.
            let (again, _) = self.search(host, exact, spread, effort, given)?;
            summary.finishing_iterations = again.winner.iterations;
            return Ok((again, summary));
        }
        if spent >= effort.max_iterations {
            outcome.winner.stop = Stop::MaxIterations;
            return Ok((outcome, summary));
        }
        let max_iterations = effort.max_iterations - spent;
        let effort = Effort { starts: 1, patience: 0, max_iterations, ..effort };
        let (finish, _) = self.search(host, exact, spread, effort, given)?;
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

    /// Runs the starts on one back end. Also returns the sum of squares that they worked on.
    fn search(
        &self,
        backend: &dyn Backend,
        exact: &Array<'_>,
        spread: &Spread,
        effort: Effort,
        mut given: Option<Solution>,
    ) -> Result<(Outcome<Solution>, f64)> {
        let (epsilon, storage) = (backend.real().epsilon(), self.storage(backend.real()));
        let halved = storage == Storage::Halved;
        let (mut source, mut squares, mut changed) =
            (self.source.clone(), self.survey.squares(), false);
        // Data around 10⁶ should cluster like data around 0.
        if let Some(means) =
            spread.removable.as_ref().filter(|_| halved || spread.squares < 1e4 * epsilon * squares)
        {
            (source, squares, changed) = (source.minus(means.view()), spread.squares, true);
        }
        // A power of two brings 10³⁰ near 1 and changes no mantissa.
        let exponent =
            if squares > 0.0 { (squares / self.cells() as f64).log2() as i32 / 2 } else { 0 };
        let safe = if backend.real() == Kind::F32 { 20 } else { 200 };
        let mut unit = if exponent.abs() > safe { 2f64.powi(exponent) } else { 1.0 };
        if halved && squares > 0.0 {
            // No cell may pass f16's 65,504, with or without the means.
            let largest = (2.0 * self.survey.largest).min(squares.sqrt());
            unit = 2f64.powi(largest.log2().ceil() as i32 - 15);
        }
        let reusable = !changed
            && unit == 1.0
            && backend.device() == exact.backend().device()
            && backend.real() == Kind::F64;
        let loaded = if reusable {
            None
        } else {
            Some(self.load(backend, &source.times(unit.recip()), storage)?)
        };

        given.iter_mut().for_each(|given| given.weights /= unit);
        let task = Task {
            data: loaded.as_ref().unwrap_or(exact),
            modes: &self.modes,
            order: &self.order,
            squares: squares / unit / unit,
            budget: self.budget(backend, BUDGET),
            tree_budget: self.budget(backend, TREE_BUDGET),
            discarded: 0.0,
            start: self.settings.start,
            given: given.as_slice(),
        };
        let search = Search { effort, monitor: self.monitor, squares: task.squares, epsilon };
        let mut outcome = match self.settings.spec.core {
            Core::Free => Concentrated(task).solve(&search)?,
            Core::Diagonal => compression::solve(task, &search)?,
        };
        outcome.winner.state.weights *= unit;
        outcome
            .start_losses
            .iter_mut()
            .chain([&mut outcome.winner.loss, &mut outcome.resolution])
            .chain(&mut outcome.winner.state.loss)
            .for_each(|loss| *loss *= unit * unit);
        Ok((outcome, squares))
    }

    fn solution_of(&self, model: &Model) -> Solution {
        let reduced = self.source.data().by_axis(model.reduced.clone());
        let weights = match model.spec.core {
            Core::Diagonal => model.core.iter().copied().collect(),
            Core::Free => Default::default(),
        };
        Solution { reduced, weights, repairs: Repairs::default(), loss: None }
    }
}
