//! What must hold for every model.

use multiway::{Core, Device, FitOptions, Init, Model, ModelOptions, Precision, Reduced};
use ndarray::{ArrayD, Axis, ShapeBuilder, Slice};

use crate::suite::{Need, Suite, name_of};
use crate::support::{
    MODELS, SHAPE, assert_close, assert_near, assert_same_model, model, on, plant, random, rebuild,
};

type Invariant = fn(&ArrayD<f64>, FitOptions);

pub fn register(suite: &mut Suite) {
    macro_rules! named {
        ($($check:ident),*) => { [$((name_of(&$check), $check as Invariant)),*] };
    }
    let invariants = named![
        loss_equals_a_recomputation,
        loss_never_rises,
        unit_changes_only_the_core,
        layout_and_type_change_nothing,
        a_fitted_start_stays,
        transform_returns_the_fitted_elements,
        preprocessing_is_applied_and_undone
    ];
    for (name, modes, core) in MODELS {
        let case = move |check: Invariant, device| {
            let mut options = on(device, model(modes, core));
            options.starts = Some(3);
            check(&plant(&SHAPE, &options.model, 0.2).data, options);
        };
        for (invariant, check) in invariants {
            suite.add(&format!("{invariant}::{name}"), &[], move || case(check, Device::Cpu));
        }
        suite.add(&format!("invariants::back_ends_agree::{name}"), &[Need::Gpu], move || {
            case(back_ends_agree, Device::Gpu);
        });
        suite.add(&format!("invariants::threads_change_no_bit::{name}"), &[], move || {
            threads_change_no_bit(model(modes, core));
        });
    }
}

fn fit(data: &ArrayD<f64>, options: &FitOptions) -> Model {
    multiway::fit(data, options).unwrap()
}

fn loss_equals_a_recomputation(data: &ArrayD<f64>, options: FitOptions) {
    let fitted = fit(data, &options);
    let cells = rebuild(&fitted);
    let loss = (data - &cells).pow2().sum();
    assert_near(fitted.summary().loss, loss, 1e-10);
    assert_near(fitted.summary().explained, 1.0 - loss / data.pow2().sum(), 1e-10);
    assert_close(&fitted.reconstruct().unwrap(), &cells, 1e-12);
}

fn loss_never_rises(_: &ArrayD<f64>, mut options: FitOptions) {
    let noise = random(&SHAPE, 1) - 0.4;
    (options.starts, options.init, options.tol) = (Some(1), Init::Random, 0.0);
    let mut before = f64::INFINITY;
    for sweeps in 1..20 {
        options.max_iter = sweeps;
        let loss = fit(&noise, &options).summary().loss;
        assert!(loss <= before * (1.0 + 1e-12), "sweep {sweeps} went from {before} to {loss}");
        before = loss;
    }
}

fn unit_changes_only_the_core(data: &ArrayD<f64>, mut options: FitOptions) {
    for (precision, tolerance) in [(Precision::F64, 1e-4), (Precision::F32, 2e-3)] {
        options.precision = precision;
        let plain = fit(data, &options);
        for unit in [1e-60, 1e-30, 1e-5, 1e5, 1e30, 1e60] {
            assert_same_model(&fit(&(data * unit), &options), &plain, unit, tolerance);
        }
    }
}

fn layout_and_type_change_nothing(data: &ArrayD<f64>, options: FitOptions) {
    let whole = (data * 100.0).round();
    let plain = fit(&whole, &options);
    let mut fortran = ArrayD::zeros(whole.shape().f());
    fortran.assign(&whole);
    let mut wide = ArrayD::zeros(vec![SHAPE[0], 2 * SHAPE[1], SHAPE[2]]);
    let every_other_backwards = Slice::new(0, None, -2);
    wide.slice_axis_mut(Axis(1), every_other_backwards).assign(&whole);
    for other in [
        multiway::fit(&fortran, &options),
        multiway::fit(wide.slice_axis(Axis(1), every_other_backwards), &options),
        multiway::fit(&whole.mapv(|cell| cell as i16), &options),
        multiway::fit(&whole.mapv(|cell| cell as f32), &options),
    ] {
        assert_same_model(&other.unwrap(), &plain, 1.0, 1e-4);
    }
}

fn a_fitted_start_stays(data: &ArrayD<f64>, mut options: FitOptions) {
    let first = fit(data, &options);
    (options.init, options.starts) = (Init::Model(Box::new(first.clone())), None);
    options.max_iter = 1;
    assert_same_model(&fit(data, &options), &first, 1.0, 1e-4);
}

fn transform_returns_the_fitted_elements(data: &ArrayD<f64>, mut options: FitOptions) {
    (options.center, options.scale, options.tol) = (vec![0], vec![2], 1e-14);
    let fitted = fit(data, &options);
    let chosen = [7, 2];
    for mode in 0..SHAPE.len() {
        match fitted.transform_mode(&data.select(Axis(mode), &chosen), mode).unwrap() {
            Reduced::Partition(labels) => {
                assert_eq!(labels, chosen.map(|element| fitted.labels(mode).unwrap()[element]));
            }
            Reduced::Components(scores) => {
                let all = fitted.factor(mode).map_or(fitted.core().view(), |f| f.view().into_dyn());
                let expected = all.select(Axis(fitted.factor(mode).map_or(mode, |_| 0)), &chosen);
                if fitted.factor(mode).is_some() {
                    assert_close(&scores.into_dyn(), &expected, 1e-4);
                } else {
                    assert_near(scores.pow2().sum(), expected.pow2().sum(), 1e-9);
                }
            }
            Reduced::Full => panic!("mode {mode} gave nothing"),
        }
    }
}

fn preprocessing_is_applied_and_undone(data: &ArrayD<f64>, mut options: FitOptions) {
    let means = data.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
    let squares = (data - &means).pow2().mean_axis(Axis(0)).unwrap().mean_axis(Axis(0)).unwrap();
    let by_hand = fit(&((data - &means) / squares.sqrt()), &options);
    (options.center, options.scale) = (vec![1], vec![2]);
    let fitted = fit(data, &options);
    assert_near(fitted.summary().loss, by_hand.summary().loss, 1e-6);
    let expected = rebuild(&fitted) * squares.sqrt() + means;
    assert_close(&fitted.reconstruct().unwrap(), &expected, 1e-12);
}

fn back_ends_agree(data: &ArrayD<f64>, mut options: FitOptions) {
    let on_gpu = fit(data, &options);
    assert_eq!(on_gpu.summary().device, Device::Gpu);
    assert_same_model(&fit(data, &options), &on_gpu, 1.0, 0.0);
    for device in [Device::Cpu, Device::Reference] {
        options.device = device;
        let fitted = fit(data, &options);
        assert_near(on_gpu.summary().loss, fitted.summary().loss, 1e-6);
        assert_same_model(&on_gpu, &fitted, 1.0, 2e-3);
    }
}

/// On an array whose starts are shared out, and on one whose kernels are.
fn threads_change_no_bit(model: ModelOptions) {
    let diagonal = model.core == Some(Core::Diagonal);
    let mut options = on(Device::Cpu, model);
    (options.starts, options.max_iter) = (Some(3), if diagonal { 12 } else { 6 });
    for shape in [SHAPE, [90, 85, 80]] {
        let data = random(&shape, 2);
        let [one, three] = [1, 3].map(|threads| {
            options.threads = Some(threads);
            fit(&data, &options)
        });
        assert_same_model(&one, &three, 1.0, 0.0);
        assert_eq!(one.summary().start_losses, three.summary().start_losses);
    }
}
