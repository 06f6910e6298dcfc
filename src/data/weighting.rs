//! The weighting of counts that text and link analysis use, none of which fills a zero.

use ndarray::{Array1, ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::{Error, Result};

/// How the elements of a mode get their multipliers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    /// ln(documents / those that have the element).
    Idf,
    /// What gives the element's slice unit length.
    Cosine,
}

/// One mode's multipliers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Multipliers {
    /// The mode.
    pub mode: usize,
    /// Where they come from.
    pub scheme: Scheme,
    /// One for each element.
    pub values: Array1<f64>,
}

/// What each value x becomes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Weighting {
    /// Whether it first becomes ln(1 + x).
    pub log: bool,
    /// What it is then multiplied by, in the order that they were worked out.
    pub multipliers: Vec<Multipliers>,
}

impl Sparse {
    /// For each element of `mode`, the number of documents that it occurs in, and the number of all
    /// documents. They are the elements of the first other mode.
    pub(crate) fn document_counts(&self, mode: usize) -> (Vec<usize>, usize) {
        let (documents, size) = (usize::from(mode == 0), self.shape()[mode]);
        // In C order, an element's entries in one document come before those in the next.
        let (mut counts, mut last) = (vec![0; size], vec![u32::MAX; size]);
        self.visit(|index, value| {
            let (element, document) = (index[mode] as usize, index[documents]);
            if value.abs() > 0.0 && std::mem::replace(&mut last[element], document) != document {
                counts[element] += 1;
            }
        });
        (counts, self.shape()[documents])
    }

    fn multipliers(&self, mode: usize, scheme: Scheme) -> Array1<f64> {
        if scheme == Scheme::Idf {
            let (counts, all) = self.document_counts(mode);
            return counts
                .into_iter()
                .map(|count| (all as f64 / count.max(1) as f64).ln())
                .collect();
        }
        let squares = self.sums(mode, |x| if x.is_nan() { 0.0 } else { x * x }).into_iter();
        squares.map(|square| if square > 0.0 { square.sqrt().recip() } else { 1.0 }).collect()
    }
}

impl Weighting {
    /// Weights the entries by these `schemes`, each with its mode. Also returns what was done.
    pub(crate) fn estimate(
        sparse: &Sparse,
        log: bool,
        schemes: impl IntoIterator<Item = (usize, Scheme)>,
    ) -> Result<(Sparse, Self)> {
        let unknown = |(mode, scheme)| Multipliers { mode, scheme, values: Array1::zeros(0) };
        Self { log, multipliers: schemes.into_iter().map(unknown).collect() }
            .apply(sparse, |_| true)
    }

    /// Weights the entries likewise, with multipliers of their own in the modes that are `new`.
    pub(crate) fn apply(
        &self,
        sparse: &Sparse,
        new: impl Fn(usize) -> bool,
    ) -> Result<(Sparse, Self)> {
        let (mut sparse, mut done) = (sparse.clone(), self.clone());
        if let Some(entry) = sparse.values().iter().position(|x| x.is_infinite()) {
            return Err(Error::InfiniteCell { index: sparse.index_of(entry) });
        }
        if self.log {
            if let Some(entry) = sparse.values().iter().position(|&value| value < 0.0) {
                return Err(Error::Input(format!(
                    "--log is for counts, and cell {:?} is {}; leave it out",
                    sparse.index_of(entry),
                    sparse.values()[entry]
                )));
            }
            sparse = sparse.with_values(sparse.map(|_, value| value.ln_1p()));
        }
        for Multipliers { mode, scheme, values } in &mut done.multipliers {
            if new(*mode) {
                *values = sparse.multipliers(*mode, *scheme);
            }
            sparse = sparse.with_values(sparse.map(|index, x| x * values[index[*mode] as usize]));
        }
        Ok((sparse, done))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns weighted cells to the data's own units. Those that were multiplied by 0 stay 0.
    pub(super) fn undo(&self, cells: &mut ArrayD<f64>) {
        for Multipliers { mode, values, .. } in &self.multipliers {
            let slices = cells.axis_iter_mut(Axis(*mode)).zip(values);
            slices.for_each(|(mut slice, &by)| slice.mapv_inplace(|cell| divided(cell, by)));
        }
        if self.log {
            cells.mapv_inplace(f64::exp_m1);
        }
    }

    /// Likewise for the cell at `index`.
    pub(super) fn undo_at(&self, index: &[u32], cell: f64) -> f64 {
        let multipliers = self.multipliers.iter().map(|own| own.values[index[own.mode] as usize]);
        let cell = multipliers.fold(cell, divided);
        if self.log { cell.exp_m1() } else { cell }
    }
}

fn divided(cell: f64, by: f64) -> f64 {
    if by > 0.0 { cell / by } else { 0.0 }
}
