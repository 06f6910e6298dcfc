//! Reads any part of a file from any thread, for an array that does not fit in memory.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::scouts::Scouts;
use crate::data::{Disk, Ticket};
use crate::{Error, Result, memory};

pub struct OpenFile {
    file: File,
    path: PathBuf,
    /// Its length and its time when it was opened.
    stamp: (u64, Option<SystemTime>),
    failure: OnceLock<io::Error>,
}

fn stamp(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl OpenFile {
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        Ok(Self { stamp: stamp(&file)?, file, path: path.into(), failure: OnceLock::new() })
    }
}

#[cfg(unix)]
pub fn read_at(file: &File, offset: usize, out: &mut [u8]) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, out, offset as u64)
}

#[cfg(windows)]
pub fn read_at(file: &File, offset: usize, out: &mut [u8]) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, out, offset as u64)
}

/// Reads on from an offset without moving the file's own.
struct Cursor<'a>(&'a File, usize);

impl Read for Cursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        read_at(self.0, self.1, out).inspect(|count| self.1 += count)
    }
}

/// The bytes of a file from `start` on.
pub struct Stream {
    file: Arc<OpenFile>,
    start: usize,
    scouts: OnceLock<Option<Scouts>>,
}

impl Stream {
    pub fn new(file: Arc<OpenFile>, start: usize) -> Self {
        Self { file, start, scouts: OnceLock::new() }
    }
}

impl Disk for Stream {
    fn read(&self, offset: usize, out: &mut [u8]) {
        let (offset, scouts) = (self.start + offset, self.scouts.get().and_then(Option::as_ref));
        if !scouts.is_some_and(|scouts| scouts.copy(offset, out))
            && let Err(failure) = Cursor(&self.file.file, offset).read_exact(out)
        {
            _ = self.file.failure.set(failure);
        }
    }

    fn read_ahead(&self, runs: Vec<Range<usize>>) -> Option<Ticket> {
        // A file that the system can cache comes from there after the first pass.
        let uncached = || memory::available().is_some_and(|free| self.file.stamp.0 > free as u64);
        let scouts =
            self.scouts.get_or_init(|| uncached().then(|| Scouts::new(&self.file.file))?.ok());
        Some(scouts.as_ref()?.fetch(
            runs.into_iter().map(|run| self.start + run.start..self.start + run.end).collect(),
        ))
    }

    fn check(&self) -> Result<()> {
        let OpenFile { file, path, stamp: opened, failure } = &*self.file;
        if stamp(file).map_err(Error::reading(path))? != *opened {
            let problem = "it changed while it was being fitted; fit it when it is complete".into();
            return Err(Error::Format { path: path.clone(), problem });
        }
        let again = |failure: &io::Error| io::Error::new(failure.kind(), failure.to_string());
        failure.get().map_or(Ok(()), |failure| Err(Error::reading(path)(again(failure))))
    }
}
