//! Losses on real data, against the best that other programs found.

use multiway::{Core, Device, FitOptions, NpyFile};
use ndarray::{Array1, ArrayD, Axis};
use serde_json::Value;

use crate::suite::{Need, Suite, needs_of, shared};
use crate::support::{assert_near, model, on};

pub fn register(suite: &mut Suite) {
    let entries = entries();
    suite.add("peers::are_listed", &[Need::Shared], || assert!(self::entries().len() >= 15));
    for device in [Device::Cpu, Device::Gpu] {
        let needs = [needs_of(device), vec![Need::Shared]].concat();
        suite.add(&format!("peers::r::constrained_cp::{device}"), &needs, move || {
            constrained_cp(device)
        });
        suite.add(&format!("peers::r::subspace_kmeans::{device}"), &needs, move || {
            subspace_kmeans(device)
        });
    }
    for entry in entries {
        let text = |key: &str| entry[key].as_str().unwrap();
        let name = format!("peers::{}::{}::{}", text("data"), text("modes"), text("core"));
        let clustered = text("modes").contains("partition");
        for device in [Device::Cpu, Device::Gpu] {
            // A software adapter takes minutes over ten starts of the slowest case.
            let slow = device == Device::Gpu && text("data").contains("sugar");
            let many = if device == Device::Gpu { 10 } else { 30 };
            let starts = if slow { Some(1) } else { clustered.then_some(many) };
            let entry = entry.clone();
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

/// The entries for arrays.
fn entries() -> Vec<Value> {
    let Ok(json) = std::fs::read(shared("reference/python-peers.json")) else { return Vec::new() };
    let mut entries: Vec<Value> = serde_json::from_slice(&json).unwrap();
    entries.retain(|entry| entry["modes"].is_string());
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
    let allowed = if starts > Some(1) { 1.002 } else { 1.0002 };
    assert!(ratio <= allowed, "seed {seed} reached {ratio} of the loss of {}", entry["peer"]);
    // No method finds much less than the peers' best: such a loss would be miscounted.
    assert!(ratio > 0.97, "{ratio}");
}

fn r_values(id: &str) -> Value {
    let entries: Vec<Value> =
        serde_json::from_slice(&std::fs::read(shared("reference/r-peers.json")).unwrap()).unwrap();
    entries.into_iter().find(|entry| entry["id"] == id).unwrap()["values"].take()
}

/// The last `columns` fields of each line of a table, in `shape`.
fn numbers(file: &str, columns: usize, shape: &[usize]) -> ArrayD<f64> {
    let text = std::fs::read_to_string(shared("data").join(file)).unwrap();
    let cells = text.lines().skip(1).flat_map(|line| line.rsplit(',').take(columns));
    cells
        .map(|cell| cell.parse().unwrap())
        .collect::<Array1<f64>>()
        .into_shape_with_order(shape)
        .unwrap()
}

fn constrained_cp(device: Device) {
    let amino = NpyFile::open(shared("data/amino-acids/amino.npy")).unwrap();
    let peaked = "components:3+nonnegative+unimodal";
    let mut options =
        on(device, model(&format!("components:3+nonnegative,{peaked},{peaked}"), Core::Diagonal));
    options.starts = (device == Device::Gpu).then_some(1);
    let loss = multiway::fit(amino.array().unwrap(), &options).unwrap().summary().loss;
    let [free, unimodal] = ["cp-nonnegative-amino", "cp-unimodal-amino"]
        .map(|id| r_values(id)["sse"].as_f64().unwrap());
    assert!(free < loss && loss <= unimodal * 1.000001, "{loss}");

    let ratings = numbers("r-tv/tv-long.csv", 1, &[30, 15, 16]).reversed_axes();
    for peer in r_values("cp-tv")["fits"].as_array().unwrap() {
        let Some(mode) = peer["orthogonal_mode"].as_u64() else { continue };
        let mut modes = ["components:3"; 3];
        modes[mode as usize - 1] = "components:3+orthogonal";
        let mut options = on(device, model(&modes.join(","), Core::Diagonal));
        (options.center, options.scale, options.starts) =
            (vec![0, 1], vec![2], (device == Device::Gpu).then_some(1));
        let explained = multiway::fit(&ratings, &options).unwrap().summary().explained;
        assert_near(100.0 * explained, peer["fit_percent"].as_f64().unwrap(), 1e-6);
    }
}

fn subspace_kmeans(device: Device) {
    let table = numbers("r-macro/macro.csv", 6, &[20, 6]);
    let standard = &table / table.std_axis(Axis(0), 1.0);
    for name in ["reduced-kmeans", "factorial-kmeans"] {
        let mut options = FitOptions::model(name, [3, 2]);
        options.device = device;
        let peer = r_values(&format!("{name}-macro"))["loss"].as_f64().unwrap();
        for seed in 0..if device == Device::Cpu { 5 } else { 1 } {
            options.seed = seed;
            let objective = multiway::fit(&standard, &options).unwrap().summary().objective;
            assert!(
                objective <= peer * (1.0 + 1e-9) && objective > 0.8 * peer,
                "{name}, seed {seed}: {objective}"
            );
        }
    }
}
