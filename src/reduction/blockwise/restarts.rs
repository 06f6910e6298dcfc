//! Beginning again for one component or cluster, which takes a search out of a local optimum.

use std::sync::Arc;

use ndarray::{Array2, Axis};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::starts::random_factor;
use super::state::labels;
use super::{Blockwise, State};
use crate::Result;
use crate::grams::profile_gram;
use crate::random::{Generator, generator, weighted};
use crate::reduction::state::count;
use crate::reduction::{Core, Reduced, UNASSIGNED};

impl Blockwise<'_> {
    /// Draws new columns where the rest of a component is zero, which changes no cell of the model
    /// but lets that rest grow again. True if there were any.
    pub(super) fn revive(&self, state: &mut State) -> Result<bool> {
        let (mut random, mut revived) = (generator(state.seed, 0), false);
        state.seed = random.random();
        for axis in self.fitted_axes() {
            let (entry, mut matrix) = (self.spec.entry(axis), state.matrix(axis).clone());
            if !(entry.is_scalable() || entry.constraints.overlap)
                || self.spec.sharing(axis).len() > 1
            {
                continue;
            }
            let squares = profile_gram(&state.core, &state.grams, axis).into_diag();
            if squares.iter().any(|&square| square == 0.0) {
                let fresh = random_factor(&self.rules(axis), matrix.nrows(), &mut random)?;
                for r in (0..squares.len()).filter(|&r| squares[r] == 0.0) {
                    matrix.column_mut(r).assign(&fresh.column(r));
                }
                self.set(state, axis, matrix)?;
                revived = true;
            }
        }
        Ok(revived)
    }

    /// Founds one cluster anew, and fits the rest of the model to that. False if there is none.
    pub(super) fn swap(&self, state: &mut State, random: &mut Generator) -> Result<bool> {
        let mut axes = self.fitted_axes();
        axes.retain(|&axis| {
            let (entry, (size, rank)) = (self.spec.entry(axis), state.matrix(axis).dim());
            entry.is_discrete() && (!self.fills_every_cluster(axis) || (1 < rank && rank < size))
        });
        let Some(&axis) = axes.choose(random) else { return Ok(false) };
        let cluster = random.random_range(0..state.matrix(axis).ncols());
        let misfits = self.misfits(state, axis)?;
        let matrix = if self.spec.modes[axis].is_partition() {
            self.refounded(state, axis, cluster, misfits, random)?
        } else {
            regrouped(state.matrix(axis), cluster, &misfits, random)
        };
        self.set(state, axis, matrix)?;
        if self.spec.is_diagonal() {
            self.redraw_others(state, axis, cluster, random)?;
        }
        match self.carrier().filter(|_| self.spec.is_diagonal()) {
            Some(carrier) => self.update(state, carrier, None)?,
            None => self.update_core(state)?,
        };
        // The other modes follow before this one may move back.
        for other in self.fitted_axes().into_iter().filter(|&other| other != axis) {
            self.update(state, other, None)?;
        }
        Ok(true)
    }

    /// Under a diagonal core a cluster spans the modes, so at times its other overlaps go too.
    fn redraw_others(
        &self,
        state: &mut State,
        axis: usize,
        cluster: usize,
        random: &mut Generator,
    ) -> Result<()> {
        for other in self.fitted_axes() {
            if other != axis && self.spec.constraints[other].overlap && random.random() {
                let misfits = self.misfits(state, other)?;
                let matrix = regrouped(state.matrix(other), cluster, &misfits, random);
                self.set(state, other, matrix)?;
            }
        }
        Ok(())
    }

    /// A cluster's elements go to their next best, and a badly fitted element takes their place.
    fn refounded(
        &self,
        state: &mut State,
        axis: usize,
        cluster: usize,
        misfits: Vec<f64>,
        random: &mut Generator,
    ) -> Result<Array2<f64>> {
        let (equations, mut labels) =
            (self.all_equations(state, axis)?, labels(state.matrix(axis)));
        let clusters = equations.rank();
        for (i, label) in
            labels.iter_mut().enumerate().filter(|(_, label)| **label as usize == cluster)
        {
            let cost = |k: usize| equations.gram(i, k, k) - 2.0 * equations.targets[[i, k]];
            let next = (0..clusters)
                .filter(|&k| k != cluster)
                .min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
            *label = next.map_or(UNASSIGNED, |k| k as u32);
        }
        let counts = count(&labels, clusters);
        let free: Vec<usize> =
            (0..labels.len()).filter(|&i| counts.get(labels[i] as usize) != Some(&1)).collect();
        if !free.is_empty() {
            let founder =
                free[weighted(random, &free.iter().map(|&i| misfits[i]).collect::<Vec<_>>())];
            let home = std::mem::replace(&mut labels[founder], cluster as u32) as usize;
            // Where the founder's cells are missing, the new cluster is like its old one.
            if self.spec.core == Core::Free && !self.spec.patterned && home < clusters {
                let slice = state.core.index_axis(Axis(axis), home).to_owned();
                Arc::make_mut(&mut state.core).index_axis_mut(Axis(axis), cluster).assign(&slice);
            }
        }
        Ok(Reduced::Partition(labels).matrix(clusters))
    }
}

/// Overlapping clusters with new members for one: the worst-fitted elements, random ones, or a set
/// made from it and another. Local optima often hold the right clusters in such combinations.
fn regrouped(
    matrix: &Array2<f64>,
    cluster: usize,
    misfits: &[f64],
    random: &mut Generator,
) -> Array2<f64> {
    let (other, kind) = (random.random_range(0..matrix.ncols()), random.random_range(0..7));
    let (founder, mut regrouped) = (weighted(random, misfits), matrix.clone());
    for (i, cell) in regrouped.column_mut(cluster).into_iter().enumerate() {
        let (own, theirs) = (*cell > 0.0, matrix[[i, other]] > 0.0);
        *cell = f64::from(match kind {
            0 => i == founder,
            1 => misfits[i] >= misfits[founder],
            2 => random.random(),
            _ if other == cluster => !own,
            3 | 4 => own != theirs,
            5 => own || theirs,
            _ => own && !theirs,
        });
    }
    regrouped
}
