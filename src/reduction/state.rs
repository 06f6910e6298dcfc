//! A fit in progress on a back end, and the same fit on the host, from where it can move to any
//! other back end or precision.

use std::sync::Arc;

use ndarray::{Array2, ArrayD, ArrayViewD};
use serde::{Deserialize, Serialize};

use super::{Mode, Reduced, Repairs, Start, UNASSIGNED};
use crate::Result;
use crate::backend::{Array, Backend, Block, Factor, Partials, Sweeps};
use crate::grams::Gram;
use crate::search::{Outcome, Place, Problem, Search};

/// A fit on the host, by axis.
#[derive(Clone)]
pub struct Solution {
    pub reduced: Vec<Reduced>,
    /// The core, as a vector if it is diagonal. None where it is the regression on the factors.
    pub core: Option<ArrayD<f64>>,
    pub repairs: Repairs,
    /// The loss, where sweeps in f64 have kept an exact account of it.
    pub loss: Option<f64>,
}

/// What every strategy works on.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub data: &'a Array<'a>,
    /// By axis.
    pub modes: &'a [Mode],
    /// The axes in the order of the user's modes.
    pub order: &'a [usize],
    /// The data's sum of squares.
    pub squares: f64,
    /// The most cells for a partial product.
    pub budget: usize,
    /// The most cells for the one that a dimension tree starts from.
    pub tree_budget: usize,
    /// The most cells for what a start takes from the data. Beyond that it works on a sketch.
    pub start_budget: usize,
    /// The part of `squares` that compressing the data left out. It is part of every loss.
    pub discarded: f64,
    pub start: Start,
    /// These take the places of the first starts.
    pub given: &'a [Solution],
}

impl<'a> Task<'a> {
    pub fn backend(&self) -> &'a dyn Backend {
        self.data.backend()
    }

    /// `loss` as worked out from `squares`, unless cancellation has left it too few digits.
    pub fn trusted(&self, loss: Option<f64>) -> Option<f64> {
        loss.filter(|&loss| loss > 1e10 * self.backend().real().epsilon() * self.squares)
    }

    /// The axes whose modes pass `test`, in the user's order.
    pub fn axes(&self, test: impl Fn(Mode) -> bool) -> Vec<usize> {
        self.order.iter().copied().filter(|&axis| test(self.modes[axis])).collect()
    }

    /// The sweeps of this model, with so many `shared` columns if its core is diagonal.
    pub fn sweeps(&self, shared: Option<usize>) -> Sweeps {
        Sweeps { budget: self.tree_budget, ..sweeps(self.modes, self.order, shared) }
    }

    pub fn tree(&self, shared: Option<usize>) -> Partials {
        Partials::new(self.data, self.sweeps(shared))
    }

    /// The partition axes in which an element has anywhere to go.
    pub fn movable_axes(&self) -> Vec<usize> {
        let mut axes = self.axes(Mode::is_partition);
        axes.retain(|&axis| {
            self.modes[axis].rank().is_some_and(|k| 1 < k && k < self.data.shape()[axis])
        });
        axes
    }
}

/// As [`Task::sweeps`], as yet without a budget.
pub fn sweeps(modes: &[Mode], order: &[usize], shared: Option<usize>) -> Sweeps {
    let updates = order.iter().copied().filter(|&axis| modes[axis] != Mode::Full).collect();
    let columns = modes.iter().map(|mode| shared.or(mode.rank())).collect();
    Sweeps { updates, columns, shared: shared.is_some(), budget: 0 }
}

/// A copy of a block in the other place.
pub fn carry(backend: &dyn Backend, block: &Block<'_>, to: Place) -> Result<Block<'static>> {
    match to {
        Place::Host => block.to_host(backend),
        Place::Device => backend.upload(block.view().into_owned()?),
    }
}

/// A way to minimise the loss of a [`Task`].
pub trait Strategy: Problem + Sized {
    fn export(&self, state: Self::State) -> Result<Solution>;

    fn solve(&self, search: &Search<'_>) -> Result<Outcome<Solution>> {
        search.run(self)?.map(|state| self.export(state))
    }
}

/// One mode's factor on a back end.
#[derive(Clone, Serialize, Deserialize)]
pub enum Part {
    Full,
    Components(Arc<Block<'static>>),
    Partition(Arc<Partition>),
}

#[derive(Serialize, Deserialize)]
pub struct Partition {
    pub labels: Block<'static>,
    pub counts: Vec<usize>,
    /// 1/√count, which makes the columns of the membership matrix orthonormal.
    scales: Block<'static>,
}

impl Partition {
    pub fn new(
        backend: &dyn Backend,
        labels: Block<'static>,
        counts: Vec<usize>,
    ) -> Result<Arc<Self>> {
        let scales: Vec<f64> =
            counts.iter().map(|&count| (count.max(1) as f64).sqrt().recip()).collect();
        let scales = backend.upload(Block::new(&[counts.len()], scales)?)?;
        Ok(Arc::new(Self { labels, counts, scales }))
    }

    pub fn from_host(
        backend: &dyn Backend,
        labels: Vec<u32>,
        clusters: usize,
    ) -> Result<Arc<Self>> {
        let counts = count(&labels, clusters);
        Self::new(backend, backend.upload(Block::from_indices(labels, clusters)?)?, counts)
    }

    /// The column that turns the clusters' sums into means.
    pub fn divisors(&self) -> Array2<f64> {
        Array2::from_shape_fn((self.counts.len(), 1), |(k, _)| self.counts[k].max(1) as f64)
    }

    /// The membership matrix.
    pub fn factor(&self) -> Factor<'_> {
        Factor::Labels { labels: &self.labels, scales: None }
    }
}

impl Gram {
    pub fn of(reduced: &Reduced, mode: Mode) -> Self {
        match reduced {
            Reduced::Full => Self::Identity,
            Reduced::Components(factor) => Self::Matrix(factor.t().dot(factor)),
            Reduced::Partition(labels) => {
                let counts = count(labels, mode.rank().unwrap_or(0));
                Self::Diagonal(counts.into_iter().map(|count| count as f64).collect())
            }
        }
    }
}

/// The size of each cluster.
pub fn count(labels: &[u32], clusters: usize) -> Vec<usize> {
    let mut counts = vec![0; clusters];
    labels.iter().filter(|&&k| k != UNASSIGNED).for_each(|&k| counts[k as usize] += 1);
    counts
}

/// Takes back moves from the `old` labels until no cluster has lost all its elements: each time
/// that of the least `gain(element, cluster)`. Any other repair could raise the loss. Returns the
/// elements that stay.
pub fn keep_every_cluster(
    old: &[u32],
    labels: &mut [u32],
    clusters: usize,
    gain: impl Fn(usize, u32) -> f64,
) -> Vec<usize> {
    let (before, mut now, mut kept) = (count(old, clusters), count(labels, clusters), Vec::new());
    // Taking an element back can empty the cluster that it went to.
    while let Some(empty) = (0..clusters).find(|&k| now[k] == 0 && before[k] > 0) {
        let members = (0..labels.len()).filter(|&i| old[i] as usize == empty);
        let element = members.min_by(|&a, &b| gain(a, labels[a]).total_cmp(&gain(b, labels[b])));
        let element = element.expect("the cluster had an element");
        now[labels[element] as usize] -= 1;
        (labels[element], now[empty]) = (empty as u32, 1);
        kept.push(element);
    }
    kept
}

impl Part {
    pub fn upload_all(
        backend: &dyn Backend,
        modes: &[Mode],
        reduced: &[Reduced],
    ) -> Result<Vec<Self>> {
        let upload = |(mode, reduced): (&Mode, &Reduced)| match (mode.rank(), reduced) {
            (Some(_), Reduced::Components(factor)) => {
                Ok(Self::Components(backend.write_matrix(factor)?.into()))
            }
            (Some(clusters), Reduced::Partition(labels)) if labels.contains(&UNASSIGNED) => {
                Ok(Self::Components(backend.write_matrix(&reduced.matrix(clusters))?.into()))
            }
            (Some(clusters), Reduced::Partition(labels)) => {
                Partition::from_host(backend, labels.clone(), clusters).map(Self::Partition)
            }
            _ => Ok(Self::Full),
        };
        modes.iter().zip(reduced).map(upload).collect()
    }

    pub fn carry_all(backend: &dyn Backend, parts: &[Self], to: Place) -> Result<Vec<Self>> {
        let carried = |part: &Self| {
            Ok(match part {
                Self::Full => Self::Full,
                Self::Components(factor) => Self::Components(carry(backend, factor, to)?.into()),
                Self::Partition(own) => Self::Partition(Arc::new(Partition {
                    labels: carry(backend, &own.labels, to)?,
                    counts: own.counts.clone(),
                    scales: carry(backend, &own.scales, to)?,
                })),
            })
        };
        parts.iter().map(carried).collect()
    }

    /// One cluster of all so many elements.
    pub fn single_cluster(backend: &dyn Backend, size: usize) -> Result<Self> {
        Partition::from_host(backend, vec![0; size], 1).map(Self::Partition)
    }

    pub fn download_all(backend: &dyn Backend, parts: Vec<Self>) -> Result<Vec<Reduced>> {
        let download = |part| match part {
            Self::Full => Ok(Reduced::Full),
            Self::Components(factor) => backend.read_matrix(&factor).map(Reduced::Components),
            Self::Partition(partition) => {
                backend.read_labels(&partition.labels).map(Reduced::Partition)
            }
        };
        parts.into_iter().map(download).collect()
    }

    pub fn partition(&self) -> Option<Arc<Partition>> {
        if let Self::Partition(partition) = self { Some(partition.clone()) } else { None }
    }
}

/// The matrices A of the model.
pub fn factors(parts: &[Part]) -> Vec<Factor<'_>> {
    let factors = parts.iter().map(|part| match part {
        Part::Full => Factor::Identity,
        Part::Components(factor) => Factor::Matrix(factor),
        Part::Partition(partition) => partition.factor(),
    });
    factors.collect()
}

/// The same column spaces with orthonormal columns, given that the components have them.
pub fn bases(parts: &[Part]) -> Vec<Factor<'_>> {
    let mut bases = factors(parts);
    for (basis, part) in bases.iter_mut().zip(parts) {
        if let (Factor::Labels { scales, .. }, Part::Partition(partition)) = (basis, part) {
            *scales = Some(&partition.scales);
        }
    }
    bases
}

/// Every mode's matrix under a diagonal core, the first times the weights.
pub fn weighted_matrices(
    backend: &dyn Backend,
    reduced: &[Reduced],
    weights: ArrayViewD<'_, f64>,
) -> Result<Vec<Block<'static>>> {
    let matrix = |(axis, reduced): (usize, &Reduced)| {
        let mut matrix = reduced.matrix(weights.len());
        if axis == 0 {
            matrix *= &weights;
        }
        backend.write_matrix(&matrix)
    };
    reduced.iter().enumerate().map(matrix).collect()
}
