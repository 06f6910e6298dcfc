//! An array of which only some cells are listed.

mod listing;
mod pattern;
mod reindex;

use std::fmt;
use std::sync::Arc;

use listing::BATCH;
pub use listing::{Columns, Listing, batches};
use ndarray::{ArrayD, ArrayView1, ArrayView2};
pub use pattern::{Packing, Pattern, Sorted};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Element, ModeNames, cell_count, check_shape, describe_shape, total_cells};
use crate::{Error, Result, memory};

/// Where an element's entries start is held in 32 bits.
const MAX_ENTRIES: usize = u32::MAX as usize;
/// A pass spends as long on an entry as on about so many cells of a dense array.
const CELLS_PER_ENTRY: usize = 16;

/// What a cell means that is not listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unlisted {
    /// It is 0, as a link that does not exist
    Zero,
    /// It was not observed, as a rating that was never given
    Missing,
}

impl fmt::Display for Unlisted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A sparse array of 2 to 8 modes, whose number of cells may pass 2⁶⁴. Clones share the entries.
///
/// ```
/// use multiway::{FitOptions, Sparse};
/// use ndarray::array;
///
/// let coords = array![[0, 0, 0], [0, 0, 0], [1, 2, 1]];
/// let links = Sparse::new(coords.view(), array![1.0, 2.0, 4.0].view(), &[2, 3, 2])?;
/// assert_eq!((links.entries(), links.repeats()), (2, 1));
/// let model = multiway::fit(&links, &FitOptions::model("cp", [1]))?;
/// assert!((model.summary().loss - 9.0).abs() < 1e-6);
/// # Ok::<(), multiway::Error>(())
/// ```
#[derive(Clone)]
pub struct Sparse {
    /// In C order, without repeats.
    pattern: Arc<Pattern>,
    values: Arc<Vec<f64>>,
    names: Option<Arc<Vec<ModeNames>>>,
    /// None for a table with values, which does not say.
    unlisted: Option<Unlisted>,
    repeats: usize,
}

impl fmt::Debug for Sparse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Sparse({}, {} entries)", describe_shape(self.shape()), self.entries())
    }
}

/// The user's own arrays.
struct Borrowed<'a, I, E>(&'a [ArrayView1<'a, I>], ArrayView1<'a, E>);

impl<I: Element, E: Element> Listing for Borrowed<'_, I, E> {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn indices(&self, mode: usize, first: usize, out: &mut [u32]) {
        out.iter_mut().zip(first..).for_each(|(out, e)| *out = self.0[mode][e].to_f64() as u32);
    }

    fn values(&self, first: usize, out: &mut [f64]) {
        out.iter_mut().zip(first..).for_each(|(out, entry)| *out = self.1[entry].to_f64());
    }
}

/// Refuses `indices`, a column for each mode, that are no places in an array of `shape`.
pub fn check_indices<I: Element>(indices: &[ArrayView1<'_, I>], shape: &[usize]) -> Result<()> {
    if indices.len() != shape.len() {
        return Err(Error::Input(format!(
            "the coordinates have {} columns, but the shape {} has {} modes; give a row for each \
             entry and a column for each mode",
            indices.len(),
            describe_shape(shape),
            shape.len()
        )));
    }
    for (mode, (column, &size)) in indices.iter().zip(shape).enumerate() {
        let is_wrong = |&entry: &usize| {
            let index = column[entry].to_f64();
            !(f64::from(index as u32) == index && index < size as f64)
        };
        let first = |first: usize| (first..column.len().min(first + (1 << 16))).find(is_wrong);
        let pieces = (0..column.len()).into_par_iter().step_by(1 << 16);
        if let Some(entry) = pieces.find_map_first(first) {
            return Err(Error::Input(format!(
                "entry {entry} has the index {} in mode {mode}, whose size is {size}; give whole \
                 numbers from 0 to {}",
                column[entry].to_f64(),
                size - 1
            )));
        }
    }
    Ok(())
}

impl Sparse {
    /// The array of `shape` with these `values` at `coords`, which is entries × modes and counts
    /// from 0. Values at one place are added up, and unlisted cells are zero.
    pub fn new<I: Element, E: Element>(
        coords: ArrayView2<'_, I>,
        values: ArrayView1<'_, E>,
        shape: &[usize],
    ) -> Result<Self> {
        Self::from_columns(&Vec::from_iter(coords.columns()), values, shape)
    }

    /// As [`new`](Self::new), with a list of indices for each mode.
    pub fn from_columns<I: Element, E: Element>(
        indices: &[ArrayView1<'_, I>],
        values: ArrayView1<'_, E>,
        shape: &[usize],
    ) -> Result<Self> {
        check_shape(shape)?;
        check_indices(indices, shape)?;
        if let Some(column) = indices.iter().find(|column| column.len() != values.len()) {
            let (places, values) = (column.len(), values.len());
            return Err(Error::Input(format!(
                "there are {places} coordinates and {values} values; give a value for each"
            )));
        }
        let indices: Vec<_> = indices.iter().map(|column| column.view()).collect();
        Self::of(shape, Borrowed(&indices, values.view()))
    }

    /// The indices of `listing` lie within `shape`.
    pub(crate) fn of(shape: &[usize], listing: impl Listing) -> Result<Self> {
        check_shape(shape)?;
        let (count, longest) = (listing.count(), shape.iter().fold(0, |most, &own| own.max(most)));
        if count > MAX_ENTRIES {
            return Err(Error::Input(format!(
                "a sparse array has at most {MAX_ENTRIES} entries, not {count}; fit a part of it"
            )));
        }
        let what = format!("sorting a sparse array of {}", describe_shape(shape));
        let entry = 8 + 4 * Packing::new(shape, 0).words;
        memory::require_free(&what, 2.0 * (count * entry) as f64 + 12.0 * longest as f64)?;
        let (mut pattern, mut values) = Pattern::in_order(shape, listing);
        pattern.merge_repeats(&mut values);
        Ok(Self {
            repeats: count - values.len(),
            pattern: pattern.into(),
            values: values.into(),
            names: None,
            unlisted: Some(Unlisted::Zero),
        })
    }

    /// The array with names for each mode, which options can use and a model keeps.
    pub fn with_names(self, names: Vec<ModeNames>) -> Result<Self> {
        ModeNames::check(&names, self.shape())?;
        Ok(Self { names: Some(names.into()), ..self })
    }

    /// The array with this meaning for its unlisted cells. With `None` they are missing if at least
    /// half of the cells are listed, and otherwise a fit must be told.
    pub fn with_unlisted(self, unlisted: impl Into<Option<Unlisted>>) -> Self {
        Self { unlisted: unlisted.into(), ..self }
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.pattern.packing.shape
    }

    /// The names of each mode, if it has any.
    pub fn names(&self) -> Option<&[ModeNames]> {
        self.names.as_deref().map(Vec::as_slice)
    }

    /// The number of cells that are listed.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// How many entries were added to an earlier one at the same place.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// What the unlisted cells mean, unless that is open.
    pub fn unlisted(&self) -> Option<Unlisted> {
        self.unlisted.or(self.is_half_listed().then_some(Unlisted::Missing))
    }

    /// Whether they were said to be missing. Zero is also what a format means that says nothing.
    pub(crate) fn is_declared_missing(&self) -> bool {
        self.unlisted == Some(Unlisted::Missing)
    }

    /// The entries' values, in C order.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The entries' indices in one mode.
    pub fn indices(&self, mode: usize) -> Vec<u32> {
        let mut indices = vec![0; self.entries()];
        self.listing().indices(mode, 0, &mut indices);
        indices
    }

    /// Every cell, with NaN for those that are missing.
    pub fn to_ndarray(&self) -> Result<ArrayD<f64>> {
        let what = format!("every cell of a sparse array of {}", describe_shape(self.shape()));
        memory::require_free(&what, 8.0 * total_cells(self.shape()))?;
        let gap = if self.is_complete() { 0.0 } else { f64::NAN };
        let mut cells = vec![gap; self.shape().iter().product()];
        self.visit(|index, value| {
            let place = index.iter().zip(self.shape());
            cells[place.fold(0, |offset, (&index, size)| offset * size + index as usize)] = value;
        });
        Ok(ArrayD::from_shape_vec(self.shape(), cells).expect("the count is the same"))
    }

    /// Where entry number `entry` lies.
    pub(crate) fn index_of(&self, entry: usize) -> Vec<usize> {
        let (listing, mut place): (&dyn Listing, _) = (&self.listing(), Vec::new());
        listing.visit(self.shape().len(), entry..entry + 1, |_, index| {
            place.extend(index.iter().map(|&index| index as usize))
        });
        place
    }

    /// The cells of a dense array that takes as long to pass over.
    pub(crate) fn bulk(&self) -> usize {
        let elements: usize = self.shape().iter().sum();
        cell_count(self.shape()).min(CELLS_PER_ENTRY * (self.entries() + elements))
    }

    /// The bytes of a copy that is sorted by each mode, and of as many again for a mask.
    pub(crate) fn sorted_bytes(&self) -> usize {
        let copy = |(mode, size): (usize, &usize)| {
            self.entries() * (8 + 4 * Packing::new(self.shape(), mode).words) + 12 * size
        };
        let copies: usize = self.shape().iter().enumerate().map(copy).sum();
        if self.is_complete() { copies } else { 2 * copies }
    }

    /// Whether the unlisted cells are zero.
    pub(crate) fn is_complete(&self) -> bool {
        self.unlisted() == Some(Unlisted::Zero)
    }

    pub(crate) fn is_half_listed(&self) -> bool {
        self.unlisted_cells() <= self.entries() as f64
    }

    pub(crate) fn unlisted_cells(&self) -> f64 {
        total_cells(self.shape()) - self.entries() as f64
    }

    pub(crate) fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    pub(crate) fn listing(&self) -> Sorted<'_> {
        Sorted(&self.pattern, &self.values)
    }

    /// Calls `visit` with each entry's indices and value, in C order.
    pub(crate) fn visit(&self, mut visit: impl FnMut(&[u32], f64)) {
        let (listing, values): (&dyn Listing, _) = (&self.listing(), self.values());
        listing.visit(self.shape().len(), 0..values.len(), |e, index| visit(index, values[e]));
    }

    /// What `value` gives for each entry's indices and value.
    pub(crate) fn map(&self, value: impl Fn(&[u32], f64) -> f64 + Sync) -> Vec<f64> {
        const TASK: usize = 16 * BATCH;
        let (listing, mut values): (&dyn Listing, _) = (&self.listing(), self.values.to_vec());
        values.par_chunks_mut(TASK).enumerate().for_each(|(task, values)| {
            let first = task * TASK;
            listing.visit(self.shape().len(), first..first + values.len(), |entry, index| {
                values[entry - first] = value(index, values[entry - first]);
            });
        });
        values
    }

    pub(crate) fn into_values(self) -> Vec<f64> {
        Arc::unwrap_or_clone(self.values)
    }

    /// The same places with other values.
    pub(crate) fn with_values(&self, values: Vec<f64>) -> Self {
        Self { values: values.into(), ..self.clone() }
    }

    /// For each element of `mode`, the sum of `term` over its entries' values.
    pub(crate) fn sums(&self, mode: usize, term: impl Fn(f64) -> f64) -> Vec<f64> {
        let (mut sums, mut elements) = (vec![0.0; self.shape()[mode]], [0; BATCH]);
        for (batch, values) in self.values.chunks(BATCH).enumerate() {
            self.listing().indices(mode, batch * BATCH, &mut elements[..values.len()]);
            elements.iter().zip(values).for_each(|(&i, &value)| sums[i as usize] += term(value));
        }
        sums
    }
}
