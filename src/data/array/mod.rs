//! An array as a fit takes it: dense, of any type and order and borrowed as it is, or sparse.

mod bytes;
mod elsewhere;
mod sparse;
mod weights;

use std::borrow::Cow;

use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Dimension};

pub(crate) use sparse::DENSE_CELLS;

use super::cells::{Cells, Picked};
use super::{Chunks, Dropped, Element, ModeNames, Real, Sparse, cell_count, same_type};
use crate::Result;

/// An array that a model can be fitted to. Any ndarray view converts into one, and so does a
/// [`Sparse`]. NaN is a missing cell.
///
/// A view that is contiguous in some order of its modes is never copied: a Fortran-ordered
/// array is the same cells with the modes reversed. Inside the crate, an *axis* is a mode's
/// place in that memory order.
pub struct Data<'a> {
    /// Sizes by axis.
    extents: Vec<usize>,
    /// The mode at each axis.
    modes: Vec<usize>,
    cells: Box<dyn Cells + 'a>,
    /// In the cells' order, and the greatest of them.
    weights: Option<(Box<dyn Cells + 'a>, f64)>,
    names: Option<Vec<ModeNames>>,
    /// By mode, the elements of the user's array that this view leaves out.
    dropped: Vec<Vec<usize>>,
    /// Where its first cell lies in the user's array, if it is a chunk of that.
    origin: Vec<usize>,
    /// For cells that are mapped from a file: the same, read from it.
    unmapped: Option<Box<dyn Cells>>,
    chunks: Option<Chunks<'a>>,
    sparse: Option<Sparse>,
}

impl<'a> Data<'a> {
    fn new(extents: Vec<usize>, modes: Vec<usize>, cells: Box<dyn Cells + 'a>) -> Self {
        let (dropped, origin, unmapped, chunks) = (Vec::new(), Vec::new(), None, None);
        Self {
            extents,
            modes,
            cells,
            weights: None,
            names: None,
            dropped,
            origin,
            unmapped,
            chunks,
            sparse: None,
        }
    }

    /// The array with names for each mode, which options can use and the model keeps.
    pub fn with_names(self, names: Vec<ModeNames>) -> Result<Self> {
        ModeNames::check(&names, &self.shape()).and(Ok(Self { names: Some(names), ..self }))
    }

    pub(crate) fn names(&self) -> Option<&[ModeNames]> {
        self.names.as_deref()
    }

    /// A view without some elements. A mode that loses any names the rest, if only by their old
    /// numbers.
    pub(crate) fn without(&self, dropped: &Dropped) -> Result<Data<'_>> {
        let (shape, by_axis) = (self.shape(), self.by_axis(dropped.to_vec()));
        // A sparse array has no cells to pick from.
        let picked = if self.sparse.is_some() { &[] } else { &*by_axis };
        let pick = |cells| Box::new(Picked::new(cells, &self.extents, picked)) as Box<dyn Cells>;
        let names =
            (self.names.is_some() || dropped.iter().any(|list| !list.is_empty())).then(|| {
                let names = ModeNames::or_none(self.names(), shape.len()).into_iter().enumerate();
                names.map(|(mode, names)| names.without(shape[mode], &dropped[mode])).collect()
            });
        Ok(Data {
            extents: self
                .extents
                .iter()
                .zip(&by_axis)
                .map(|(size, list)| size - list.len())
                .collect(),
            modes: self.modes.clone(),
            cells: pick(&*self.cells),
            weights: self.weights.as_ref().map(|(cells, heaviest)| (pick(&**cells), *heaviest)),
            names,
            dropped: dropped.to_vec(),
            origin: self.origin.clone(),
            unmapped: None,
            chunks: self.chunks.as_ref().map(|chunks| chunks.without(dropped)),
            sparse: self.sparse.as_ref().map(|sparse| sparse.without(dropped)).transpose()?,
        })
    }

    /// The greatest weight, if there are weights.
    pub(crate) fn heaviest(&self) -> Option<f64> {
        self.weights.as_ref().map(|weights| weights.1)
    }

    /// Converts the weights from `offset` on, if there are any.
    pub(super) fn read_weights(&self, offset: usize, out: &mut [f64]) {
        self.weights.iter().for_each(|(cells, _)| cells.read(offset, out));
    }

    /// Where the cell at `offset` lies in the user's array.
    pub(super) fn index_of(&self, offset: usize) -> Vec<usize> {
        self.in_users_array(self.own_index(offset))
    }

    /// Where it lies in this one.
    pub(super) fn own_index(&self, mut offset: usize) -> Vec<usize> {
        let mut index = self.extents.clone();
        for place in index.iter_mut().rev() {
            (*place, offset) = (offset % *place, offset / *place);
        }
        self.by_mode(index)
    }

    /// The place in the user's array of the cell at `index`.
    pub(super) fn in_users_array(&self, mut index: Vec<usize>) -> Vec<usize> {
        for (place, dropped) in index.iter_mut().zip(&self.dropped) {
            dropped.iter().for_each(|&gap| *place += usize::from(gap <= *place));
        }
        index.iter_mut().zip(&self.origin).for_each(|(place, first)| *place += first);
        index
    }

    /// Takes the view's modes in the order `modes`, with a copy unless its memory has that order.
    pub(crate) fn in_order<E: Element>(view: ArrayViewD<'a, E>, modes: Vec<usize>) -> Self {
        let view = view.permuted_axes(modes.clone());
        let cells = view.to_slice().map_or_else(|| view.iter().copied().collect(), Cow::Borrowed);
        Self::new(view.shape().to_vec(), modes, Box::new(cells))
    }

    /// The size of each mode.
    pub fn shape(&self) -> Vec<usize> {
        self.by_mode(self.extents.clone())
    }

    /// A copy of the cells as f64.
    pub fn to_ndarray(&self) -> Result<ArrayD<f64>> {
        if let Some(sparse) = &self.sparse {
            return sparse.to_ndarray();
        }
        let mut array = ArrayD::zeros(self.extents.clone());
        self.read(0, array.as_slice_mut().expect("a new array is contiguous"));
        Ok(self.array_by_mode(array))
    }

    pub(crate) fn extents(&self) -> &[usize] {
        &self.extents
    }

    pub(crate) fn cell_count(&self) -> usize {
        cell_count(&self.extents)
    }

    pub(crate) fn cell_bytes(&self) -> usize {
        self.cells.cell_bytes()
    }

    /// The axis of each mode.
    pub(crate) fn axes(&self) -> Vec<usize> {
        self.by_mode((0..self.modes.len()).collect())
    }

    /// Reorders one item per mode into one per axis.
    pub(crate) fn by_axis<T>(&self, items: Vec<T>) -> Vec<T> {
        scatter(items, &self.axes())
    }

    /// Reorders one item per axis into one per mode.
    pub(crate) fn by_mode<T>(&self, items: Vec<T>) -> Vec<T> {
        scatter(items, &self.modes)
    }

    /// An array indexed by mode, indexed by axis instead.
    pub(crate) fn array_by_axis<'v, T>(&self, array: ArrayViewD<'v, T>) -> ArrayViewD<'v, T> {
        array.permuted_axes(self.modes.clone())
    }

    /// An array indexed by axis, indexed by mode instead.
    pub(crate) fn array_by_mode(&self, array: ArrayD<f64>) -> ArrayD<f64> {
        array.permuted_axes(self.axes())
    }

    /// Converts the cells from `offset` on, in memory order.
    pub(crate) fn read(&self, offset: usize, out: &mut [f64]) {
        self.cells.read(offset, out);
    }

    /// Copies the cells from `offset` on, if a file holds them as `T`.
    pub(super) fn read_stored<T: Real>(&self, offset: usize, out: &mut [T]) -> bool {
        self.cells.read_stored(std::any::TypeId::of::<T>(), offset, bytemuck::cast_slice_mut(out))
    }

    /// The cells themselves, if they are stored as `T`.
    pub(crate) fn native<T: Real>(&self) -> Option<&[T]> {
        let (narrow, wide) = self.cells.native();
        narrow.and_then(same_type).or(wide.and_then(same_type))
    }
}

/// Moves item `i` to place `places[i]`.
fn scatter<T>(items: Vec<T>, places: &[usize]) -> Vec<T> {
    let mut placed: Vec<_> = places.iter().zip(items).collect();
    placed.sort_by_key(|(place, _)| **place);
    placed.into_iter().map(|(_, item)| item).collect()
}

impl<'a, E: Element, D: Dimension> From<ArrayView<'a, E, D>> for Data<'a> {
    fn from(view: ArrayView<'a, E, D>) -> Self {
        let mut modes: Vec<usize> = (0..view.ndim()).collect();
        if !view.is_standard_layout() {
            modes.sort_by_key(|&mode| std::cmp::Reverse(view.strides()[mode].unsigned_abs()));
        }
        Self::in_order(view.into_dyn(), modes)
    }
}

impl<'a, E: Element, S: ndarray::Data<Elem = E>, D: Dimension> From<&'a ArrayBase<S, D>>
    for Data<'a>
{
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}
