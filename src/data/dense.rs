//! A dense array of any element type and memory order, borrowed as it is.

use std::borrow::Cow;
use std::marker::PhantomData;

use bytemuck::Pod;
use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Data, Dimension};

use super::{Element, Real, describe_shape, same_type};

/// A dense array that a model can be fitted to. Any ndarray view converts into one.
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
}

/// Cells in memory order, behind their stored type.
trait Cells: Send + Sync {
    fn read(&self, offset: usize, out: &mut [f64]);

    fn cell_bytes(&self) -> usize;

    /// The cells themselves, as whichever of the two types they are stored in.
    fn native(&self) -> (Option<&[f32]>, Option<&[f64]>) {
        (None, None)
    }
}

impl<E: Element> Cells for Cow<'_, [E]> {
    fn cell_bytes(&self) -> usize {
        size_of::<E>()
    }

    fn read(&self, offset: usize, out: &mut [f64]) {
        let cells = &self[offset..offset + out.len()];
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || out.iter_mut().zip(cells).for_each(|(out, cell)| *out = cell.to_f64()),
        );
    }

    fn native(&self) -> (Option<&[f32]>, Option<&[f64]>) {
        (same_type(self), same_type(self))
    }
}

/// Cells that are misaligned, or in the other byte order.
struct Foreign<'a, E> {
    bytes: &'a [u8],
    swapped: bool,
    element: PhantomData<E>,
}

impl<E: Element + Pod> Cells for Foreign<'_, E> {
    fn cell_bytes(&self) -> usize {
        size_of::<E>()
    }

    fn read(&self, offset: usize, out: &mut [f64]) {
        let cells = self.bytes[offset * size_of::<E>()..].chunks_exact(size_of::<E>());
        for (out, bytes) in out.iter_mut().zip(cells) {
            let mut cell: E = bytemuck::pod_read_unaligned(bytes);
            if self.swapped {
                bytemuck::bytes_of_mut(&mut cell).reverse();
            }
            *out = cell.to_f64();
        }
    }
}

impl<'a> Dense<'a> {
    /// Reads `bytes` as cells of NumPy's type `descriptor`, with the `modes` in that order in memory.
    pub(crate) fn from_bytes(
        bytes: &'a [u8],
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
        Ok(read(bytes, shape, modes, swapped))
    }

    fn typed<E: Element + Pod>(
        bytes: &'a [u8],
        shape: &[usize],
        modes: Vec<usize>,
        swapped: bool,
    ) -> Self {
        let bytes = &bytes[..shape.iter().product::<usize>() * size_of::<E>()];
        let cells: Box<dyn Cells> = match bytemuck::try_cast_slice::<u8, E>(bytes) {
            Ok(cells) if !swapped => Box::new(Cow::Borrowed(cells)),
            _ => Box::new(Foreign::<E> { bytes, swapped, element: PhantomData }),
        };
        Self { extents: modes.iter().map(|&mode| shape[mode]).collect(), modes, cells }
    }

    /// Takes the view's modes in the order `modes`, with a copy unless its memory has that order.
    pub(crate) fn in_order<E: Element>(view: ArrayViewD<'a, E>, modes: Vec<usize>) -> Self {
        let view = view.permuted_axes(modes.clone());
        let cells = view.to_slice().map_or_else(|| view.iter().copied().collect(), Cow::Borrowed);
        Self { extents: view.shape().to_vec(), modes, cells: Box::new(cells) }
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
    pub(crate) fn array_by_axis<'v>(&self, array: ArrayViewD<'v, f64>) -> ArrayViewD<'v, f64> {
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
