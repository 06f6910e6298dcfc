//! Distances between the points of a one-mode problem and centres on the host.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::one_mode::OneMode;
use super::state::count;
use crate::Result;
use crate::backend::{Block, Kind, Nearest, Query};
use crate::linalg::squared_distance;

/// The share of the squared distance between two centres that a score may be off by, in f64 and
/// in f32. The loss suffers by less than its square, and `auto` finishes such a fit in f64.
const BLUR: (f64, f64) = (1e-4, 0.02);
/// So many centres are compared with all others.
const BLUR_SAMPLE: usize = 8;

/// `‖y − c‖² = ‖y − o‖² + bias − 2 y·d`, with `d = c − o` and `bias = d·(c + o)`. An origin `o`
/// among the points keeps a common offset out of the products. Returns the d and the biases.
pub fn relative_to(
    origin: ArrayView1<'_, f64>,
    centres: &Array2<f64>,
) -> (Array2<f64>, Array1<f64>) {
    let differences = centres - &origin;
    let biases = ((centres + &origin) * &differences).sum_axis(Axis(1));
    (differences, biases)
}

/// The mean of some centres.
pub fn centroid(centres: &Array2<f64>) -> Array1<f64> {
    centres.sum_axis(Axis(0)) / centres.nrows() as f64
}

/// The centres and biases of a [`Query`] whose scores are squared distances less those from `origin`.
pub fn query_terms(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    origin: &Array1<f64>,
) -> Result<[Block<'static>; 2]> {
    let (differences, biases) = relative_to(origin.view(), centres);
    Ok([points.write_rows(differences)?, points.backend().write(biases.view().into_dyn())?])
}

/// Whether rounding in the products would blur the choice between the closest centres, as it does
/// when others lie very far from them.
pub fn is_blurred(points: &OneMode<'_>, centres: &Array2<f64>) -> bool {
    let (real, origin) = (points.backend().real(), centroid(centres));
    let reach = |from: &Array1<f64>| {
        centres
            .rows()
            .into_iter()
            .map(|centre| squared_distance(centre, from.view()))
            .fold(0.0, f64::max)
            .sqrt()
    };
    let error = real.epsilon() * reach(&origin) * reach(&Array1::zeros(origin.len()));
    let least = error / if real == Kind::F64 { BLUR.0 } else { BLUR.1 };
    let mut sample = centres.rows().into_iter().step_by(centres.nrows().div_ceil(BLUR_SAMPLE));
    sample.any(|a| {
        centres
            .rows()
            .into_iter()
            .map(|b| squared_distance(a, b))
            .any(|gap| 0.0 < gap && gap < least)
    })
}

pub fn nearest(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    current: &Block<'_>,
    margins: bool,
) -> Result<Nearest> {
    if is_blurred(points, centres) {
        return nearest_by_differences(points, centres, current);
    }
    let [centres, biases] = query_terms(points, centres, &centroid(centres))?;
    points.nearest(Query { margins, ..Query::new(&centres, &biases, current) })
}

/// Without cancellation, but in one pass for each centre.
fn nearest_by_differences(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    current: &Block<'_>,
) -> Result<Nearest> {
    let (backend, clusters) = (points.backend(), centres.nrows());
    let (before, mut labels) = (backend.read_labels(current)?, vec![0; points.size()]);
    // Each point's distance from its old centre, its nearest and the next.
    let mut gaps = vec![[f64::INFINITY; 3]; points.size()];
    for (k, centre) in (0..).zip(centres.rows()) {
        for (i, distance) in distances_from(points, centre)?.into_iter().enumerate() {
            let [own, least, second] = &mut gaps[i];
            *second = second.min(least.max(distance));
            if distance < *least || (distance == *least && k == before[i]) {
                (labels[i], *least) = (k, distance);
            }
            if k == before[i] {
                *own = distance;
            }
        }
    }
    Ok(Nearest {
        counts: count(&labels, clusters),
        labels: backend.upload(Block::from_indices(labels, clusters)?)?,
        decrease: gaps.iter().map(|[own, least, _]| own - least).sum(),
        margins: gaps.iter().map(|[_, least, second]| second - least).collect(),
        slack: None,
    })
}

/// As [`OneMode::distances`], with one centre for all points.
pub fn distances_from(points: &OneMode<'_>, centre: ArrayView1<'_, f64>) -> Result<Vec<f64>> {
    let together = points.backend().zeros(Kind::Index { bound: 1 }, &[points.size()])?;
    points.distances(&centre.insert_axis(Axis(0)).to_owned(), &together)
}
