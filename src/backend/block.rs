//! A contiguous array in C order, on the host or on a GPU.

use std::any::TypeId;
use std::borrow::Cow;
use std::sync::Arc;

use half::f16;
use ndarray::{Array2, ArrayD, ArrayRef, Dimension};

use super::gpu::Buffer;
use crate::data::{Element, Real, describe_shape, same_type};
use crate::{Error, Result};

/// What a block's cells are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// Zeros and ones, a bit each: which cells were observed.
    Mask,
    /// Half precision, in which a GPU can store the data that its kernels read.
    F16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
    /// Labels, indices or counts.
    Index {
        /// Every cell is below this. For labels it is the number of clusters.
        bound: usize,
    },
}

impl Kind {
    /// The bytes of so many cells, in whole words of four.
    pub(super) fn bytes_for(self, cells: usize) -> usize {
        let bytes = if self == Self::Mask { cells.div_ceil(8) } else { cells * self.bytes() };
        bytes.next_multiple_of(4)
    }

    /// Whether only the data that a kernel reads can be stored so.
    pub(super) fn is_packed(self) -> bool {
        matches!(self, Self::Mask | Self::F16)
    }

    /// Bytes per cell, rounded up.
    pub fn bytes(self) -> usize {
        match self {
            Self::Mask => 1,
            Self::F16 => 2,
            Self::F64 => 8,
            _ => 4,
        }
    }

    /// The relative spacing of neighbouring values.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F16 => f16::EPSILON.into(),
            Self::F64 => f64::EPSILON,
            _ => f32::EPSILON.into(),
        }
    }

    pub(super) fn of<T: Real>() -> Self {
        if TypeId::of::<T>() == TypeId::of::<f64>() { Self::F64 } else { Self::F32 }
    }
}

/// A contiguous array in C order with no empty mode, which a kernel takes or returns.
pub struct Block<'a> {
    shape: Vec<usize>,
    kind: Kind,
    storage: Storage<'a>,
}

enum Storage<'a> {
    /// Words of four bytes: f32, indices, pairs of f16, or a mask from the lowest bit up.
    Narrow(Cow<'a, [u32]>),
    Wide(Cow<'a, [f64]>),
    Device(Arc<Buffer>),
}

impl<'a> Block<'a> {
    /// A host block of these cells, in C order. A slice is borrowed.
    pub fn new<T: Real>(shape: &[usize], cells: impl Into<Cow<'a, [T]>>) -> Result<Self> {
        let cells = cells.into();
        if checked_cells(shape)? != cells.len() {
            let (count, shape) = (cells.len(), describe_shape(shape));
            return Err(Error::Input(format!("{count} cells do not fill a block of {shape}")));
        }
        let kind = Kind::of::<T>();
        let storage = match kind {
            Kind::F64 => Storage::Wide(recast(cells)),
            _ => Storage::Narrow(recast(cells)),
        };
        Ok(Self { shape: shape.to_vec(), kind, storage })
    }

    /// A host copy of an array. [`Backend::upload`](super::Backend::upload) refuses an empty one.
    pub fn from_ndarray<D: Dimension>(array: &ArrayRef<f64, D>) -> Self {
        let cells = array.as_slice().map_or_else(|| array.iter().copied().collect(), Vec::from);
        Self {
            shape: array.shape().to_vec(),
            kind: Kind::F64,
            storage: Storage::Wide(cells.into()),
        }
    }

    /// A host list of labels or indices, each below `bound`.
    pub fn from_indices(indices: impl Into<Cow<'a, [u32]>>, bound: usize) -> Result<Self> {
        let indices = indices.into();
        // The maximum is found with vectors, unlike a position.
        if indices.iter().fold(0, |most, &index| index.max(most)) as usize >= bound
            && let Some(place) = indices.iter().position(|&index| index as usize >= bound)
        {
            let index = indices[place];
            return Err(Error::Input(format!(
                "index {index} at place {place} is not below {bound}"
            )));
        }
        let shape = vec![checked_cells(&[indices.len()])?];
        Ok(Self { shape, kind: Kind::Index { bound }, storage: Storage::Narrow(indices) })
    }

    /// A host list of any words, of which there is at least one.
    pub(super) fn from_words(words: Cow<'a, [u32]>) -> Self {
        let kind = Kind::Index { bound: usize::MAX };
        Self { shape: vec![words.len()], kind, storage: Storage::Narrow(words) }
    }

    /// The indices 0, 1, …, `bound` − 1.
    pub(crate) fn each_index(bound: usize) -> Result<Self> {
        Self::from_indices((0..bound as u32).collect::<Vec<_>>(), bound)
    }

    /// A block that borrows `cells`, if they are f32 or f64.
    pub(super) fn borrowing<E: Element>(shape: &[usize], cells: &'a [E]) -> Option<Self> {
        let narrow = same_type::<E, f32>(cells).map(|cells| Self::new(shape, cells));
        narrow.or_else(|| same_type::<E, f64>(cells).map(|cells| Self::new(shape, cells)))?.ok()
    }

    pub(super) fn zeros(kind: Kind, shape: &[usize]) -> Result<Self> {
        let cells = checked_cells(shape)?;
        let storage = match kind {
            Kind::F64 => Storage::Wide(crate::memory::zeros(cells).into()),
            _ => Storage::Narrow(crate::memory::zeros(kind.bytes_for(cells) / 4).into()),
        };
        Ok(Self { shape: shape.to_vec(), kind, storage })
    }

    pub(super) fn on_device(kind: Kind, shape: &[usize], buffer: Buffer) -> Self {
        Self { shape: shape.to_vec(), kind, storage: Storage::Device(buffer.into()) }
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// What the cells are.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// The cells of a host block of type `T`.
    pub fn values<T: Real>(&self) -> Result<&[T]> {
        self.expect(Kind::of::<T>())?;
        Ok(bytemuck::cast_slice(self.bytes()?))
    }

    /// The cells of a host block of indices.
    pub fn indices(&self) -> Result<&[u32]> {
        self.bound()?;
        Ok(bytemuck::cast_slice(self.bytes()?))
    }

    /// The cells of a host block of any kind, as f64.
    pub fn to_ndarray(&self) -> Result<ArrayD<f64>> {
        Ok(ArrayD::from_shape_vec(self.shape(), self.to_vec()?).expect("the count is checked"))
    }

    /// The cells of a host matrix, as f64.
    pub fn to_matrix(&self) -> Result<Array2<f64>> {
        let shape = super::check::matrix(self)?;
        Ok(Array2::from_shape_vec(shape, self.to_vec()?).expect("the count is checked"))
    }

    /// The cells of a host block of any kind, as f64 in C order.
    pub fn to_vec(&self) -> Result<Vec<f64>> {
        Ok(match self.kind {
            Kind::F64 => self.values::<f64>()?.to_vec(),
            Kind::Mask | Kind::F16 => self.borrowed()?.converted(Kind::F32)?.to_vec()?,
            Kind::F32 => self.values::<f32>()?.iter().map(|&cell| cell.into()).collect(),
            Kind::Index { .. } => self.indices()?.iter().map(|&cell| cell.into()).collect(),
        })
    }

    /// As [`to_vec`](Self::to_vec), without a copy of cells that are f64 and owned.
    pub fn into_vec(self) -> Result<Vec<f64>> {
        match self.storage {
            Storage::Wide(cells) => Ok(cells.into_owned()),
            _ => self.to_vec(),
        }
    }

    /// The bound of a block of indices.
    pub(crate) fn bound(&self) -> Result<usize> {
        match self.kind {
            Kind::Index { bound } => Ok(bound),
            _ => Err(Error::Input("a kernel got real numbers where it takes labels".into())),
        }
    }

    pub(super) fn expect(&self, kind: Kind) -> Result<()> {
        if self.kind == kind {
            return Ok(());
        }
        Err(Error::Input(format!(
            "a kernel got a block of {:?} where it takes {kind:?}; upload it to this back end",
            self.kind
        )))
    }

    pub(super) fn values_mut<T: Real>(&mut self) -> Result<&mut [T]> {
        self.expect(Kind::of::<T>())?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()?))
    }

    pub(super) fn indices_mut(&mut self) -> Result<&mut [u32]> {
        self.bound()?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()?))
    }

    pub(super) fn bytes(&self) -> Result<&[u8]> {
        match &self.storage {
            Storage::Narrow(cells) => Ok(bytemuck::cast_slice(cells)),
            Storage::Wide(cells) => Ok(bytemuck::cast_slice(cells)),
            Storage::Device(_) => Err(not_on_host()),
        }
    }

    pub(super) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        match &mut self.storage {
            Storage::Narrow(cells) => Ok(bytemuck::cast_slice_mut(cells.to_mut())),
            Storage::Wide(cells) => Ok(bytemuck::cast_slice_mut(cells.to_mut())),
            Storage::Device(_) => Err(not_on_host()),
        }
    }

    pub(super) fn buffer(&self) -> Option<&Buffer> {
        if let Storage::Device(buffer) = &self.storage { Some(buffer) } else { None }
    }

    /// The same cells in another shape.
    pub(crate) fn reshaped(self, shape: Vec<usize>) -> Self {
        assert_eq!(self.cells(), shape.iter().product::<usize>());
        Self { shape, ..self }
    }

    /// A host block that shares this one's cells.
    pub(crate) fn borrowed(&self) -> Result<Block<'_>> {
        self.bytes().and(Ok(self.view()))
    }

    /// A block that shares this one's cells, wherever they are.
    pub(crate) fn view(&self) -> Block<'_> {
        let storage = match &self.storage {
            Storage::Narrow(cells) => Storage::Narrow(Cow::Borrowed(&**cells)),
            Storage::Wide(cells) => Storage::Wide(Cow::Borrowed(&**cells)),
            Storage::Device(buffer) => Storage::Device(buffer.clone()),
        };
        Block { shape: self.shape.clone(), kind: self.kind, storage }
    }

    /// The vector of a host block of type `T` that owns its cells.
    pub fn into_owned_values<T: Real>(self) -> Option<Vec<T>> {
        match self.storage {
            Storage::Narrow(Cow::Owned(cells)) => bytemuck::try_cast_vec(cells).ok(),
            Storage::Wide(Cow::Owned(cells)) => bytemuck::try_cast_vec(cells).ok(),
            _ => None,
        }
    }

    /// This host block with cells of its own.
    pub(crate) fn into_owned(self) -> Result<Block<'static>> {
        let storage = match self.storage {
            Storage::Narrow(cells) => Storage::Narrow(cells.into_owned().into()),
            Storage::Wide(cells) => Storage::Wide(cells.into_owned().into()),
            Storage::Device(_) => return Err(not_on_host()),
        };
        Ok(Block { shape: self.shape, kind: self.kind, storage })
    }
}

/// The number of cells of a shape that a block can have.
pub(super) fn checked_cells(shape: &[usize]) -> Result<usize> {
    let cells = shape.iter().try_fold(1usize, |cells, &size| cells.checked_mul(size));
    let modes_allowed = (1..=crate::data::MAX_MODES).contains(&shape.len());
    cells
        .filter(|&cells| modes_allowed && cells > 0 && cells <= isize::MAX as usize / 8)
        .ok_or_else(|| {
            Error::Input(format!("a block cannot have the shape [{}]", describe_shape(shape)))
        })
}

fn recast<A: bytemuck::Pod, B: bytemuck::Pod>(cells: Cow<'_, [A]>) -> Cow<'_, [B]> {
    match cells {
        Cow::Borrowed(cells) => Cow::Borrowed(bytemuck::cast_slice(cells)),
        Cow::Owned(cells) => Cow::Owned(bytemuck::cast_vec(cells)),
    }
}

fn not_on_host() -> Error {
    Error::Input("a block on a GPU was used on the host; download it first".into())
}
