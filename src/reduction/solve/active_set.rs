//! Exact least squares for many small rows at once, with or without nonnegativity.
//!
//! Block principal pivoting (Júdice and Pires, 1994) starts from each row's present zeros, and so
//! mostly needs one or two factorisations. Rows lie across the lanes of vectors, and a variable
//! that is held, or that the equations leave open, gets a pivot of zero instead of a branch.

use std::array::from_fn;

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::{Equations, Own, Step, pair};
use crate::data::vectorised;

/// Beyond this, a factorisation per row costs more than coordinate descent.
pub const MAX_RANK: usize = 128;
const LANES: usize = 16;
/// After so many rounds only one variable changes sides in each, which cannot cycle.
const BLOCK_ROUNDS: usize = 6;

/// Sweeps of coordinate descent before the first round.
const GUESSES: usize = 2;

/// One number for each of a group of rows.
type Lanes = [f64; LANES];

/// How far a row is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Free,
    Nonnegative,
    /// One nonnegative step in each variable, for rows whose equations cost less than their solution.
    Coordinates,
}

pub fn solve(
    equations: &Equations,
    current: ArrayView2<'_, f64>,
    method: Method,
    omega: f64,
    epsilon: f64,
) -> Step {
    let ((count, rank), nonnegative) = (current.dim(), method != Method::Free);
    let height =
        ((1 << 17) / rank.pow(3)).clamp(LANES, 1024).max(count / 256).next_multiple_of(LANES);
    let (mut rows, mut falls) = (crate::memory::zeros(count * rank), vec![0.0; count]);
    let tasks = rows.par_chunks_mut(height * rank).zip(falls.par_chunks_mut(height)).enumerate();
    let task = |(task, (rows, falls)): (usize, (&mut [f64], &mut [f64]))| {
        let mut group = Group::new(rank, 16.0 * epsilon * rank as f64);
        vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                let outputs = rows.chunks_mut(LANES * rank).zip(falls.chunks_mut(LANES));
                for (index, (rows, falls)) in outputs.enumerate() {
                    let first = task * height + index * LANES;
                    // Spare lanes repeat the last row.
                    let own = from_fn(|lane| (first + lane).min(count - 1));
                    if index == 0 || !matches!(equations.own, Own::None) {
                        group.load_grams(equations, own);
                    }
                    group.load_rows(equations, current, own);
                    match method {
                        Method::Coordinates => group.descend(1, (1.0, omega)),
                        _ => group.pivot(nonnegative, omega),
                    }
                    group.store(nonnegative, rows, falls);
                }
            },
        );
        group.open != [0.0; LANES]
    };
    let singular = tasks.map(task).reduce(|| false, |a, b| a || b);
    let rows = Array2::from_shape_vec((count, rank), rows).expect("the count is the same");
    Step { rows, falls, singular }
}

struct Group {
    /// A pivot below this share of its diagonal cell is rounding.
    cutoff: f64,
    /// Above zero once a row's equations have left a variable open.
    open: Lanes,
    /// G and its Cholesky factor L by [`pair`], with the reciprocals on the diagonal of L.
    gram: Vec<Lanes>,
    factor: Vec<Lanes>,
    /// a, `y − G a`, and Δ.
    current: Vec<Lanes>,
    residual: Vec<Lanes>,
    step: Vec<Lanes>,
    work: Vec<Lanes>,
    /// 1 where a variable may move at all, and where it is not held at zero.
    allowed: Vec<Lanes>,
    free: Vec<Lanes>,
}

/// A formula in every lane. A closure might not be inlined, and would then get no wide vectors.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut all: Lanes = [0.0; LANES];
        for ($lane, cell) in all.iter_mut().enumerate() {
            *cell = $value;
        }
        all
    }};
}

/// 1 or 0, in a form that stays in vectors.
#[inline(always)]
fn flag(condition: bool) -> f64 {
    if condition { 1.0 } else { 0.0 }
}

/// `start − Σ a·b`.
#[inline(always)]
fn less_products(mut start: Lanes, a: &[Lanes], b: &[Lanes]) -> Lanes {
    for (a, b) in a.iter().zip(b) {
        start = lanes!(|l| start[l] - a[l] * b[l]);
    }
    start
}

/// `out −= scale · row`.
#[inline(always)]
fn subtract_scaled(out: &mut [Lanes], row: &[Lanes], scale: Lanes) {
    for (out, cell) in out.iter_mut().zip(row) {
        *out = lanes!(|l| out[l] - scale[l] * cell[l]);
    }
}

/// `out −= G x`.
#[inline(always)]
fn subtract_product(out: &mut [Lanes], gram: &[Lanes], x: &[Lanes]) {
    for r in 0..x.len() {
        let row = &gram[pair(r, 0)..=pair(r, r)];
        out[r] = less_products(out[r], row, x);
        subtract_scaled(&mut out[..r], row, x[r]);
    }
}

impl Group {
    fn new(rank: usize, cutoff: f64) -> Self {
        let [gram, factor] = from_fn(|_| vec![[0.0; LANES]; pair(rank, 0)]);
        let [current, residual, step, work, allowed, free] = from_fn(|_| vec![[1.0; LANES]; rank]);
        Self {
            cutoff,
            open: [0.0; LANES],
            gram,
            factor,
            current,
            residual,
            step,
            work,
            allowed,
            free,
        }
    }

    #[inline(always)]
    fn load_grams(&mut self, equations: &Equations, rows: [usize; LANES]) {
        for r in 0..equations.rank() {
            for s in 0..=r {
                for (cell, &row) in self.gram[pair(r, s)].iter_mut().zip(&rows) {
                    *cell = equations.gram(row, r, s);
                }
            }
        }
    }

    #[inline(always)]
    fn load_rows(
        &mut self,
        equations: &Equations,
        current: ArrayView2<'_, f64>,
        rows: [usize; LANES],
    ) {
        for (lane, row) in rows.into_iter().enumerate() {
            self.current.iter_mut().zip(current.row(row)).for_each(|(cells, &a)| cells[lane] = a);
            self.residual
                .iter_mut()
                .zip(equations.targets.row(row))
                .for_each(|(cells, &y)| cells[lane] = y);
            if let Some(allowed) = &equations.allowed {
                self.allowed
                    .iter_mut()
                    .zip(allowed.row(row))
                    .for_each(|(cells, &free)| cells[lane] = flag(free));
            }
        }
        subtract_product(&mut self.residual, &self.gram, &self.current);
    }

    /// Finds the feasible Δ that minimises `ΔᵀGΔ − 2ω Δᵀ(y − G a)`.
    #[inline(always)]
    fn pivot(&mut self, nonnegative: bool, omega: f64) {
        let rank = self.current.len();
        self.free.copy_from_slice(&self.allowed);
        if nonnegative {
            // That costs less than the rounds that it saves.
            self.descend(GUESSES, (omega, 1.0));
        }
        for round in 0..BLOCK_ROUNDS + 4 * rank {
            for r in 0..rank {
                let (a, free) = (self.current[r], self.free[r]);
                self.step[r] = lanes!(|l| (free[l] - 1.0) * a[l]);
            }
            self.remainder(omega, nonnegative);
            self.factorise();
            self.substitute();
            if !nonnegative {
                return;
            }
            self.remainder(omega, true);
            if !self.exchange(round < BLOCK_ROUNDS) {
                return;
            }
        }
    }

    /// Sweeps of coordinate descent for ω, each step `stretch` times as long as the best. Holds the
    /// variables that they take to zero.
    #[inline(always)]
    fn descend(&mut self, sweeps: usize, (omega, stretch): (f64, f64)) {
        let rank = self.current.len();
        self.step.fill([0.0; LANES]);
        for r in (0..sweeps).flat_map(|_| 0..rank) {
            let (a, e, step, square) =
                (self.current[r], self.residual[r], self.step[r], self.gram[pair(r, r)]);
            let own = &self.gram[pair(r, 0)..=pair(r, r)];
            let mut slope = less_products(lanes!(|l| omega * e[l]), own, &self.step);
            for s in r + 1..rank {
                slope = less_products(slope, &[self.gram[pair(s, r)]], &[self.step[s]]);
            }
            let allowed = self.allowed[r];
            let value = lanes!(|l| allowed[l]
                * (a[l] + step[l] + stretch * slope[l] / (square[l] + f64::MIN_POSITIVE)));
            let value = lanes!(|l| if square[l] > 0.0 { value[l] } else { a[l] });
            self.free[r] = lanes!(|l| flag(value[l] > 0.0));
            self.step[r] = lanes!(|l| if value[l] > 0.0 { value[l] } else { 0.0 } - a[l]);
        }
    }

    /// `work = ω (y − G a) − G Δ`, where Δ is zero unless it has `moved`.
    #[inline(always)]
    fn remainder(&mut self, omega: f64, moved: bool) {
        for (work, e) in self.work.iter_mut().zip(&self.residual) {
            *work = lanes!(|l| omega * e[l]);
        }
        if moved {
            subtract_product(&mut self.work, &self.gram, &self.step);
        }
    }

    #[inline(always)]
    fn factorise(&mut self) {
        for r in 0..self.free.len() {
            let (above, row) = self.factor.split_at_mut(pair(r, 0));
            for s in 0..r {
                let rest = less_products(self.gram[pair(r, s)], &row[..s], &above[pair(s, 0)..]);
                let inverse = above[pair(s, s)];
                row[s] = lanes!(|l| rest[l] * inverse[l]);
            }
            let (square, free) = (self.gram[pair(r, r)], self.free[r]);
            let pivot = less_products(square, &row[..r], &row[..r]);
            let sound = lanes!(|l| flag((pivot[l] > self.cutoff * square[l]) & (square[l] > 0.0)));
            row[r] = lanes!(|l| sound[l] * free[l] / (pivot[l].abs() + (1.0 - sound[l])).sqrt());
            self.open = lanes!(|l| self.open[l] + (1.0 - sound[l]) * free[l] * square[l].abs());
        }
    }

    /// `Δ += (L Lᵀ)⁻¹ work`.
    #[inline(always)]
    fn substitute(&mut self) {
        let rank = self.work.len();
        for r in 0..rank {
            let rest = less_products(self.work[r], &self.factor[pair(r, 0)..], &self.work[..r]);
            let inverse = self.factor[pair(r, r)];
            self.work[r] = lanes!(|l| rest[l] * inverse[l]);
        }
        for r in (0..rank).rev() {
            let (rest, inverse, step) = (self.work[r], self.factor[pair(r, r)], self.step[r]);
            let solved: Lanes = lanes!(|l| rest[l] * inverse[l]);
            self.step[r] = lanes!(|l| step[l] + solved[l]);
            subtract_scaled(&mut self.work[..r], &self.factor[pair(r, 0)..], solved);
        }
    }

    /// Holds the variables that fell below zero, and frees those that would rise: `all` of them, or
    /// each row's last. False if there are none.
    #[inline(always)]
    fn exchange(&mut self, all: bool) -> bool {
        let (mut changed, patience) = ([0.0; LANES], if all { f64::INFINITY } else { 1.0 });
        for r in (0..self.free.len()).rev() {
            let (a, step, slope) = (self.current[r], self.step[r], self.work[r]);
            let (e, allowed, free) = (self.residual[r], self.allowed[r], self.free[r]);
            let flips = lanes!(|l| {
                let sinks = free[l] * flag(a[l] + step[l] < 0.0);
                let rises = (allowed[l] - free[l]) * flag(slope[l] > 1e-12 * e[l].abs());
                (sinks + rises) * flag(changed[l] < patience)
            });
            self.free[r] = lanes!(|l| (free[l] - flips[l]).abs());
            changed = lanes!(|l| changed[l] + flips[l]);
        }
        changed != [0.0; LANES]
    }

    /// A row that rounding would make worse stays as it is.
    #[inline(always)]
    fn store(&mut self, nonnegative: bool, rows: &mut [f64], falls: &mut [f64]) {
        if nonnegative {
            for (step, a) in self.step.iter_mut().zip(&self.current) {
                *step = lanes!(|l| if step[l] < -a[l] { -a[l] } else { step[l] });
            }
        }
        self.remainder(2.0, true);
        let rise = less_products([0.0; LANES], &self.step, &self.work);
        for (lane, (row, fall)) in rows.chunks_mut(self.step.len()).zip(falls).enumerate() {
            let better = rise[lane] < 0.0;
            *fall = if better || !rise[lane].is_finite() { -rise[lane] } else { 0.0 };
            for (cell, (a, step)) in row.iter_mut().zip(self.current.iter().zip(&self.step)) {
                *cell = a[lane] + if better { step[lane] } else { 0.0 };
            }
        }
    }
}
