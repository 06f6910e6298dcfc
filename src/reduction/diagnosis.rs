//! What a user should be told about a fitted model.

use ndarray::{Array1, Array2, Axis};

use super::canonical::normalise;
use super::{Mode, Model};

/// Two components whose cosines multiply to less than this are cancelling each other.
const DEGENERATE_CONGRUENCE: f64 = -0.85;
/// A component this much smaller than the largest, in squares, adds only rounding.
const NEGLIGIBLE: f64 = 1e-12;
/// And one this much smaller is itself only rounding.
pub const NULL_COMPONENT: f64 = 1e-24;

pub fn warnings(model: &Model) -> Vec<String> {
    let (summary, mut warnings) = (&model.summary, Vec::new());
    if summary.interrupted {
        warnings.push("the fit was interrupted; this is the best model so far".into());
    } else if !summary.converged {
        warnings.push(format!(
            "the best start had not converged after {} sweeps; raise --max-iter",
            summary.iterations
        ));
    }
    if model.spec.is_diagonal() {
        warnings.extend(diagonal(model));
    } else {
        warnings.extend((0..model.shape.len()).filter_map(|mode| unused_components(model, mode)));
    }
    let mut cells = model.preprocessing.offsets.values().flatten().chain(&model.core);
    if cells.any(|cell| cell.is_nan()) {
        warnings.push("some places are missing in every element, so the model is NaN there".into());
    }
    warnings
}

fn diagonal(model: &Model) -> Option<String> {
    if !model.spec.modes.iter().all(|mode| mode.is_components()) {
        return None;
    }
    let (rank, mut weights) = (model.core.len(), Array1::from_iter(model.core.iter().copied()));
    let factors = model.reduced.iter().filter_map(|reduced| reduced.factor());
    let cosines: Vec<Array2<f64>> = factors
        .cloned()
        .map(|mut factor| {
            weights *= &normalise(&mut factor);
            factor.t().dot(&factor)
        })
        .collect();
    let pairs = || (0..rank).flat_map(|s| (0..s).map(move |r| [r, s]));

    // Two components that differ in at most one mode add up to one.
    let differing = |pair: [usize; 2]| {
        cosines.iter().filter(|cosines| cosines[pair].abs() < 1.0 - 1e-10).count()
    };
    let largest = weights.fold(0.0, |largest: f64, weight| largest.max(weight.abs()));
    let negligible = weights.iter().any(|weight| weight.powi(2) <= NEGLIGIBLE * largest.powi(2));
    // Unless they are clusters, or may not be added up.
    let addable =
        model.spec.entries().all(|entry| entry.is_scalable() && !entry.constraints.unimodal);
    if negligible || pairs().any(|pair| differing(pair) <= usize::from(addable)) {
        return Some(format!(
            "rank {rank} is more than the data need: a component is zero or repeats another"
        ));
    }
    let congruence = |pair: [usize; 2]| {
        (weights[pair[0]] * weights[pair[1]]).signum()
            * cosines.iter().map(|cosines| cosines[pair]).product::<f64>()
    };
    let [r, s] = pairs().min_by(|&a, &b| congruence(a).total_cmp(&congruence(b)))?;
    (congruence([r, s]) < DEGENERATE_CONGRUENCE).then(|| {
        format!(
            "components {r} and {s} are degenerate: they largely cancel each other (congruence \
             {:.2}) and mean nothing apart; lower the rank, centre the data, or constrain a mode with +orthogonal or +nonnegative",
            congruence([r, s])
        )
    })
}

fn unused_components(model: &Model, mode: usize) -> Option<String> {
    let Mode::Components(rank) = model.spec.modes[mode] else { return None };
    let squares: Vec<f64> = model
        .core
        .axis_iter(Axis(mode))
        .map(|slice| slice.pow2().iter().filter(|cell| !cell.is_nan()).sum())
        .collect();
    let largest = squares.iter().copied().fold(0.0, f64::max);
    let used = squares.iter().filter(|&&square| square > NULL_COMPONENT * largest).count();
    (used < rank).then(|| {
        format!("rank {rank} in mode {mode} is more than the data need: {used} would fit as well")
    })
}
