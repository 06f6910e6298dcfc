//! The normal equations of every row of a matrix.

use ndarray::{Array2, ArrayView2, Axis};

/// Row i minimises `aᵀGᵢa − 2aᵀyᵢ`, where Gᵢ is the shared matrix plus its own.
#[derive(Clone)]
pub struct Equations {
    /// The yᵢ.
    pub targets: Array2<f64>,
    pub shared: Array2<f64>,
    pub own: Own,
    /// False where a cell must stay 0.
    pub allowed: Option<Array2<bool>>,
}

/// Each row's own part of G.
#[derive(Clone)]
pub enum Own {
    None,
    Diagonal(Array2<f64>),
    /// The lower triangle, by [`pair`].
    Pairs(Array2<f64>),
}

/// Where cell (r, s) of a symmetric matrix lies in its lower triangle, row after row.
#[inline(always)]
pub fn pair(r: usize, s: usize) -> usize {
    r.max(s) * (r.max(s) + 1) / 2 + r.min(s)
}

impl Equations {
    pub fn rank(&self) -> usize {
        self.targets.ncols()
    }

    /// Gᵢ[r, s].
    #[inline(always)]
    pub fn gram(&self, row: usize, r: usize, s: usize) -> f64 {
        self.shared[[r, s]]
            + match &self.own {
                Own::Pairs(pairs) => pairs[[row, pair(r, s)]],
                Own::Diagonal(squares) if r == s => squares[[row, r]],
                _ => 0.0,
            }
    }

    #[inline(always)]
    pub fn allows(&self, row: usize, r: usize) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed[[row, r]])
    }

    /// `out −= step · Gᵢ[r, :]`.
    pub fn subtract(&self, row: usize, r: usize, step: f64, out: &mut [f64]) {
        if step != 0.0 {
            out.iter_mut().enumerate().for_each(|(s, out)| *out -= step * self.gram(row, r, s));
        }
    }

    /// The rows `yᵢ − Gᵢaᵢ`.
    pub fn residuals(&self, matrix: ArrayView2<'_, f64>) -> Array2<f64> {
        if let Own::None = self.own {
            return (&self.targets - matrix.dot(&self.shared)).as_standard_layout().into_owned();
        }
        let mut residuals = self.targets.as_standard_layout().into_owned();
        for ((row, r), &value) in matrix.indexed_iter() {
            self.subtract(row, r, value, row_mut(&mut residuals, row));
        }
        residuals
    }

    /// How far the sum falls from one matrix to another, without cancellation.
    pub fn fall(&self, from: ArrayView2<'_, f64>, to: ArrayView2<'_, f64>) -> f64 {
        self.falls(from, to).iter().sum()
    }

    /// The same for each row.
    pub fn falls(&self, from: ArrayView2<'_, f64>, to: ArrayView2<'_, f64>) -> Vec<f64> {
        (self.residuals(((&from + &to) / 2.0).view()) * (&to - &from) * 2.0)
            .sum_axis(Axis(1))
            .to_vec()
    }

    /// Equations whose free solution is `share` times as far from `current` as theirs.
    pub fn stretched(&self, current: ArrayView2<'_, f64>, share: f64) -> Self {
        let targets = &self.targets - self.residuals(current) * (1.0 - share);
        Self { targets, ..self.clone() }
    }

    /// Adds other equations for the same rows.
    pub fn add(&mut self, other: &Self) {
        self.targets += &other.targets;
        self.shared += &other.shared;
        if let (Own::Pairs(own) | Own::Diagonal(own), Own::Pairs(more) | Own::Diagonal(more)) =
            (&mut self.own, &other.own)
        {
            *own += more;
        }
    }
}

pub fn row_mut(matrix: &mut Array2<f64>, row: usize) -> &mut [f64] {
    matrix.row_mut(row).into_slice().expect("the matrix is in C order")
}
