//! A dimension tree: products of the data with some modes' factors, kept while those stay put.
//!
//! The data is multiplied by the factors whose next updates lie farthest ahead, and the result
//! serves every update until then, into the next sweep. With N modes, that takes N/(N − 1) passes
//! per sweep instead of N.

use std::ops::Range;

use super::state::Task;
use crate::Result;
use crate::backend::{Block, Device};

/// How one kind of model multiplies by its factors.
pub trait Contraction {
    /// The data times the factors of neighbouring axes.
    fn first(&self, axes: Range<usize>) -> Result<Block<'static>>;

    /// A product that began with the axes from `origin` on, times the factor of one more axis.
    fn next(&self, partial: &Block<'_>, origin: usize, axis: usize) -> Result<Block<'static>>;
}

/// Decides which axes to multiply the data by.
pub struct Planner<'a> {
    task: Task<'a>,
    /// The axes that are updated, in order.
    updates: Vec<usize>,
    /// Each axis's number of columns, if it has a factor.
    columns: Vec<Option<usize>>,
    /// Whether all axes share their columns, as under a diagonal core.
    shared: bool,
}

impl<'a> Planner<'a> {
    /// For a free core.
    pub fn free(task: Task<'a>) -> Self {
        let columns = task.modes.iter().map(|mode| mode.rank()).collect();
        Self { task, updates: task.axes(|mode| mode.rank().is_some()), columns, shared: false }
    }

    /// For a diagonal core, with `columns` in all.
    pub fn diagonal(task: Task<'a>, columns: usize) -> Self {
        Self { columns: vec![Some(columns); task.modes.len()], shared: true, ..Self::free(task) }
    }

    /// The updates from that of `axis` on, for one sweep.
    fn upcoming(&self, axis: usize) -> impl Iterator<Item = usize> {
        let cycle = self.updates.iter().copied().cycle();
        cycle.skip_while(move |&next| next != axis).take(self.updates.len())
    }

    /// The time of a pass that multiplies by `axes`, in units of reading the data, and the share
    /// of the data's size that its result has.
    fn pass(&self, axes: impl Iterator<Item = usize>) -> Option<(f64, f64)> {
        let (shape, slab) = (self.task.data.shape(), self.task.data.slab_shape());
        let (mut kept, mut written, mut rank) = (1.0, f64::INFINITY, None);
        for (axis, columns) in axes.filter_map(|axis| Some((axis, self.columns[axis]? as f64))) {
            let merged = self.shared && rank.is_some();
            kept *= if merged { 1.0 } else { columns } / shape[axis] as f64;
            let share = if merged { written } else { columns } / slab[axis] as f64;
            if share < written || merged {
                (written, rank) = (share, Some(columns));
            }
        }
        // Up to this rank, arithmetic hides behind the reading.
        let free = if self.task.backend().device() == Device::Gpu { 40.0 } else { 16.0 };
        rank.map(|rank| ((rank / free).max(1.0) + 2.0 * written + 2.0 * kept, kept))
    }

    /// The axes to multiply by before updating `axis`, or none for a pass that serves it alone;
    /// the time of that pass; and the updates that it serves.
    fn leg(&self, axis: usize) -> (Option<Range<usize>>, f64, usize) {
        let (modes, cells) = (self.columns.len(), self.task.data.cells() as f64);
        let others = (0..modes).filter(|&other| other != axis);
        let mut best = (None, self.pass(others).map_or(1.0, |pass| pass.0), 1);
        let ranges = (0..modes).flat_map(|start| (start + 1..=modes).map(move |end| start..end));
        for axes in ranges.filter(|axes| !axes.contains(&axis)) {
            let served = self.upcoming(axis).take_while(|next| !axes.contains(next)).count();
            let Some((mut time, kept)) = self.pass(axes.clone()).filter(|_| served > 1) else {
                continue;
            };
            // Several factors are multiplied out first.
            let rows: usize = self.task.data.slab_shape()[axes.clone()].iter().product();
            let operand = if self.shared && axes.len() > 1 {
                rows * self.columns[axis].unwrap_or(1)
            } else {
                0
            };
            time += 3.0 * operand as f64 / cells;
            let fits = kept * cells + 2.0 * operand as f64 <= self.task.tree_budget as f64;
            if fits && time / (served as f64) < best.1 / best.2 as f64 {
                best = (Some(axes), time, served);
            }
        }
        best
    }

    /// The time of a sweep, in units of reading the data.
    pub fn sweep_time(&self) -> f64 {
        let (count, mut done, mut time) = (self.updates.len(), 0, 0.0);
        while done < count * count {
            let (_, leg, served) = self.leg(self.updates[done % count]);
            (done, time) = (done + served, time + leg);
        }
        time * count as f64 / done as f64
    }
}

/// The products that are still valid, each made from the one before.
pub struct Partials<'a> {
    planner: Planner<'a>,
    /// The plan before each axis's update.
    legs: Vec<Option<Range<usize>>>,
    /// Each product with the axes that it added.
    stack: Vec<(Range<usize>, Block<'static>)>,
}

impl<'a> Partials<'a> {
    pub fn new(planner: Planner<'a>) -> Self {
        let mut legs = vec![None; planner.columns.len()];
        planner.updates.iter().for_each(|&axis| legs[axis] = planner.leg(axis).0);
        Self { planner, legs, stack: Vec::new() }
    }

    /// Drops what was made from the factor of `axis`.
    pub fn forget(&mut self, axis: usize) {
        let valid = self.stack.iter().take_while(|(axes, _)| !axes.contains(&axis)).count();
        if let Some((_, largest)) = self.stack.drain(valid..).next().filter(|_| valid == 0) {
            self.planner.task.backend().recycle(largest);
        }
    }

    /// The data times every factor but that of `axis`, which the caller may then change, and the
    /// first axis multiplied. `None` where the caller's own pass over the data is no slower.
    pub fn without(
        &mut self,
        axis: usize,
        factors: &impl Contraction,
    ) -> Result<Option<(Block<'static>, usize)>> {
        self.forget(axis);
        if self.stack.is_empty() {
            let Some(axes) = self.legs[axis].clone() else { return Ok(None) };
            self.stack.push((axes.clone(), factors.first(axes)?));
        }
        let open = |other: &usize| {
            *other != axis
                && self.planner.columns[*other].is_some()
                && self.stack.iter().all(|(axes, _)| !axes.contains(other))
        };
        let mut left: Vec<usize> = (0..self.legs.len()).filter(open).collect();
        // The factor that will last longest goes in first.
        left.sort_by_key(|&other| {
            self.planner.upcoming(axis).position(|next| next == other).map(std::cmp::Reverse)
        });
        let origin = self.stack[0].0.start;
        for other in left {
            let product = factors.next(&self.stack[self.stack.len() - 1].1, origin, other)?;
            self.stack.push((other..other + 1, product));
        }
        Ok(self.stack.pop().map(|(_, product)| (product, origin)))
    }

    /// Under a diagonal core with these `matrices`, the MTTKRP of `axis`.
    pub fn mttkrp(&mut self, axis: usize, matrices: &[&Block<'_>]) -> Result<Block<'static>> {
        let task = self.planner.task;
        let Some((product, origin)) = self.without(axis, &SharedColumns { task, matrices })? else {
            return task.data.mttkrp(axis, &[&matrices[..axis], &matrices[axis + 1..]].concat());
        };
        // The elements lie along `axis`, and the components along `origin`.
        let shape = [axis.min(origin), axis.max(origin)].map(|axis| product.shape()[axis]);
        let matrix = product.reshaped(shape.into());
        if axis < origin { Ok(matrix) } else { task.backend().unfold(&matrix, 1) }
    }
}

struct SharedColumns<'a> {
    task: Task<'a>,
    matrices: &'a [&'a Block<'a>],
}

impl Contraction for SharedColumns<'_> {
    fn first(&self, axes: Range<usize>) -> Result<Block<'static>> {
        self.task.data.partial_mttkrp(axes.clone(), &self.matrices[axes])
    }

    fn next(&self, partial: &Block<'_>, origin: usize, axis: usize) -> Result<Block<'static>> {
        self.task.backend().diagonal_product(partial, axis, origin, self.matrices[axis])
    }
}
