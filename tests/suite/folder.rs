//! A folder to run the program in.

use std::process::Command;

use ndarray::ArrayD;
use ndarray_npy::WritableElement;
use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_data() -> Self {
        let folder = Self::new();
        folder.json("simulate --shape 12,10,8 --model cp --rank 2 -o data.npy");
        folder
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn save<E: WritableElement>(&self, name: &str, array: &ArrayD<E>) {
        ndarray_npy::write_npy(self.path(name), array).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_multiway"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn json(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }
}
