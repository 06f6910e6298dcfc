//! Estimates the means and scales that centring and scaling remove.

use ndarray::{Array1, Array2, ArrayD};

use super::canonical::remainder;
use super::site::{self, Site};
use super::state::{Part, factors};
use super::{Spec, blockwise};
use crate::Result;
use crate::backend::{Array, Decomposition, Storage};
use crate::data::{Preprocessing, Region, Source, Survey, View, total_cells};

/// Scaling one mode disturbs the others, and so does centring where cells are missing. Several are
/// iterated until the changes are this small.
const TOLERANCE: f64 = 1e-10;
const ROUNDS: usize = 1000;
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
    /// Of the cells as they are.
    pub survey: Survey,
}

/// The data's variation about the mean that one cluster, or a constant, would fit.
pub struct Spread {
    pub squares: f64,
    /// That mean, if subtracting it changes nothing in the model but the core.
    pub removable: Option<ArrayD<f64>>,
}

impl Spread {
    /// `spec` is by axis. If the cells of `source` all count alike, `exact` holds them.
    pub fn of(
        site: &Site,
        exact: &Array<'_>,
        source: &Source<'_>,
        survey: Survey,
        spec: &Spec,
    ) -> Result<Self> {
        let (backend, modes) = (exact.backend(), &spec.modes);
        let partitions: Vec<usize> =
            (0..modes.len()).filter(|&axis| modes[axis].is_partition()).collect();
        if partitions.is_empty() {
            return Ok(Self { squares: survey.centered_squares, removable: None });
        }
        if source.data().sparse().is_some() {
            return Ok(Self {
                squares: sparse_spread(source, survey, &partitions)?,
                removable: None,
            });
        }
        let (means, squares) = if survey.uneven {
            let means = weighted_means(site, source, &partitions)?
                .mapv_into(|mean| if mean.is_nan() { 0.0 } else { mean });
            let squares = site::survey(&source.clone().minus(means.view()))?.squares();
            (means, squares)
        } else {
            let parts = single_clusters(exact, &partitions)?;
            let (core, factors) = (exact.core_regression(&factors(&parts))?, &factors(&parts));
            let means = backend.read(&core)?;
            let known = remainder(
                survey.squares(),
                means.pow2().sum() * (exact.cells() / means.len()) as f64,
            );
            (
                means,
                known
                    .map_or_else(|| exact.loss(Decomposition::Free { core: &core, factors }), Ok)?,
            )
        };
        Ok(Self { squares, removable: spec.has_only_clusters().then_some(means) })
    }
}

/// `Σ x² − Σ sum² / count`, over the groups of cells that differ only in `axes`. Their means would be
/// a dense array.
fn sparse_spread(source: &Source<'_>, survey: Survey, axes: &[usize]) -> Result<f64> {
    let sums = |view| source.view(view).sparse().expect("the data are sparse").summed_across(axes);
    let (totals, group) =
        (sums(View::Weighted)?, axes.iter().map(|&axis| source.extents()[axis] as f64));
    let counts = match survey.uneven {
        true => sums(View::Observed)?.into_values(),
        false => vec![group.product(); totals.entries()],
    };
    let groups = totals.values().iter().zip(counts);
    let between: f64 = groups.map(|(total, count)| total * total / count.max(1.0)).sum();
    Ok((survey.squares() - between).max(0.0))
}

fn single_clusters(data: &Array<'_>, axes: &[usize]) -> Result<Vec<Part>> {
    let mut parts = vec![Part::Full; data.shape().len()];
    for &axis in axes {
        parts[axis] = Part::single_cluster(data.backend(), data.shape()[axis])?;
    }
    Ok(parts)
}

/// The means of all cells across `axes`.
fn means(array: &Array<'_>, axes: &[usize]) -> Result<ArrayD<f64>> {
    array.backend().read(&array.core_regression(&factors(&single_clusters(array, axes)?))?)
}

pub fn weights<'a>(site: &'a Site, source: &Source<'a>) -> Result<Array<'a>> {
    blockwise::load_weights(site, source, Region::whole(source.extents()))
}

/// Those of the observed cells, and NaN where there are none.
fn weighted_means(site: &Site, source: &Source<'_>, axes: &[usize]) -> Result<ArrayD<f64>> {
    Ok(means(&site.load(&source.view(View::Weighted), Storage::Lean)?, axes)?
        / means(&weights(site, source)?, axes)?)
}

/// The sum of each element's cells.
pub fn element_sums(array: &Array<'_>, axis: usize) -> Result<Array1<f64>> {
    let (backend, shape) = (array.backend(), array.shape());
    let ones = (0..shape.len())
        .filter(|&other| other != axis)
        .map(|other| backend.write_matrix(&Array2::ones((shape[other], 1))));
    let ones = ones.collect::<Result<Vec<_>>>()?;
    Ok(backend.read(&array.mttkrp(axis, &ones.iter().collect::<Vec<_>>())?)?.into_iter().collect())
}

/// Centres across each mode in turn, then scales. The `site` computes in f64.
pub fn estimate(
    site: &Site,
    source: &Source<'_>,
    request: &Request<'_>,
    warnings: &mut Vec<String>,
) -> Result<Preprocessing> {
    let mut steps = Preprocessing::default();
    center(site, source, request, &mut steps, warnings)?;
    scale(site, source, request, &mut steps, warnings)?;
    Ok(steps)
}

fn center(
    site: &Site,
    source: &Source<'_>,
    request: &Request<'_>,
    steps: &mut Preprocessing,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (data, uneven) = (source.data(), request.survey.uneven);
    let iterated = uneven && request.center.len() > 1;
    let own = request.known.and_then(|(known, mode)| known.offsets.get_key_value(&mode));
    steps.offsets.extend(own.map(|(&mode, offsets)| (mode, offsets.clone())));
    for round in 1..=ROUNDS {
        let mut largest = 0.0;
        for &mode in
            request.center.iter().filter(|&&mode| request.known.is_none_or(|known| known.1 != mode))
        {
            let (rest, axes) = (source.after(steps), [data.axes()[mode]]);
            let means = if uneven {
                weighted_means(site, &rest, &axes)
            } else {
                means(&site.load(&rest, Storage::Lean)?, &axes)
            };
            let means = data.array_by_mode(means?);
            largest = means.fold(largest, |largest: f64, mean| largest.max(mean.abs()));
            steps.offsets.entry(mode).and_modify(|offsets| *offsets += &means).or_insert(means);
        }
        // Scaling would magnify the rounding of the means, so they get a second pass.
        let exact = round > 1 || request.scale.is_empty();
        if exact && (!iterated || largest <= TOLERANCE * request.survey.root_mean_square()) {
            return Ok(());
        }
    }
    warnings
        .push("the means across several modes did not settle; centre across one mode only".into());
    Ok(())
}

fn scale(
    site: &Site,
    source: &Source<'_>,
    request: &Request<'_>,
    steps: &mut Preprocessing,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (data, uneven) = (source.data(), request.survey.uneven);
    let sizes = |steps: &Preprocessing, mode: usize| -> Result<Array1<f64>> {
        let (source, axis) = (source.after(steps), data.axes()[mode]);
        let view = if uneven { View::Rooted } else { View::Cells };
        let squares = Array1::from(site.load(&source.view(view), Storage::Lean)?.squares(axis)?);
        let cells = match uneven {
            true => {
                element_sums(&weights(site, &source)?, axis)?.mapv(|sum| sum.max(f64::MIN_POSITIVE))
            }
            false => {
                Array1::from_elem(squares.len(), total_cells(data.extents()) / squares.len() as f64)
            }
        };
        Ok((squares / cells).sqrt())
    };

    // For each mode to scale, which elements vary.
    let mut varying = Vec::new();
    for &mode in
        request.scale.iter().filter(|&&mode| request.known.is_none_or(|known| known.1 == mode))
    {
        let (spread, raw) = (sizes(steps, mode)?, sizes(&Preprocessing::default(), mode)?);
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
    for round in 1..=ROUNDS {
        let mut settled = true;
        for (mode, varies) in &varying {
            let mut sizes = sizes(steps, *mode)?;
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
                .all(|(size, varies)| !varies || (size / common - 1.0).abs() < TOLERANCE);
            *steps.scales.entry(*mode).or_insert_with(|| Array1::ones(sizes.len())) *= &sizes;
        }
        if settled || varying.len() == 1 {
            break;
        }
        if round == ROUNDS {
            warnings.push("the scales of several modes did not settle, as happens with many zeros; scale one mode only".into());
        }
    }
    Ok(())
}
