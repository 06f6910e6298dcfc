//! Reads any part of a file from any thread, for an array that does not fit in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::data::Disk;
use crate::{Error, Result};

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

    #[cfg(unix)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, out, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match std::os::windows::fs::FileExt::seek_read(&self.file, out, offset)? {
            count if count == out.len() => Ok(()),
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.read_at(offset + count as u64, &mut out[count..]),
        }
    }
}

/// The bytes of a file from `start` on.
pub struct Stream {
    pub file: Arc<OpenFile>,
    pub start: usize,
}

impl Disk for Stream {
    fn read(&self, offset: usize, out: &mut [u8]) {
        if let Err(failure) = self.file.read_at((self.start + offset) as u64, out) {
            _ = self.file.failure.set(failure);
        }
    }

    /// Other systems are left to notice a run of reads by themselves.
    fn read_ahead(&self, _bytes: Range<usize>) {
        #[cfg(target_os = "linux")]
        {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.file.file);
            let (offset, length) = ((self.start + _bytes.start) as _, _bytes.len() as _);
            // SAFETY: the file is open, and the advice changes no content.
            unsafe { libc::posix_fadvise(descriptor, offset, length, libc::POSIX_FADV_WILLNEED) };
        }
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
