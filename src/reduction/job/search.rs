//! One search at one site: the data's unit and origin there, and the strategy.

use super::{Exact, Job};
use crate::Result;
use crate::backend::{Kind, Storage};
use crate::codec::digest;
use crate::data::{DENSE_CELLS, Source};
use crate::reduction::blockwise::{Blockwise, Weights};
use crate::reduction::concentrated::Concentrated;
use crate::reduction::factorial::Factorial;
use crate::reduction::site::Site;
use crate::reduction::state::{Solution, Strategy, Task};
use crate::reduction::{Core, Session, Start, compression};
use crate::search::{Effort, Outcome, Search};

/// Where memory is short or the data are far away, a start takes at most so many cells from them.
const START_CELLS: usize = 1 << 21;
/// A sparse array's loss is blurred by up to so many roundings of its sum of squares.
const SPARSE_ROUNDINGS: f64 = 64.0;

impl Job<'_> {
    /// Runs the starts at one site. Also returns the sum of squares that they worked on.
    pub(super) fn search(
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
            } else if self.is_sparse() {
                START_CELLS
            } else {
                usize::MAX
            },
            discarded: 0.0,
            start: self.start(),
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
        if self.is_sparse() {
            outcome.resolution = outcome.resolution.max(SPARSE_ROUNDINGS * epsilon * task.squares);
        }
        outcome
            .start_losses
            .iter_mut()
            .chain([&mut outcome.winner.loss, &mut outcome.resolution])
            .chain(&mut outcome.winner.state.loss)
            .for_each(|loss| *loss *= unit * unit);
        Ok((outcome, squares))
    }

    /// Singular vectors of a large sparse array would cost more than the CP fit that they start.
    fn start(&self) -> Start {
        let data = self.source.data();
        let large = self.is_sparse() && self.modes.len() > 2 && data.cell_count() > DENSE_CELLS;
        match self.settings.start {
            Start::Auto if large && self.spec.is_diagonal() => Start::Random,
            start => start,
        }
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
        } else if !self.settings.compress.is_empty() {
            let ranks = self.settings.compress.iter().copied().cycle().take(self.modes.len());
            compression::solve_on_core(task, search, &self.source.data().by_axis(ranks.collect()))
        } else if spec.is_diagonal() {
            compression::solve(task, search)
        } else {
            let factorial =
                spec.factorial.then(|| Factorial::new(task.data, task.modes)).transpose()?;
            Concentrated { task, factorial }.solve(search)
        }
    }
}
