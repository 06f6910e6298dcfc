//! A dense array of any element type and memory order, borrowed as it is.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Data, Dimension};
use rayon::prelude::*;

use super::cells::{Cells, Foreign, Picked};
use super::chunks::Elsewhere;
use super::disk::OnDisk;
use super::{Chunks, Disk, Dropped, Element, ModeNames, Real, Ticket, describe_shape, same_type};
use crate::{Error, Result};

/// Weights that a thread checks at a time.
const PIECE: usize = 1 << 12;

/// A dense array that a model can be fitted to. Any ndarray view converts into one. NaN is a
/// missing cell.
///
/// A view that is contiguous in some order of its modes is never copied: a Fortran-ordered
/// array is the same cells with the modes reversed. Inside the crate, an *axis* is a mode's
/// place in that memory order.
pub struct Dense<'a> {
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
}

impl<'a> Dense<'a> {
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
        }
    }

    /// An array of `shape` in C order, whose cells other processes hold.
    pub(crate) fn in_chunks(chunks: Chunks<'a>, cell_bytes: usize) -> Self {
        let (shape, cells) = (chunks.shape().to_vec(), Box::new(Elsewhere(cell_bytes)));
        let modes = (0..shape.len()).collect();
        Self { chunks: Some(chunks), ..Self::new(shape, modes, cells) }
    }

    /// Chunks that have weights beside them, none above `heaviest`.
    pub(crate) fn with_weights_in_chunks(self, heaviest: f64) -> Self {
        Self { weights: Some((Box::new(Elsewhere(8)), heaviest)), ..self }
    }

    pub(crate) fn chunks(&self) -> Option<&Chunks<'a>> {
        self.chunks.as_ref()
    }

    /// This array as the chunk at `origin` of a larger one, whose places its errors then give.
    pub(crate) fn at(self, origin: &[usize]) -> Self {
        Self { origin: origin.to_vec(), ..self }
    }

    /// Whether the cells are mapped from a file.
    pub(crate) fn is_mapped(&self) -> bool {
        self.unmapped.is_some()
    }

    /// An array that is mapped from a file, read from it instead, so that none of it stays in memory.
    pub(crate) fn streamed(mut self) -> Self {
        Self { cells: self.unmapped.take().unwrap_or(self.cells), ..self }
    }

    /// Whether each read goes to a file.
    pub(crate) fn is_streamed(&self) -> bool {
        self.cells.disk().is_some()
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        !self.is_streamed() && self.chunks.is_none()
    }

    fn cells_and_weights(&self) -> impl Iterator<Item = &dyn Cells> {
        [&*self.cells].into_iter().chain(self.weights.as_ref().map(|(cells, _)| &**cells))
    }

    /// Has the files fetch runs of cells that will soon be read.
    pub(super) fn read_ahead(&self, runs: impl Iterator<Item = Range<usize>>) -> Vec<Ticket> {
        let runs: Vec<_> = runs.take_while(|_| self.is_streamed()).collect();
        let files = self.cells_and_weights().filter(|_| !runs.is_empty());
        files.filter_map(|cells| cells.read_ahead(&runs)).collect()
    }

    /// An error if what was read from the files so far cannot be trusted.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.cells_and_weights().filter_map(Cells::disk).try_for_each(Disk::check)
    }

    /// The array with a weight for each cell's squared residual. A cell whose weight is 0 or NaN is
    /// missing, whatever it holds. The weights are copied only if their memory order is another.
    pub fn with_weights(self, weights: impl Into<Dense<'a>>) -> Result<Self> {
        let weights = if self.is_streamed() { weights.into().streamed() } else { weights.into() };
        if weights.shape() != self.shape() {
            let [theirs, ours] = [&weights, &self].map(|array| describe_shape(&array.shape()));
            return Err(Error::Input(format!(
                "the weights are {theirs}, but the data are {ours}; give a weight for each cell"
            )));
        }
        let heaviest = weights.greatest_weight()?;
        let cells = if weights.modes == self.modes {
            weights
        } else if self.is_streamed() {
            return Err(Error::Input(
                "the weights are stored in another order than the data, and there is no memory to \
                 copy them; save both in C order"
                    .into(),
            ));
        } else {
            let copy = weights.to_ndarray().permuted_axes(self.modes.clone());
            let cells = Box::new(copy.iter().copied().collect::<Cow<'_, [f64]>>());
            Self::new(self.extents.clone(), self.modes.clone(), cells)
        };
        Ok(self.with_checked_weights(cells, heaviest))
    }

    /// `weights` are in the cells' order, and none is above `heaviest`.
    pub(crate) fn with_checked_weights(self, weights: Self, heaviest: f64) -> Self {
        Self { weights: Some((weights.cells, heaviest)), ..self }
    }

    /// Checks these cells as weights.
    pub(crate) fn greatest_weight(&self) -> Result<f64> {
        let cells = self.cell_count();
        let of_piece = |first: usize| {
            let piece = &mut [0.0; PIECE][..PIECE.min(cells - first)];
            self.read(first, piece);
            let wrong = piece.iter().position(|&weight| weight < 0.0 || weight.is_infinite());
            let Some(place) = wrong else { return Ok(piece.iter().copied().fold(0.0, f64::max)) };
            Err(Error::Input(format!(
                "the weight of cell {:?} is {}; weights must be finite and at least 0",
                self.index_of(first + place),
                piece[place]
            )))
        };
        let pieces: Vec<_> = (0..cells).into_par_iter().step_by(PIECE).map(of_piece).collect();
        pieces.into_iter().try_fold(f64::MIN_POSITIVE, |most, piece| Ok(most.max(piece?)))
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
    pub(crate) fn without(&self, dropped: &Dropped) -> Dense<'_> {
        let (shape, by_axis) = (self.shape(), self.by_axis(dropped.to_vec()));
        let pick = |cells| Box::new(Picked::new(cells, &self.extents, &by_axis)) as Box<dyn Cells>;
        let names =
            (self.names.is_some() || dropped.iter().any(|list| !list.is_empty())).then(|| {
                let names = ModeNames::or_none(self.names(), shape.len()).into_iter().enumerate();
                names.map(|(mode, names)| names.without(shape[mode], &dropped[mode])).collect()
            });
        Dense {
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
        }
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
    pub(super) fn index_of(&self, mut offset: usize) -> Vec<usize> {
        let mut index = self.extents.clone();
        for place in index.iter_mut().rev() {
            (*place, offset) = (offset % *place, offset / *place);
        }
        let mut index = self.by_mode(index);
        for (place, dropped) in index.iter_mut().zip(&self.dropped) {
            dropped.iter().for_each(|&gap| *place += usize::from(gap <= *place));
        }
        index.iter_mut().zip(&self.origin).for_each(|(place, first)| *place += first);
        index
    }

    /// Reads `bytes` as cells of NumPy's type `descriptor`, with the `modes` in that order in memory.
    /// `disk` is the file that they are mapped from.
    pub(crate) fn from_bytes(
        (bytes, disk): (&'a [u8], Option<Arc<dyn Disk>>),
        descriptor: &str,
        shape: &[usize],
        modes: Vec<usize>,
    ) -> Result<Self, String> {
        let (order, code) =
            descriptor.split_at(usize::from(descriptor.starts_with(['<', '>', '|', '='])));
        let swapped = order == if cfg!(target_endian = "little") { ">" } else { "<" };
        let (cell_bytes, read): (usize, fn(_, _, _, _) -> _) = match code {
            "f8" => (8, Self::typed::<f64>),
            "f4" => (4, Self::typed::<f32>),
            "f2" => (2, Self::typed::<half::f16>),
            "i8" => (8, Self::typed::<i64>),
            "i4" => (4, Self::typed::<i32>),
            "i2" => (2, Self::typed::<i16>),
            "i1" => (1, Self::typed::<i8>),
            "u8" => (8, Self::typed::<u64>),
            "u4" => (4, Self::typed::<u32>),
            "u2" => (2, Self::typed::<u16>),
            "u1" | "b1" => (1, Self::typed::<u8>),
            _ if code.starts_with('c') => {
                return Err("the cells are complex; save their real part or their modulus".into());
            }
            // Among these is the long double, whose bits differ between machines.
            _ => {
                return Err(format!(
                    "cells of type {descriptor} cannot be fitted; convert them with .astype(float)"
                ));
            }
        };
        let needed = shape.iter().try_fold(cell_bytes, |bytes, &size| bytes.checked_mul(size));
        if needed.is_none_or(|needed| needed > bytes.len()) {
            return Err(format!(
                "the file is cut off: its header promises {} cells of {cell_bytes} bytes, but {} bytes follow; copy or save it again",
                describe_shape(shape),
                bytes.len()
            ));
        }
        Ok(read((bytes, disk), shape, modes, swapped))
    }

    fn typed<E: Element + Pod>(
        (bytes, disk): (&'a [u8], Option<Arc<dyn Disk>>),
        shape: &[usize],
        modes: Vec<usize>,
        swapped: bool,
    ) -> Self {
        let bytes = &bytes[..shape.iter().product::<usize>() * size_of::<E>()];
        let cells: Box<dyn Cells> = match bytemuck::try_cast_slice::<u8, E>(bytes) {
            Ok(cells) if !swapped => Box::new(Cow::Borrowed(cells)),
            _ => Box::new(Foreign::<E> { bytes, swapped, element: PhantomData }),
        };
        let unmapped =
            disk.map(|disk| Box::new(OnDisk::<E> { disk, swapped, element: PhantomData }) as _);
        Self {
            unmapped,
            ..Self::new(modes.iter().map(|&mode| shape[mode]).collect(), modes, cells)
        }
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
    pub fn to_ndarray(&self) -> ArrayD<f64> {
        let mut array = ArrayD::zeros(self.extents.clone());
        self.read(0, array.as_slice_mut().expect("a new array is contiguous"));
        self.array_by_mode(array)
    }

    pub(crate) fn extents(&self) -> &[usize] {
        &self.extents
    }

    pub(crate) fn cell_count(&self) -> usize {
        self.extents.iter().product()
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

impl<'a, E: Element, D: Dimension> From<ArrayView<'a, E, D>> for Dense<'a> {
    fn from(view: ArrayView<'a, E, D>) -> Self {
        let mut modes: Vec<usize> = (0..view.ndim()).collect();
        if !view.is_standard_layout() {
            modes.sort_by_key(|&mode| std::cmp::Reverse(view.strides()[mode].unsigned_abs()));
        }
        Self::in_order(view.into_dyn(), modes)
    }
}

impl<'a, E: Element, S: Data<Elem = E>, D: Dimension> From<&'a ArrayBase<S, D>> for Dense<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}
