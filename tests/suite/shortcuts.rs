//! The ways of doing less work must not change the answer.

use multiway::backend::{Array, Backend, Block, Cpu, Gpu, Kind, TileChoice};
use multiway::{Core, Device, FitOptions, Init, Model, ModelOptions, Precision};
use ndarray::{Array2, ArrayD, Axis, Dimension};

use crate::suite::{Need, Suite, name_of, tests};
use crate::support::{
    MODELS, SHAPE, assert_close, assert_near, assert_same_model, model, on, plant, random,
};

pub fn register(suite: &mut Suite) {
    tests!(suite, device: trees_give_plain_sweeps, pruning_gives_lloyds_steps, f16_finds_the_same_model);
    tests!(suite, plain:
        starts_side_by_side_keep_to_themselves,
        compression_reaches_the_same_optimum,
        collinear_factors_converge_in_few_sweeps,
        auto_reaches_the_f64_loss_on_large_arrays,
    );
    suite.add(
        name_of(&the_choice_of_tile_changes_no_bit),
        &[Need::Gpu],
        the_choice_of_tile_changes_no_bit,
    );
}

fn fit(data: &ArrayD<f64>, options: &FitOptions) -> Model {
    multiway::fit(data, options).unwrap()
}

fn sweeps(mut options: FitOptions, start: &Model, count: usize) -> FitOptions {
    (options.init, options.max_iter, options.tol) =
        (Init::Model(Box::new(start.clone())), count, 0.0);
    options
}

/// Alternating least squares at rank 2, cell by cell. Returns the loss.
fn plain_cp(data: &ArrayD<f64>, mut factors: Vec<Array2<f64>>, sweeps: usize) -> f64 {
    let mut explained = 0.0;
    for mode in (0..data.ndim()).cycle().take(sweeps * data.ndim()) {
        let others = || (0..data.ndim()).filter(|&other| other != mode);
        let mut y = Array2::<f64>::zeros(factors[mode].dim());
        for (index, cell) in data.indexed_iter() {
            let term = |r| others().map(|m| factors[m][[index.slice()[m], r]]).product::<f64>();
            (0..2).for_each(|r| y[[index[mode], r]] += cell * term(r));
        }
        let g =
            others().fold(Array2::<f64>::ones((2, 2)), |g, m| g * factors[m].t().dot(&factors[m]));
        let adjugate = ndarray::array![[g[[1, 1]], -g[[0, 1]]], [-g[[0, 1]], g[[0, 0]]]];
        factors[mode] = y.dot(&adjugate) / (g[[0, 0]] * g[[1, 1]] - g[[0, 1]].powi(2));
        explained = (&factors[mode] * y).sum();
    }
    data.pow2().sum() - explained
}

/// The first three sweeps are not over-relaxed. A fit of one sweep carries no product into the next.
fn trees_give_plain_sweeps(device: Device) {
    let tolerance = if device == Device::Gpu { 1e-5 } else { 1e-10 };
    for shape in [&[20, 22, 24][..], &[3, 40, 30], &[12, 10, 2, 14], &[8, 7, 6, 7, 8]] {
        let data = random(shape, 0) - 0.5;
        let factor = |&size| (random(&[size, 2], 7) - 0.4).into_dimensionality().unwrap();
        let factors: Vec<Array2<f64>> = shape.iter().map(factor).collect();
        let explained = |loss: f64| data.pow2().sum() - loss;
        let start = Model::from_factors(ArrayD::ones(vec![2]), factors.clone()).unwrap();
        let fitted = fit(&data, &sweeps(on(device, ModelOptions::named("cp", [2])), &start, 3));
        assert_near(
            explained(fitted.summary().loss),
            explained(plain_cp(&data, factors.clone(), 3)),
            tolerance,
        );

        let tucker = on(device, ModelOptions::named("tucker", [2]));
        let start = Model::from_factors(ArrayD::ones(vec![2; shape.len()]), factors).unwrap();
        let singly =
            (0..3).fold(start.clone(), |model, _| fit(&data, &sweeps(tucker.clone(), &model, 1)));
        let together = fit(&data, &sweeps(tucker, &start, 3));
        assert_near(
            explained(together.summary().loss),
            explained(singly.summary().loss),
            100.0 * tolerance,
        );
    }
}

fn pruning_gives_lloyds_steps(device: Device) {
    let data = plant(&[20_000, 4], &ModelOptions::named("kmeans", [30]), 0.5).data;
    let mut options = on(device, ModelOptions::named("kmeans", [9]));
    (options.starts, options.max_iter) = (Some(1), 1);
    let start = fit(&data, &options);
    let mut labels = start.labels(0).unwrap().to_vec();
    for _ in 0..12 {
        let mean = |k: u32| {
            let members: Vec<usize> = (0..labels.len()).filter(|&i| labels[i] == k).collect();
            data.select(Axis(0), &members).mean_axis(Axis(0)).unwrap()
        };
        let distances: Vec<_> =
            (0..9).map(|k| (&data - mean(k)).pow2().sum_axis(Axis(1))).collect();
        let nearest =
            |i: usize| (0..9).min_by(|&a, &b| distances[a][i].total_cmp(&distances[b][i]));
        labels = (0..labels.len()).map(|i| nearest(i).unwrap() as u32).collect();
    }
    let fitted = fit(&data, &sweeps(options, &start, 12));
    assert!(!fitted.summary().converged);
    let pairs: std::collections::HashSet<_> =
        labels.iter().zip(fitted.labels(0).unwrap()).collect();
    assert_eq!(pairs.len(), 9);
}

fn f16_finds_the_same_model(device: Device) {
    let others = [("pca", "full,full,components:2", Core::Free)];
    for (_, modes, core) in MODELS[..6].iter().chain(&others) {
        let mut options = on(Device::Cpu, model(modes, *core));
        options.starts = Some(2);
        let data = plant(&SHAPE, &options.model, 0.1).data * 1e9;
        let exact = fit(&data, &options);
        (options.device, options.precision) = (device, Precision::F16);
        if device == Device::Reference {
            return assert!(
                multiway::fit(&data, &options).unwrap_err().to_string().contains("f64 only")
            );
        }
        let halved = fit(&data, &options);
        assert_eq!(halved.summary().precision, Precision::F16);
        assert_near(halved.summary().loss, exact.summary().loss, 1e-5);
        assert_same_model(&halved, &exact, 1.0, 5e-3);
    }
}

fn starts_side_by_side_keep_to_themselves() {
    for shape in [SHAPE, [90, 85, 80]] {
        let (data, mut options) = (random(&shape, 0) - 0.5, FitOptions::model("cp", [3]));
        (options.max_iter, options.tol) = (10, 0.0);
        let [few, many] = [2, 9].map(|starts| {
            options.starts = Some(starts);
            fit(&data, &options).summary().start_losses.clone()
        });
        few.iter().zip(&many).for_each(|(&few, &many)| assert_near(few, many, 1e-11));
        assert!(many.windows(2).all(|pair| (pair[0] / pair[1] - 1.0).abs() > 1e-8));
    }
}

fn compression_reaches_the_same_optimum() {
    for shape in [&[60, 50, 40][..], &[4, 300, 90], &[20, 25, 20, 18]] {
        let planted = plant(shape, &ModelOptions::named("cp", [3]), 1.0);
        let mut options = FitOptions::model("cp", [3]);
        let compressed = fit(&planted.data, &options);
        // A given start is never compressed.
        options.init = Init::Model(Box::new(planted.truth));
        assert_near(compressed.summary().loss, fit(&planted.data, &options).summary().loss, 1e-8);
        assert_eq!(compressed.summary().start_losses.len(), 10);
    }
}

/// Components whose congruence is about 0.9 in every mode, plus noise.
fn collinear(shape: [usize; 3], noise: f64) -> ArrayD<f64> {
    let factor = |size| random(&[size, 3], size as u64) + 0.4;
    let factors = shape.map(|size| factor(size).into_dimensionality().unwrap());
    let cells = Model::from_factors(ArrayD::ones(vec![3]), factors.into()).unwrap().reconstruct();
    cells.unwrap() + (random(&shape, 1) - 0.5) * noise
}

/// Plain sweeps take thousands here.
fn collinear_factors_converge_in_few_sweeps() {
    let summary = fit(&collinear(SHAPE, 0.05), &FitOptions::model("cp", [3])).summary().clone();
    assert!(summary.converged && summary.iterations < 400, "{}", summary.iterations);
}

fn auto_reaches_the_f64_loss_on_large_arrays() {
    let shape = [140, 130, 120];
    let planted = |name, noise| (name, plant(&shape, &ModelOptions::named(name, [3]), noise).data);
    let collinear = [0.5, 1e-4].map(|noise| ("cp", collinear(shape, noise)));
    let planted = [
        planted("cp", 1e-7),
        planted("tucker", 1e-6),
        planted("tucker", 2.0),
        planted("kmeans", 1e-6),
    ];
    for (name, data) in collinear.into_iter().chain(planted) {
        let mut options = FitOptions::model(name, [3]);
        options.starts = Some(2);
        let auto = fit(&data, &options);
        assert_eq!(auto.summary().precision, Precision::F32);
        options.precision = Precision::F64;
        assert_near(auto.summary().loss, fit(&data, &options).summary().loss, 1e-6);
    }
}

fn the_choice_of_tile_changes_no_bit() {
    let (cells, matrix) = (random(&[200, 160, 132], 0), random(&[160, 16], 1));
    let product = |backend: &dyn Backend| {
        let matrix = backend.upload(Block::from_ndarray(&matrix)).unwrap();
        let array = Array::new(backend, cells.view()).unwrap();
        backend.read(&array.mode_product(1, &matrix).unwrap()).unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache/tiles.json");
    let with = |tiles| product(&Gpu::new(Kind::F32).unwrap().with_tiles(tiles));
    let first = with(TileChoice::Fixed(0));
    let others = [TileChoice::Fixed(1), TileChoice::Fixed(2), TileChoice::Timed(cache.clone())];
    assert!(others.into_iter().all(|tiles| with(tiles) == first));
    assert_close(&first, &product(&Cpu::<f64>::new()), 1e-5);
    assert!(std::fs::read_to_string(cache).unwrap().contains("mode_product of F32"));
}
