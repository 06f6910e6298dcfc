//! Puts a search on a back end: its slabs, unit and precision, and the finish in f64.

use super::blockwise::{self, Blockwise, Weights};
use super::concentrated::{Concentrated, without_redundant_mode};
use super::factorial::Factorial;
use super::preprocess::Spread;
use super::state::{Solution, Strategy, Task};
use super::subspace::WHOLE_GRAM_SIZE;
use super::{Core, Known, Mode, Model, Repairs, Settings, Spec, Summary, compression};
use crate::backend::{Array, Backend, Device, Kind, Placement, Precision, Storage};
use crate::data::{Source, Survey, View, distinct_elements};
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

/// A checked fit of preprocessed data, by axis.
pub struct Job<'a> {
    settings: &'a Settings,
    source: &'a Source<'a>,
    survey: Survey,
    monitor: &'a dyn Monitor,
    pub spec: Spec,
    known: Known,
    /// Whether constraints or weights call for a regression per factor.
    blockwise: bool,
    /// The modes that the search reduces.
    modes: Vec<Mode>,
    pub order: Vec<usize>,
}

/// Data far from 1 are scaled, but a binary core cannot follow.
fn is_beyond_f32(spec: &Spec, survey: Survey) -> bool {
    spec.core == Core::Binary
        && survey.largest > 0.0
        && survey.root_mean_square().log2().abs() > 20.0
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
        let (data, spec) = (source.data(), &settings.spec);
        let blockwise = survey.uneven || !spec.is_unconstrained();
        if blockwise && spec.factorial {
            return Err(Error::Usage(
                "factorial k-means takes no missing cells, weights or constraints, since its \
                 criterion is no sum over the cells; use --model reduced-kmeans"
                    .into(),
            ));
        } else if blockwise {
            blockwise::check(spec, &data.shape(), survey.uneven)?;
        } else if !spec.is_diagonal() && !spec.factorial {
            modes = without_redundant_mode(&modes, source.extents(), &order);
        }
        if settings.precision == Precision::F32 && is_beyond_f32(spec, survey) {
            return Err(Error::Usage("a binary core fixes the data's unit, which f32 cannot hold here; use --precision f64".into()));
        }
        let known = settings.known.by_axis(data, spec)?;
        let spec = spec.by_axis(data).with_penalties_times(survey.mean_weight(data.cell_count()));
        Ok(Self { settings, source, survey, monitor, spec, known, blockwise, modes, order })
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
            Precision::F16 => Storage::Packed(Kind::F16),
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
            && (self.blockwise
                || !matches!(reduced[..], [(Mode::Components(_), ..=WHOLE_GRAM_SIZE)]))
            && memory::require("a copy", 4.0 * self.cells() as f64).is_ok()
    }

    /// Cuts the data into slabs if a first partial product of the whole would pass the budget.
    pub fn load<'b>(
        &self,
        backend: &'b dyn Backend,
        source: &Source<'b>,
        storage: Storage,
    ) -> Result<Array<'b>> {
        let shares = self
            .spec
            .modes
            .iter()
            .zip(source.extents())
            .filter_map(|(mode, &size)| Some(mode.rank()? as f64 / size as f64));
        let mut shares: Vec<f64> = shares.collect();
        shares.sort_by(f64::total_cmp);
        // While the mode that shrinks most is updated, the next best is compressed first.
        let first_product = shares.get(1).map_or(0.0, |share| share * self.cells() as f64);
        let cut =
            !self.spec.is_diagonal() && first_product > self.budget(backend, TREE_BUDGET) as f64;
        Array::load(
            backend,
            &source.view(if self.survey.uneven { View::Weighted } else { View::Cells }),
            if cut { self.budget(backend, BUDGET) } else { usize::MAX },
            storage,
        )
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
            needs_f64: self.spec.factorial
                || is_beyond_f32(&self.spec, self.survey)
                || (spread.removable.is_none()
                    && spread.squares < F32_VARIATION * self.survey.squares()),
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
        let effort =
            self.settings.effort(&self.modes, self.blockwise, self.cells(), backend.device());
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
        let halved = storage == Storage::Packed(Kind::F16);
        let (mut source, mut squares, mut changed) =
            (self.source.clone(), self.survey.squares(), false);
        // Data around 10⁶ should cluster like data around 0, and a start sees 0 in a missing cell.
        let centred = halved || self.blockwise || spread.squares < 1e4 * epsilon * squares;
        let means = spread.removable.as_ref().filter(|_| centred);
        if let Some(means) = means {
            (source, squares, changed) = (source.minus(means.view()), spread.squares, true);
        }
        // A power of two brings 10³⁰ near 1 and changes no mantissa.
        let exponent =
            if squares > 0.0 { (squares / self.cells() as f64).log2() as i32 / 2 } else { 0 };
        let safe = if backend.real() == Kind::F32 { 20 } else { 200 };
        let mut unit = if exponent.abs() > safe && self.spec.core != Core::Binary {
            2f64.powi(exponent)
        } else {
            1.0
        };
        if halved && squares > 0.0 {
            // No cell may pass f16's 65,504, with or without the means.
            let largest = (2.0 * self.survey.largest).min(squares.sqrt());
            unit = 2f64.powi(largest.log2().ceil() as i32 - 15);
        }
        let reusable = !changed
            && unit == 1.0
            && backend.device() == exact.backend().device()
            && backend.real() == Kind::F64;
        let source = source.times(unit.recip());
        let loaded = if reusable { None } else { Some(self.load(backend, &source, storage)?) };

        given.iter_mut().flat_map(|given| &mut given.core).for_each(|core| *core /= unit);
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
        let mut outcome = self.solve(task, &source, unit, &search)?;
        if let Some(core) = &mut outcome.winner.state.core {
            *core *= unit;
            means.into_iter().for_each(|means| *core += means);
        }
        outcome
            .start_losses
            .iter_mut()
            .chain([&mut outcome.winner.loss, &mut outcome.resolution])
            .chain(&mut outcome.winner.state.loss)
            .for_each(|loss| *loss *= unit * unit);
        Ok((outcome, squares))
    }

    /// Picks the strategy. The task's data are those of `source`, which are in this `unit`.
    fn solve(
        &self,
        task: Task<'_>,
        source: &Source<'_>,
        unit: f64,
        search: &Search<'_>,
    ) -> Result<Outcome<Solution>> {
        let Self { spec, known, monitor, survey, .. } = self;
        if self.blockwise {
            let weights =
                survey.uneven.then(|| Weights::load(task.backend(), source, spec)).transpose()?;
            let weighted = weights.as_ref().map(|weights| (source, weights));
            let root_mean_square = survey.root_mean_square() / unit;
            Blockwise { task, spec, known, weighted, root_mean_square, monitor: *monitor }
                .solve(search)
        } else if spec.is_diagonal() {
            compression::solve(task, search)
        } else {
            let factorial =
                spec.factorial.then(|| Factorial::new(task.data, task.modes)).transpose()?;
            Concentrated { task, factorial }.solve(search)
        }
    }

    fn solution_of(&self, model: &Model) -> Solution {
        let (reduced, core) = model.known_by_axis(self.source.data(), &self.spec);
        Solution { reduced, core: Some(core), repairs: Repairs::default(), loss: None }
    }
}
