//! Entries in any order, read a column at a time.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::MAX_MODES;

/// Entries that are decoded together. Their columns stay in the first-level cache.
pub const BATCH: usize = 512;

/// The places and values of some cells.
pub trait Listing: Sync {
    fn count(&self) -> usize;

    /// Fills `out` with the indices in `mode` of the entries from `first` on.
    fn indices(&self, mode: usize, first: usize, out: &mut [u32]);

    fn values(&self, first: usize, out: &mut [f64]);
}

/// Consecutive ranges of at most `length` that cover `all`.
pub fn batches(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |first| first..all.end.min(first + length))
}

impl dyn Listing + '_ {
    /// Calls `visit` with the number and the indices of some `entries`, which have so many `modes`.
    pub fn visit(&self, modes: usize, entries: Range<usize>, mut visit: impl FnMut(usize, &[u32])) {
        let mut columns = [[0; BATCH]; MAX_MODES];
        for batch in batches(entries, BATCH) {
            for (mode, column) in columns[..modes].iter_mut().enumerate() {
                self.indices(mode, batch.start, &mut column[..batch.len()]);
            }
            for (place, entry) in batch.enumerate() {
                visit(entry, &columns.each_ref().map(|column| column[place])[..modes]);
            }
        }
    }

    /// Whether the entries are in C order.
    pub(super) fn is_sorted(&self, modes: usize) -> bool {
        (1..self.count()).into_par_iter().step_by(16 * BATCH).all(|first| {
            let (mut before, mut sorted) = ([0; MAX_MODES], true);
            self.visit(modes, first - 1..self.count().min(first + 16 * BATCH), |_, index| {
                sorted &= before[..modes] <= *index;
                before.iter_mut().zip(index).for_each(|(before, &own)| *before = own);
            });
            sorted
        })
    }
}

/// A listing that owns a column for each mode.
#[derive(Clone)]
pub struct Columns {
    pub indices: Vec<Vec<u32>>,
    pub values: Vec<f64>,
}

impl Columns {
    pub fn new(modes: usize) -> Self {
        Self { indices: vec![Vec::new(); modes], values: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, index: &[u32], value: f64) {
        self.indices.iter_mut().zip(index).for_each(|(column, &index)| column.push(index));
        self.values.push(value);
    }

    pub fn extend(&mut self, more: &Self) {
        self.indices.iter_mut().zip(&more.indices).for_each(|(column, more)| column.extend(more));
        self.values.extend(&more.values);
    }
}

impl Listing for Columns {
    fn count(&self) -> usize {
        self.values.len()
    }

    fn indices(&self, mode: usize, first: usize, out: &mut [u32]) {
        out.copy_from_slice(&self.indices[mode][first..][..out.len()]);
    }

    fn values(&self, first: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.values[first..][..out.len()]);
    }
}
