//! Models, data and comparisons that several tests use.

use std::sync::atomic::{AtomicUsize, Ordering};

use multiway::{
    Core, Device, Entry, FitOptions, Model, ModelOptions, Monitor, Progress, SimulateOptions,
    Simulation,
};
use ndarray::{Array2, ArrayD, ArrayRef, Dimension, IxDyn};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The shape that [`MODELS`] suit.
pub const SHAPE: [usize; 3] = [24, 15, 12];

/// A model of every kind: its name, its modes and its core.
pub const MODELS: [(&str, &str, Core); 9] = [
    ("cp", "components:3,components:3,components:3", Core::Diagonal),
    ("tucker", "components:3,components:2,components:4", Core::Free),
    ("tucker1", "full,components:3,full", Core::Free),
    ("kmeans", "partition:4,full,full", Core::Free),
    ("partition", "partition:3,partition:2,partition:3", Core::Free),
    ("hybrid", "partition:4,components:2,components:3", Core::Free),
    ("two_partitions", "components:3,partition:3,partition:2", Core::Free),
    ("clustered_cp", "components:3,partition:3,components:3", Core::Diagonal),
    ("diagonal_partitions", "partition:2,partition:2,components:2", Core::Diagonal),
];

pub fn model(modes: &str, core: Core) -> ModelOptions {
    ModelOptions::custom(modes.split(',').map(|mode| mode.parse::<Entry>().unwrap()), core)
}

pub fn on(device: Device, model: ModelOptions) -> FitOptions {
    let mut options = FitOptions::from(model);
    options.device = device;
    options
}

pub fn plant(shape: &[usize], model: &ModelOptions, noise: f64) -> Simulation {
    let mut options = SimulateOptions::new(shape, model.clone());
    options.noise = noise;
    multiway::simulate(&options).unwrap()
}

/// Cells uniform between 0 and 1.
pub fn random(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    ArrayD::from_shape_simple_fn(shape, || random.random())
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance * expected.abs(), "{actual} is not {expected}");
}

/// Compares cell by cell, relative to the largest.
#[track_caller]
pub fn assert_close<D: Dimension>(a: &ArrayRef<f64, D>, b: &ArrayRef<f64, D>, tolerance: f64) {
    assert_eq!(a.shape(), b.shape());
    let largest = b.fold(0.0, |largest: f64, cell| largest.max(cell.abs()));
    for (a, b) in a.iter().zip(b) {
        assert!((a - b).abs() <= tolerance * largest, "{a} is not {b}, beside {largest}");
    }
}

/// The same labels and factors, and a core that is `unit` times as large.
#[track_caller]
pub fn assert_same_model(a: &Model, b: &Model, unit: f64, tolerance: f64) {
    for mode in 0..a.shape().len() {
        assert_eq!(a.labels(mode), b.labels(mode), "mode {mode}");
        if let Some(factor) = a.factor(mode) {
            assert_close(factor, b.factor(mode).unwrap(), tolerance);
        }
    }
    assert_close(a.core(), &(b.core() * unit), tolerance);
}

/// The model's cells from its definition, by none of the library's code.
pub fn rebuild(model: &Model) -> ArrayD<f64> {
    let (shape, core) = (model.shape(), model.core());
    let sizes = |mode: usize| (shape[mode], core.shape()[mode % core.ndim()]);
    let matrix = |mode: usize| match (model.factor(mode), model.labels(mode)) {
        (Some(factor), _) => factor.clone(),
        (_, labels) => Array2::from_shape_fn(sizes(mode), |(i, k)| {
            f64::from(labels.map_or(i, |labels| labels[i] as usize) == k)
        }),
    };
    let matrices: Vec<_> = (0..shape.len()).map(matrix).collect();
    let cell = |index: IxDyn| {
        let terms = core.indexed_iter().map(|(place, weight)| {
            let entry = |mode: usize| matrices[mode][[index[mode], place[mode % core.ndim()]]];
            weight * (0..shape.len()).map(entry).product::<f64>()
        });
        terms.sum()
    };
    ArrayD::from_shape_fn(shape, cell)
}

/// The data with about this share of its cells NaN.
pub fn with_missing(data: &ArrayD<f64>, share: f64, seed: u64) -> ArrayD<f64> {
    data + random(data.shape(), seed).mapv(|draw| if draw < share { f64::NAN } else { 0.0 })
}

/// The sum of the cells that are not NaN.
pub fn sum_of_known(cells: &ArrayD<f64>) -> f64 {
    cells.iter().filter(|cell| !cell.is_nan()).sum()
}

#[track_caller]
pub fn assert_refused<T>(outcome: multiway::Result<T>, words: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

/// Does something once, after so many sweeps. With a `stop`, it then cancels the fit.
pub struct AfterSweeps<F> {
    pub heard: AtomicUsize,
    sweeps: usize,
    action: F,
    stop: bool,
}

impl<F: Fn() + Sync> AfterSweeps<F> {
    pub fn new(sweeps: usize, action: F) -> Self {
        Self { heard: 0.into(), sweeps, action, stop: false }
    }
}

pub fn cancel_after(sweeps: usize) -> AfterSweeps<impl Fn() + Sync> {
    AfterSweeps { stop: true, ..AfterSweeps::new(sweeps, || {}) }
}

impl<F: Fn() + Sync> Monitor for AfterSweeps<F> {
    fn progress(&self, _: Progress) {
        if self.heard.fetch_add(1, Ordering::Relaxed) + 1 == self.sweeps {
            (self.action)();
        }
    }

    fn cancelled(&self) -> bool {
        self.stop && self.heard.load(Ordering::Relaxed) >= self.sweeps
    }
}
