//! Sums of squares of a model, from its core and its factors' Gram matrices.

use ndarray::{Array1, Array2, ArrayD, Axis};

use crate::linalg;

/// AᵀA of one mode.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub enum Gram {
    #[default]
    Identity,
    Diagonal(Array1<f64>),
    Matrix(Array2<f64>),
}

impl Gram {
    pub fn matrix(&self, size: usize) -> Array2<f64> {
        match self {
            Self::Identity => Array2::eye(size),
            Self::Diagonal(diagonal) => Array2::from_diag(diagonal),
            Self::Matrix(matrix) => matrix.clone(),
        }
    }
}

/// The core times every Gram matrix but that of `skipped`.
pub fn weighted_core(core: &ArrayD<f64>, grams: &[Gram], skipped: Option<usize>) -> ArrayD<f64> {
    let mut product = core.clone();
    for (axis, gram) in grams.iter().enumerate().filter(|(axis, _)| Some(*axis) != skipped) {
        match gram {
            Gram::Identity => {}
            Gram::Diagonal(diagonal) => product
                .axis_iter_mut(Axis(axis))
                .zip(diagonal)
                .for_each(|(mut slice, &by)| slice *= by),
            Gram::Matrix(matrix) => product = linalg::mode_times(&product, axis, matrix.view()),
        }
    }
    product
}

/// BᵀB, where the model's unfolding in `axis` is A Bᵀ. A core of one mode is diagonal.
pub fn profile_gram(core: &ArrayD<f64>, grams: &[Gram], axis: usize) -> Array2<f64> {
    if core.ndim() > 1 {
        let weighted = linalg::unfolded(&weighted_core(core, grams, Some(axis)), axis);
        return weighted.dot(&linalg::unfolded(core, axis).t());
    }
    let weights = Array2::from_shape_fn([core.len(); 2], |(r, s)| core[r] * core[s]);
    let others = grams.iter().enumerate().filter(|(other, _)| *other != axis);
    others.fold(weights, |product, (_, gram)| product * gram.matrix(core.len()))
}

/// The sum of squares of the model's cells.
pub fn squares(core: &ArrayD<f64>, grams: &[Gram]) -> f64 {
    match core.ndim() {
        1 => (profile_gram(core, grams, 0) * grams[0].matrix(core.len())).sum(),
        _ => (weighted_core(core, grams, None) * core).sum(),
    }
}
