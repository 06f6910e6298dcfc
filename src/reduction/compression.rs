//! CP on a Tucker compression of the data, with a finish on the data itself.
//!
//! With orthonormal bases Q, a CP model of the small core is one of the data, with factors `Q A`
//! and a loss that is higher by the squares that the bases leave out. So every start can run on
//! the core, and only the best few distinct optima need sweeps over the data.

use super::concentrated::Concentrated;
use super::rowwise::Rowwise;
use super::state::{Part, Solution, Strategy, Task, factors};
use super::{Mode, Reduced, Start, settings, start};
use crate::Result;
use crate::backend::{Array, Backend, Cpu, Device};
use crate::codec::digest;
use crate::data::{DENSE_CELLS, cell_count};
use crate::random::generator;
use crate::search::{Effort, Outcome, Place, Search};

/// Each basis has twice the rank, and at least this many columns more than the rank.
const SPARE_COLUMNS: usize = 6;
/// The core must be this many times smaller than the data.
const LEAST_SAVING: usize = 6;
/// Below these, compressing takes longer than the sweeps that it saves.
const LEAST_CELLS: usize = 1 << 14;
const LEAST_SWEEPS: usize = 100;
/// A smaller core is fitted on the CPU, where a sweep never waits for a device.
const HOST_CELLS: usize = 1 << 22;
/// How many of the best starts are compared, and how many distinct ones are finished.
const COMPARED: usize = 32;
const FINISHED: usize = 3;
/// The bases need only span the right space.
const TUCKER_TOLERANCE: f64 = 1e-7;
/// The bases' own stream of random numbers.
const STREAM: u64 = 1 << 61;

/// Fits a diagonal core, through a compression where that pays.
pub fn solve(task: Task<'_>, search: &Search<'_>) -> Result<Outcome<Solution>> {
    let Some(modes) = compressed_modes(&task, search.effort) else {
        return Rowwise::new(task, search.effort).solve(search);
    };
    let mut random = generator(search.effort.seed, STREAM);
    let [bases_key, core_key, finish_key] =
        ["bases", "core", "finish"].map(|stage| digest(&(search.key, stage)));
    let bases = search.journal.once(
        bases_key?,
        || start::parts(&Task { modes: &modes, ..task }, true, &mut random),
        |bases| Part::carry_all(task.backend(), bases, Place::Host),
        |bases| Part::carry_all(task.backend(), &bases, Place::Device),
    )?;
    let (Outcome { winner, runners_up, mut start_losses, .. }, discarded) =
        on_core(task, &Search { key: core_key?, ..*search }, &bases)?;

    let same = |a: f64, b: f64| (a - b).abs() <= 1e-6 * b + search.resolution();
    let mut optima = vec![winner];
    for run in runners_up {
        // The finish can gain little more than what was left out.
        let hopeful = optima.len() < FINISHED && run.loss - discarded < optima[0].loss;
        if hopeful && optima.iter().all(|known| !same(run.loss, known.loss)) {
            optima.push(run);
        }
    }
    let bases = Part::download_all(task.backend(), bases)?;
    let given: Vec<_> = optima.iter().map(|run| expand(run.state.clone(), &bases)).collect();
    let spent = optima.iter().map(|run| run.iterations).max().unwrap_or(0);
    let effort = Effort {
        starts: given.len(),
        max_iterations: search.effort.max_iterations - spent,
        ..search.effort
    };
    let mut outcome = Rowwise::new(Task { given: &given, ..task }, effort).solve(&Search {
        effort,
        key: finish_key?,
        executor: None,
        ..*search
    })?;

    // Starts that met on the core share their finish.
    for loss in &mut start_losses {
        let finished =
            optima.iter().zip(&outcome.start_losses).find(|(run, _)| same(*loss, run.loss));
        *loss = finished.map_or(*loss, |(_, &finished)| finished);
    }
    let before = &optima[outcome.winner.start];
    (outcome.winner.start, outcome.winner.iterations) =
        (before.start, before.iterations + outcome.winner.iterations);
    Ok(Outcome { start_losses, ..outcome })
}

/// Fits Tucker's model of these `ranks` and CP to its core, and expands that with no finish.
pub fn solve_on_core(
    task: Task<'_>,
    search: &Search<'_>,
    ranks: &[usize],
) -> Result<Outcome<Solution>> {
    let mode =
        |(&rank, &size): (_, &usize)| if rank < size { Mode::Components(rank) } else { Mode::Full };
    let modes: &[Mode] = &ranks.iter().zip(task.data.shape()).map(mode).collect::<Vec<_>>();
    let tolerance = search.effort.tolerance.max(TUCKER_TOLERANCE);
    let (effort, key) =
        (Effort { starts: 1, tolerance, ..search.effort }, digest(&(search.key, "bases"))?);
    let tucker = Concentrated { task: Task { modes, start: Start::Svd, ..task }, factorial: None }
        .solve(&Search { effort, key, executor: None, ..*search })?;
    let mut bases = tucker.winner.state.reduced;
    bases.iter_mut().for_each(Reduced::orthonormalise);
    let (mut outcome, _) =
        on_core(task, search, &Part::upload_all(task.backend(), modes, &bases)?)?;
    if !tucker.winner.stop.converged() {
        outcome.winner.stop = tucker.winner.stop;
    }
    outcome.interrupted |= tucker.interrupted;
    outcome.map(|solution| Ok(Solution { loss: None, ..expand(solution, &bases) }))
}

/// The Tucker model to compress by.
fn compressed_modes(task: &Task<'_>, effort: Effort) -> Option<Vec<Mode>> {
    let (Mode::Components(rank), shape) = (task.modes[0], task.data.shape()) else { return None };
    let columns = rank + rank.max(SPARE_COLUMNS);
    let mode =
        |&size: &usize| if 2 * size > 3 * columns { Mode::Components(columns) } else { Mode::Full };
    let modes: Vec<Mode> = shape.iter().map(mode).collect();
    let sizes = modes.iter().zip(shape).map(|(mode, &size)| mode.rank().unwrap_or(size));
    let core = cell_count(&Vec::from_iter(sizes));
    let pays = task.modes.iter().all(|mode| mode.is_components())
        && task.given.is_empty()
        && effort.tolerance > 0.0
        && effort.max_iterations >= LEAST_SWEEPS
        && task.data.cells() >= LEAST_CELLS.max(core.saturating_mul(LEAST_SAVING))
        // Little of a large sparse array lies in so few directions.
        && !(task.data.is_sparse() && task.data.cells() > DENSE_CELLS)
        && core.max(2 * columns * shape.iter().sum::<usize>()) <= task.budget;
    pays.then_some(modes)
}

/// Runs the starts on the core. Also returns the squares that it lacks.
fn on_core(
    task: Task<'_>,
    search: &Search<'_>,
    bases: &[Part],
) -> Result<(Outcome<Solution>, f64)> {
    let (cpu, mut backend) = (Cpu::<f64>::new(), task.backend());
    let mut core = task.data.compress(&factors(bases))?;
    let cells = backend.read(&core)?;
    if cells.len() <= HOST_CELLS && backend.device() != Device::Reference {
        (backend, core) = (&cpu, cpu.write(cells.view())?);
    }
    let discarded = (task.squares - cells.pow2().sum()).max(0.0);
    let effort = Effort {
        // A quarter of the sweeps are kept for the finish.
        max_iterations: search.effort.max_iterations - search.effort.max_iterations / 4,
        finalists: COMPARED,
        parallel: settings::is_tiny(cells.len(), backend.device()),
        ..search.effort
    };
    let search = Search { effort, epsilon: backend.real().epsilon(), ..*search };
    let data = Array::from_block(backend, core);
    Ok((Rowwise::new(Task { data: &data, discarded, ..task }, effort).solve(&search)?, discarded))
}

/// A model of the core, as a model of the data.
fn expand(mut solution: Solution, bases: &[Reduced]) -> Solution {
    for (reduced, basis) in solution.reduced.iter_mut().zip(bases) {
        if let (Reduced::Components(factor), Reduced::Components(basis)) = (reduced, basis) {
            *factor = basis.dot(factor);
        }
    }
    solution
}
