//! A file of data in any format, which its name tells.

use std::path::Path;

use super::NpyFile;
use super::sparse::{Format, not_a_table};
use crate::{Data, Result, Sparse, TableOptions};

pub enum DataFile {
    Dense(NpyFile),
    Sparse(Sparse),
}

impl DataFile {
    pub fn open(path: &Path, options: &TableOptions) -> Result<Self> {
        match Format::of(path) {
            Some(_) => Sparse::read(path, options).map(Self::Sparse),
            None if *options != TableOptions::default() => Err(not_a_table(path)),
            None => NpyFile::open(path).map(Self::Dense),
        }
    }

    pub fn data(&self) -> Result<Data<'_>> {
        match self {
            Self::Dense(file) => file.array(),
            Self::Sparse(sparse) => Ok(sparse.into()),
        }
    }
}
