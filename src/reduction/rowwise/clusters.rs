//! Partitions under a diagonal core.
//!
//! An element of cluster k is fitted by `w_k` times column k of B, at a cost of
//! `w_k² G_kk − 2 w_k y_k`. The best weight is `w_k = s_k / (n_k G_kk)`, where `s_k` sums `y_k` over
//! the cluster's `n_k` elements, and it explains `s_k² / (n_k G_kk)`.

use ndarray::{Array1, Array2};
use rand::RngExt;

use super::{Rowwise, State};
use crate::Result;
use crate::backend::{Array, Block, Query};
use crate::random::{Generator, weighted};
use crate::reduction::Mode;
use crate::reduction::state::{Part, Partition, count, keep_every_cluster};

/// One axis's equations and labels on the host.
struct Table {
    targets: Array2<f64>,
    /// G_kk.
    lengths: Array1<f64>,
    labels: Vec<u32>,
}

impl Table {
    fn cost(&self, weights: &Array1<f64>, element: usize, k: usize) -> f64 {
        weights[k] * (weights[k] * self.lengths[k] - 2.0 * self.targets[[element, k]])
    }
}

/// `numerator / denominator`, or 0 for a component that is zero.
fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}

impl Rowwise<'_> {
    fn labels<'s>(&self, state: &'s State, axis: usize) -> &'s Partition {
        match &state.parts[axis] {
            Part::Partition(partition) => partition,
            _ => unreachable!("axis {axis} is a partition"),
        }
    }

    fn table(
        &self,
        state: &State,
        axis: usize,
        (targets, gram): (&Block<'_>, &Array2<f64>),
    ) -> Result<Table> {
        let backend = self.task.backend();
        let labels = backend.read_labels(&self.labels(state, axis).labels)?;
        Ok(Table {
            targets: backend.read_matrix(targets)?,
            lengths: gram.diag().to_owned(),
            labels,
        })
    }

    fn relabel(&self, state: &mut State, axis: usize, labels: Vec<u32>) -> Result<()> {
        let partition = Partition::from_host(self.task.backend(), labels, self.rank)?;
        self.set(state, axis, Part::Partition(partition))
    }

    /// Gives each element its cheapest cluster, then each cluster its best weight.
    pub(super) fn update_partition(
        &self,
        state: &mut State,
        axis: usize,
        targets: Block<'static>,
    ) -> Result<f64> {
        let (backend, gram) = (self.task.backend(), self.gram(state, axis, 0));
        let centres = backend.write_matrix(&Array2::from_diag(&state.weights))?;
        let biases = backend.write((state.weights.pow2() * gram.diag()).view().into_dyn())?;
        let query = Query::new(&centres, &biases, &self.labels(state, axis).labels);
        let rows = Array::from_block(backend, targets);
        let nearest = rows.nearest_centre(0, query)?;
        let targets = rows.as_block().expect("it was made from one");
        let decrease = if nearest.counts.contains(&0) {
            let (table, labels) =
                (self.table(state, axis, (targets, &gram))?, backend.read_labels(&nearest.labels)?);
            self.adopt_but_for_empties(state, axis, &table, labels)?
        } else {
            self.set(
                state,
                axis,
                Part::Partition(Partition::new(backend, nearest.labels, nearest.counts)?),
            )?;
            nearest.decrease
        };
        Ok(decrease + self.update_weights(state, axis, targets, &gram)?)
    }

    /// Adopts `labels`, except for the moves that would empty a cluster.
    fn adopt_but_for_empties(
        &self,
        state: &mut State,
        axis: usize,
        old: &Table,
        mut labels: Vec<u32>,
    ) -> Result<f64> {
        let weights = state.weights.clone();
        let gain = |i: usize, to: u32| {
            old.cost(&weights, i, old.labels[i] as usize) - old.cost(&weights, i, to as usize)
        };
        state.courses[0].repairs.reseeded_clusters +=
            keep_every_cluster(&old.labels, &mut labels, self.rank, gain).len();
        let decrease = labels.iter().enumerate().map(|(i, &to)| gain(i, to)).sum();
        self.relabel(state, axis, labels).and(Ok(decrease))
    }

    fn update_weights(
        &self,
        state: &mut State,
        axis: usize,
        targets: &Block<'_>,
        gram: &Array2<f64>,
    ) -> Result<f64> {
        let (backend, partition) = (self.task.backend(), self.labels(state, axis));
        let sums =
            backend.read_matrix(&backend.cluster_sums(targets, 0, &partition.labels, None)?)?;
        let squares =
            Array1::from_shape_fn(self.rank, |k| partition.counts[k] as f64 * gram[[k, k]]);
        let weights = Array1::from_shape_fn(self.rank, |k| {
            if squares[k] > 0.0 { sums[[k, k]] / squares[k] } else { state.weights[k] }
        });
        let decrease = ((&weights - &state.weights).pow2() * squares).sum();
        self.set_weights(state, weights).and(Ok(decrease))
    }

    /// Fits the components and the weights to the labels as they stand.
    pub(super) fn fit_to_labels(&self, state: &mut State, axis: usize) -> Result<()> {
        for other in self.task.axes(Mode::is_components).repeat(2) {
            self.update_components(state, other, self.targets(state, other)?)?;
        }
        let (targets, gram) = (self.targets(state, axis)?, self.gram(state, axis, 0));
        self.update_weights(state, axis, &targets, &gram).map(drop)
    }

    /// Moves single elements where that explains more once both weights are fitted again.
    pub(super) fn move_in(&self, state: &mut State, axis: usize) -> Result<bool> {
        let (targets, gram) = (self.targets(state, axis)?, self.gram(state, axis, 0));
        let Table { targets: y, lengths, mut labels } =
            self.table(state, axis, (&targets, &gram))?;
        let mut counts: Vec<f64> =
            count(&labels, self.rank).into_iter().map(|n| n as f64).collect();
        let mut sums = vec![0.0; self.rank];
        labels.iter().enumerate().for_each(|(i, &k)| sums[k as usize] += y[[i, k as usize]]);
        let rounding =
            64.0 * self.task.backend().real().epsilon() * self.task.squares / labels.len() as f64;
        let mut moved = false;
        for (i, label) in labels.iter_mut().enumerate() {
            let from = *label as usize;
            let gain = |k: usize, change: f64| {
                let explained = |sum: f64, count: f64| ratio(sum * sum, count * lengths[k]);
                explained(sums[k] + change * y[[i, k]], counts[k] + change)
                    - explained(sums[k], counts[k])
            };
            let gains = (0..self.rank)
                .filter(|&k| k != from && counts[from] > 1.0)
                .map(|k| (gain(k, 1.0), k));
            if let Some((joining, to)) = gains.max_by(|a, b| a.0.total_cmp(&b.0))
                && joining + gain(from, -1.0) > rounding
            {
                for (k, change) in [(from, -1.0), (to, 1.0)] {
                    (sums[k], counts[k]) = (sums[k] + change * y[[i, k]], counts[k] + change);
                }
                (*label, moved) = (to as u32, true);
            }
        }
        if moved {
            self.relabel(state, axis, labels)?;
            self.update_weights(state, axis, &targets, &gram)?;
        }
        Ok(moved)
    }

    /// Hands a cluster's elements to their next best, and founds it again on a badly fitted one.
    pub(super) fn swap_in(
        &self,
        state: &mut State,
        axis: usize,
        random: &mut Generator,
    ) -> Result<()> {
        let (targets, gram) = (self.targets(state, axis)?, self.gram(state, axis, 0));
        let table = self.table(state, axis, (&targets, &gram))?;
        let dissolved = random.random_range(0..self.rank);
        let next_best = |i: usize| {
            let cost = |k: usize| table.cost(&state.weights, i, k);
            (0..self.rank)
                .filter(|&k| k != dissolved)
                .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
                .unwrap_or(0)
        };
        let relabelled =
            |(i, &k): (usize, &u32)| if k as usize == dissolved { next_best(i) as u32 } else { k };
        let mut labels: Vec<u32> = table.labels.iter().enumerate().map(relabelled).collect();

        // An element that is alone stays, so that no other cluster is emptied.
        let counts = count(&labels, self.rank);
        let misfits = self.with_model(state, |model| self.task.data.residual(axis, model))?;
        let free: Vec<usize> =
            (0..labels.len()).filter(|&i| counts[labels[i] as usize] > 1).collect();
        let founder = free[weighted(random, &free.iter().map(|&i| misfits[i]).collect::<Vec<_>>())];
        labels[founder] = dissolved as u32;
        self.relabel(state, axis, labels)?;
        self.fit_to_labels(state, axis)
    }
}
