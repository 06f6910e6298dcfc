//! Losses on real data, against the best that other programs found.

use multiway::{Core, Device, NpyFile};
use serde_json::Value;

use crate::suite::{Need, Suite, needs_of, shared};
use crate::support::{model, on};

pub fn register(suite: &mut Suite) {
    let entries = entries();
    suite.add("peers::are_listed", &[Need::Shared], || assert!(self::entries().len() >= 13));
    for entry in entries {
        let text = |key: &str| entry[key].as_str().unwrap();
        let name = format!("peers::{}::{}::{}", text("data"), text("modes"), text("core"));
        let clustered = text("modes").contains("partition");
        for device in [Device::Cpu, Device::Gpu] {
            let entry = entry.clone();
            let starts = clustered.then_some(30);
            suite.add(&format!("{name}::{device}"), &needs_of(device), move || {
                reach(&entry, device, starts, 0);
            });
        }
        if clustered {
            suite.add(&format!("{name}::few_starts"), &[], move || {
                (0..5).for_each(|seed| reach(&entry, Device::Cpu, Some(5), seed));
            });
        }
    }
}

/// The entries for complete arrays without constraints.
fn entries() -> Vec<Value> {
    let Ok(json) = std::fs::read(shared("reference/python-peers.json")) else { return Vec::new() };
    let mut entries: Vec<Value> = serde_json::from_slice(&json).unwrap();
    entries.retain(|entry| {
        entry["modes"].as_str().is_some_and(|modes| !modes.contains('+'))
            && !data(entry).array().unwrap().to_ndarray().is_any_nan()
    });
    entries
}

fn data(entry: &Value) -> NpyFile {
    NpyFile::open(shared("data").join(entry["data"].as_str().unwrap())).unwrap()
}

fn reach(entry: &Value, device: Device, starts: Option<usize>, seed: u64) {
    let core: Core = serde_json::from_value(entry["core"].clone()).unwrap();
    let mut options = on(device, model(entry["modes"].as_str().unwrap(), core));
    (options.starts, options.seed) = (starts, seed);
    let fitted = multiway::fit(data(entry).array().unwrap(), &options).unwrap();
    let ratio = fitted.summary().loss / entry["loss"].as_f64().unwrap();
    let allowed = if starts.is_some() { 1.002 } else { 1.0002 };
    assert!(ratio <= allowed, "seed {seed} reached {ratio} of the loss of {}", entry["peer"]);
    // No method finds much less than the peers' best: such a loss would be miscounted.
    assert!(ratio > 0.97, "{ratio}");
}
