//! The checkpoint: a line that names it, a checksum, the fit's fingerprint and its journal.

use std::fs::File;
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
    wanted: PathBuf,
    interval: Duration,
    /// Whether the user chose the file.
    named: bool,
    /// The file in use instead, where the default holds another fit; and the warning about that.
    aside: OnceLock<(PathBuf, Option<String>)>,
    /// Whether the file has been read as this fit's, or written.
    own: AtomicBool,
}

enum Found {
    Nothing,
    Journal(Vec<u8>),
    /// Why it cannot be resumed.
    Other(&'static str),
}

impl Checkpoint {
    /// The `named` file, or else one beside the `output`.
    pub fn new(named: Option<&Path>, output: Option<&Path>, interval: Duration) -> Option<Self> {
        let beside = || output.map(|output| output.with_added_extension("checkpoint"));
        let wanted = named.map(PathBuf::from).or_else(beside)?;
        Some(Self {
            wanted,
            interval,
            named: named.is_some(),
            aside: OnceLock::new(),
            own: false.into(),
        })
    }

    pub fn path(&self) -> &Path {
        self.aside.get().map_or(&self.wanted, |aside| &aside.0)
    }

    pub fn is_own(&self) -> bool {
        self.own.load(Ordering::Relaxed)
    }

    pub fn warning(&self) -> Option<String> {
        self.aside.get()?.1.clone()
    }
}

fn look_for(fit: u64, path: &Path) -> io::Result<Found> {
    let (mut bytes, mut file) = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Nothing),
        file => (Vec::new(), file?),
    };
    if Read::by_ref(&mut file).take(TITLE.len() as u64).read_to_end(&mut bytes)? == 0 {
        return Ok(Found::Nothing);
    } else if bytes != TITLE {
        return Ok(Found::Other("this is not a checkpoint"));
    }
    bytes.clear();
    file.read_to_end(&mut bytes)?;
    let header = bytes.split_first_chunk::<16>().map(|(words, journal)| {
        let [checksum, own] = bytemuck::cast::<_, [[u8; 8]; 2]>(*words).map(u64::from_le_bytes);
        (checksum == XxHash3_64::oneshot_with_seed(own, journal), own == fit)
    });
    Ok(match header {
        Some((true, true)) => Found::Journal(bytes.split_off(16)),
        Some((true, false)) => {
            Found::Other("it holds a fit of other data, with other options or by another release")
        }
        _ => Found::Other("it is damaged"),
    })
}

impl Shelf for Checkpoint {
    /// Whatever else a file holds is never replaced.
    fn read(&self, fit: u64) -> Result<Option<Vec<u8>>> {
        let (wanted, aside) =
            (&self.wanted, self.wanted.with_extension(format!("{fit:016x}.checkpoint")));
        let mut found = look_for(fit, wanted).map_err(Error::reading(wanted))?;
        if !self.named && !matches!(found, Found::Journal(_)) {
            if let Ok(journal @ Found::Journal(_)) = look_for(fit, &aside) {
                (found, _) = (journal, self.aside.set((aside, None)));
            } else if let Found::Other(problem) = found {
                let warning = format!(
                    "{} was not resumed, and is left as it is: {problem}",
                    wanted.display()
                );
                (found, _) = (Found::Nothing, self.aside.set((aside, Some(warning))));
            }
        }
        match found {
            Found::Nothing => Ok(None),
            Found::Journal(journal) => {
                self.own.store(true, Ordering::Relaxed);
                Ok(Some(journal))
            }
            Found::Other(problem) => {
                let problem =
                    format!("{problem}; delete it, or name another file with --checkpoint");
                Err(Error::Format { path: wanted.clone(), problem })
            }
        }
    }

    fn write(&self, fit: u64, journal: &[u8]) -> Result<()> {
        let words = [XxHash3_64::oneshot_with_seed(fit, journal), fit].map(u64::to_le_bytes);
        let parts = [TITLE, words.as_flattened(), journal];
        atomic::write(self.path(), |file| parts.iter().try_for_each(|part| file.write_all(part)))?;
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
