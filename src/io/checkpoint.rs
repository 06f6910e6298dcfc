//! The checkpoint: a line that names it, a checksum, the fit's fingerprint and its journal.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use twox_hash::XxHash3_64;

use super::atomic;
use crate::search::Shelf;
use crate::{Error, Result};

const TITLE: &[u8] = b"multiway checkpoint\n";

pub struct Checkpoint {
    pub path: PathBuf,
    interval: Duration,
    /// Whether the user chose the file. It is then never given up for another fit.
    named: bool,
    /// Why the file that was there has been passed over.
    passed_over: OnceLock<String>,
    /// Whether the file has been read as this fit's, or written.
    own: AtomicBool,
}

impl Checkpoint {
    /// The `named` file, or else one beside the `output`.
    pub fn new(named: Option<&Path>, output: Option<&Path>, interval: Duration) -> Option<Self> {
        let beside = || output.map(|output| output.with_added_extension("checkpoint"));
        let path = named.map(PathBuf::from).or_else(beside)?;
        Some(Self {
            path,
            interval,
            named: named.is_some(),
            passed_over: OnceLock::new(),
            own: false.into(),
        })
    }

    pub fn is_own(&self) -> bool {
        self.own.load(Ordering::Relaxed)
    }

    pub fn warning(&self) -> Option<String> {
        self.passed_over.get().cloned()
    }

    /// What follows the title, unless the file is absent or empty.
    fn content(&self) -> Result<Option<Vec<u8>>> {
        let (mut bytes, failed) = (Vec::new(), Error::reading(&self.path));
        let mut file = match std::fs::File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(&failed)?,
        };
        Read::by_ref(&mut file)
            .take(TITLE.len() as u64)
            .read_to_end(&mut bytes)
            .map_err(&failed)?;
        if bytes.is_empty() {
            return Ok(None);
        } else if bytes != TITLE {
            let problem = "this is not a checkpoint; name another file with --checkpoint".into();
            return Err(Error::Format { path: self.path.clone(), problem });
        }
        bytes.clear();
        file.read_to_end(&mut bytes).map_err(&failed).and(Ok(Some(bytes)))
    }
}

impl Shelf for Checkpoint {
    fn read(&self, fit: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut bytes) = self.content()? else { return Ok(None) };
        let header = bytes.split_first_chunk::<16>().map(|(words, journal)| {
            let [checksum, own] = bytemuck::cast::<_, [[u8; 8]; 2]>(*words).map(u64::from_le_bytes);
            (checksum == XxHash3_64::oneshot_with_seed(own, journal), own)
        });
        let problem = match header {
            Some((true, own)) if own == fit => {
                self.own.store(true, Ordering::Relaxed);
                return Ok(Some(bytes.split_off(16)));
            }
            Some((true, _)) => {
                "it holds a fit of other data, with other options or by another release"
            }
            _ => "it is damaged",
        };
        if self.named {
            let problem = format!("{problem}; delete it, or name another file with --checkpoint");
            return Err(Error::Format { path: self.path.clone(), problem });
        }
        _ = self.passed_over.set(format!("{} was not resumed: {problem}", self.path.display()));
        Ok(None)
    }

    fn write(&self, fit: u64, journal: &[u8]) -> Result<()> {
        let words = [XxHash3_64::oneshot_with_seed(fit, journal), fit].map(u64::to_le_bytes);
        let parts = [TITLE, words.as_flattened(), journal];
        atomic::write(&self.path, |file| parts.iter().try_for_each(|part| file.write_all(part)))?;
        self.own.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn interval(&self) -> Duration {
        self.interval
    }

    fn is_eager(&self) -> bool {
        self.named || self.is_own()
    }
}
