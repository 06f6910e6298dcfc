//! Estimates the means and scales that centring and scaling remove.

use ndarray::{Array1, ArrayD};

use super::canonical::remainder;
use super::state::{Part, Partition, factors};
use crate::Result;
use crate::backend::{Array, Backend, Decomposition, Storage};
use crate::data::{Dense, Preprocessing, Source};

/// Scaling one mode disturbs the others, so several are iterated until all are this close to 1.
const SCALE_TOLERANCE: f64 = 1e-10;
const SCALE_ROUNDS: usize = 1000;
/// An element whose spread is this small a part of its size holds only rounding.
const CONSTANT: f64 = 64.0 * f64::EPSILON;

/// What to remove from the data.
pub struct Request<'a> {
    /// Modes in rising order.
    pub center: &'a [usize],
    pub scale: &'a [usize],
    /// For new elements of a mode: the model's preprocessing, and that mode. Only what differs
    /// between that mode's elements is then estimated.
    pub known: Option<(&'a Preprocessing, usize)>,
}

/// The means across `axes`, and the sum of squares about them. `squares` is that about zero.
pub fn about_means(data: &Array<'_>, axes: &[usize], squares: f64) -> Result<(ArrayD<f64>, f64)> {
    let (backend, parts) = (data.backend(), single_clusters(data, axes)?);
    let core = data.core_regression(&factors(&parts))?;
    let means = backend.read(&core)?;
    let about = match remainder(squares, means.pow2().sum() * (data.cells() / means.len()) as f64) {
        Some(about) => about,
        None => data.loss(Decomposition::Free { core: &core, factors: &factors(&parts) })?,
    };
    Ok((means, about))
}

fn single_clusters(data: &Array<'_>, axes: &[usize]) -> Result<Vec<Part>> {
    let mut parts = vec![Part::Full; data.shape().len()];
    for &axis in axes {
        parts[axis] =
            Part::Partition(Partition::from_host(data.backend(), vec![0; data.shape()[axis]], 1)?);
    }
    Ok(parts)
}

/// Centres across each mode in turn, then scales. `backend` computes in f64.
pub fn estimate(
    backend: &dyn Backend,
    data: &Dense<'_>,
    request: &Request<'_>,
    warnings: &mut Vec<String>,
) -> Result<Preprocessing> {
    let (axes, mut steps) = (data.axes(), Preprocessing::default());
    let means = |steps: &Preprocessing, mode: usize| {
        let array = Array::load(backend, &Source::new(data, steps), usize::MAX, Storage::Lean)?;
        let means = array.core_regression(&factors(&single_clusters(&array, &[axes[mode]])?))?;
        Ok(data.array_by_mode(backend.read(&means)?))
    };
    let sizes = |steps: &Preprocessing, mode: usize| -> Result<Array1<f64>> {
        let squares = Array::load(backend, &Source::new(data, steps), usize::MAX, Storage::Lean)?
            .squares(axes[mode])?;
        let cells = (data.cell_count() / squares.len()) as f64;
        Ok(squares.into_iter().map(|sum| (sum / cells).sqrt()).collect())
    };

    for &mode in request.center {
        if let Some((known, _)) = request.known.filter(|known| known.1 == mode) {
            steps.offsets.insert(mode, known.offsets[&mode].clone());
            continue;
        }
        let first: ArrayD<f64> = means(&steps, mode)?;
        steps.offsets.insert(mode, first.clone());
        // Scaling would magnify the rounding of the means, so they get a second pass.
        if !request.scale.is_empty() {
            let rest: Result<ArrayD<f64>> = means(&steps, mode);
            steps.offsets.insert(mode, first + rest?);
        }
    }

    // For each mode to scale, which elements vary.
    let mut varying = Vec::new();
    for &mode in
        request.scale.iter().filter(|&&mode| request.known.is_none_or(|known| known.1 == mode))
    {
        let (spread, raw) = (sizes(&steps, mode)?, sizes(&Preprocessing::default(), mode)?);
        let varies: Vec<bool> =
            spread.iter().zip(&raw).map(|(spread, raw)| *spread > CONSTANT * raw).collect();
        if let Some(first) = varies.iter().position(|varies| !varies) {
            let count = varies.iter().filter(|varies| !**varies).count();
            warnings.push(format!("mode {mode} has elements with no spread to scale ({count}, the first is {first}); they are left as they are"));
        }
        varying.push((mode, varies));
    }
    if let Some((known, own)) = request.known {
        steps.scales = known.scales.clone();
        steps.scales.remove(&own);
    }
    for round in 1..=SCALE_ROUNDS {
        let mut settled = true;
        for (mode, varies) in &varying {
            let mut sizes = sizes(&steps, *mode)?;
            sizes
                .iter_mut()
                .zip(varies)
                .filter(|(size, varies)| !**varies || **size == 0.0)
                .for_each(|(size, _)| *size = 1.0);
            // With constant elements in another mode, the sizes can only be made equal.
            let common = sizes
                .iter()
                .zip(varies)
                .find(|(_, varies)| **varies)
                .map_or(1.0, |(size, _)| *size);
            settled &= sizes
                .iter()
                .zip(varies)
                .all(|(size, varies)| !varies || (size / common - 1.0).abs() < SCALE_TOLERANCE);
            *steps.scales.entry(*mode).or_insert_with(|| Array1::ones(sizes.len())) *= &sizes;
        }
        if settled || varying.len() == 1 {
            break;
        }
        if round == SCALE_ROUNDS {
            warnings.push("the scales of several modes did not settle, as happens with many zeros; scale one mode only".into());
        }
    }
    Ok(steps)
}
