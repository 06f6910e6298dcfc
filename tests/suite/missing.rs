//! Missing cells and weights.

use multiway::{
    Data, Device, FitOptions, ImputeOptions, Init, Model, ModelOptions, Precision, UNASSIGNED,
};
use ndarray::{ArrayD, Axis, concatenate, s};

use crate::planted::compare;
use crate::suite::{Suite, tests};
use crate::support::{
    MODELS, SHAPE, assert_close, assert_near, assert_refused, assert_same_model, model, on, plant,
    random, rebuild, sum_of_known, with_missing,
};

pub fn register(suite: &mut Suite) {
    for (name, modes, core) in MODELS {
        suite.on_each_device(&format!("missing::planted::{name}"), move |device| {
            let mut options = multiway::SimulateOptions::new(&SHAPE, model(modes, core));
            (options.noise, options.missing) = (0.05, 0.3);
            let (planted, mut options) =
                (multiway::simulate(&options).unwrap(), on(device, options.model));
            options.starts = Some(if device == Device::Cpu { 4 } else { 2 });
            compare(&multiway::fit(&planted.data, &options).unwrap(), &planted.truth);
        });
    }
    tests!(suite, device: a_long_mode_is_solved_in_bands);
    tests!(suite, plain:
        nine_tenths_may_be_missing, a_weight_of_two_counts_a_slice_twice, cells_of_weight_zero_are_never_read,
        an_unobserved_element_gets_no_score, a_place_missing_everywhere_stays_unknown,
        preprocessing_covers_the_observed_cells, imputing_recovers_the_signal, large_arrays_are_streamed,
        bad_weights_are_refused, one_empty_element_is_placed_nowhere, huge_missing_cells_blur_no_row,
        gaps_change_no_other_prediction, growth_in_the_missing_cells_is_named,
    );
}

fn nine_tenths_may_be_missing() {
    for (name, rank) in [("cp", 5), ("nmf", 4), ("tucker", 3), ("partition", 3)] {
        let planted = plant(&[40, 35, 30], &ModelOptions::named(name, [rank]), 0.1);
        let data = with_missing(&planted.data, 0.9, 1);
        let fitted = multiway::fit(&data, &FitOptions::model(name, [rank])).unwrap();
        let (summary, signal) = (fitted.summary(), planted.truth.reconstruct().unwrap());
        assert!(
            summary.converged && 2 * summary.starts_at_best >= summary.start_losses.len(),
            "{name}: {summary:?}"
        );
        assert_near(summary.loss, sum_of_known(&(rebuild(&fitted) - &data).pow2()), 1e-9);
        assert!((rebuild(&fitted) - &signal).pow2().sum() < 0.01 * signal.pow2().sum(), "{name}");
    }
}

fn a_weight_of_two_counts_a_slice_twice() {
    for (_, modes, core) in MODELS {
        let data = plant(&SHAPE, &model(modes, core), 0.2).data;
        let twice = concatenate![Axis(0), data, data.slice_axis(Axis(0), (..5).into())];
        // In the other memory order, and in a unit that f32 could not hold.
        let mut weights = ArrayD::from_elem(vec![12, 15, 24], 1e-60).reversed_axes();
        weights.slice_mut(s![..5, .., ..]).fill(2e-60);
        let options = FitOptions::from(model(modes, core));
        let weighted =
            multiway::fit(Data::from(&data).with_weights(&weights).unwrap(), &options).unwrap();
        let repeated = multiway::fit(&twice, &options).unwrap();
        assert_near(weighted.summary().loss * 1e60, repeated.summary().loss, 1e-6);
        assert_near(
            weighted.summary().explained_centered,
            repeated.summary().explained_centered,
            1e-6,
        );
    }
}

fn cells_of_weight_zero_are_never_read() {
    let weights = random(&SHAPE, 0).mapv(|draw| if draw < 0.2 { 0.0 } else { draw });
    for (_, modes, core) in MODELS {
        let data = plant(&SHAPE, &model(modes, core), 0.2).data;
        let mut options = FitOptions::from(model(modes, core));
        (options.weights, options.starts, options.center) =
            (Some(weights.clone().into()), Some(2), vec![0]);
        options.max_iter = 20;
        let [first, second] = [0.0, f64::INFINITY].map(|filling| {
            let mut data = data.clone();
            data.zip_mut_with(&weights, |cell, &weight| {
                *cell = if weight == 0.0 { filling } else { *cell }
            });
            multiway::fit(&data, &options).unwrap()
        });
        assert_same_model(&first, &second, 1.0, 0.0);
    }
}

fn saved_and_loaded(model: &Model) -> Model {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model.npz")).unwrap();
    Model::load(folder.path().join("model.npz")).unwrap()
}

fn an_unobserved_element_gets_no_score() {
    for (_, modes, core) in MODELS {
        let mut data = plant(&SHAPE, &model(modes, core), 0.1).data;
        data.index_axis_mut(Axis(1), 4).fill(f64::NAN);
        let mut options = FitOptions::from(model(modes, core));
        (options.center, options.scale) = (vec![0], vec![1]);
        let fitted = saved_and_loaded(&multiway::fit(&data, &options).unwrap());
        assert!(fitted.summary().warnings[0].ends_with("no observed cell, which get no scores: 4"));
        assert!(
            fitted.factor(1).is_none_or(|factor| factor.row(4).iter().all(|cell| cell.is_nan()))
        );
        assert!(fitted.labels(1).is_none_or(|labels| labels[4] == UNASSIGNED));
        assert_eq!(fitted.reconstruct().unwrap().is_nan(), data.is_nan());

        // Whatever new data hold there, the model cannot use.
        let [holed, filled] = [f64::NAN, 1e6].map(|filling| {
            fitted.transform(&data.mapv(|cell| if cell.is_nan() { filling } else { cell })).unwrap()
        });
        assert_eq!(holed, filled);
        let rest = data.select(Axis(1), &(0..15).filter(|&j| j != 4).collect::<Vec<_>>());
        assert_near(
            fitted.summary().loss,
            multiway::fit(&rest, &options).unwrap().summary().loss,
            1e-6,
        );
        options.init = Init::Model(Box::new(fitted.clone()));
        assert_near(
            multiway::fit(&data, &options).unwrap().summary().loss,
            fitted.summary().loss,
            1e-6,
        );
    }
    let nothing = ArrayD::from_elem(vec![3, 3], f64::NAN);
    assert_refused(multiway::fit(&nothing, &FitOptions::model("cp", [1])), "every cell is missing");
}

fn a_place_missing_everywhere_stays_unknown() {
    let planted = plant(&[30, 4, 5], &ModelOptions::named("kmeans", [3]), 0.05);
    let (mut data, labels) = (&planted.data + 1e6, planted.truth.labels(0).unwrap());
    data.slice_mut(s![.., 1, 2]).fill(f64::NAN);
    (0..30).filter(|&i| labels[i] == 0).for_each(|i| data[[i, 3, 3]] = f64::NAN);
    let fitted = multiway::fit(&data, &FitOptions::model("kmeans", [3])).unwrap();
    assert_eq!(fitted.labels(0), Some(labels));
    assert_near(
        fitted.core()[[0, 3, 3]],
        (fitted.core()[[1, 3, 3]] + fitted.core()[[2, 3, 3]]) / 2.0,
        1e-12,
    );
    let filled = fitted.impute(&data, &ImputeOptions::default()).unwrap();
    assert_eq!((filled.filled, filled.unfilled), (10, 30));
    let mut options = ImputeOptions::default();
    options.elements.mode = Some("1".into());
    let by_full_mode = fitted.impute(&data, &options).unwrap();
    assert!(
        by_full_mode.unfilled == 30
            && sum_of_known(&(by_full_mode.data - filled.data).abs()) < 1e-6
    );
}

fn preprocessing_covers_the_observed_cells() {
    let data = with_missing(&(random(&SHAPE, 0) * 5.0 + 100.0), 0.3, 1);
    let mut options = FitOptions::model("cp", [1]);
    (options.center, options.scale) = (vec![0, 1], vec![2]);
    let fitted = multiway::fit(&data, &options).unwrap();
    let steps = fitted.preprocessing();
    let cells = (&data - &steps.offsets[&0] - &steps.offsets[&1]) / &steps.scales[&2];
    for axis in [0, 1] {
        assert!(
            cells.lanes(Axis(axis)).into_iter().all(|fibre| sum_of_known(
                &fibre.to_owned().into_dyn()
            )
            .abs()
                < 1e-6)
        );
    }
    for slice in cells.axis_iter(Axis(2)) {
        assert_near(
            sum_of_known(&slice.pow2()),
            slice.iter().filter(|cell| !cell.is_nan()).count() as f64,
            1e-9,
        );
    }
    assert_close(
        fitted.transform(&data).unwrap().factor().unwrap(),
        fitted.factor(0).unwrap(),
        1e-3,
    );
}

fn imputing_recovers_the_signal() {
    let planted = plant(&[60, 15, 12], &ModelOptions::named("cp", [3]), 0.1);
    let (data, signal) =
        (with_missing(&planted.data, 0.4, 0) + 50.0, planted.truth.reconstruct().unwrap() + 50.0);
    let mut options = FitOptions::model("cp", [4]);
    options.max_iter = 200;
    let fitted = multiway::fit(data.slice_axis(Axis(0), (..40).into()), &options).unwrap();
    let mut options = ImputeOptions::default();
    let filled = fitted.impute(&data, &options).unwrap();
    assert_eq!(sum_of_known(&(&filled.data - &data).abs()), 0.0);
    let (missing, noise) =
        (data.is_nan().mapv(f64::from), planted.truth.summary().loss / data.len() as f64);
    let mean_square = |gaps: ArrayD<f64>| (gaps.pow2() * &missing).sum() / missing.sum();
    assert!(
        filled.filled == missing.sum() as usize && mean_square(&filled.data - signal) < 0.2 * noise
    );

    options.draws = Some(2);
    let draws = fitted.impute(&data, &options).unwrap().data;
    assert_eq!(sum_of_known(&(&draws - &data).abs()), 0.0);
    assert_near(
        mean_square(&draws.index_axis(Axis(0), 0) - &draws.index_axis(Axis(0), 1)),
        2.0 * noise,
        0.15,
    );
}

fn a_long_mode_is_solved_in_bands(device: Device) {
    // 5,000 rows of 120 pairs pass one band.
    let planted = plant(&[5000, 20], &ModelOptions::named("cp", [2]), 0.1);
    let data = with_missing(&planted.data, 0.02, 0);
    let mut options = on(device, ModelOptions::named("cp", [15]));
    (options.starts, options.max_iter, options.init) = (Some(1), 1, Init::Random);
    let fitted = multiway::fit(&data, &options).unwrap();
    // The last mode's update saw every band, so no change of that factor alone helps.
    let gaps =
        (fitted.reconstruct().unwrap() - &data).mapv(|gap| if gap.is_nan() { 0.0 } else { gap });
    let slopes =
        gaps.into_dimensionality::<ndarray::Ix2>().unwrap().t().dot(fitted.factor(0).unwrap());
    assert!(slopes.iter().all(|slope| slope.abs() < 1e-2), "{slopes}");
    let last = data.slice_axis(Axis(0), (4990..).into());
    let (all, few) = (fitted.transform(&data).unwrap(), fitted.transform(last).unwrap());
    assert_close(few.factor().unwrap(), &all.factor().unwrap().slice(s![4990.., ..]), 1e-6);
}

fn large_arrays_are_streamed() {
    let planted = plant(&[150, 140, 130], &ModelOptions::named("cp", [3]), 0.3);
    let data = with_missing(&planted.data, 0.2, 0);
    let mut options = FitOptions::model("cp", [3]);
    options.starts = Some(1);
    let [wide, automatic] = [Precision::F64, Precision::Auto].map(|precision| {
        options.precision = precision;
        multiway::fit(&data, &options).unwrap()
    });
    assert_near(automatic.summary().loss, wide.summary().loss, 1e-6);
    assert_near(
        wide.summary().loss,
        sum_of_known(&(wide.reconstruct().unwrap() - &data).pow2()),
        1e-9,
    );
    assert_same_model(&wide, &planted.truth, 1.0, 0.02);
}

fn bad_weights_are_refused() {
    let (data, mut weights) = (random(&[4, 3], 0), random(&[4, 3], 1));
    assert_refused(Data::from(&data).with_weights(weights.t()), "the weights are 3 × 4");
    weights[[2, 1]] = -1.0;
    assert_refused(Data::from(&data).with_weights(&weights), "the weight of cell [2, 1] is -1");
}

fn one_empty_element_is_placed_nowhere() {
    let (data, empty) = (random(&[8, 5], 0), ArrayD::from_elem(vec![1, 5], f64::NAN));
    let [scored, clustered] =
        ["cp", "kmeans"].map(|name| multiway::fit(&data, &FitOptions::model(name, [2])).unwrap());
    assert_eq!(
        scored.transform(&empty).unwrap().factor().unwrap().is_nan(),
        ndarray::array![[true, true]]
    );
    assert_eq!(clustered.transform(&empty).unwrap().labels(), Some(&[UNASSIGNED][..]));
    assert_eq!(scored.impute(&empty, &ImputeOptions::default()).unwrap().unfilled, 5);
}

fn huge_missing_cells_blur_no_row() {
    let whole = ArrayD::from_shape_fn(vec![60, 40], |index| {
        (1.0 + index[0] as f64) * if index[1] == 0 { 1e9 } else { 1.0 }
    });
    let mut data = whole.clone();
    data.slice_mut(s![..10, 0]).fill(f64::NAN);
    for (data, whole) in
        [(data.t().as_standard_layout().into_owned(), whole.t().to_owned()), (data, whole)]
    {
        let fitted = multiway::fit(&data, &FitOptions::model("cp", [1])).unwrap();
        assert_close(&fitted.reconstruct().unwrap(), &whole, 1e-6);
    }
}

fn gaps_change_no_other_prediction() {
    let planted = plant(&[30, 6], &ModelOptions::named("kmeans", [3]), 0.05);
    let (far, near) = (&planted.data + 1e9, with_missing(&planted.data, 0.2, 0));
    let fitted = multiway::fit(&far, &FitOptions::model("kmeans", [3])).unwrap();
    assert_eq!(fitted.transform(&(&near + 1e9)).unwrap().labels(), planted.truth.labels(0));

    let mut options = FitOptions::model("cp", [1]);
    options.center = vec![0, 1];
    let (fitted, mut new) = (multiway::fit(&near, &options).unwrap(), planted.data.clone());
    let before = fitted.transform_mode(&new, 1).unwrap().factor().unwrap()[[0, 0]];
    new[[0, 5]] = f64::NAN;
    assert_near(fitted.transform_mode(&new, 1).unwrap().factor().unwrap()[[0, 0]], before, 1e-8);
}

/// A matrix of rank 1 comes ever closer to [[0, 1], [1, ?]] as the last cell grows.
fn growth_in_the_missing_cells_is_named() {
    let data = ndarray::array![[0.0, 1.0], [1.0, f64::NAN]];
    let fitted = multiway::fit(&data, &FitOptions::model("cp", [1])).unwrap();
    assert!(fitted.summary().warnings[0].contains("grows in the missing cells"));
    let mut options =
        multiway::SimulateOptions::new(&[25, 25, 15], ModelOptions::named("nmf", [3]));
    (options.missing, options.seed) = (0.9, 7);
    let fitted =
        multiway::fit(&multiway::simulate(&options).unwrap().data, &options.model.into()).unwrap();
    assert_eq!(fitted.summary().warnings, [""; 0], "one start runs away, to a slightly lower loss");

    let held = model("components:1+ridge=0.001,components:1", multiway::Core::Diagonal);
    assert!(multiway::fit(&data, &held.into()).unwrap().summary().warnings.is_empty());
}
