//! Simulated data and its truth, as a pair of files.

use std::path::PathBuf;

use super::check_output;
use super::npy::write_npy;
use crate::Result;
use crate::reduction::Simulation;

/// The number format of saved data.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    F64,
    F32,
}

pub struct SimulationFiles {
    pub data: PathBuf,
    pub truth: PathBuf,
}

impl SimulationFiles {
    /// Checks that both can be written.
    pub fn new(data: PathBuf, truth: Option<PathBuf>) -> Result<Self> {
        let truth = truth.unwrap_or_else(|| data.with_extension("truth.npz"));
        check_output(&data, &[]).and(check_output(&truth, &[&data]))?;
        Ok(Self { data, truth })
    }

    pub fn write(&self, Simulation { data, truth }: &Simulation, format: Format) -> Result<()> {
        match format {
            Format::F64 => write_npy(&self.data, data.view())?,
            Format::F32 => write_npy(&self.data, data.mapv(|cell| cell as f32).view())?,
        }
        truth.save(&self.truth)
    }
}
