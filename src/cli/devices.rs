//! `multiway devices`.

use clap::Args;
use indicatif::HumanBytes;

use super::{Output, progress};
use crate::Result;
use crate::backend::{Adapter, GPU_THRESHOLD_CELLS};
use crate::devices::{Listing, Verified};
use crate::report::text::{row, table};

#[derive(Args)]
pub struct Arguments {
    /// Check every kernel of every device against the reference
    #[arg(long)]
    verify: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let mut listing = Listing::new();
    if arguments.verify {
        let bar = progress::bar(output.quiet, "checking {wide_msg}");
        listing.verify(&|device| bar.set_message(device.to_string()))?;
        bar.finish_and_clear();
    }
    output.print(&listing, || describe(&listing)).and(listing.verdict())
}

fn describe(listing: &Listing) -> String {
    let mut rows = vec![row!["cpu", listing.cpu]];
    for (number, adapter) in listing.adapters.iter().enumerate() {
        let Adapter { name, kind, api, driver, has_f64, binding_bytes, .. } = adapter;
        let (reals, binding) =
            (if *has_f64 { "f32 and f64" } else { "f32" }, HumanBytes(*binding_bytes as u64));
        rows.push(row![
            format!("gpu {number}"),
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
