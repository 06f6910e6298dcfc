//! A dense array from bytes in one of NumPy's types.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::Data;
use crate::data::cells::{Cells, Foreign};
use crate::data::disk::OnDisk;
use crate::data::{Disk, Element, describe_shape};

impl<'a> Data<'a> {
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
}
