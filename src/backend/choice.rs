//! Which back end and precision a job runs on.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Backend, Cpu, Gpu, Kind, Reference};
use crate::{Error, Result};

/// From this many cells on, `auto` looks for a GPU. Below, a whole fit on the CPU takes about as
/// long as opening a device and compiling its pipelines.
pub const GPU_THRESHOLD_CELLS: usize = 1 << 24;

/// Where the kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// A hardware GPU for large arrays, and otherwise the CPU
    #[default]
    Auto,
    /// SIMD kernels on all cores
    Cpu,
    /// WGSL kernels, on a software adapter too
    Gpu,
    /// Plain f64 loops, for checking
    Reference,
}

/// The number format of the sweeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// f64, or f32 where that is faster, with the winner finished in f64
    #[default]
    Auto,
    /// Double precision
    F64,
    /// Single precision
    F32,
    /// The data rounded to half precision, with sums in f32
    F16,
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl From<Kind> for Precision {
    fn from(real: Kind) -> Self {
        if real == Kind::F64 { Self::F64 } else { Self::F32 }
    }
}

/// Opens a back end. `Device::Auto` is the CPU.
pub fn open(device: Device, real: Kind) -> Result<Box<dyn Backend>> {
    Ok(match (device, real) {
        (Device::Gpu, _) => Box::new(Gpu::new(real)?),
        (Device::Reference, Kind::F64) => Box::new(Reference),
        (Device::Reference, _) => {
            return Err(Error::Usage(
                "the reference computes in f64 only; leave out --precision".into(),
            ));
        }
        (_, Kind::F64) => Box::new(Cpu::<f64>::new()),
        _ => Box::new(Cpu::<f32>::new()),
    })
}
