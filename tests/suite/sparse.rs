//! A sparse array gives the fit of its dense form, and is never made dense.

use multiway::{
    Core, Device, FitOptions, Init, Model, ModelOptions, Precision, Sparse, Unlisted, fit, fit_with,
};
use ndarray::{Array1, Array2, ArrayD, Dimension};

use crate::suite::{Suite, tests};
use crate::support::{
    MODELS, SHAPE, assert_close, assert_near, assert_refused, cancel_after, model, on, plant,
    random, rebuild, with_missing,
};

pub fn register(suite: &mut Suite) {
    tests!(suite, device: every_model_has_the_dense_loss, completion_has_the_loss_of_missing_cells);
    tests!(suite, device: more_cells_than_fit_a_word);
    tests!(suite, plain:
        repeats_are_added_and_empty_slices_stay,
        order_threads_and_unit_change_nothing,
        a_compression_expands_to_a_model_of_the_data,
        the_svd_finds_every_copy_of_a_repeated_value,
        an_svd_resumes_to_the_same_bits,
        new_elements_get_the_scores_of_their_dense_form,
        what_would_be_dense_is_refused,
    );
}

/// The cells that pass `listed`.
pub fn sparse_of(data: &ArrayD<f64>, listed: fn(f64) -> bool) -> Sparse {
    let entries = || data.indexed_iter().filter(|(_, cell)| listed(**cell));
    let coords: Vec<usize> = entries().flat_map(|(index, _)| index.slice().to_vec()).collect();
    let coords = Array2::from_shape_vec((entries().count(), data.ndim()), coords).unwrap();
    let values: Array1<f64> = entries().map(|(_, cell)| *cell).collect();
    Sparse::new(coords.view(), values.view(), data.shape()).unwrap()
}

/// The largest third of a planted model's cells.
fn thinned(shape: &[usize], options: &ModelOptions) -> (ArrayD<f64>, Sparse) {
    let data = plant(shape, options, 0.1).data;
    let mut sizes: Vec<f64> = data.iter().map(|cell| cell.abs()).collect();
    sizes.sort_by(f64::total_cmp);
    let data = data.mapv(|cell| if cell.abs() > sizes[2 * sizes.len() / 3] { cell } else { 0.0 });
    let sparse = sparse_of(&data, |cell| cell != 0.0);
    (data, sparse)
}

fn briefly(device: Device, model: ModelOptions) -> FitOptions {
    let mut options = on(device, model);
    (options.starts, options.max_iter) = (Some(1), 6);
    options
}

const CONSTRAINED: [(&str, Core); 5] = [
    ("components:3+nonnegative,components:3+nonnegative,components:3+nonnegative", Core::Diagonal),
    ("components:2,same:0,components:2", Core::Diagonal),
    ("components:3,same:0,full", Core::Free),
    ("partition:3,same:0,full", Core::Free),
    ("overlap:2,components:2,components:2", Core::Free),
];

/// From one start, which a first fit gives, the sweeps are the same but for rounding.
fn assert_same_sweeps(data: &ArrayD<f64>, sparse: &Sparse, mut options: FitOptions) {
    let first = fit(sparse, &options).unwrap();
    let gaps = (data - rebuild(&first)).mapv(|gap| if gap.is_nan() { 0.0 } else { gap * gap });
    assert_near(first.summary().loss, gaps.sum(), 1e-9);
    (options.init, options.max_iter) = (Init::Model(Box::new(first)), 500);
    options.tol = 1e-7;
    let ours = fit(sparse, &options).unwrap();
    options.device = Device::Cpu;
    let [ours, dense] = [ours, fit(data, &options).unwrap()].map(|own| own.summary().clone());
    assert_near(ours.loss, dense.loss, 1e-5);
    assert_near(ours.explained_centered, dense.explained_centered, 1e-4);
}

fn every_model_has_the_dense_loss(device: Device) {
    let plain = MODELS.map(|(_, modes, core)| (SHAPE, model(modes, core)));
    let constrained = CONSTRAINED.map(|(modes, core)| ([14, 14, 5], model(modes, core)));
    for (shape, options) in plain.into_iter().chain(constrained) {
        let (data, sparse) = thinned(&shape, &options);
        assert_same_sweeps(&data, &sparse, briefly(device, options));
    }
}

fn completion_has_the_loss_of_missing_cells(device: Device) {
    for (_, modes, core) in [MODELS[0], MODELS[1], MODELS[5]] {
        let data = with_missing(&plant(&SHAPE, &model(modes, core), 0.1).data, 0.6, 1);
        let sparse = sparse_of(&data, |cell| !cell.is_nan()).with_unlisted(Unlisted::Missing);
        assert_same_sweeps(&data, &sparse, briefly(device, model(modes, core)));
    }
}

/// Two full blocks of 2⁶ cells, of 3 and of 2, at opposite corners of 2000⁶.
fn two_blocks() -> Sparse {
    let coords = Array2::from_shape_fn((128, 6), |(e, m)| (e >> m & 1) + e / 64 * 1998);
    let values = Array1::from_shape_fn(128, |entry| 3 - entry / 64);
    Sparse::new(coords.view(), values.view(), &[2000; 6]).unwrap()
}

fn more_cells_than_fit_a_word(device: Device) {
    let (sparse, smaller) = (two_blocks(), 64.0 * 4.0);
    for (name, rank) in [("cp", 1), ("tucker", 1), ("nmf", 1)] {
        let mut options = on(device, ModelOptions::named(name, [rank]));
        options.starts = Some(3);
        let fitted = fit(&sparse, &options).unwrap();
        assert_near(fitted.summary().loss, smaller, 1e-6);
        assert_near(fitted.summary().unlisted_cells, 6.4e19, 1e-12);
        let cells = fitted.reconstruct_at(ndarray::arr2(&[[1; 6], [7; 6]]).view()).unwrap();
        assert!((cells[0] - 3.0).abs() < 1e-5 && cells[1].abs() < 1e-9, "{cells:?}");
    }
    let hybrid = model(&format!("partition:3{}", ",components:2".repeat(5)), Core::Free);
    let fitted = fit(&sparse, &briefly(device, hybrid)).unwrap();
    assert_eq!(fitted.cluster_sizes(0), Some(vec![2, 1996, 2]));

    let mut completion = briefly(device, ModelOptions::named("cp", [1]));
    completion.unlisted = Some(Unlisted::Missing);
    let fitted = fit(&sparse, &completion).unwrap();
    assert!(fitted.summary().explained > 0.6 && fitted.summary().unobserved[&0].len() == 1996);
}

fn repeats_are_added_and_empty_slices_stay() {
    let coords = ndarray::array![[4, 0, 1], [0, 2, 1], [4, 0, 1], [0, 2, 1]];
    let values = ndarray::array![1.0, 2.0, 3.0, -1.0];
    let sparse = Sparse::new(coords.view(), values.view(), &[6, 3, 2]).unwrap();
    assert_eq!((sparse.indices(0), sparse.values()), (vec![0, 4], &[1.0, 4.0][..]));
    let fitted = fit(&sparse, &FitOptions::model("cp", [1])).unwrap();
    assert_eq!((fitted.shape(), fitted.summary().repeated_entries), (&[6, 3, 2][..], 2));
    assert_near(fitted.summary().explained, 16.0 / 17.0, 1e-9);
    assert_near(fitted.factor(0).unwrap()[[4, 0]].abs(), 1.0, 1e-6);

    let empty =
        Sparse::new(coords.slice(ndarray::s![..0, ..]), values.slice(ndarray::s![..0]), &[6, 3, 2]);
    for name in ["cp", "tucker", "nmf"] {
        let fitted = fit(empty.as_ref().unwrap(), &FitOptions::model(name, [2])).unwrap();
        assert!(fitted.summary().loss == 0.0 && fitted.core().iter().all(|&cell| cell == 0.0));
    }
}

/// Most entries are in the first row, which is then cut between tasks.
fn skewed(count: usize, shape: &[usize], unit: f64, reversed: bool) -> Sparse {
    let draws = random(&[count, shape.len() + 1], 3);
    let draw =
        |entry: usize, column| draws[[if reversed { count - 1 - entry } else { entry }, column]];
    let coords = Array2::from_shape_fn((count, shape.len()), |(entry, mode)| {
        (shape[mode] as f64 * draw(entry, mode).powi(if mode == 0 { 9 } else { 1 })) as usize
    });
    let values =
        Array1::from_shape_fn(count, |entry| unit * (4.0 * draw(entry, shape.len())).ceil());
    Sparse::new(coords.view(), values.view(), shape).unwrap()
}

fn order_threads_and_unit_change_nothing() {
    for name in ["cp", "tucker", "nmf"] {
        let fitted = |threads, unit, reversed| {
            let mut options = briefly(Device::Cpu, ModelOptions::named(name, [9]));
            (options.threads, options.max_iter, options.precision) =
                (Some(threads), 2, Precision::F64);
            fit(skewed(140_000, &[900, 700, 300], unit, reversed), &options).unwrap()
        };
        let [plain, other, huge] =
            [fitted(1, 1.0, false), fitted(3, 1.0, true), fitted(2, 1e70, false)];
        assert_eq!((plain.core(), plain.factor(0)), (other.core(), other.factor(0)));
        assert_near(huge.summary().explained, plain.summary().explained, 1e-8);
    }
}

fn a_compression_expands_to_a_model_of_the_data() {
    let (data, sparse) = thinned(&SHAPE, &ModelOptions::named("cp", [2]));
    let mut options = FitOptions::model("cp", [2]);
    let best = fit(&sparse, &options).unwrap().summary().loss;
    options.compress = vec![6];
    let expanded = fit(&sparse, &options).unwrap();
    assert_near(expanded.summary().loss, (&data - rebuild(&expanded)).pow2().sum(), 1e-9);
    assert!((best..1.02 * best).contains(&expanded.summary().loss));

    // The factors lie in the span of Tucker's.
    let tucker = fit(&sparse, &FitOptions::model("tucker", [6])).unwrap();
    let (basis, factor) = (tucker.factor(0).unwrap(), expanded.factor(0).unwrap());
    assert_close(&basis.dot(&basis.t().dot(factor)), factor, 1e-2);
}

fn the_svd_finds_every_copy_of_a_repeated_value() {
    let value = |i: usize| if i.is_multiple_of(20) { 9.0 } else { 1.0 + i as f64 / 50.0 };
    let coords = Array2::from_shape_fn((300, 2), |(i, _)| i);
    let sparse = Sparse::new(coords.view(), Array1::from_shape_fn(300, value).view(), &[300, 310]);
    let fitted = fit(sparse.unwrap(), &FitOptions::model("lsi", [17])).unwrap();
    let expected = [vec![9.0; 15], vec![value(299), value(298)]].concat();
    let found = fitted.core().pow2().sum_axis(ndarray::Axis(1)).sqrt();
    assert_close(&found, &Array1::from(expected).into_dyn(), 1e-9);
}

fn an_svd_resumes_to_the_same_bits() {
    let (sparse, folder) = (skewed(9000, &[900, 700], 1.0, false), tempfile::tempdir().unwrap());
    let mut options = FitOptions::model("lsi", [12]);
    let whole = fit(&sparse, &options).unwrap();
    options.checkpoint = Some(folder.path().join("fit.checkpoint"));
    assert!(fit_with(&sparse, &options, &cancel_after(2)).unwrap().summary().interrupted);
    let resumed = fit(&sparse, &options).unwrap();
    assert!(resumed.summary().resumed && resumed.factor(1) == whole.factor(1));
}

fn new_elements_get_the_scores_of_their_dense_form() {
    for (_, modes, core) in MODELS {
        let (data, sparse) = thinned(&SHAPE, &model(modes, core));
        let fitted: Model = fit(&sparse, &briefly(Device::Cpu, model(modes, core))).unwrap();
        let [ours, dense] =
            [fitted.transform(&sparse), fitted.transform(&data)].map(Result::unwrap);
        assert_eq!(ours.labels(), dense.labels());
        ours.factor().iter().for_each(|own| assert_close(own, dense.factor().unwrap(), 1e-9));
    }
}

fn what_would_be_dense_is_refused() {
    let (sparse, cp) = (two_blocks(), FitOptions::model("cp", [1]));
    let with = |change: fn(&mut FitOptions)| {
        let mut options = cp.clone();
        change(&mut options);
        fit(&sparse, &options)
    };
    assert_refused(
        with(|options| options.center = vec![0]),
        "centring would make this sparse array",
    );
    assert_refused(with(|options| options.precision = Precision::F16), "in f32 or f64");
    assert_refused(with(|options| options.memory = Some(100_000)), "needs at least");
    assert_refused(fit(&sparse, &FitOptions::model("kmeans", [2])), "needs at least");
    assert_refused(fit(&sparse, &cp).unwrap().reconstruct(), "more memory");

    let coords = ndarray::array![[0, 0], [1, 5000]];
    let of = |value: f64, shape| Sparse::new(coords.view(), ndarray::aview1(&[1.0, value]), shape);
    assert_refused(of(2.0, &[2, 5000]), "entry 1 has the index 5000 in mode 1, whose size is 5000");
    assert_refused(fit(of(f64::INFINITY, &[9000; 2]).unwrap(), &cp), "cell [1, 5000] is infinite");
    assert_refused(fit(of(f64::NAN, &[9000; 2]).unwrap(), &cp), "cell [1, 5000] among zeros");
    assert_eq!(fit(of(f64::NAN, &[2, 9000]).unwrap(), &cp).unwrap().summary().missing_cells, 1);
}
