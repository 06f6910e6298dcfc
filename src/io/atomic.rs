//! Replaces a file in one step, so that a failure leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf, is_separator};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// The file that `path` leads to, so that a link keeps pointing at the new content.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

/// On Linux the file has no name until it is whole, so a killed process leaves nothing behind.
fn temporary_beside(target: &Path) -> io::Result<AtomicWriteFile> {
    let irregular = fs::metadata(target).is_ok_and(|metadata| !metadata.is_file());
    if irregular || target.file_name().is_none() || target.to_string_lossy().ends_with(is_separator)
    {
        return Err(io::Error::other("it is not a regular file; name a file instead"));
    }
    AtomicWriteFile::open(target)
}

/// Refuses, before any long work, an output that cannot be written or would replace an input.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
    let target = resolved(path);
    if inputs.iter().any(|input| resolved(input) == target) {
        return Err(Error::Usage(format!(
            "{} would be overwritten; choose another name for the output",
            path.display()
        )));
    }
    temporary_beside(&target).map(drop).map_err(Error::writing(path))
}

/// Has `content` fill a temporary file, which then takes the place of `path`.
pub fn write(
    path: &Path,
    content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let replace = |target: PathBuf| {
        let file = temporary_beside(&target)?;
        let mut writer = BufWriter::new(file.as_file());
        content(&mut writer)?;
        writer.into_inner()?;
        file.commit()
    };
    replace(resolved(path)).map_err(Error::writing(path))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.npz");
        fs::write(&path, "old").unwrap();
        let outcome = write(&path, |file| {
            file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(matches!(outcome, Err(Error::File { .. })));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
