//! Lloyd's step of k-means: every point goes to the nearest mean.
//!
//! While the points stay the same, a step reads few of them. The sums change only by the points
//! that moved, and a bound on each point's distances shows which cannot move.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::one_mode::OneMode;
use super::state::{Partition, carry};
use super::{Repairs, distances, kmeans};
use crate::Result;
use crate::backend::{Backend, Block, Bounds, Query};
use crate::search::Place;

/// In the first steps the centres move too far for bounds to hold.
const UNBOUNDED_STEPS: usize = 2;
/// Fewer cells are read again in less time than the bookkeeping takes.
const REMEMBERED_CELLS: usize = 1 << 16;

/// What one step leaves for the next on the same points.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    steps: usize,
    /// Each cluster's sum, and its greatest size since that was added up afresh.
    sums: Array2<f64>,
    largest: Vec<usize>,
    bounds: Option<Slack>,
}

/// Each point's slack about `centres`, and its squared distance from `origin`.
#[derive(Serialize, Deserialize)]
struct Slack {
    origin: Array1<f64>,
    centres: Array2<f64>,
    squares: Block<'static>,
    slack: Block<'static>,
}

pub struct Step {
    pub partition: Arc<Partition>,
    /// The fall in the loss, before the means follow.
    pub gain: f64,
    /// The sum of squares of the new model, if it is known.
    pub explained: Option<f64>,
}

pub fn improve(
    points: &OneMode<'_>,
    old: &Partition,
    memory: &mut Option<Memory>,
    repairs: &mut Repairs,
) -> Result<Step> {
    let backend = points.backend();
    // A sparse pass reads every entry, whichever points have moved.
    let dense = points.is_data() && !points.stored().is_sparse();
    let lasting = dense && points.stored().cells() >= REMEMBERED_CELLS;
    let Memory { steps, mut sums, mut largest, mut bounds } = match memory.take() {
        Some(memory) => memory,
        None => Memory {
            steps: 0,
            sums: fresh_sums(points, old)?,
            largest: old.counts.clone(),
            bounds: None,
        },
    };
    let centres = &sums / &old.divisors();
    if steps == UNBOUNDED_STEPS && points.stored().uses_bounds() {
        bounds = Some(Slack::new(points, &centres)?);
    }

    let bounds = bounds
        .filter(|_| points.stored().uses_bounds() && !distances::is_blurred(points, &centres));
    let mut nearest = match &bounds {
        None => distances::nearest(points, &centres, &old.labels, false)?,
        Some(Slack { origin, centres: before, squares, slack }) => {
            let [terms, biases] = distances::query_terms(points, &centres, origin)?;
            let drifts = backend.write(drifts(before, &centres).view().into_dyn())?;
            let bounds = Some(Bounds { squares, slack, drifts: &drifts });
            points.nearest(Query { bounds, ..Query::new(&terms, &biases, &old.labels) })?
        }
    };
    // A repair moves points behind the bounds' back.
    let (slack, repaired) = (nearest.slack.take(), nearest.counts.contains(&0));
    let (partition, gain) = kmeans::adopt(points, &centres, nearest, repairs)?;

    if lasting && gain > 0.0 {
        largest
            .iter_mut()
            .zip(&partition.counts)
            .for_each(|(most, &count)| *most = count.max(*most));
        // A cluster that has shrunk would keep the rounding errors of its larger sum.
        if largest.iter().zip(&partition.counts).any(|(&most, &count)| most > 8 * count) {
            (sums, largest) = (fresh_sums(points, &partition)?, partition.counts.clone());
        } else {
            sums += &points.read_rows(&points.stored().moved_sums(
                points.axis,
                &old.labels,
                &partition.labels,
            )?)?;
        }
    }
    let explained = (lasting || gain == 0.0).then(|| (sums.pow2() / partition.divisors()).sum());
    if lasting {
        let bounds = bounds.zip(slack).map(|(bounds, slack)| Slack { centres, slack, ..bounds });
        let (steps, bounds) = if repaired { (0, None) } else { (steps + 1, bounds) };
        *memory = Some(Memory { steps, sums, largest, bounds });
    }
    Ok(Step { partition, gain, explained })
}

fn fresh_sums(points: &OneMode<'_>, partition: &Partition) -> Result<Array2<f64>> {
    points.read_rows(&points.reduce(partition.factor())?)
}

impl Memory {
    pub fn carried(&self, backend: &dyn Backend, to: Place) -> Result<Self> {
        let bounds = self.bounds.as_ref().map(|Slack { origin, centres, squares, slack }| {
            let (squares, slack) = (carry(backend, squares, to)?, carry(backend, slack, to)?);
            Ok(Slack { origin: origin.clone(), centres: centres.clone(), squares, slack })
        });
        let (sums, largest) = (self.sums.clone(), self.largest.clone());
        Ok(Self { steps: self.steps, sums, largest, bounds: bounds.transpose()? })
    }
}

impl Slack {
    fn new(points: &OneMode<'_>, centres: &Array2<f64>) -> Result<Self> {
        let (backend, shape, origin) =
            (points.backend(), [points.size()], distances::centroid(centres));
        let squares = distances::distances_from(points, origin.view())?;
        let squares = backend.upload(Block::new(&shape, squares)?)?;
        Ok(Self {
            origin,
            centres: centres.clone(),
            squares,
            slack: backend.zeros(backend.real(), &shape)?,
        })
    }
}

/// How far each centre has gone, plus the farthest that another has.
fn drifts(before: &Array2<f64>, now: &Array2<f64>) -> Array1<f64> {
    let moves = (now - before).pow2().sum_axis(Axis(1)).sqrt();
    let (first, second) =
        moves.fold((0.0, 0.0), |(a, b): (f64, f64), &x| (a.max(x), b.max(a.min(x))));
    moves.mapv(|own| own + if own == first { second } else { first })
}
