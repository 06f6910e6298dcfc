//! The one-mode problem for a partition is k-means on the rows of `Y(n)`: its seeds, and the moves
//! and swaps that get past the optima of [Lloyd's steps](super::lloyd).

use std::sync::Arc;

use ndarray::{Array2, ArrayView1};

use super::Repairs;
use super::distances::{distances_from, nearest, relative_to};
use super::one_mode::OneMode;
use super::state::Partition;
use crate::backend::{Kind, Nearest};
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
    let distances = points.distances(centres, &labels)?;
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
    let count =
        SEED_SAMPLE.max(32 * clusters).min(points.affordable_points(budget).max(4 * clusters));
    // A sample would be dense, and so slower than all the points of a sparse array.
    let sample = (2 * count <= points.size() && !points.stored().is_sparse()).then(|| {
        let mut elements = rand::seq::index::sample(random, points.size(), count).into_vec();
        elements.sort_unstable();
        points.sample(&elements)
    });
    let sample = sample.transpose()?;
    let pool = sample.as_ref().unwrap_or(points);

    let mut seeds = pool.read_rows(&pool.points(&[weighted(random, &vec![1.0; pool.size()])])?)?;
    let to_first = distances_from(pool, seeds.row(0))?;
    let mut to_nearest = to_first.clone();
    for _ in 1..clusters {
        let mut drawn: Vec<usize> = (0..draws).map(|_| weighted(random, &to_nearest)).collect();
        drawn.sort_unstable();
        let candidates = pool.read_rows(&pool.points(&drawn)?)?;
        let to_each = distances_from_each(pool, &candidates, seeds.row(0), &to_first)?;
        let with =
            |c: usize| to_each[c].iter().zip(&to_nearest).map(|(new, &known)| new.min(known));
        let totals = (0..draws).map(|c| (with(c).sum::<f64>(), c));
        let best = totals.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1);
        to_nearest = with(best).collect();
        seeds.push_row(candidates.row(best)).expect("the rows have one length");
    }
    let unassigned = backend.zeros(Kind::Index { bound: clusters }, &[points.size()])?;
    let nearest = nearest(points, &seeds, &unassigned, false)?;
    Ok(adopt(points, &seeds, nearest, &mut Repairs::default())?.0)
}

/// The points' squared distances from each candidate, given those from the `first` seed.
fn distances_from_each(
    pool: &OneMode<'_>,
    candidates: &Array2<f64>,
    first: ArrayView1<'_, f64>,
    to_first: &[f64],
) -> Result<Vec<Vec<f64>>> {
    let (differences, biases) = relative_to(first, candidates);
    let products = pool.products(&pool.write_rows(differences)?)?;
    let products = pool.backend().read_matrix(&products)?;
    let epsilon = pool.backend().real().epsilon();
    let from = |c: usize| {
        let terms = to_first.iter().zip(products.column(c));
        let distances: Vec<f64> =
            terms.map(|(first, product)| (first + biases[c] - 2.0 * product).max(0.0)).collect();
        // Far from the first seed, rounding swamps the distances to the candidate's neighbours.
        let swamped =
            distances.iter().filter(|&&distance| distance < 1e3 * epsilon * biases[c].abs());
        if swamped.count() > 1 { distances_from(pool, candidates.row(c)) } else { Ok(distances) }
    };
    (0..candidates.nrows()).map(from).collect()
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
    let own = points.distances(&centres, &partition.labels)?;
    let mut labels = backend.read_labels(&partition.labels)?;
    let mut counts: Vec<f64> = partition.counts.iter().map(|&count| count as f64).collect();
    let leaving = |count: f64| if count > 1.0 { count / (count - 1.0) } else { 0.0 };
    let joining = |count: f64| count / (count + 1.0);

    let cheapest = joining(counts.iter().copied().fold(f64::INFINITY, f64::min));
    let promise =
        |i: usize| leaving(counts[labels[i] as usize]) * own[i] - cheapest * (own[i] + margins[i]);
    let mut candidates: Vec<usize> = (0..labels.len()).filter(|&i| promise(i) > 0.0).collect();
    candidates.sort_by(|&a, &b| margins[a].total_cmp(&margins[b]));
    // Their rows are dense.
    candidates
        .truncate(MOVE_CANDIDATES.min(points.stored().bulk().max(1 << 20) / points.dimension()));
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
    let founder = weighted(random, &points.distances(&centres, &partition.labels)?);
    centres.row_mut(dissolved).assign(&points.read_rows(&points.points(&[founder])?)?.row(0));
    Ok(adopt(points, &centres, nearest(points, &centres, &partition.labels, false)?, repairs)?.0)
}
