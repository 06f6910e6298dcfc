//! The machine's devices, and the check of their kernels.

use serde::Serialize;

use crate::backend::{
    Adapter, Agreement, Backend, Cpu, GPU_THRESHOLD_CELLS, Gpu, Kind, Trial, verify,
};
use crate::{Device, Error, Precision, Result};

/// An array past one binding is tried only where the reference can keep up with it.
const LARGEST_TRIED_BINDING: usize = 256 << 20;

#[derive(Serialize)]
pub struct Listing {
    pub cpu: String,
    pub adapters: Vec<Adapter>,
    gpu_threshold_cells: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verified: Vec<Verified>,
}

#[derive(Serialize)]
pub struct Verified {
    pub device: Device,
    pub name: String,
    pub precision: Precision,
    passed: bool,
    pub kernels: Vec<Agreement>,
}

impl Listing {
    pub fn new() -> Self {
        let (cpu, adapters) = (Cpu::<f32>::new().name(), Adapter::all());
        Self { cpu, adapters, gpu_threshold_cells: GPU_THRESHOLD_CELLS, verified: Vec::new() }
    }

    /// Checks every device in each of its precisions. `announce` hears which is next.
    pub fn verify(&mut self, announce: &dyn Fn(&str)) -> Result<()> {
        let mut check = |backend: &dyn Backend, more: Option<Trial>| -> Result<()> {
            let (name, precision) = (backend.name(), Precision::from(backend.real()));
            announce(&format!("{name} in {precision}"));
            let kernels = verify(backend, &[Trial::awkward(), Vec::from_iter(more)].concat())?;
            let passed = kernels.iter().all(Agreement::passed);
            self.verified.push(Verified {
                device: backend.device(),
                name,
                precision,
                passed,
                kernels,
            });
            Ok(())
        };
        check(&Cpu::<f32>::new(), None)?;
        check(&Cpu::<f64>::new(), None)?;
        for adapter in &self.adapters {
            let gpu = Gpu::with_adapter(adapter, Kind::F32)?;
            let tried = !adapter.is_software() && adapter.binding_bytes <= LARGEST_TRIED_BINDING;
            check(&gpu, tried.then(|| Trial::past_one_block(&gpu)))?;
            if adapter.has_f64 {
                check(&Gpu::with_adapter(adapter, Kind::F64)?, None)?;
            }
        }
        Ok(())
    }

    /// An error if a device that was checked has failed.
    pub fn verdict(&self) -> Result<()> {
        self.verified.iter().find(|verified| !verified.passed).map_or(Ok(()), |failed| {
            Err(Error::Device(format!(
                "{} does not agree with the reference; do not fit on it, and update its driver",
                failed.name
            )))
        })
    }
}
