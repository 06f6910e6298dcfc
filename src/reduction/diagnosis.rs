//! What a user should be told about a fitted model.

use ndarray::{Array1, Array2, Axis};

use super::canonical::normalise;
use super::{Mode, Model};
use crate::grams::{Gram, squares};

/// Two components whose cosines multiply to less than this are cancelling each other.
const DEGENERATE_CONGRUENCE: f64 = -0.85;
/// A component this much smaller than the largest, in squares, adds only rounding.
const NEGLIGIBLE: f64 = 1e-12;
/// And one this much smaller is itself only rounding.
pub const NULL_COMPONENT: f64 = 1e-24;
/// No model of observed cells is this many times their root mean square.
pub const RUNAWAY: f64 = 5.0;

pub fn warnings(model: &Model) -> Vec<String> {
    let (summary, mut warnings) = (&model.summary, Vec::new());
    let runaway = runaway(model);
    if summary.interrupted {
        warnings.push("the fit was interrupted; this is the best model so far".into());
    } else if !summary.converged && runaway.is_none() {
        warnings.push(format!(
            "the best start had not converged after {} sweeps; raise --max-iter",
            summary.iterations
        ));
    }
    if runaway.is_some() {
        warnings.extend(runaway);
    } else if model.spec.is_diagonal() {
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

/// Least squares may have no minimum where cells are missing: a component grows in them for ever.
fn runaway(model: &Model) -> Option<String> {
    let grams = model.reduced.iter().zip(&model.spec.modes).map(|(own, &mode)| Gram::of(own, mode));
    let grams: Vec<_> = grams.take_while(|_| model.summary.missing_cells > 0).collect();
    let core = model.core.mapv(|cell| if cell.is_nan() { 0.0 } else { cell });
    let cells: f64 = model.shape.iter().map(|&size| size as f64).product();
    let size = (!grams.is_empty()).then(|| (squares(&core, &grams) / cells).sqrt())?;
    let ratio = size / model.summary.root_mean_square;
    // A ridge weighs on all cells, against the data's few.
    let observed = model.summary.entries.map_or(1.0, |entries| entries as f64 / cells);
    let ridge: f64 = format!("1e{}", observed.log10().ceil() - 3.0).parse().ok()?;
    (ratio > RUNAWAY).then(|| {
        format!(
            "the model is {ratio:.1e} times the size of the data, because it grows in the missing \
             cells, where nothing holds it; add +ridge={ridge:?} to a mode, or lower the rank"
        )
    })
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
    // Beside a large offset a component can be that small, and still explain much of the rest.
    let loss = model.summary.loss / model.summary.mean_weight.unwrap_or(1.0);
    let exact = loss <= 1e-20 * largest.powi(2);
    let negligible = weights
        .pow2()
        .into_iter()
        .any(|square| square <= NEGLIGIBLE * largest.powi(2) && (exact || square <= 1e-3 * loss));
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
