//! Inputs of the kinds that break programs in this field.

use std::sync::atomic::{AtomicUsize, Ordering};

use multiway::{
    Core, Device, FitOptions, Init, Model, ModelOptions, Monitor, Precision, Progress, Summary,
};
use ndarray::{Array2, Array3, ArrayD, Axis, s};

use crate::suite::{Suite, tests};
use crate::support::{MODELS, SHAPE, assert_close, assert_near, model, on, plant, random, rebuild};

pub fn register(suite: &mut Suite) {
    tests!(suite, device:
        cp_rank_may_exceed_a_mode,
        modes_of_one_element,
        more_components_than_the_data_need,
        zeros_give_finite_models,
        a_large_offset_changes_no_cluster,
        nearly_exact_fits_reach_the_f64_loss,
        far_groups_do_not_blur_near_ones,
    );
    tests!(suite, plain:
        impossible_models_are_refused,
        cells_that_are_not_finite_are_named,
        too_few_distinct_rows_are_refused,
        constant_elements_are_not_scaled,
        several_modes_are_scaled_together,
        degeneracy_is_named,
        a_null_component_gets_scores_of_zero,
        swaps_stay_within_the_sweeps_allowed,
        cancelling_keeps_the_best_so_far,
    );
}

fn fit(data: &ArrayD<f64>, device: Device, name: &str, rank: &[usize]) -> Model {
    let mut options = on(device, ModelOptions::named(name, rank.to_vec()));
    (options.starts, options.max_iter) = (Some(2), 60);
    multiway::fit(data, &options).unwrap()
}

#[track_caller]
fn assert_warns(model: &Model, words: &str) {
    let warnings = &model.summary().warnings;
    assert!(warnings.iter().any(|warning| warning.contains(words)), "{warnings:?}");
}

#[track_caller]
fn assert_refused(data: &ArrayD<f64>, options: &FitOptions, words: &str) {
    crate::support::assert_refused(multiway::fit(data, options), words);
}

fn cp_rank_may_exceed_a_mode(device: Device) {
    let data = plant(&[20, 20, 3], &ModelOptions::named("cp", [4]), 0.0).data;
    for init in [Init::Svd, Init::Random] {
        let mut options = on(device, ModelOptions::named("cp", [4]));
        (options.init, options.starts, options.max_iter) = (init, Some(1), 40);
        assert!(multiway::fit(&data, &options).unwrap().summary().explained > 0.95);
    }
}

fn modes_of_one_element(device: Device) {
    let data = random(&[6, 1, 5], 0);
    let matrix = fit(&data.index_axis(Axis(1), 0).to_owned(), device, "tucker", &[2]);
    for (name, rank) in [("cp", &[2][..]), ("tucker", &[2, 1, 2])] {
        assert_near(fit(&data, device, name, rank).summary().loss, matrix.summary().loss, 1e-5);
    }
    assert_near(fit(&random(&[1, 1], 0), device, "partition", &[1]).summary().explained, 1.0, 1e-9);
}

fn more_components_than_the_data_need(device: Device) {
    let ones = ArrayD::ones(vec![2, 3, 4]);
    for name in ["cp", "tucker"] {
        let fitted = fit(&ones, device, name, &[2]);
        assert_close(&rebuild(&fitted), &ones, 1e-9);
        assert_warns(&fitted, "more than the data need");
    }
}

fn zeros_give_finite_models(device: Device) {
    let mut data = ArrayD::zeros(vec![3, 4, 4]);
    for name in ["cp", "tucker", "pca"] {
        let fitted = fit(&data, device, name, &[2]);
        assert!(fitted.core().iter().all(|&weight| weight == 0.0));
        assert_eq!((fitted.summary().loss, fitted.summary().explained), (0.0, 1.0));
        assert_eq!(rebuild(&fitted), data);
    }
    data.slice_mut(s![1, .., 2]).fill(5.0);
    for name in ["cp", "tucker", "kmeans"] {
        assert_close(&rebuild(&fit(&data, device, name, &[2])), &data, 1e-9);
    }
}

fn a_large_offset_changes_no_cluster(device: Device) {
    for name in ["kmeans", "partition"] {
        let planted = plant(&SHAPE, &ModelOptions::named(name, [3]), 0.3);
        let near = fit(&planted.data, device, name, &[3]);
        let far = fit(&(&planted.data + 1e7), device, name, &[3]);
        assert_eq!(far.labels(0), planted.truth.labels(0));
        assert_near(far.summary().loss, near.summary().loss, 1e-6);
        assert_near(far.summary().explained_centered, near.summary().explained_centered, 1e-6);
    }
}

fn nearly_exact_fits_reach_the_f64_loss(device: Device) {
    for (_, modes, core) in &MODELS[..2] {
        let mut options = on(device, model(modes, *core));
        let data = plant(&SHAPE, &options.model, 1e-6).data;
        options.starts = Some(2);
        let auto = multiway::fit(&data, &options).unwrap();
        (options.device, options.precision) = (Device::Cpu, Precision::F64);
        let exact = multiway::fit(&data, &options).unwrap();
        assert_near(auto.summary().loss, exact.summary().loss, 1e-6);
    }
}

fn impossible_models_are_refused() {
    let data = random(&[10, 10, 5], 0);
    let tucker = FitOptions::model("tucker", [4, 3, 6]);
    assert_refused(&data, &tucker, "mode 2 has size 5, too small for 6 components");
    assert_refused(&data, &FitOptions::model("kmeans", [11]), "too small for 11 clusters");
    assert_refused(&data, &FitOptions::model("cp", [0]), "cannot have 0 components");
    assert_refused(&data, &FitOptions::model("cp", [usize::MAX]), "ask for 1 to 2048");
    assert_refused(&data, &model("full,partition:2", Core::Free).into(), "one entry per mode");
    assert_refused(&random(&[5], 0), &FitOptions::model("cp", [1]), "between 2 and 8");
    assert_refused(&random(&[5, 0], 0), &FitOptions::model("cp", [1]), "mode 1 of the 5 × 0");

    let mut options = FitOptions::model("cp", [2]);
    options.init = Init::Model(Box::new(fit(&random(&[4, 4, 4], 0), Device::Cpu, "cp", &[2])));
    assert_refused(&data, &options, "for an array of 4 × 4 × 4");
}

fn cells_that_are_not_finite_are_named() {
    let mut data = random(&[4, 5, 6], 0).reversed_axes();
    data[[5, 1, 2]] = f64::NEG_INFINITY;
    assert_refused(&data, &FitOptions::model("cp", [2]), "cell [5, 1, 2] is infinite");
    data[[5, 1, 1]] = f64::NAN;
    assert_refused(&data, &FitOptions::model("cp", [2]), "cell [5, 1, 2] is infinite");
    data[[5, 1, 2]] = 1e200;
    assert_refused(&data, &FitOptions::model("cp", [2]), "another unit");
}

fn too_few_distinct_rows_are_refused() {
    let data = Array2::from_shape_fn((18, 3), |(i, j)| (i % 9 * (j + 1)) as f64).into_dyn();
    assert_refused(&data, &FitOptions::model("kmeans", [10]), "9 distinct rows cannot fill 10");
    let fitted = fit(&data, Device::Cpu, "kmeans", &[9]);
    assert_eq!((fitted.cluster_sizes(0).unwrap(), fitted.summary().loss), (vec![2; 9], 0.0));
}

fn constant_elements_are_not_scaled() {
    let mut data = random(&[1000, 3], 0);
    data.slice_mut(s![.., 0]).fill(14.62);
    data.slice_mut(s![.., 1]).mapv_inplace(|cell| 1e-12 * (cell - 0.5));
    let mut options = FitOptions::model("pca", [2]);
    options.scale = vec![1];
    let fitted = multiway::fit(&data, &options).unwrap();
    let scales = &fitted.preprocessing().scales[&1];
    assert_eq!(scales[0], 1.0);
    assert_near(scales[1], 1e-12 / 12f64.sqrt(), 0.05);
    assert_warns(&fitted, "no spread to scale (1, the first is 0)");
}

fn several_modes_are_scaled_together() {
    let data = random(&[6, 7], 0);
    let mut options = FitOptions::model("tucker", [6]);
    options.scale = vec![0, 1];
    let squares = rebuild(&multiway::fit(&data, &options).unwrap()).pow2();
    for axis in [Axis(0), Axis(1)] {
        squares.mean_axis(axis).unwrap().for_each(|&mean| assert_near(mean, 1.0, 1e-8));
    }
}

/// a∘a∘b + a∘b∘a + b∘a∘a has rank 3, and models of rank 2 come ever closer to it.
fn degeneracy_is_named() {
    let data = Array3::from_shape_fn((2, 2, 2), |(i, j, k)| f64::from(i + j + k == 1));
    let fitted = multiway::fit(&data, &FitOptions::model("cp", [2])).unwrap();
    assert_warns(&fitted, "components 0 and 1 are degenerate");
}

fn cancelling_keeps_the_best_so_far() {
    struct Impatient(AtomicUsize);
    impl Monitor for Impatient {
        fn progress(&self, _: Progress) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
        fn cancelled(&self) -> bool {
            self.0.load(Ordering::Relaxed) >= 5
        }
    }
    let (data, mut options) = (random(&SHAPE, 0), FitOptions::model("cp", [5]));
    options.starts = Some(1000);
    let fitted = multiway::fit_with(&data, &options, &Impatient(AtomicUsize::new(0))).unwrap();
    let summary = fitted.summary();
    assert!(summary.interrupted && !summary.converged && summary.start_losses.len() < 1000);
    assert!(summary.explained > 0.7);
    assert_near(summary.loss, (&data - rebuild(&fitted)).pow2().sum(), 1e-10);
    assert_warns(&fitted, "interrupted");
}

/// Scores of the form ‖c‖² − 2 y·c cancel here, in f32 for the first gap and in f64 for the second.
fn far_groups_do_not_blur_near_ones(device: Device) {
    let planted = plant(&[120, 6], &ModelOptions::named("kmeans", [3]), 0.05);
    for (rows, gap, clusters) in [(60, 1e5, 6), (1, 1e12, 4)] {
        let [near, far] = [1e2, gap].map(|gap| {
            let mut data = planted.data.clone();
            data.slice_mut(s![..rows, 0]).mapv_inplace(|cell| cell + gap);
            let mut options = on(device, ModelOptions::named("kmeans", [clusters]));
            options.starts = Some(3);
            let model = multiway::fit(&data, &options).unwrap();
            assert_eq!(model.transform(&data).unwrap().labels(), model.labels(0));
            model
        });
        assert_eq!(far.labels(0), near.labels(0));
        assert_near(far.summary().loss, near.summary().loss, 1e-6);
        let Summary { start_losses, loss, starts_at_best, .. } = far.summary();
        let at_best = start_losses.iter().filter(|&&start| start < 1.001 * loss).count();
        assert_eq!(*starts_at_best, at_best);
    }
}

fn a_null_component_gets_scores_of_zero() {
    let data = random(&[30, 8], 0);
    let model = fit(&data, Device::Cpu, "tucker", &[3, 2]);
    let (placed, mut expected) =
        (model.transform(&data).unwrap(), model.factor(0).unwrap().clone());
    expected.column_mut(2).fill(0.0);
    assert_close(placed.factor().unwrap(), &expected, 1e-8);
}

fn swaps_stay_within_the_sweeps_allowed() {
    let data = random(&[200, 5], 0);
    for max_iter in 1..60 {
        let mut options = FitOptions::model("kmeans", [8]);
        (options.starts, options.max_iter) = (Some(1), max_iter);
        assert!(multiway::fit(&data, &options).unwrap().summary().iterations <= max_iter);
    }
}
