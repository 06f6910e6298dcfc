//! A dimension tree: products of the data with some modes' factors, kept while those stay put.
//!
//! The data is multiplied by the factors whose next updates lie farthest ahead, and the result
//! serves every update until then, into the next sweep. With N modes, that takes N/(N − 1) passes
//! per sweep instead of N.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::contract::as_matrix;
use super::{Array, Factor, compress_block};
use crate::Result;
use crate::backend::{Block, Device, check};

/// What a fit's sweeps multiply the data by.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sweeps {
    /// The axes that are updated, in order.
    pub updates: Vec<usize>,
    /// Each axis's number of columns, if it has a factor.
    pub columns: Vec<Option<usize>>,
    /// Whether all axes share their columns, as under a diagonal core.
    pub shared: bool,
    /// The most cells for the first product.
    pub budget: usize,
}

impl Sweeps {
    /// The time of one, in units of reading the data.
    pub fn time(&self, data: &Array<'_>) -> f64 {
        let (count, mut done, mut time) = (self.updates.len(), 0, 0.0);
        while done < count * count {
            let (_, leg, served) = self.leg(data, self.updates[done % count]);
            (done, time) = (done + served, time + leg);
        }
        time * count as f64 / done as f64
    }

    /// If a product with these factors is an update of such sweeps, its axis and the sweeps at its
    /// width. `mttkrp` is the mode of an MTTKRP.
    pub(super) fn step_with(
        &self,
        mttkrp: Option<usize>,
        factors: &[Factor<'_>],
    ) -> Option<(usize, Self)> {
        let columns = |axis: usize| {
            factors[axis].rows().and_then(|rows| check::rows(rows.shape()[0], rows).ok())
        };
        let mut axes = 0..factors.len();
        if let Some(axis) = mttkrp {
            let columns = vec![axes.find_map(columns); factors.len()];
            let is_update = self.shared && self.updates.contains(&axis);
            return is_update.then(|| (axis, Self { columns, ..self.clone() }));
        }
        let mut odd = axes.filter(|&axis| columns(axis) != self.columns[axis]);
        let axis = odd.next().filter(|&axis| !self.shared && columns(axis).is_none())?;
        odd.next().is_none().then(|| (axis, self.clone()))
    }

    /// The updates from that of `axis` on, for one sweep.
    fn upcoming(&self, axis: usize) -> impl Iterator<Item = usize> {
        let cycle = self.updates.iter().copied().cycle();
        cycle.skip_while(move |&next| next != axis).take(self.updates.len())
    }

    /// The time of a pass that multiplies by `axes`, in units of reading the data, and the share
    /// of the data's size that its result has.
    fn pass(&self, data: &Array<'_>, axes: impl Iterator<Item = usize>) -> Option<(f64, f64)> {
        let (shape, slab) = (data.shape(), &data.slabs[0].region.shape);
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
        let free = if data.backend.device() == Device::Gpu { 40.0 } else { 16.0 };
        rank.map(|rank| ((rank / free).max(1.0) + 2.0 * written + 2.0 * kept, kept))
    }

    /// The axes to multiply by before updating `axis`, or none for a pass that serves it alone;
    /// the time of that pass; and the updates that it serves.
    fn leg(&self, data: &Array<'_>, axis: usize) -> (Option<Range<usize>>, f64, usize) {
        // A partial product of a sparse array would be dense.
        if data.is_sparse() {
            return (None, 1.0, 1);
        }
        let (modes, cells) = (self.columns.len(), data.cells() as f64);
        let others = (0..modes).filter(|&other| other != axis);
        let mut best = (None, self.pass(data, others).map_or(1.0, |pass| pass.0), 1);
        let ranges = (0..modes).flat_map(|start| (start + 1..=modes).map(move |end| start..end));
        // Shards have trees of their own.
        for axes in ranges.filter(|axes| !axes.contains(&axis) && !data.is_sharded()) {
            let served = self.upcoming(axis).take_while(|next| !axes.contains(next)).count();
            let Some((mut time, kept)) = self.pass(data, axes.clone()).filter(|_| served > 1)
            else {
                continue;
            };
            // Several factors are multiplied out first.
            let rows: usize = data.slabs[0].region.shape[axes.clone()].iter().product();
            let operand = if self.shared && axes.len() > 1 {
                rows * self.columns[axis].unwrap_or(1)
            } else {
                0
            };
            time += 3.0 * operand as f64 / cells;
            let fits = kept * cells + 2.0 * operand as f64 <= self.budget as f64;
            if fits && time / (served as f64) < best.1 / best.2 as f64 {
                best = (Some(axes), time, served);
            }
        }
        best
    }
}

/// The products that are still valid, each made from the one before.
pub struct Partials {
    sweeps: Sweeps,
    /// The plan before each axis's update.
    legs: Vec<Option<Range<usize>>>,
    /// Each product with the axes that it added.
    stack: Vec<(Range<usize>, Block<'static>)>,
}

impl Partials {
    pub fn new(data: &Array<'_>, sweeps: Sweeps) -> Self {
        let mut legs = vec![None; sweeps.columns.len()];
        sweeps.updates.iter().for_each(|&axis| legs[axis] = sweeps.leg(data, axis).0);
        Self { sweeps, legs, stack: Vec::new() }
    }

    pub(super) fn sweeps(&self) -> &Sweeps {
        &self.sweeps
    }

    /// The axes that each product added, from which [`remake`](Self::remake) gets the same bits.
    pub fn recipe(&self) -> Vec<Range<usize>> {
        self.stack.iter().map(|(axes, _)| axes.clone()).collect()
    }

    /// Makes the products of a recipe, unless these sweeps would not begin with its first.
    pub fn remake(
        &mut self,
        data: &Array<'_>,
        recipe: Vec<Range<usize>>,
        factors: &[Factor<'_>],
    ) -> Result<()> {
        let planned = self.legs.contains(&recipe.first().cloned());
        recipe.into_iter().filter(|_| planned).try_for_each(|axes| self.push(data, axes, factors))
    }

    /// Drops what was made from the factor of `axis`.
    pub fn forget(&mut self, data: &Array<'_>, axis: usize) {
        let valid = self.stack.iter().take_while(|(axes, _)| !axes.contains(&axis)).count();
        // A sum over slabs would not take the old product's memory, but lie beside it.
        let reused = valid == 0 && data.slab_count() == 1;
        if let Some((_, largest)) = self.stack.drain(valid..).next().filter(|_| reused) {
            data.backend.recycle(largest);
        }
    }

    /// Multiplies the last product, or else the data, by the factors of neighbouring `axes`.
    fn push(&mut self, data: &Array<'_>, axes: Range<usize>, factors: &[Factor<'_>]) -> Result<()> {
        let only = |(axis, &factor)| if axes.contains(&axis) { factor } else { Factor::Identity };
        let only: Vec<_> = factors.iter().enumerate().map(only).collect();
        let matrices: Vec<_> = only.iter().filter_map(|factor| factor.rows()).collect();
        let product = match (self.stack.last(), self.sweeps.shared) {
            (None, true) => data.partial_mttkrp(axes.clone(), &matrices),
            (None, false) => data.compress(&only),
            (Some((_, last)), true) => {
                data.backend.diagonal_product(last, axes.start, self.stack[0].0.start, matrices[0])
            }
            (Some((_, last)), false) => compress_block(data.backend, last, &only),
        };
        self.stack.push((axes, product?));
        Ok(())
    }

    /// The data times every factor but that of `axis`, which the caller may then change; with
    /// shared columns, that is the MTTKRP. `None` where a pass of the caller's own is no slower.
    pub fn without(
        &mut self,
        data: &Array<'_>,
        axis: usize,
        factors: &[Factor<'_>],
    ) -> Result<Option<Block<'static>>> {
        self.forget(data, axis);
        if self.stack.is_empty() {
            let Some(axes) = self.legs[axis].clone() else { return Ok(None) };
            self.push(data, axes, factors)?;
        }
        let open = |other: &usize| {
            *other != axis
                && self.sweeps.columns[*other].is_some()
                && self.stack.iter().all(|(axes, _)| !axes.contains(other))
        };
        let mut left: Vec<usize> = (0..self.legs.len()).filter(open).collect();
        // The factor that will last longest goes in first.
        left.sort_by_key(|&other| {
            self.sweeps.upcoming(axis).position(|next| next == other).map(std::cmp::Reverse)
        });
        left.into_iter().try_for_each(|other| self.push(data, other..other + 1, factors))?;
        let components = self.stack[0].0.start;
        let finish = |(_, product)| match self.sweeps.shared {
            true => as_matrix(data.backend, product, axis, components),
            false => Ok(product),
        };
        self.stack.pop().map(finish).transpose()
    }

    /// Under a diagonal core with these `matrices`, the MTTKRP of `axis`.
    pub fn mttkrp(
        &mut self,
        data: &Array<'_>,
        axis: usize,
        matrices: &[&Block<'_>],
    ) -> Result<Block<'static>> {
        let factors: Vec<_> = matrices.iter().map(|matrix| Factor::Matrix(matrix)).collect();
        let fused = || data.mttkrp(axis, &[&matrices[..axis], &matrices[axis + 1..]].concat());
        self.without(data, axis, &factors)?.map_or_else(fused, Ok)
    }
}
