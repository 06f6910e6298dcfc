//! Where a constrained search begins.

use ndarray::{Array1, Array2, ArrayD, Axis};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Blockwise, State};
use crate::Result;
use crate::data::total_cells;
use crate::random::{Generator, normal};
use crate::reduction::solve::Rules;
use crate::reduction::state::{Part, Solution, Task};
use crate::reduction::{Constraints, Core, Mode, Reduced, Spec, start};
use crate::search::Problem;

/// Sweeps under milder constraints, before those that would trap a random start.
const MILD_SWEEPS: usize = 30;
/// With fewer observed cells per parameter than this, a random start's rows would overfit.
const SCARCE: f64 = 50.0;
/// So many first sweeps then get a ridge, which shrinks from the first weight to the second.
const EASED_SWEEPS: usize = 16;
const EASING_RIDGES: (f64, f64) = (3.0, 0.03);

/// A random matrix that meets the `rules`. A partition's clusters have equal sizes.
pub fn random_factor(
    rules: &Rules<'_>,
    size: usize,
    random: &mut Generator,
) -> Result<Array2<f64>> {
    let (entry, rank) = (rules.entry, rules.entry.mode.rank().unwrap_or(size));
    if entry.mode.is_partition() {
        let kinds = (rank + usize::from(entry.constraints.partial)).min(size);
        let mut labels: Vec<u32> = (0..size).map(|i| (i % kinds) as u32).collect();
        labels.shuffle(random);
        return Ok(Reduced::Partition(labels).matrix(rank));
    }
    let cells = normal(random, (size, rank));
    rules.project(match entry.constraints {
        Constraints { overlap: true, .. } => cells + 0.25,
        _ if entry.is_signed() => cells / (size as f64).sqrt(),
        _ => cells.abs() / (size as f64).sqrt(),
    })
}

impl Blockwise<'_> {
    pub(super) fn begin(&self, index: usize, random: &mut Generator) -> Result<State> {
        let milder = |own: &Constraints| Constraints {
            nonnegative: own.nonnegative || own.unimodal,
            unimodal: false,
            sparse: 0.0,
            ..*own
        };
        let spec = Spec {
            constraints: self.spec.constraints.iter().map(milder).collect(),
            ..self.spec.clone()
        };
        let mild = Blockwise { spec: &spec, ..*self };
        let mut state = mild.seeded(index, random)?;
        if spec == *self.spec {
            return Ok(state);
        }
        state = mild.after_sweeps(state, MILD_SWEEPS)?;
        for axis in self.fitted_axes() {
            let feasible = self.rules(axis).project(state.matrix(axis).clone())?;
            self.set(&mut state, axis, feasible)?;
        }
        Ok(State { relaxation: Default::default(), ..state })
    }

    fn after_sweeps(&self, state: State, sweeps: usize) -> Result<State> {
        let mut batch = self.join(vec![state])?;
        for _ in (0..sweeps).take_while(|_| !self.monitor.cancelled()) {
            self.sweep(&mut batch)?;
        }
        Ok(batch.state)
    }

    /// Factors from the data or at random, and a core or a carrier fitted to them.
    fn seeded(&self, index: usize, random: &mut Generator) -> Result<State> {
        let (task, spec, shape) = (&self.task, self.spec, self.task.data.shape());
        let discrete = spec.entries().any(|entry| entry.is_discrete());
        // Under a diagonal core, singular vectors would not pair up with the clusters.
        let rational = start::is_rational(task, index) && !(discrete && spec.is_diagonal());
        let carried = self.carrier().filter(|_| spec.core != Core::Free);
        let mut seeds = vec![Mode::Full; shape.len()];
        for axis in self.fitted_axes().into_iter().filter(|&axis| Some(axis) != carried) {
            let (entry, rank) = (spec.entry(axis), spec.modes[axis].rank().unwrap_or(1));
            if entry.mode.is_partition() || (entry.is_discrete() && random.random_bool(0.5)) {
                seeds[axis] = Mode::Partition(rank);
            } else if !entry.is_discrete() && (rational || spec.is_rotatable(axis)) {
                seeds[axis] = Mode::Components(rank.min(shape[axis]));
            }
        }
        let parts = start::parts(&Task { modes: &seeds, ..*task }, rational, random)?;

        let core = match carried {
            Some(_) if spec.core == Core::Diagonal => ArrayD::ones(spec.core_shape(shape)),
            Some(_) => self
                .feasible_core(ArrayD::from_shape_simple_fn(spec.core_shape(shape), || {
                    random.random()
                }))?,
            None => ArrayD::zeros(spec.core_shape(shape)),
        };
        let mut state = self.with_fixed_factors(core, random)?;
        let seeds = Part::download_all(task.backend(), parts)?;
        for axis in self.fitted_axes() {
            let rules = self.rules(axis);
            let mut matrix = random_factor(&rules, shape[axis], random)?;
            match &seeds[axis] {
                _ if Some(axis) == carried => matrix.fill(0.0),
                Reduced::Full => {}
                Reduced::Partition(_) => matrix = seeds[axis].matrix(matrix.ncols()),
                Reduced::Components(basis) => {
                    let seed = if rules.entry.is_signed() { basis.clone() } else { basis.abs() };
                    matrix.slice_axis_mut(Axis(1), (..basis.ncols()).into()).assign(&seed);
                    matrix = rules.project(matrix)?;
                }
            }
            self.set(&mut state, axis, matrix)?;
        }
        match carried {
            None => _ = self.update_core(&mut state)?,
            // The first sweep begins with the carrier.
            Some(axis) if self.fitted_axes()[0] == axis => {}
            Some(axis) => _ = self.update(&mut state, axis, None)?,
        }
        self.ease_in(state, if rational { 0.0 } else { random.random() })
    }

    /// Sweeps under ridges that shrink, on data that are mostly missing. A `mildness` of 1 makes them
    /// a thousand times smaller, since one strong ridge leads every start the same way.
    fn ease_in(&self, mut state: State, mildness: f64) -> Result<State> {
        let cells = self.task.squares / self.root_mean_square.powi(2);
        let observed = cells / total_cells(self.task.data.shape());
        let scarce =
            observed < 0.5 && cells < SCARCE * self.spec.parameter_cells(self.task.data.shape());
        let Some(axis) = self.carrier().filter(|&axis| scarce && !self.spec.constraints[axis].span)
        else {
            return Ok(state);
        };
        let mut spec = self.spec.clone();
        for ridge in
            Array1::geomspace(EASING_RIDGES.0, EASING_RIDGES.1, EASED_SWEEPS).into_iter().flatten()
        {
            spec.constraints[axis].ridge =
                self.spec.constraints[axis].ridge + ridge * observed * 1e-3f64.powf(mildness);
            state = Blockwise { spec: &spec, ..*self }.after_sweeps(state, 1)?;
            state.relaxation = Default::default();
        }
        Ok(state)
    }

    fn with_fixed_factors(&self, core: ArrayD<f64>, random: &mut Generator) -> Result<State> {
        let mut state = State { seed: random.random(), ..self.blank(core)? };
        for (axis, matrix) in self.known.matrices.iter().enumerate() {
            if let Some(matrix) = matrix.as_ref().filter(|_| self.spec.constraints[axis].fixed) {
                self.set(&mut state, axis, matrix.clone())?;
            }
        }
        Ok(state)
    }

    fn feasible_core(&self, mut core: ArrayD<f64>) -> Result<ArrayD<f64>> {
        let row = Array2::from_shape_vec((1, core.len()), core.iter().copied().collect());
        let feasible = self.core_rules(core.len()).project(row.expect("the count is the same"))?;
        core.iter_mut().zip(feasible).for_each(|(cell, value)| *cell = value);
        if let Some(pattern) = &self.known.pattern {
            core.zip_mut_with(pattern, |cell, &allowed| *cell = if allowed { *cell } else { 0.0 });
        }
        Ok(core)
    }

    /// The feasible model nearest to a given one, which may have had other constraints.
    pub(super) fn resume(&self, given: &Solution, random: &mut Generator) -> Result<State> {
        let shape = self.task.data.shape();
        let mut core =
            given.core.clone().unwrap_or_else(|| ArrayD::zeros(self.spec.core_shape(shape)));
        let carrier = self.carrier().filter(|_| self.spec.is_diagonal());
        let weights = carrier
            .map(|_| std::mem::replace(&mut core, ArrayD::ones(self.spec.core_shape(shape))));
        let mut state = self.with_fixed_factors(self.feasible_core(core)?, random)?;
        for axis in self.fitted_axes() {
            let mut matrix = given.reduced[axis].matrix(self.spec.modes[axis].rank().unwrap_or(1));
            weights.iter().filter(|_| Some(axis) == carrier).for_each(|weights| matrix *= weights);
            self.set(&mut state, axis, self.rules(axis).project(matrix)?)?;
        }
        if carrier.is_none() {
            self.update_core(&mut state)?;
        }
        Ok(state)
    }
}
