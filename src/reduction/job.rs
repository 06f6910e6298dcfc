//! Puts a search on a back end: its slabs, unit and precision, and the finish in f64.

use super::blockwise::{self, Blockwise, Weights};
use super::concentrated::{Concentrated, without_redundant_mode};
use super::factorial::Factorial;
use super::preprocess::Spread;
use super::site::{self, Placement, Site, Usage};
use super::state::{self, Solution, Strategy, Task};
use super::subspace::WHOLE_GRAM_SIZE;
use super::{Core, Known, Mode, Model, Repairs, Session, Settings, Spec, Summary, compression};
use crate::backend::{Array, Cpu, Device, Kind, Precision, Storage};
use crate::codec::digest;
use crate::data::{Source, Survey, View, distinct_elements};
use crate::search::{Effort, Occasion, Outcome, Run, Search, Stop};
use crate::{Error, Result};

/// Converting the data takes as long as f32 saves in about this many sweeps.
const COPY_SWEEPS: usize = 20;
/// Variation below this share of the sum of squares is too fine for a search in f32.
const F32_VARIATION: f64 = 1e-5;
/// A loss below this share of the sum of squares is finished in f64.
const F32_LOSS: f64 = 1e-3;
/// Below this share, f32 cannot tell which start is the best, and all run again in f64.
const F32_RANKING: f64 = 1e-9;
/// Likewise for a search on data in f16.
const F16_RANKING: f64 = 1e-5;
/// Where memory is short or the data are far away, a start takes at most so many cells from them.
const START_CELLS: usize = 1 << 21;
/// The journal's entry for the number format of the search.
const FORMAT_KEY: u64 = 0;

/// A checked fit of preprocessed data, by axis.
pub struct Job<'a> {
    settings: &'a Settings,
    source: &'a Source<'a>,
    survey: Survey,
    session: &'a Session<'a>,
    pub spec: Spec,
    known: Known,
    /// Whether constraints or weights call for a regression per factor.
    blockwise: bool,
    /// The modes that the search reduces.
    modes: Vec<Mode>,
    pub order: Vec<usize>,
}

/// The data in f64 on the host, and what is known of them from there.
#[derive(Clone, Copy)]
pub struct Exact<'a> {
    pub site: &'a Site,
    pub array: &'a Array<'a>,
    pub spread: &'a Spread,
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
        session: &'a Session<'a>,
    ) -> Result<Self> {
        let (order, mut modes) =
            (source.data().axes(), source.data().by_axis(settings.spec.modes.clone()));
        for (mode, &axis) in order.iter().enumerate() {
            if let Mode::Partition(clusters) = modes[axis] {
                let distinct = distinct_elements(source.extents(), (axis, clusters), |region| {
                    site::cells(source, region)
                })?;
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
        Ok(Self { settings, source, survey, session, spec, known, blockwise, modes, order })
    }

    fn cells(&self) -> usize {
        self.source.data().cell_count()
    }

    /// What to keep of the data for sweeps at this site.
    fn storage(&self, site: &Site) -> Storage {
        let narrowed = site.backend().real() == Kind::F32 && self.repays_a_copy();
        match self.settings.precision {
            _ if site.halved => Storage::Packed(Kind::F16),
            Precision::F16 => Storage::Packed(Kind::F16),
            Precision::Auto if narrowed => Storage::Converted,
            _ if self.source.data().is_streamed() => Storage::Converted,
            _ => Storage::Lean,
        }
    }

    /// Whether enough passes will read the data to repay converting them.
    fn has_many_passes(&self) -> bool {
        let sized = self.modes.iter().zip(self.source.extents());
        let reduced: Vec<_> = sized.filter(|(mode, _)| **mode != Mode::Full).collect();
        self.settings.max_iterations >= COPY_SWEEPS
            && (self.blockwise
                || !matches!(reduced[..], [(Mode::Components(_), ..=WHOLE_GRAM_SIZE)]))
    }

    /// Whether a copy in f32 takes half the data's memory, has room, and will be read often.
    fn repays_a_copy(&self) -> bool {
        let (data, plan) = (self.source.data(), self.session.plan);
        let (plan, cells) = match data.chunks().map(|chunks| chunks.cluster) {
            Some(cluster) => {
                (plan.for_chunk(1.0, cluster.spare_bytes()), self.cells() / cluster.workers())
            }
            None => (plan, self.cells()),
        };
        data.cell_bytes() == 8
            && self.has_many_passes()
            && plan.on_host(&Cpu::<f32>::new(), cells).spare() >= 4 * cells
    }

    pub fn load<'b>(
        &self,
        site: &'b Site,
        source: &Source<'b>,
        storage: Storage,
    ) -> Result<Array<'b>> {
        let shared =
            self.spec.modes.iter().find_map(|mode| mode.rank()).filter(|_| self.spec.is_diagonal());
        let sweeps = Some(state::sweeps(&self.modes, &self.order, shared));
        let view = if self.survey.uneven { View::Weighted } else { View::Cells };
        site.load(&source.view(view), Usage { storage, sweeps })
    }

    fn placement(&self, spread: &Spread) -> Result<Placement<'a>> {
        let (&Settings { device, precision, .. }, data) = (self.settings, self.source.data());
        let is_f64 =
            data.native::<f64>().is_some() || (!data.is_in_memory() && data.cell_bytes() == 8);
        Ok(Placement {
            device,
            gpus: &self.settings.gpus,
            precision,
            plan: self.session.plan,
            cells: self.cells(),
            columns: self.modes.iter().filter_map(|mode| mode.rank()).max().unwrap_or(1),
            stays_in_f64: is_f64 && !self.repays_a_copy(),
            needs_f64: self.spec.factorial
                || is_beyond_f32(&self.spec, self.survey)
                || (spread.removable.is_none()
                    && spread.squares < F32_VARIATION * self.survey.squares()),
            may_halve: precision == Precision::Auto
                && self.spec.core != Core::Binary
                && self.has_many_passes(),
            in_chunks: data.chunks().is_some(),
            begun_in: self.session.journal.recall(FORMAT_KEY)?,
        })
    }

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
        if !rough || trusted || !winner.stop.converged() || outcome.interrupted {
            return Ok((outcome, summary));
        }
        let (spent, repairs) = (winner.iterations, winner.state.repairs);
        let given = Some(winner.state.clone());
        if winner.loss < squares * if halved { F16_RANKING } else { F32_RANKING } {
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

    /// Runs the starts at one site. Also returns the sum of squares that they worked on.
    fn search(
        &self,
        stage: &str,
        site: &Site,
        Exact { array: exact, spread, .. }: Exact<'_>,
        effort: Effort,
        mut given: Option<Solution>,
    ) -> Result<(Outcome<Solution>, f64)> {
        let (backend, room) = (site.backend(), &site.room);
        let (epsilon, storage) = (backend.real().epsilon(), self.storage(site));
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
            && site.is_single()
            && storage == Storage::Lean
            && backend.device() == exact.backend().device()
            && backend.real() == Kind::F64;
        let source = source.times(unit.recip());
        // Where not all can stay, a bit for each weight saves the most.
        let weights =
            self.survey.uneven.then(|| Weights::load(site, &source, &self.spec)).transpose()?;
        let loaded = if reusable { None } else { Some(self.load(site, &source, storage)?) };

        given.iter_mut().flat_map(|given| &mut given.core).for_each(|core| *core /= unit);
        let task = Task {
            data: loaded.as_ref().unwrap_or(exact),
            modes: &self.modes,
            order: &self.order,
            squares: squares / unit / unit,
            budget: room.product,
            tree_budget: room.tree,
            start_budget: if room.is_tight || !site.is_single() {
                START_CELLS.min(room.product)
            } else {
                usize::MAX
            },
            discarded: 0.0,
            start: self.settings.start,
            given: given.as_slice(),
        };
        let Session { monitor, journal, executor, .. } = *self.session;
        // An entry is of use only in the same numbers.
        let key = digest(&(stage, backend.real(), halved, changed, unit))?;
        let search =
            Search { effort, monitor, journal, key, executor, squares: task.squares, epsilon };
        let weighted = weights.as_ref().map(|weights| (&source, weights));
        let mut outcome = self.solve(task, weighted, unit, &search)?;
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

    /// Picks the strategy. The task's data are in this `unit`.
    fn solve(
        &self,
        task: Task<'_>,
        weighted: Option<(&Source<'_>, &Weights<'_>)>,
        unit: f64,
        search: &Search<'_>,
    ) -> Result<Outcome<Solution>> {
        let Self { spec, known, survey, .. } = self;
        if self.blockwise {
            let root_mean_square = survey.root_mean_square() / unit;
            Blockwise { task, spec, known, weighted, root_mean_square, monitor: search.monitor }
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
