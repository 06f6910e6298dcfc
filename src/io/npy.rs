//! NumPy's `.npy` format.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use ndarray::{Array1, ArrayViewD};
use ndarray_npy::npy::header::{Header, ReadHeaderError};
use ndarray_npy::{WritableElement, WriteNpyError, WriteNpyExt};

use super::atomic;
use super::stream::{OpenFile, Stream};
use crate::data::{Data, Disk};
use crate::{Error, Result, UNASSIGNED};

/// A `.npy` file. It is mapped into memory, or read in every pass of a fit that has too little.
pub struct NpyFile {
    path: PathBuf,
    file: Arc<OpenFile>,
    bytes: Mmap,
}

impl NpyFile {
    /// Maps the file. No other program may shorten it while it is open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let map = || {
            let file = File::open(path)?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file; name a .npy file"));
            }
            // SAFETY: the bytes are only read, and every bit pattern is a valid number. That they
            // stay in place is this function's stated condition.
            let bytes = unsafe { Mmap::map(&file) }?;
            Ok(Self { path: path.into(), file: Arc::new(OpenFile::new(file, path)?), bytes })
        };
        map().map_err(Error::reading(path))
    }

    /// The array, in its stored type and order.
    pub fn array(&self) -> Result<Data<'_>> {
        parse(&self.bytes, Some(&self.file))
            .map_err(|problem| Error::Format { path: self.path.clone(), problem })
    }
}

/// The array in the bytes of a `.npy` file, or what is wrong with them.
pub(super) fn parse<'a>(
    mut bytes: &'a [u8],
    file: Option<&Arc<OpenFile>>,
) -> Result<Data<'a>, String> {
    let length = bytes.len();
    let begins_well = bytes.iter().zip(b"\x93NUMPY").all(|(a, b)| a == b);
    let header = Header::from_reader(&mut bytes).map_err(|error| match error {
        ReadHeaderError::Io(_) if begins_well => {
            "the file is cut off within its header; copy or save it again".into()
        }
        ReadHeaderError::Io(_) => "this is not a .npy file; save the array with numpy.save".into(),
        ReadHeaderError::Parse(error) => {
            format!("this is not a .npy file ({error}); save the array with numpy.save")
        }
    })?;
    let descriptor = header.type_descriptor.as_string().map_or("structured", String::as_str);
    let mut modes: Vec<usize> = (0..header.shape.len()).collect();
    if header.layout.is_fortran() {
        modes.reverse();
    }
    let start = length - bytes.len();
    let disk = file.map(|file| Arc::new(Stream::new(file.clone(), start)) as Arc<dyn Disk>);
    Data::from_bytes((bytes, disk), descriptor, &header.shape, modes)
}

/// Writes an array in C order.
pub(super) fn encode<E: WritableElement + Clone>(
    array: ArrayViewD<'_, E>,
    writer: impl io::Write,
) -> io::Result<()> {
    array.as_standard_layout().write_npy(writer).map_err(|error| match error {
        WriteNpyError::Io(error) => error,
        other => io::Error::other(other),
    })
}

/// Writes a `.npy` file atomically.
pub fn write_npy<E: WritableElement + Clone>(
    path: impl AsRef<Path>,
    array: ArrayViewD<'_, E>,
) -> Result<()> {
    atomic::write(path.as_ref(), |file| encode(array, file))
}

/// Labels as NumPy's users know them, with −1 for no cluster.
pub fn signed_labels(labels: &[u32]) -> Array1<i64> {
    labels.iter().map(|&label| if label == UNASSIGNED { -1 } else { label.into() }).collect()
}
