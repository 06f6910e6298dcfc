//! Random models under random constraints: the constraints hold, and the objective never rises.

use multiway::{
    Core, Device, FitOptions, ForMode, Init, Model, ModelOptions, Precision, UNASSIGNED,
};
use ndarray::{Array2, ArrayD, ArrayView1, Axis, Ix2, s};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::suite::{Suite, tests};
use crate::support::{
    assert_close, assert_near, assert_refused, model, on, plant, random, rebuild, sum_of_known,
    with_missing,
};

pub fn register(suite: &mut Suite) {
    tests!(suite, device: random_models);
    tests!(suite, plain:
        penalties_trade_fit_for_shape, given_matrices_are_used, a_pattern_turns_tucker_into_cp,
        a_fit_can_lead_to_a_stricter_one, zeros_stay_finite, many_overlaps_and_a_large_core,
        new_elements_meet_the_constraints, contradictions_are_refused_with_the_reason,
        a_span_holds_at_excess_rank, the_fitted_network_keeps_its_scores, a_penalty_goes_with_the_mean_weight,
    );
}

const ENTRIES: [&str; 20] = [
    "components:2",
    "components:2+nonnegative",
    "components:2+orthogonal",
    "components:2+unimodal",
    "components:2+unimodal+nonnegative",
    "components:2+simplex",
    "components:2+smooth=0.5",
    "components:2+smooth=3+nonnegative+ridge=0.1",
    "components:2+smooth=1+unimodal",
    "components:2+sparse=0.2",
    "components:2+sparse=0.1+nonnegative",
    "components:2+sparse=0.1+smooth=1",
    "components:2+ridge=0.2",
    "components:2+fixed",
    "components:2+span",
    "components:2+span+orthogonal",
    "partition:2",
    "partition:2+partial",
    "overlap:2",
    "full",
];

fn matrix(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    random(&[rows, columns], seed).into_dimensionality::<Ix2>().unwrap()
}

struct Case {
    data: ArrayD<f64>,
    weights: ArrayD<f64>,
    options: FitOptions,
}

impl Case {
    fn new(seed: u64, device: Device) -> Self {
        let mut draw = Xoshiro256PlusPlus::seed_from_u64(seed);
        let core = *[
            Core::Diagonal,
            Core::Diagonal,
            Core::Free,
            Core::Free,
            Core::Nonnegative,
            Core::Binary,
        ]
        .choose(&mut draw)
        .unwrap();
        let mut shape = [7, 7, 5, 3][..draw.random_range(2..=4)].to_vec();
        let mut entries: Vec<&str> =
            shape.iter().map(|_| *ENTRIES.choose(&mut draw).unwrap()).collect();
        entries[0] = if entries[0] == "full" { "components:2" } else { entries[0] };
        if draw.random_bool(0.25) && !entries[0].contains('=') {
            entries[1] = "same:0";
        }
        let mut options = on(device, model(&entries.join(","), core));
        for (mode, entry) in entries.iter().enumerate() {
            shape[mode] = if core == Core::Diagonal && *entry == "full" { 2 } else { shape[mode] };
            let given = |columns| ForMode::new(mode, matrix(shape[mode], columns, seed));
            options.fixed.extend(entry.contains("fixed").then(|| given(2)));
            options.span.extend(entry.contains("span").then(|| given(3)));
        }
        if core != Core::Diagonal && draw.random_bool(0.25) {
            let sizes = entries
                .iter()
                .zip(&shape)
                .map(|(&entry, &size)| if entry == "full" { size } else { 2 });
            options.core_pattern =
                Some(random(&sizes.collect::<Vec<_>>(), seed).mapv(|x| f64::from(x > 0.3)).into());
        }
        let mut data =
            plant(&shape, &ModelOptions::named("cp", [3]), 0.3).data + random(&shape, seed);
        let mut weights = ArrayD::ones(&shape[..]);
        if draw.random_bool(0.4) && shape.len() > 2 {
            data = with_missing(&data, 0.15, seed);
        }
        if draw.random_bool(0.25) {
            weights = random(&shape, seed + 1) * 3.0;
            options.weights = Some(weights.clone().into());
        }
        if draw.random() {
            data = data.reversed_axes().as_standard_layout().into_owned().reversed_axes();
        }
        (options.starts, options.seed, options.tol) = (Some(1), seed, 0.0);
        options.init = if draw.random() { Init::Random } else { Init::Auto };
        options.precision = if device == Device::Gpu { Precision::F32 } else { Precision::F64 };
        Self { data, weights, options }
    }
}

fn is_unimodal(column: ArrayView1<'_, f64>) -> bool {
    let steps: Vec<f64> = (&column.slice(s![1..]) - &column.slice(s![..-1])).to_vec();
    steps.iter().skip_while(|&&step| step >= -1e-12).all(|&step| step <= 1e-12)
}

fn assert_feasible(fitted: &Model, options: &FitOptions) {
    let (spec, core, seed) = (fitted.spec(), fitted.core(), options.seed);
    let binary = |cell: &f64| [0.0, 1.0].contains(cell) || cell.is_nan();
    for (mode, own) in spec.constraints.iter().enumerate() {
        if let Some(owner) = own.same {
            assert_eq!(
                (fitted.factor(mode), fitted.labels(mode)),
                (fitted.factor(owner), fitted.labels(owner))
            );
        }
        if let Some(labels) = fitted.labels(mode).filter(|_| !own.partial) {
            assert!(
                !labels.contains(&UNASSIGNED) && !fitted.cluster_sizes(mode).unwrap().contains(&0)
            );
        }
        let Some(factor) = fitted.factor(mode) else { continue };
        assert!(!own.overlap || factor.iter().all(binary));
        assert!(!(own.nonnegative || own.simplex) || factor.iter().all(|&cell| cell >= 0.0));
        assert!(
            !own.simplex || factor.sum_axis(Axis(1)).iter().all(|sum| (sum - 1.0).abs() < 1e-9)
        );
        assert!(!own.unimodal || factor.columns().into_iter().all(is_unimodal));
        assert!(!own.fixed || factor == matrix(factor.nrows(), 2, seed));
        if own.orthogonal {
            assert_close(&factor.t().dot(factor), &Array2::eye(2), 1e-6);
        }
        if own.span {
            let covariates = matrix(factor.nrows(), 3, seed);
            let mut regression = FitOptions::modes(
                [multiway::Mode::Components(3), multiway::Mode::Full],
                Core::Free,
            );
            regression.fixed.push(ForMode::new(0, covariates));
            let slices = core
                .axis_iter(Axis(mode % core.ndim()))
                .map(|slice| f64::from(slice.iter().any(|&x| x != 0.0)));
            let used = factor * &slices.collect::<ndarray::Array1<f64>>();
            assert!(multiway::fit(&used, &regression).unwrap().summary().loss < 1e-9);
        }
    }
    assert!(spec.core != Core::Binary || core.iter().all(binary));
    assert!(spec.core != Core::Nonnegative || !core.iter().any(|&cell| cell < 0.0));
    if let Some(multiway::Input::Array(pattern)) = &options.core_pattern {
        assert!(!(core * (1.0 - pattern)).iter().any(|cell| cell.abs() > 0.0));
    }
}

fn random_models(device: Device) {
    let (cases, rounding) = match device {
        Device::Gpu => (10, 1e-5),
        Device::Reference => (40, 1e-10),
        _ => (300, 1e-10),
    };
    for seed in 0..cases {
        let Case { data, weights, mut options } = Case::new(seed, device);
        let mut before = f64::INFINITY;
        for sweeps in [1, 2, 3, 5, 9, 16] {
            options.max_iter = sweeps;
            let fitted =
                multiway::fit(&data, &options).unwrap_or_else(|error| panic!("{seed}: {error}"));
            let (summary, spec) = (fitted.summary(), fitted.spec());
            assert!(
                summary.objective <= before * (1.0 + rounding),
                "{seed}, {spec}: it rose from {before}"
            );
            assert!(summary.loss <= summary.objective);
            assert_near(
                summary.loss,
                sum_of_known(&((rebuild(&fitted) - &data).pow2() * &weights)),
                1e-8,
            );
            assert_feasible(&fitted, &options);
            before = summary.objective;
        }
    }
}

fn fit(data: &ArrayD<f64>, modes: &str, core: Core) -> Model {
    multiway::fit(data, &model(modes, core).into()).unwrap()
}

fn penalties_trade_fit_for_shape() {
    let planted = plant(
        &[12, 60, 9],
        &model("components:2+sparse=1,components:2+smooth=1,components:2", Core::Diagonal),
        1.0,
    );
    let modes = "components:2+sparse=2,components:2+smooth=10,components:2+ridge=0.01";
    let [plain, shaped] = ["components:2,components:2,components:2", modes]
        .map(|modes| fit(&planted.data, modes, Core::Diagonal));
    let error = |fitted: &Model| {
        let cosines = fitted.factor(1).unwrap().t().dot(planted.truth.factor(1).unwrap());
        (1.0 - cosines.pow2().fold_axis(Axis(0), 0.0, |a: &f64, &b| a.max(b))).sum()
    };
    assert!(error(&shaped) < error(&plain) / 3.0, "{} beside {}", error(&shaped), error(&plain));
    assert!(shaped.summary().loss > plain.summary().loss);
    let zeros = shaped.factor(0).unwrap().iter().filter(|&&cell| cell == 0.0).count();
    assert!(zeros >= 10, "{zeros}");

    // The objective from its definition, in any unit.
    let (weights, second) = (shaped.core(), shaped.factor(1).unwrap());
    let bends = (&second.slice(s![2.., ..]) + &second.slice(s![..-2, ..])
        - 2.0 * &second.slice(s![1..59, ..]))
        .pow2();
    let size = planted.data.pow2().mean().unwrap().sqrt();
    let sparse = 2.0 * 2.0 * size * (shaped.factor(0).unwrap().abs() * weights).sum();
    let penalty = sparse + 10.0 * (bends * weights.pow2()).sum() + 0.01 * weights.pow2().sum();
    assert_near(shaped.summary().objective, shaped.summary().loss + penalty, 1e-10);
    assert_near(
        fit(&(&planted.data * 1e-30), modes, Core::Diagonal).summary().objective,
        shaped.summary().objective * 1e-60,
        1e-7,
    );

    // A ridge shrinks the singular values of a matrix by 1 + λ.
    let data = random(&[9, 6], 0);
    let [plain, shrunk] = ["components:2,components:2", "components:2+ridge=0.25,components:2"]
        .map(|modes| fit(&data, modes, Core::Free));
    assert_near(shrunk.core().pow2().sum().sqrt() * 1.25, plain.core().pow2().sum().sqrt(), 1e-4);
}

fn given_matrices_are_used() {
    let planted = plant(&[20, 15, 10], &ModelOptions::named("cp", [3]), 0.3);
    let truth = |mode| planted.truth.factor(mode).unwrap();
    let mut options = FitOptions::model("cp", [3]);
    options.fixed.push(ForMode::new(1, truth(1) * 7.0));
    options.span.push(ForMode::new(
        0,
        ndarray::concatenate![Axis(1), *truth(0), *truth(0), matrix(20, 1, 0)],
    ));
    let fitted = multiway::fit(&planted.data, &options).unwrap();
    assert_eq!(fitted.factor(1).unwrap(), truth(1) * 7.0);
    assert!(fitted.summary().loss < planted.truth.summary().loss);
    assert_close(&fitted.factor(0).unwrap().abs(), &truth(0).abs(), 0.05);
}

fn a_pattern_turns_tucker_into_cp() {
    let data = plant(&[12, 11, 10], &ModelOptions::named("cp", [3]), 0.3).data;
    let mut options = FitOptions::model("tucker", [3]);
    options.core_pattern = Some(
        ndarray::Array3::from_shape_fn((3, 3, 3), |(i, j, k)| f64::from(i == j && j == k)).into(),
    );
    let [patterned, cp] = [options, FitOptions::model("cp", [3])]
        .map(|options| multiway::fit(&data, &options).unwrap());
    assert_near(patterned.summary().loss, cp.summary().loss, 1e-7);
}

fn a_fit_can_lead_to_a_stricter_one() {
    let planted = plant(&[20, 15, 10], &ModelOptions::named("nmf", [3]), 0.1);
    let mut options = FitOptions::model("nmf", [3]);
    let direct = multiway::fit(&planted.data, &options).unwrap();
    options.init =
        Init::Model(Box::new(multiway::fit(&planted.data, &FitOptions::model("cp", [3])).unwrap()));
    assert_near(
        multiway::fit(&planted.data, &options).unwrap().summary().loss,
        direct.summary().loss,
        1e-7,
    );
}

fn zeros_stay_finite() {
    let mut few = ArrayD::zeros(vec![3, 4, 4]);
    (few[[0, 1, 1]], few[[2, 3, 0]]) = (1.0, 2.0);
    for (data, loss) in [(few.clone(), 0.0), (&few * 0.0, 0.0), (-few, 5.0)] {
        let fitted = multiway::fit(&data, &FitOptions::model("nmf", [3])).unwrap();
        assert!((fitted.summary().loss - loss).abs() < 1e-12 && !rebuild(&fitted).is_any_nan());
        assert!(fitted.summary().warnings[0].contains("more than the data need"));
    }
}

/// Past the sizes that are solved exactly.
fn many_overlaps_and_a_large_core() {
    let planted = plant(&[200, 40], &ModelOptions::named("additive-clustering", [14]), 0.05);
    let mut options = FitOptions::model("additive-clustering", [14]);
    options.init = Init::Model(Box::new(planted.truth.clone()));
    options.max_iter = 3;
    let fitted = multiway::fit(&planted.data, &options).unwrap();
    let placed = fitted.transform(&planted.data).unwrap();
    let wrong = (placed.factor().unwrap() - fitted.factor(0).unwrap()).abs().sum();
    assert!(fitted.summary().loss < planted.truth.summary().loss && wrong < 14.0, "{wrong}");

    let planted = plant(&[14, 14, 14], &ModelOptions::named("tucker", [6]), 0.05);
    let mut options = FitOptions::model("tucker", [6]);
    options.starts = Some(1);
    let data = with_missing(&planted.data, 0.2, 0);
    let fitted = multiway::fit(&data, &options).unwrap();
    assert!(fitted.summary().converged);
    assert_close(&fitted.reconstruct().unwrap(), &planted.truth.reconstruct().unwrap(), 0.05);
}

fn new_elements_meet_the_constraints() {
    let firsts = [
        "components:3+nonnegative",
        "components:3+simplex",
        "components:3+sparse=1+ridge=0.1",
        "overlap:3",
        "partition:3+partial",
    ];
    for (first, core) in
        firsts.into_iter().flat_map(|first| [(first, Core::Diagonal), (first, Core::Free)])
    {
        let modes = format!("{first},components:3,components:3");
        let data = with_missing(&plant(&[20, 9, 8], &model(&modes, core), 0.2).data, 0.1, 0);
        let mut options = FitOptions::from(model(&modes, core));
        options.starts = Some(2);
        let fitted = multiway::fit(&data, &options).unwrap();
        let placed = fitted.transform(data.slice_axis(Axis(0), (..7).into())).unwrap();
        assert_eq!(placed.labels(), fitted.labels(0).map(|labels| &labels[..7]));
        if let Some(scores) = placed.factor() {
            assert_close(scores, &fitted.factor(0).unwrap().slice(s![..7, ..]), 1e-3);
        }
    }
}

fn contradictions_are_refused_with_the_reason() {
    let data = random(&[6, 5], 0);
    let refusals = [
        ("components:2+orthogonal+nonnegative,full", "which partition:K describes"),
        ("components:2+simplex+smooth=1,full", "+simplex does not combine with +smooth"),
        ("components:2+sparse=1+unimodal,full", "only with +nonnegative"),
        ("partition:2+nonnegative,full", "applies only to components:R"),
        ("overlap:2+partial,full", "applies only to partition:K"),
        ("components:2+fixed,full", "give --fixed 0=FILE"),
        ("components:2,same:0", "they have 6 and 5 elements"),
        ("components:2+ridge=1,same:0", "a shared factor takes no penalty"),
        ("full,same:0", "components or clusters of its own"),
        ("same:1,same:0", "components or clusters of its own"),
        ("components:2,same:7", "components or clusters of its own"),
    ];
    for (modes, words) in refusals {
        assert_refused(multiway::fit(&data, &model(modes, Core::Free).into()), words);
    }
    assert_refused("components:2+smooth".parse::<multiway::Entry>(), "needs a weight");
    assert_refused("components:2+positive".parse::<multiway::Entry>(), "is no constraint");
    let holed = with_missing(&random(&[20, 20, 20], 0), 0.1, 0);
    assert_refused(multiway::fit(&holed, &FitOptions::model("tucker", [17])), "the limit is 4096");
    let factorial = FitOptions::model("factorial-kmeans", [2, 1]);
    assert_refused(
        multiway::fit(holed.index_axis(Axis(0), 0), &factorial),
        "takes no missing cells",
    );
}

fn a_span_holds_at_excess_rank() {
    let data = random(&[12, 9, 7], 0);
    for seed in 0..6 {
        let [needed, excess] = [2, 4].map(|rank| {
            let mut options = FitOptions::model("tucker", [rank, 2, 1]);
            (options.span, options.seed) = (vec![ForMode::new(0, matrix(12, 5, seed))], seed);
            multiway::fit(&data, &options).unwrap().summary().loss
        });
        assert_near(excess, needed, 1e-3);
    }
}

/// Two of the clusters differ only in the links that they receive.
fn the_fitted_network_keeps_its_scores() {
    let links = ArrayD::from_shape_fn(vec![18, 18], |index| {
        f64::from((index[0] % 3 < 2) == (index[1] % 3 == 0))
    });
    let data = links + random(&[18, 18], 0) * 0.01;
    let fitted = multiway::fit(&data, &FitOptions::model("blockmodel", [3])).unwrap();
    assert_eq!(fitted.labels(0).unwrap(), [0, 1, 2].repeat(6));
    assert_eq!(fitted.transform(&data).unwrap().labels(), fitted.labels(0));
}

fn a_penalty_goes_with_the_mean_weight() {
    let (mut data, mut weights) = (random(&[8, 7], 0), ArrayD::from_elem(vec![8, 7], 3.0));
    (data[[0, 0]], weights[[0, 0]]) = (f64::NAN, 1000.0);
    let mut options =
        FitOptions::from(model("components:1+ridge=0.1,components:1", Core::Diagonal));
    let plain = multiway::fit(&data, &options).unwrap();
    options.weights = Some(weights.into());
    let weighted = multiway::fit(&data, &options).unwrap();
    assert_near(weighted.summary().objective, 3.0 * plain.summary().objective, 1e-8);
    let mut same = multiway::PredictOptions::default();
    same.weights = options.weights;
    assert_close(
        weighted.predict(&data, &same).unwrap().factor().unwrap(),
        plain.factor(0).unwrap(),
        1e-4,
    );
}
