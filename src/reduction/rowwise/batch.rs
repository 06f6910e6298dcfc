//! Starts side by side: their components are the columns of one wide model, whose Gram matrices
//! are cut down to a block for each start. One pass over the data then serves them all.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, s};

use super::{Rowwise, State};
use crate::Result;
use crate::backend::{Block, Device, Partials, columns_of, concatenate};
use crate::reduction::Mode;
use crate::reduction::state::{Part, Task};

/// Columns beyond these only add arithmetic, on a GPU and on the CPU.
const GPU_COLUMNS: usize = 128;
const CPU_COLUMNS: usize = 64;
/// Where each thread takes starts of its own, a batch need only fill the vectors.
const THREAD_COLUMNS: usize = 16;

pub struct Batch {
    pub(super) state: State,
    pub(super) partials: Partials,
}

/// The number of starts per batch that takes the least time for each, within the memory budget.
pub fn width(task: Task<'_>, rank: usize, starts: usize, parallel: bool) -> usize {
    let columns = match task.backend().device() {
        _ if !task.modes.iter().all(|mode| mode.is_components()) => 1,
        // More columns of a sparse array's factors would only crowd the cache.
        _ if task.data.is_sparse() && !parallel => THREAD_COLUMNS * 2,
        _ if parallel => return (THREAD_COLUMNS / rank).max(1),
        Device::Gpu => GPU_COLUMNS,
        _ => CPU_COLUMNS,
    };
    let affordable = task.budget / (2 * task.data.shape().iter().sum::<usize>());
    let time = |width: usize| task.sweeps(Some(width * rank)).time(task.data) / width as f64;
    let widths = 1..=(columns.min(affordable) / rank).clamp(1, starts);
    // Of equally fast widths, the widest makes the fewest calls.
    widths.rev().min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(1)
}

impl Rowwise<'_> {
    /// The columns of a batch's start number `place`.
    pub(super) fn columns(&self, place: usize) -> Range<usize> {
        place * self.rank..(place + 1) * self.rank
    }

    pub(super) fn side_by_side(&self, mut states: Vec<State>) -> Result<Batch> {
        let columns = states.len() * self.rank;
        let partials = self.task.tree(Some(columns));
        if states.len() == 1 {
            return Ok(Batch { state: states.remove(0), partials });
        }
        let courses = states.iter().map(|state| state.courses[0]).collect();
        let mut wide = State { courses, weights: Array1::ones(columns), ..State::default() };
        for axis in 0..self.task.modes.len() {
            let matrices: Vec<_> = states.iter().map(|state| &*state.matrices[axis]).collect();
            let mut gram = Array2::zeros((columns, columns));
            for (place, state) in states.iter().enumerate() {
                gram.slice_mut(s![self.columns(place), self.columns(place)])
                    .assign(&state.grams[axis]);
            }
            wide.push(concatenate(self.task.backend(), &matrices, 1)?, gram);
        }
        Ok(Batch { state: wide, partials })
    }

    pub(super) fn one_of(&self, wide: &State, place: usize) -> Result<State> {
        if wide.courses.len() == 1 {
            return Ok(wide.clone());
        }
        let (courses, own) = (vec![wide.courses[place]], self.columns(place));
        let mut state = State { courses, weights: Array1::ones(self.rank), ..State::default() };
        for (matrix, gram) in wide.matrices.iter().zip(&wide.grams) {
            let gram = gram.slice(s![own.clone(), own.clone()]).to_owned();
            state.push(columns_of(self.task.backend(), matrix, own.clone())?, gram);
        }
        Ok(state)
    }

    /// Updates every mode. Returns what plain least-squares steps would gain for each start.
    pub(super) fn sweep_batch(&self, Batch { state, partials }: &mut Batch) -> Result<Vec<f64>> {
        let mut decreases = Array1::<f64>::zeros(state.courses.len());
        for axis in self.task.axes(|mode| mode != Mode::Full) {
            let matrices: Vec<_> = state.matrices.iter().map(|matrix| &**matrix).collect();
            let targets = partials.mttkrp(self.task.data, axis, &matrices)?;
            if self.task.modes[axis].is_components() {
                decreases += &self.update_components(state, axis, targets)?;
            } else {
                decreases += self.update_partition(state, axis, targets)?;
                self.carrier
                    .into_iter()
                    .for_each(|carrier| partials.forget(self.task.data, carrier));
            }
        }
        if self.task.axes(Mode::is_partition).is_empty() {
            for (course, &decrease) in state.courses.iter_mut().zip(&decreases) {
                course.loss = course.loss.map(|loss| loss - course.relaxation.fall(decrease));
                course.relaxation.observe(decrease);
            }
        }
        Ok(decreases.to_vec())
    }
}

impl State {
    fn push(&mut self, matrix: Block<'static>, gram: Array2<f64>) {
        self.matrices.push(Arc::new(matrix));
        self.parts.extend(self.matrices.last().cloned().map(Part::Components));
        self.grams.push(gram);
    }
}
