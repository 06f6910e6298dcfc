//! Orthonormal columns, by Procrustes rotation.

use ndarray::{Array1, Array2, ArrayView2};

use super::{Equations, Own, Step};
use crate::{Result, linalg};

/// Steps of majorisation where the rows have different equations.
const ROUNDS: usize = 5;

/// The orthonormal columns nearest to those of `matrix`, within the `span` if there is one.
pub fn nearest(matrix: &Array2<f64>, span: Option<&Array2<f64>>) -> Result<Array2<f64>> {
    match span {
        Some(basis) => Ok(basis.dot(&linalg::polar(&basis.t().dot(matrix))?)),
        None => linalg::polar(matrix),
    }
}

/// With one G, `Σ aᵢᵀGaᵢ` is constant and one rotation is exact. Otherwise a diagonal D above every
/// Gᵢ takes its place (Kiers, 1997).
pub fn solve(
    equations: &Equations,
    current: ArrayView2<'_, f64>,
    span: Option<&Array2<f64>>,
) -> Result<Step> {
    let mut rows = current.to_owned();
    if let Own::None = equations.own {
        rows = nearest(&equations.targets, span)?;
    } else {
        let bound = bound(equations);
        for _ in 0..ROUNDS {
            rows = nearest(&(equations.residuals(rows.view()) + &rows * &bound), span)?;
        }
    }
    let fall = equations.fall(current, rows.view());
    let rows = if fall > 0.0 { rows } else { current.to_owned() };
    Ok(Step { rows, falls: vec![fall.max(0.0)], singular: false })
}

/// Gershgorin's bound, taken once each G has a unit diagonal.
fn bound(equations: &Equations) -> Array1<f64> {
    let rank = equations.rank();
    let of_row = |row: usize, r: usize| {
        let used = (0..rank).filter(|&s| equations.gram(row, s, s) > 0.0);
        let terms =
            used.map(|s| equations.gram(row, r, s).abs() / equations.gram(row, s, s).sqrt());
        terms.sum::<f64>() * equations.gram(row, r, r).max(0.0).sqrt()
    };
    let rows = 0..equations.targets.nrows();
    (0..rank).map(|r| rows.clone().map(|row| of_row(row, r)).fold(0.0, f64::max)).collect()
}
