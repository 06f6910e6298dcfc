//! Each solver against the conditions for a minimum, or against trying everything.

use ndarray::{Array1, Array2, ArrayView1, array};

use super::*;
use crate::random::{generator, normal};

const ROWS: usize = 37;

/// Rows with equations of their own, from `terms` random observations each.
fn equations(rank: usize, terms: usize) -> Equations {
    let (mut random, mut pairs) = (generator(0, rank as u64), Array2::zeros((ROWS, pair(rank, 0))));
    let mut targets = Array2::zeros((ROWS, rank));
    for row in 0..ROWS {
        let design = normal(&mut random, (terms, rank)) + 0.5;
        for ((r, s), &cell) in design.t().dot(&design).indexed_iter() {
            pairs[[row, pair(r, s)]] = cell;
        }
        targets.row_mut(row).assign(&(normal(&mut random, terms) * 2.0 + 2.0).dot(&design));
    }
    Equations {
        targets,
        shared: Array2::zeros((rank, rank)),
        own: Own::Pairs(pairs),
        allowed: None,
    }
}

fn solved(equations: &Equations, rules: &Rules<'_>, rounds: usize) -> Array2<f64> {
    let mut rows = rules.project(normal(&mut generator(1, 0), equations.targets.dim())).unwrap();
    for _ in 0..rounds {
        let step = rules.solve(equations.clone(), rows.view(), 1.0).unwrap();
        if !rules.entry.constraints.is_penalised() {
            let (fall, claimed) =
                (equations.fall(rows.view(), step.rows.view()), step.falls.iter().sum::<f64>());
            assert!((fall - claimed).abs() < 1e-8 * (1.0 + fall), "{fall} is not {claimed}");
        }
        rows = step.rows;
    }
    rows
}

fn rules(entry: &str) -> Rules<'static> {
    Rules::new(entry.parse().unwrap(), None, f64::EPSILON)
}

#[test]
fn one_nonnegative_step_meets_the_conditions_for_a_minimum() {
    for (rank, terms) in [(1, 3), (5, 9), (12, 14), (6, 4)] {
        let equations = equations(rank, terms);
        let rows = solved(&equations, &rules(&format!("components:{rank}+nonnegative")), 1);
        assert!(rows.iter().any(|&cell| cell == 0.0) || rank == 1);
        for (&cell, &slope) in rows.iter().zip(&equations.residuals(rows.view())) {
            assert!(cell >= 0.0 && slope < 1e-8 && (cell * slope).abs() < 1e-8, "{cell}, {slope}");
        }
    }
}

#[test]
fn weight_on_the_simplex_lies_where_the_slope_is_steepest() {
    let equations = equations(5, 12);
    let rows = solved(&equations, &rules("components:5+simplex"), 2);
    for (row, slopes) in rows.rows().into_iter().zip(equations.residuals(rows.view()).rows()) {
        let steepest = slopes.fold(f64::MIN, |most, &slope| most.max(slope));
        assert!((row.sum() - 1.0).abs() < 1e-12 && (row.dot(&slopes) - steepest).abs() < 1e-8);
    }
}

#[test]
fn no_membership_beats_an_exact_one_and_no_flip_a_searched_one() {
    let (few, many) = (equations(6, 10), equations(14, 20));
    let best = solved(&few, &rules("overlap:6"), 1);
    for (row, set) in (0..ROWS).flat_map(|row| (0..64).map(move |set| (row, set))) {
        let mut other = best.clone();
        other.row_mut(row).assign(&Array1::from_shape_fn(6, |bit| f64::from(set >> bit & 1)));
        assert!(few.fall(best.view(), other.view()) < 1e-9);
    }
    let best = solved(&many, &rules("overlap:14"), 1);
    for cell in (0..14).map(|k| [k, k]) {
        let mut other = best.clone();
        other[cell] = 1.0 - other[cell];
        assert!(many.fall(best.view(), other.view()) < 1e-9);
    }
}

#[test]
fn a_smooth_column_balances_its_residuals_against_its_bending() {
    let (equations, weight) = (equations(1, 4), 300.0);
    let rules = Rules { smooth: array![weight], ..rules("components:1+smooth=1") };
    let rows = solved(&equations, &rules, 1);
    for i in 0..ROWS {
        let cost = |shift: f64| {
            let mut moved = rows.clone();
            moved[[i, 0]] += shift;
            weight * differences(moved.view()).pow2().sum()
                - equations.fall(rows.view(), moved.view())
        };
        assert!((cost(1e-3) - cost(-1e-3)).abs() < 1e-10);
    }
}

#[test]
fn unimodal_regression_pools_what_breaks_the_shape() {
    let fit = |values: ArrayView1<'_, f64>, weights, nonnegative| {
        unimodal::regress(&values.to_owned(), &weights, nonnegative)
    };
    let values = array![-1.0, 3.0, 1.0, 6.0, 0.0, 4.0];
    assert_eq!(fit(values.view(), Array1::ones(6), false), array![-1.0, 2.0, 2.0, 6.0, 2.0, 2.0]);
    let weights = array![1.0, 3.0, 1.0, 1.0, 3.0, 1.0];
    assert_eq!(fit(values.view(), weights, true), array![0.0, 2.5, 2.5, 6.0, 1.0, 1.0]);
    // Below zero, the wider hump is no longer the cheaper to keep.
    let humps = array![3.0, -9.0, -9.0, 2.0, 2.0];
    assert_eq!(fit(humps.view(), Array1::ones(5), true), array![3.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn orthogonal_columns_settle_where_no_rotation_helps() {
    let equations = equations(3, 30);
    let rows = solved(&equations, &rules("components:3+orthogonal"), 300);
    let slopes = equations.residuals(rows.view());
    let multipliers = rows.t().dot(&slopes);
    let tangent = &slopes - rows.dot(&(&multipliers + &multipliers.t())) / 2.0;
    assert!(tangent.iter().all(|slope| slope.abs() < 1e-4), "{tangent}");
}
