//! Planted factors and clusters come back.

use multiway::{Core, Device, FitOptions, ModelOptions, PRESETS, Preset};
use ndarray::{Array2, Axis, array, concatenate};

use crate::suite::{Suite, tests};
use crate::support::{MODELS, SHAPE, assert_close, assert_near, model, on, plant, random};

const CONSTRAINED: [(&str, &str, Core); 7] = [
    (
        "nonnegative",
        "components:3+nonnegative,components:3+nonnegative,components:3",
        Core::Diagonal,
    ),
    ("unimodal", "components:3,components:3+unimodal,components:3+orthogonal", Core::Diagonal),
    ("simplex", "components:3+simplex,components:3,components:3", Core::Diagonal),
    ("partial", "partition:3+partial,components:3,full", Core::Free),
    ("shared", "components:2+orthogonal,same:0,components:2", Core::Diagonal),
    ("nonnegative_core", "partition:3,components:2+nonnegative,full", Core::Nonnegative),
    ("binary_core", "partition:3,partition:3,full", Core::Binary),
];

fn recover_preset(preset: &Preset) {
    let ranks = if preset.rank.starts_with("K,") { vec![3, 2] } else { vec![3] };
    let model = ModelOptions::named(preset.name, ranks);
    if preset.factorial {
        return tight_clusters_beside_wide_noise(model);
    }
    // A matrix's random core has a small singular value, which more noise would hide.
    let planted = match preset.name {
        "lsi" | "hits" => plant(&[30, 30], &model, 0.002),
        _ => plant(&[30, 30, 8], &model, 0.05),
    };
    // A preset that centres is compared with the truth of the same, centred data.
    let mut options = FitOptions::from(model);
    if !preset.center.is_empty() {
        let entries = (0..3).map(|mode| planted.truth.spec().entry(mode));
        options = FitOptions::modes(entries, preset.core);
    }
    compare(&multiway::fit(&planted.data, &options).unwrap(), &planted.truth);
}

/// Reduced k-means would follow the noise.
fn tight_clusters_beside_wide_noise(model: ModelOptions) {
    let planted = plant(&[90, 2], &ModelOptions::named("kmeans", [3]), 0.05);
    let data = concatenate![Axis(1), planted.data, random(&[90, 2], 0) * 20.0];
    let fitted = multiway::fit(&data, &model.into()).unwrap();
    assert_eq!(fitted.labels(0), planted.truth.labels(0));
    assert!(fitted.summary().objective <= planted.truth.summary().loss);
}

pub fn register(suite: &mut Suite) {
    for (name, modes, core) in MODELS {
        suite.on_each_device(&format!("planted::{name}"), move |device| {
            recover(&SHAPE, model(modes, core), device, 0.05);
        });
    }
    for preset in &PRESETS {
        suite.add(&format!("planted::preset::{}", preset.name), &[], || recover_preset(preset));
    }
    for (name, modes, core) in CONSTRAINED {
        suite.on_each_device(&format!("planted::{name}"), move |device| {
            recover(&[24, 24, 12], model(modes, core), device, 0.02);
        });
    }
    tests!(suite, device: two_modes, pca_finds_the_principal_axes);
    tests!(suite, plain: eight_modes, large_arrays_in_f32, many_clusters_from_one_start);
}

fn recover(shape: &[usize], model: ModelOptions, device: Device, noise: f64) {
    let planted = plant(shape, &model, noise);
    let mut options = on(device, model);
    options.starts = Some(4);
    compare(&multiway::fit(&planted.data, &options).unwrap(), &planted.truth);
}

pub fn compare(fitted: &multiway::Model, truth: &multiway::Model) {
    assert!(fitted.summary().converged);
    assert!(fitted.summary().loss <= truth.summary().loss * (1.0 + 1e-6));
    for mode in 0..truth.shape().len() {
        if let Some((found, planted)) = fitted.labels(mode).zip(truth.labels(mode)) {
            let pairs: std::collections::HashSet<_> = found.iter().zip(planted).collect();
            let kinds: std::collections::HashSet<_> = planted.iter().collect();
            assert_eq!(pairs.len(), kinds.len(), "mode {mode}");
        }
        if let Some((found, planted)) = fitted.factor(mode).zip(truth.factor(mode)) {
            // A diagonal core fixes each component, and a free one only their span.
            let (own, unit) = (truth.spec().constraints[mode], |a: &Array2<f64>| {
                a / a.pow2().sum_axis(Axis(0)).sqrt()
            });
            let congruence = unit(found).t().dot(&unit(planted)).pow2();
            let matched =
                match truth.spec().core == Core::Diagonal || own.overlap || own.nonnegative {
                    true => congruence.fold_axis(Axis(0), 0.0, |a: &f64, &b| a.max(b)),
                    false => congruence.sum_axis(Axis(0)),
                };
            assert!(matched.iter().all(|&square| square > 0.99), "mode {mode}: {matched}");
        }
    }
}

fn two_modes(device: Device) {
    recover(&[40, 30], ModelOptions::named("partition", [4, 3]), device, 0.1);
    recover(&[60, 9], model("partition:5,components:2", Core::Free), device, 0.02);
}

fn eight_modes() {
    let shape = [4, 3, 3, 4, 3, 2, 3, 5];
    recover(&shape, ModelOptions::named("cp", [2]), Device::Cpu, 0.05);
    recover(&shape, ModelOptions::named("tucker", [2]), Device::Cpu, 0.05);
}

fn large_arrays_in_f32() {
    for (name, rank) in [("cp", 5), ("tucker", 5), ("kmeans", 7), ("partition", 4)] {
        let planted = plant(&[150, 140, 130], &ModelOptions::named(name, [rank]), 0.3);
        let narrow = planted.data.mapv(|cell| cell as f32);
        let fitted = multiway::fit(&narrow, &FitOptions::model(name, [rank])).unwrap();
        compare(&fitted, &planted.truth);
    }
}

/// Lloyd's algorithm alone nearly always leaves two of so many clusters merged.
fn many_clusters_from_one_start() {
    let planted = plant(&[2000, 12], &ModelOptions::named("kmeans", [40]), 0.15);
    let mut options = FitOptions::model("kmeans", [40]);
    options.starts = Some(1);
    compare(&multiway::fit(&planted.data, &options).unwrap(), &planted.truth);
}

fn pca_finds_the_principal_axes(device: Device) {
    // Scores of ±3 and ±1 on two orthogonal axes, around (10, 20).
    let scores = array![[3., 1.], [3., -1.], [-3., 1.], [-3., -1.]];
    let axes: Array2<f64> = array![[0.6, 0.8], [0.8, -0.6]];
    let data = scores.dot(&axes) + array![10., 20.];
    let fitted = multiway::fit(&data, &on(device, ModelOptions::named("pca", [1]))).unwrap();
    assert_near(fitted.summary().explained, 0.9, 1e-9);
    assert_close(fitted.factor(1).unwrap(), &array![[0.6], [0.8]], 1e-6);
}
