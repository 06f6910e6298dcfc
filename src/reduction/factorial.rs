//! Factorial k-means (Vichi and Kiers, 2001) minimises `‖XA − UF‖²`, the scatter within the
//! clusters that the orthonormal components A let through. So they are that scatter's least
//! eigenvectors, where reduced k-means takes the greatest of the scatter between the clusters.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, Axis, s};
use rand::RngExt;

use super::one_mode::OneMode;
use super::state::{Part, Partition, Task, count};
use super::{Mode, kmeans, start};
use crate::backend::Array;
use crate::random::Generator;
use crate::{Result, linalg};

/// The most variables. Each sweep takes all eigenvectors of a matrix of this size.
pub const MAX_VARIABLES: usize = 2048;

/// Single moves are judged exactly while a round of them takes no more operations than this.
const EXACT_WORK: f64 = 1e7;

pub struct Factorial {
    /// The axis of the variables. The other is that of the clustered rows.
    variables: usize,
    /// XᵀX.
    scatter: Array2<f64>,
}

impl Factorial {
    pub fn new(data: &Array<'_>, modes: &[Mode]) -> Result<Self> {
        let variables = usize::from(modes[0].is_partition());
        Ok(Self { variables, scatter: data.backend().read_matrix(&data.gram(variables)?)? })
    }

    /// Random components, and k-means++ in their space.
    pub fn start(&self, task: &Task<'_>, random: &mut Generator) -> Result<Vec<Part>> {
        let (rows, mut parts) = (1 - self.variables, vec![Part::Full; 2]);
        let [rank, clusters] =
            [self.variables, rows].map(|axis| task.modes[axis].rank().unwrap_or(1));
        parts[self.variables] =
            Part::Components(Arc::new(start::random_basis(task, self.variables, rank, random)?));
        let seeded =
            kmeans::seed(&OneMode::new(task, &parts, rows)?, clusters, 1, task.budget, random)?;
        parts[rows] = Part::Partition(seeded);
        Ok(parts)
    }

    /// The scatter within the clusters, and the components.
    fn terms(&self, data: &Array<'_>, parts: &[Part]) -> Result<[Array2<f64>; 2]> {
        let (points, rows) =
            (OneMode::of_data(data, 1 - self.variables), &parts[1 - self.variables]);
        let (Part::Partition(partition), Part::Components(basis)) = (rows, &parts[self.variables])
        else {
            unreachable!("the preset has a partition and components")
        };
        let sums = points.read_rows(&points.reduce(partition.factor())?)?;
        let between = sums.t().dot(&(&sums / &partition.divisors()));
        Ok([&self.scatter - between, data.backend().read_matrix(basis)?])
    }

    pub fn criterion(&self, data: &Array<'_>, parts: &[Part]) -> Result<f64> {
        let [within, basis] = self.terms(data, parts)?;
        Ok((within.dot(&basis) * basis).sum().max(0.0))
    }

    /// Puts one cluster's rows into another, and founds it on a random row. The components follow at
    /// once: clusters of few rows can be tight in them, and Lloyd's step would flood such a cluster.
    pub fn swap(
        &self,
        data: &Array<'_>,
        parts: &mut [Part],
        random: &mut Generator,
    ) -> Result<bool> {
        let (backend, axis) = (data.backend(), 1 - self.variables);
        let Some(partition) = parts[axis].partition() else { return Ok(false) };
        let (clusters, mut labels) =
            (partition.counts.len() as u32, backend.read_labels(&partition.labels)?);
        let dissolved = random.random_range(0..clusters);
        for label in labels.iter_mut().filter(|label| **label == dissolved) {
            *label = (dissolved + random.random_range(1..clusters)) % clusters;
        }
        let counts = count(&labels, clusters as usize);
        let free: Vec<usize> =
            (0..labels.len()).filter(|&i| counts[labels[i] as usize] > 1).collect();
        labels[free[random.random_range(0..free.len())]] = dissolved;
        parts[axis] = Part::Partition(Partition::from_host(backend, labels, counts.len())?);
        self.improve(data, parts)?;
        self.move_elements(data, parts).and(Ok(true))
    }

    /// Moves single rows where that helps once the components have followed, which finds what the
    /// moves of k-means cannot. True if any moved.
    pub fn move_elements(&self, data: &Array<'_>, parts: &mut [Part]) -> Result<bool> {
        let (backend, axis) = (data.backend(), 1 - self.variables);
        let Some(partition) = parts[axis].partition() else { return Ok(false) };
        let (mut counts, size) = (partition.counts.clone(), self.scatter.nrows());
        if (data.shape()[axis] * counts.len()) as f64 * (size as f64).powi(3) > EXACT_WORK {
            return Ok(false);
        }
        let (points, [mut within, basis]) =
            (OneMode::of_data(data, axis), self.terms(data, parts)?);
        let mut sums = points.read_rows(&points.reduce(partition.factor())?)?;
        let least = |within: &Array2<f64>| -> Result<f64> {
            Ok(linalg::eigen(within)?.0.slice(s![size - basis.ncols()..]).sum())
        };
        let rounding = 64.0 * backend.real().epsilon() * self.scatter.diag().sum();
        let (mut labels, mut criterion, mut moved) =
            (backend.read_labels(&partition.labels)?, least(&within)?, false);
        for (row, label) in
            linalg::unfolded(&data.to_ndarray()?, axis).rows().into_iter().zip(&mut labels)
        {
            for to in 0..counts.len() {
                let from = *label as usize;
                if to == from || counts[from] == 1 {
                    continue;
                }
                let change =
                    |k: usize, by: f64| change_in_scatter(row, sums.row(k), counts[k] as f64, by);
                let trial = &within + change(from, -1.0) + change(to, 1.0);
                let lowered = least(&trial)?;
                if lowered < criterion - rounding {
                    sums.row_mut(from).scaled_add(-1.0, &row);
                    sums.row_mut(to).scaled_add(1.0, &row);
                    (counts[from], counts[to]) = (counts[from] - 1, counts[to] + 1);
                    (within, criterion, *label, moved) = (trial, lowered, to as u32, true);
                }
            }
        }
        if moved {
            parts[axis] = Part::Partition(Partition::from_host(backend, labels, counts.len())?);
            self.improve(data, parts)?;
        }
        Ok(moved)
    }

    /// Takes the best components for the clusters, and returns the fall in the criterion.
    pub fn improve(&self, data: &Array<'_>, parts: &mut [Part]) -> Result<f64> {
        let [within, old] = self.terms(data, parts)?;
        let ((values, vectors), first) = (linalg::eigen(&within)?, old.nrows() - old.ncols());
        let basis = data.backend().write_matrix(&vectors.slice(s![.., first..]).to_owned())?;
        parts[self.variables] = Part::Components(Arc::new(basis));
        let rounding = 16.0 * data.backend().real().epsilon() * self.scatter.diag().sum();
        Ok(((within.dot(&old) * old).sum() - values.slice(s![first..]).sum() - rounding).max(0.0))
    }
}

/// What a cluster's scatter gains when `row` joins it (`by` is 1) or leaves it (−1).
fn change_in_scatter(
    row: ArrayView1<'_, f64>,
    sum: ArrayView1<'_, f64>,
    count: f64,
    by: f64,
) -> Array2<f64> {
    let gap = (&row - &sum / count).insert_axis(Axis(0));
    gap.t().dot(&gap) * (by * count / (count + by))
}
