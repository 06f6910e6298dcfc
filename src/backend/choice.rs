//! Which back end and precision a job runs on.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Backend, Cpu, Gpu, Kind, Reference};
use crate::{Error, Result};

/// From this many cells on, `auto` looks for a GPU. Below, a whole fit on the CPU takes about as
/// long as opening a device and compiling its pipelines.
pub const GPU_THRESHOLD_CELLS: usize = 1 << 24;
/// Up to this many cells, `auto` computes in f64 throughout.
const SMALL_CELLS: usize = 1 << 21;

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

/// What decides where a job runs.
#[derive(Clone, Copy)]
pub struct Placement {
    pub device: Device,
    pub precision: Precision,
    pub cells: usize,
    /// The cells are f64, and f32 sweeps on the CPU would not repay converting them.
    pub stays_in_f64: bool,
    /// The variation to be fitted is too small a part of the cells' size for f32.
    pub needs_f64: bool,
}

impl Placement {
    /// The back end, and the reason if `auto` chose it.
    pub fn open(self) -> Result<(Box<dyn Backend>, Option<String>)> {
        let reason = match self.device {
            Device::Gpu => return Ok((Box::new(self.gpu()?), None)),
            Device::Cpu | Device::Reference => None,
            Device::Auto if self.cells < GPU_THRESHOLD_CELLS => Some("the array is small".into()),
            // Most GPUs run f64 at a small fraction of their f32 speed.
            Device::Auto if self.real(false) == Kind::F64 => Some("the sweeps are in f64".into()),
            Device::Auto => match self.gpu() {
                Ok(gpu) if !gpu.adapter().is_software() => {
                    return Ok((Box::new(gpu), Some("the array is large".into())));
                }
                _ => Some("no hardware GPU could be opened".into()),
            },
        };
        let wide =
            self.device == Device::Reference || self.stays_in_f64 || self.cells <= SMALL_CELLS;
        Ok((open(self.device, self.real(wide))?, reason))
    }

    fn real(self, prefer_f64: bool) -> Kind {
        match self.precision {
            Precision::Auto if prefer_f64 || self.needs_f64 => Kind::F64,
            Precision::Auto | Precision::F32 | Precision::F16 => Kind::F32,
            Precision::F64 => Kind::F64,
        }
    }

    fn gpu(self) -> Result<Gpu> {
        let gpu = Gpu::new(self.real(false));
        if self.precision == Precision::Auto { gpu.or_else(|_| Gpu::new(Kind::F32)) } else { gpu }
    }
}
