//! Solvers that change one or two cells of a row at a time.

use ndarray::{Array1, ArrayView2};
use rayon::prelude::*;

use super::{Equations, Rules, Step};

/// Up to this many overlapping clusters, every membership of a row is tried.
const EXACT_CLUSTERS: usize = 12;
const DESCENT_ROUNDS: usize = 50;

pub fn solve(equations: &Equations, current: ArrayView2<'_, f64>, rules: &Rules<'_>) -> Step {
    let (constraints, rank) = (rules.entry.constraints, equations.rank());
    let mut rows = current.as_standard_layout().into_owned();
    let each = rows.as_slice_mut().expect("it is in C order").par_chunks_mut(rank).enumerate();
    let solve = |(residual, table): &mut (Vec<f64>, Vec<f64>),
                 (index, values): (usize, &mut [f64])| {
        residual.clear();
        residual.extend(equations.targets.row(index));
        for (r, &value) in values.iter().enumerate() {
            equations.subtract(index, r, value, residual);
        }
        let mut row = Row { equations, index, values, residual, fall: 0.0, epsilon: rules.epsilon };
        if rules.entry.mode.is_partition() {
            row.choose_one(constraints.partial);
        } else if constraints.overlap && rank <= EXACT_CLUSTERS {
            row.try_all(table);
        } else if constraints.overlap {
            row.flip();
        } else if constraints.simplex {
            row.trade();
        } else {
            row.descend(constraints.nonnegative, &rules.sparse);
        }
        row.fall
    };
    let falls =
        each.with_min_len(1 + 4096 / (rank * rank)).map_init(Default::default, solve).collect();
    Step { rows, falls, singular: false }
}

/// One row a, with `y − G a` and the fall so far.
struct Row<'a> {
    equations: &'a Equations,
    index: usize,
    values: &'a mut [f64],
    residual: &'a mut [f64],
    fall: f64,
    epsilon: f64,
}

/// The minimiser of `(x − value)² + 2·threshold·|x|`.
pub fn shrink(value: f64, threshold: f64) -> f64 {
    value - value.clamp(-threshold, threshold)
}

impl Row<'_> {
    fn gram(&self, r: usize, s: usize) -> f64 {
        self.equations.gram(self.index, r, s)
    }

    fn movable(&self) -> Vec<usize> {
        (0..self.values.len()).filter(|&r| self.equations.allows(self.index, r)).collect()
    }

    fn gain(&self, r: usize, step: f64) -> f64 {
        step * (2.0 * self.residual[r] - step * self.gram(r, r))
    }

    fn set(&mut self, r: usize, value: f64) {
        let step = value - self.values[r];
        (self.fall, self.values[r]) = (self.fall + self.gain(r, step), value);
        self.equations.subtract(self.index, r, step, self.residual);
    }

    /// A change of membership must gain more than this, or rounding could undo it.
    fn rounding(&self) -> f64 {
        let members = self.values.iter().zip(self.equations.targets.row(self.index));
        4.0 * self.epsilon * members.map(|(a, y)| a * y.abs()).sum::<f64>()
    }

    /// The best unit vector, or with `partial` also zero.
    fn choose_one(&mut self, partial: bool) {
        let cost = |k: usize| self.gram(k, k) - 2.0 * self.equations.targets[[self.index, k]];
        let own = self.values.iter().position(|&value| value > 0.0);
        let options = (0..self.values.len()).map(|k| (cost(k), Some(k)));
        let best = partial.then_some((0.0, None)).into_iter().chain(options);
        let (least, best) = best.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a cluster");
        let gain = own.map_or(0.0, cost) - least;
        if gain > self.rounding() {
            (0..).zip(&mut *self.values).for_each(|(k, value)| *value = f64::from(best == Some(k)));
            self.fall = gain;
        }
    }

    /// The cost of every set of clusters, each from that of the set without its last.
    fn try_all(&mut self, costs: &mut Vec<f64>) {
        let clusters = self.movable();
        costs.resize(1 << clusters.len(), 0.0);
        costs[0] = 0.0;
        for (place, &r) in clusters.iter().enumerate() {
            let (without, with) = costs[..2 << place].split_at_mut(1 << place);
            with[0] = self.gram(r, r) - 2.0 * self.equations.targets[[self.index, r]];
            for (bit, &s) in clusters[..place].iter().enumerate() {
                let ((lower, upper), link) = (with.split_at_mut(1 << bit), 2.0 * self.gram(r, s));
                upper.iter_mut().zip(&*lower).for_each(|(upper, lower)| *upper = lower + link);
            }
            with.iter_mut().zip(&*without).for_each(|(with, without)| *with += without);
        }
        let own: usize =
            (0..).zip(&clusters).map(|(bit, &r)| (self.values[r] as usize) << bit).sum();
        let best = (0..costs.len())
            .fold(own, |best, set| if costs[set] < costs[best] { set } else { best });
        if costs[own] - costs[best] > self.rounding() {
            (0..).zip(&clusters).for_each(|(bit, &r)| self.values[r] = (best >> bit & 1) as f64);
            self.fall = costs[own] - costs[best];
        }
    }

    /// Joins or leaves the one cluster that gains most, or else the best two, while that helps.
    fn flip(&mut self) {
        let clusters = self.movable();
        for _ in 0..4 * clusters.len() {
            let (step, rounding) = (|r: usize| 1.0 - 2.0 * self.values[r], self.rounding());
            let gains: Vec<f64> = (0..self.values.len()).map(|r| self.gain(r, step(r))).collect();
            let best = |moves: &mut dyn Iterator<Item = (f64, usize, Option<usize>)>| {
                moves.filter(|found| found.0 > rounding).max_by(|a, b| a.0.total_cmp(&b.0))
            };
            let both = |r: usize, s: usize| {
                gains[r] + gains[s] - 2.0 * step(r) * step(s) * self.gram(r, s)
            };
            let mut pairs = clusters.iter().enumerate().flat_map(|(place, &r)| {
                clusters[..place].iter().map(move |&s| (both(r, s), r, Some(s)))
            });
            let single = best(&mut clusters.iter().map(|&r| (gains[r], r, None)));
            let Some((_, first, second)) = single.or_else(|| best(&mut pairs)) else { return };
            [first].into_iter().chain(second).for_each(|r| self.set(r, 1.0 - self.values[r]));
        }
    }

    /// On the simplex: moves weight from the cell that needs it least to the one that needs it most.
    fn trade(&mut self) {
        let cells = self.movable();
        for _ in 0..DESCENT_ROUNDS * cells.len() {
            let by_slope = |&r: &usize, &s: &usize| self.residual[r].total_cmp(&self.residual[s]);
            let givers = cells.iter().copied().filter(|&r| self.values[r] > 0.0);
            let ends = cells.iter().copied().max_by(by_slope).zip(givers.min_by(by_slope));
            let Some((to, from)) = ends else { return };
            let slope = self.residual[to] - self.residual[from];
            let squares = self.gram(to, to) + self.gram(from, from);
            if slope <= 1e-14 * squares {
                return;
            }
            let curvature = (squares - 2.0 * self.gram(to, from)).max(self.epsilon * squares);
            let step = (slope / curvature).min(self.values[from]);
            self.set(to, self.values[to] + step);
            self.set(from, self.values[from] - step);
        }
    }

    /// Coordinate descent, with the penalty `2·sparse[r]·|a[r]|`.
    fn descend(&mut self, nonnegative: bool, sparse: &Array1<f64>) {
        let mut cells = self.movable();
        cells.retain(|&r| self.gram(r, r) > 0.0);
        for _ in 0..DESCENT_ROUNDS {
            let before = self.fall;
            for &r in &cells {
                let (square, old) = (self.gram(r, r), self.values[r]);
                let new = shrink(old + self.residual[r] / square, sparse[r] / square);
                let new = if nonnegative { new.max(0.0) } else { new };
                self.set(r, new);
                self.fall += 2.0 * sparse[r] * (old.abs() - new.abs());
            }
            if self.fall - before <= 1e-4 * self.fall {
                return;
            }
        }
    }
}
