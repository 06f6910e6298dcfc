//! The one-mode problem for a partition is k-means on the rows of `Y(n)`: its seeds, and the moves
//! and swaps that get past the optima of [Lloyd's steps](super::lloyd).

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::Repairs;
use super::one_mode::OneMode;
use super::state::Partition;
use crate::backend::{Block, Decomposition, Factor, Kind, Nearest, Query};
use crate::random::{Generator, weighted};
use crate::{Result, linalg};

/// Seeds are drawn from a sample of at least this many points.
const SEED_SAMPLE: usize = 4096;
/// The most points that are tried, at one time, for a move of their own.
const MOVE_CANDIDATES: usize = 4096;
/// The most rounds over them, and the most times that these add up to all points.
const MOVE_ROUNDS: usize = 32;
const MOVE_PASSES: usize = 4;

/// The mean of each cluster, as the rows of a host matrix.
fn means(points: &OneMode<'_>, partition: &Partition) -> Result<Array2<f64>> {
    Ok(points.read_rows(&points.reduce(partition.factor())?)? / partition.divisors())
}

/// `‖y − c‖² = ‖y − o‖² + bias − 2 y·d`, with `d = c − o` and `bias = d·(c + o)`. An origin `o`
/// among the points keeps a common offset out of the products. Returns the d and the biases.
fn relative_to(origin: ArrayView1<'_, f64>, centres: &Array2<f64>) -> (Array2<f64>, Array1<f64>) {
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
    Ok([points.lift_rows(differences)?, points.backend().write(biases.view().into_dyn())?])
}

pub fn nearest(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    current: &Block<'_>,
    margins: bool,
) -> Result<Nearest> {
    let [centres, biases] = query_terms(points, centres, &centroid(centres))?;
    points
        .stored()
        .nearest_centre(points.axis, Query { margins, ..Query::new(&centres, &biases, current) })
}

/// Each point's squared distance from its centre. Where Y is not formed, this also counts what
/// the other modes' bases leave out.
pub fn distances(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    labels: &Block<'_>,
) -> Result<Vec<f64>> {
    let core = points.lift_rows(centres.clone())?;
    let mut factors = vec![Factor::Identity; core.shape().len()];
    factors[points.axis] = Factor::Labels { labels, scales: None };
    points.stored().residual(points.axis, Decomposition::Free { core: &core, factors: &factors })
}

/// Adopts the `nearest` centres, and gives each empty cluster one of the worst-fitted points.
pub fn adopt(
    points: &OneMode<'_>,
    centres: &Array2<f64>,
    nearest: Nearest,
    repairs: &mut Repairs,
) -> Result<(Arc<Partition>, f64)> {
    let backend = points.backend();
    let Nearest { labels, mut counts, mut decrease, .. } = nearest;
    if !counts.contains(&0) {
        return Ok((Partition::new(backend, labels, counts)?, decrease));
    }
    let distances = distances(points, centres, &labels)?;
    let mut labels = backend.read_labels(&labels)?;
    let mut worst_first: Vec<usize> = (0..labels.len()).collect();
    worst_first.sort_by(|&a, &b| distances[b].total_cmp(&distances[a]));
    for element in worst_first {
        let Some(empty) = counts.iter().position(|&count| count == 0) else { break };
        if counts[labels[element] as usize] > 1 {
            counts[labels[element] as usize] -= 1;
            (labels[element], counts[empty]) = (empty as u32, 1);
            decrease += distances[element];
            repairs.reseeded_clusters += 1;
        }
    }
    Ok((Partition::from_host(backend, labels, counts.len())?, decrease))
}

/// k-means++ (Arthur and Vassilvitskii, 2007): each seed is drawn in proportion to its squared
/// distance from the seeds so far, and is the best of `draws` such draws.
pub fn seed(
    points: &OneMode<'_>,
    clusters: usize,
    draws: usize,
    budget: usize,
    random: &mut Generator,
) -> Result<Arc<Partition>> {
    let backend = points.backend();
    let zeros = |size, bound| backend.zeros(Kind::Index { bound }, &[size]);
    let count =
        SEED_SAMPLE.max(32 * clusters).min(points.affordable_points(budget).max(4 * clusters));
    let sample = (2 * count <= points.size()).then(|| {
        let mut elements = rand::seq::index::sample(random, points.size(), count).into_vec();
        elements.sort_unstable();
        points.sample(&elements)
    });
    let sample = sample.transpose()?;
    let pool = sample.as_ref().unwrap_or(points);

    let mut seeds = pool.read_rows(&pool.points(&[weighted(random, &vec![1.0; pool.size()])])?)?;
    let to_first = distances(pool, &seeds, &zeros(pool.size(), 1)?)?;
    let mut to_nearest = to_first.clone();
    for _ in 1..clusters {
        let mut drawn: Vec<usize> = (0..draws).map(|_| weighted(random, &to_nearest)).collect();
        drawn.sort_unstable();
        let candidates = pool.read_rows(&pool.points(&drawn)?)?;
        let (differences, biases) = relative_to(seeds.row(0), &candidates);
        let products = backend
            .read_matrix(&pool.stored().gram_with(&pool.lift_rows(differences)?, pool.axis)?)?;
        let with = |c: usize| {
            let (bias, terms) =
                (biases[c], to_first.iter().zip(products.column(c)).zip(&to_nearest));
            terms.map(move |((first, product), &known)| {
                (first + bias - 2.0 * product).max(0.0).min(known)
            })
        };
        let totals = (0..draws).map(|c| (with(c).sum::<f64>(), c));
        let best = totals.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1);
        to_nearest = with(best).collect();
        seeds.push_row(candidates.row(best)).expect("the rows have one length");
    }
    let nearest = nearest(points, &seeds, &zeros(points.size(), clusters)?, false)?;
    Ok(adopt(points, &seeds, nearest, &mut Repairs::default())?.0)
}

/// Hartigan's rule: a point leaves a cluster of n for one of m if
/// `m/(m+1)·‖y − c_m‖² < n/(n−1)·‖y − c_n‖²`. Lloyd's step misses these moves, because it ignores
/// that both means shift. The device finds the few points that could move, and the host moves them.
pub fn move_elements(
    points: &OneMode<'_>,
    partition: &Partition,
    budget: usize,
) -> Result<Option<Arc<Partition>>> {
    let backend = points.backend();
    let mut centres = means(points, partition)?;
    let margins = nearest(points, &centres, &partition.labels, true)?.margins;
    let own = distances(points, &centres, &partition.labels)?;
    let mut labels = backend.read_labels(&partition.labels)?;
    let mut counts: Vec<f64> = partition.counts.iter().map(|&count| count as f64).collect();
    let leaving = |count: f64| if count > 1.0 { count / (count - 1.0) } else { 0.0 };
    let joining = |count: f64| count / (count + 1.0);

    let cheapest = joining(counts.iter().copied().fold(f64::INFINITY, f64::min));
    let promise =
        |i: usize| leaving(counts[labels[i] as usize]) * own[i] - cheapest * (own[i] + margins[i]);
    let mut candidates: Vec<usize> = (0..labels.len()).filter(|&i| promise(i) > 0.0).collect();
    candidates.sort_by(|&a, &b| margins[a].total_cmp(&margins[b]));
    candidates.truncate(MOVE_CANDIDATES);
    candidates.sort_unstable();
    if candidates.is_empty() {
        return Ok(None);
    }

    let threshold = 1.0 - 64.0 * backend.real().epsilon();
    let mut moves = 0;
    let most_rounds = MOVE_ROUNDS.min(MOVE_PASSES * labels.len() / candidates.len());
    for elements in candidates.chunks(points.affordable_points(budget / 4)) {
        let rows = points.read_rows(&points.points(elements)?)?;
        for _ in 0..most_rounds {
            let before = moves;
            for (&element, y) in elements.iter().zip(rows.rows()) {
                let distance = |k: usize| linalg::squared_distance(y, centres.row(k));
                let from = labels[element] as usize;
                let costs = (0..counts.len())
                    .filter(|&k| k != from)
                    .map(|k| (joining(counts[k]) * distance(k), k));
                if let Some((cost, to)) = costs.min_by(|a, b| a.0.total_cmp(&b.0))
                    && cost < threshold * leaving(counts[from]) * distance(from)
                {
                    for (k, change) in [(from, -1.0), (to, 1.0)] {
                        counts[k] += change;
                        let share = change / counts[k];
                        centres
                            .row_mut(k)
                            .zip_mut_with(&y, |centre, y| *centre += share * (y - *centre));
                    }
                    (labels[element], moves) = (to as u32, moves + 1);
                }
            }
            if moves == before {
                break;
            }
        }
    }
    (moves > 0).then(|| Partition::from_host(backend, labels, counts.len())).transpose()
}

/// Moves one centre to a point that is fitted badly. The clusters that would be missed least are
/// the likeliest to go.
pub fn swap(
    points: &OneMode<'_>,
    partition: &Partition,
    repairs: &mut Repairs,
    random: &mut Generator,
) -> Result<Arc<Partition>> {
    let mut centres = means(points, partition)?;
    let margins = nearest(points, &centres, &partition.labels, true)?.margins;
    let mut costs = vec![f64::MIN_POSITIVE; centres.nrows()];
    for (&k, margin) in points.backend().read_labels(&partition.labels)?.iter().zip(margins) {
        costs[k as usize] += margin;
    }
    let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
    let dissolved =
        weighted(random, &costs.iter().map(|cost| (least / cost).powi(2)).collect::<Vec<_>>());
    let founder = weighted(random, &distances(points, &centres, &partition.labels)?);
    centres.row_mut(dissolved).assign(&points.read_rows(&points.points(&[founder])?)?.row(0));
    Ok(adopt(points, &centres, nearest(points, &centres, &partition.labels, false)?, repairs)?.0)
}
