//! `multiway devices`.

use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;

use super::text::{row, table};
use super::{Output, progress};
use crate::backend::{
    Adapter, Agreement, Backend, Cpu, GPU_THRESHOLD_CELLS, Gpu, Kind, Trial, verify,
};
use crate::{Device, Error, Precision, Result};

/// An array past one binding is tried only where the reference can keep up with it.
const LARGEST_TRIED_BINDING: usize = 256 << 20;

#[derive(Args)]
pub struct Arguments {
    /// Check every kernel of every device against the reference
    #[arg(long)]
    verify: bool,
}

#[derive(Serialize)]
struct Listing {
    cpu: String,
    adapters: Vec<Adapter>,
    gpu_threshold_cells: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    verified: Vec<Verified>,
}

#[derive(Serialize)]
struct Verified {
    device: Device,
    name: String,
    precision: Precision,
    passed: bool,
    kernels: Vec<Agreement>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let adapters = Adapter::all();
    let verified = if arguments.verify { verify_all(&adapters, output.quiet)? } else { Vec::new() };
    let listing = Listing {
        cpu: Cpu::<f32>::new().name(),
        adapters,
        gpu_threshold_cells: GPU_THRESHOLD_CELLS,
        verified,
    };
    output.print(&listing, || describe(&listing))?;
    listing.verified.iter().find(|verified| !verified.passed).map_or(Ok(()), |failed| {
        Err(Error::Device(format!(
            "{} does not agree with the reference; do not fit on it, and update its driver",
            failed.name
        )))
    })
}

fn verify_all(adapters: &[Adapter], quiet: bool) -> Result<Vec<Verified>> {
    let bar = progress::bar(quiet, "checking {wide_msg}");
    let mut verified = Vec::new();
    let mut check = |backend: &dyn Backend, more: Option<Trial>| -> Result<()> {
        let (name, precision) = (backend.name(), Precision::from(backend.real()));
        bar.set_message(format!("{name} in {precision}"));
        let kernels = verify(backend, &[Trial::awkward(), Vec::from_iter(more)].concat())?;
        let passed = kernels.iter().all(Agreement::passed);
        verified.push(Verified { device: backend.device(), name, precision, passed, kernels });
        Ok(())
    };
    check(&Cpu::<f32>::new(), None)?;
    check(&Cpu::<f64>::new(), None)?;
    for adapter in adapters {
        let gpu = Gpu::with_adapter(adapter, Kind::F32)?;
        let tried = !adapter.is_software() && adapter.binding_bytes <= LARGEST_TRIED_BINDING;
        check(&gpu, tried.then(|| Trial::past_one_block(&gpu)))?;
        if adapter.has_f64 {
            check(&Gpu::with_adapter(adapter, Kind::F64)?, None)?;
        }
    }
    bar.finish_and_clear();
    Ok(verified)
}

fn describe(listing: &Listing) -> String {
    let mut rows = vec![row!["cpu", listing.cpu]];
    for Adapter { name, kind, api, driver, has_f64, binding_bytes, .. } in &listing.adapters {
        let (reals, binding) =
            (if *has_f64 { "f32 and f64" } else { "f32" }, HumanBytes(*binding_bytes as u64));
        rows.push(row![
            "gpu",
            format!("{name}: {kind}, {api}, {driver}; {reals}; bindings of {binding}")
        ]);
    }
    rows.push(match listing.adapters.first() {
        None => row!["auto", "takes the CPU: no GPU was found"],
        Some(adapter) if adapter.is_software() => {
            row!["auto", "takes the CPU: a software adapter runs only under --device gpu"]
        }
        Some(adapter) => {
            row!["auto", format!("takes {} from {GPU_THRESHOLD_CELLS} cells on", adapter.name)]
        }
    });
    let mut text = table(&rows, 2);
    for Verified { device, name, precision, kernels, .. } in &listing.verified {
        let mut rows = vec![row!["kernel", "result", "error", "tolerance"]];
        for agreement in kernels {
            let result = if agreement.passed() {
                "ok".into()
            } else {
                format!("FAILED on {}", agreement.worst)
            };
            rows.push(row![
                agreement.kernel,
                result,
                format!("{:.1e}", agreement.error),
                format!("{:.1e}", agreement.tolerance)
            ]);
        }
        text += &format!("\n{device} ({name}) in {precision}\n{}", table(&rows, 2));
    }
    text
}
