//! What a user should be told about a fitted model.

use ndarray::Array2;

use super::{Core, Mode, Model};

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
    match model.spec.core {
        Core::Diagonal => warnings.extend(diagonal(model)),
        Core::Free => warnings
            .extend((0..model.shape.len()).filter_map(|mode| unused_components(model, mode))),
    }
    warnings
}

fn diagonal(model: &Model) -> Option<String> {
    if !model.spec.modes.iter().all(|mode| mode.is_components()) {
        return None;
    }
    let (rank, weights) = (model.core.len(), &model.core);
    let factors = model.reduced.iter().filter_map(|reduced| reduced.factor());
    let cosines: Vec<Array2<f64>> = factors.map(|factor| factor.t().dot(factor)).collect();
    let pairs = || (0..rank).flat_map(|s| (0..s).map(move |r| [r, s]));

    // Two components that differ in at most one mode add up to one.
    let differing = |pair: [usize; 2]| {
        cosines.iter().filter(|cosines| cosines[pair].abs() < 1.0 - 1e-10).count()
    };
    let negligible = weights[rank - 1].powi(2) <= NEGLIGIBLE * weights[0].powi(2);
    if negligible || pairs().any(|pair| differing(pair) <= 1) {
        return Some(format!(
            "rank {rank} is more than the data need: a component is zero or repeats another"
        ));
    }
    let congruence =
        |pair: [usize; 2]| cosines.iter().map(|cosines| cosines[pair]).product::<f64>();
    let [r, s] = pairs().min_by(|&a, &b| congruence(a).total_cmp(&congruence(b)))?;
    (congruence([r, s]) < DEGENERATE_CONGRUENCE).then(|| {
        format!(
            "components {r} and {s} are degenerate: they largely cancel each other (congruence \
             {:.2}) and mean nothing apart; lower the rank, centre the data or use --model tucker",
            congruence([r, s])
        )
    })
}

fn unused_components(model: &Model, mode: usize) -> Option<String> {
    let Mode::Components(rank) = model.spec.modes[mode] else { return None };
    let squares: Vec<f64> =
        model.core.axis_iter(ndarray::Axis(mode)).map(|slice| slice.pow2().sum()).collect();
    let used = squares.iter().filter(|&&square| square > NULL_COMPONENT * squares[0]).count();
    (used < rank).then(|| {
        format!("rank {rank} in mode {mode} is more than the data need: {used} would fit as well")
    })
}
