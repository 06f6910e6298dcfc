//! Checks a back end's kernels against the reference.

use ndarray::{Array1, Array2, ArrayD};
use rand::RngExt;
use serde::Serialize;

use super::{
    Array, Backend, Block, Decomposition, Factor, Kind, Layout, Query, Reference, Storage,
};
use crate::data::{Data, Source, with_size};
use crate::random::{Generator, generator, uniform};
use crate::{Result, linalg};

/// One random problem that every kernel is tried on.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The array's shape.
    pub shape: Vec<usize>,
    /// The modes to work along.
    pub modes: Vec<usize>,
    /// The number of columns, or of clusters.
    pub rank: usize,
    /// The most cells in a slab.
    pub slab_limit: usize,
}

/// How closely one kernel matched the reference.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    /// The kernel's name.
    pub kernel: &'static str,
    /// The largest error, relative to the largest cell of the result or to 1.
    pub error: f64,
    /// What rounding can explain.
    pub tolerance: f64,
    /// The trial with the largest error.
    pub worst: String,
}

impl Agreement {
    /// Whether the error is within the tolerance.
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }
}

impl Trial {
    /// All modes of `shape`, in as few slabs as the back end allows.
    pub fn new(shape: &[usize], rank: usize) -> Self {
        Self {
            shape: shape.to_vec(),
            modes: (0..shape.len()).collect(),
            rank,
            slab_limit: usize::MAX,
        }
    }

    /// Shapes that reach each kernel's edges: modes of 1, sizes just past a vector or a tile, a
    /// mode past 65,535, eight modes, an array in several slabs, and two large enough for
    /// pipelines of its own.
    pub fn awkward() -> Vec<Self> {
        vec![
            Self::new(&[1, 1], 1),
            Self::new(&[5, 1, 7], 3),
            Self::new(&[36, 20, 64], 16),
            Self { modes: vec![1, 2], ..Self::new(&[100, 96, 112], 6) },
            Self { modes: vec![0], ..Self::new(&[8_009, 131], 27) },
            Self::new(&[131, 67], 70),
            Self::new(&[3, 66_001], 5),
            Self { modes: vec![0, 3, 7], ..Self::new(&[2, 3, 1, 4, 2, 3, 2, 5], 2) },
            Self { slab_limit: 2000, ..Self::new(&[13, 17, 33], 17) },
        ]
    }

    /// An array just past one block of a back end with a limit.
    pub fn past_one_block(backend: &dyn Backend) -> Self {
        Self {
            modes: vec![1],
            ..Self::new(&[backend.block_limit() / (509 * 251) + 2, 509, 251], 2)
        }
    }
}

/// Runs every kernel on every trial, on `backend` and on the reference.
pub fn verify(backend: &dyn Backend, trials: &[Trial]) -> Result<Vec<Agreement>> {
    Ok(verify_all(&[backend], trials)?.remove(0))
}

/// As [`verify`] for each of several back ends, with one run of the slow reference.
pub fn verify_all(backends: &[&dyn Backend], trials: &[Trial]) -> Result<Vec<Vec<Agreement>>> {
    let mut all: Vec<Vec<Agreement>> = vec![Vec::new(); backends.len()];
    for (index, trial) in trials.iter().enumerate() {
        let cells = uniform(&mut generator(0, index as u64), &trial.shape[..]).mapv(|x| x as f32);
        // The share of ones rises through the array, so that both values are the rarer somewhere.
        let mut threshold = (0..).map(|cell| 1.0 - 2.0 * cell as f64 / cells.len() as f64);
        let ones = cells.mapv(|cell| Some(f64::from(cell)) > threshold.next());
        let dense = Data::from(&ones);
        let (source, storage) = (Source::new(&dense), Storage::Packed(Kind::Mask));
        // The first elements are full and the rest nearly empty, as in real links.
        let mut shares =
            (0..).map(|cell| (4.0 * cells.shape()[cells.ndim() - 1] as f32 / cell as f32).min(0.9));
        let thinned = cells.mapv(|cell| if Some(cell.abs()) < shares.next() { cell } else { 0.0 });
        let sparse = Data::from(&thinned).named_sparse()?;
        let mut tested = Vec::new();
        for &backend in backends {
            let array = Array::with_slab_limit(backend, cells.view(), trial.slab_limit)?;
            tested.push([
                array,
                Array::load(
                    backend,
                    &source,
                    Layout { limit: trial.slab_limit, ..storage.into() },
                )?,
                Array::of_entries(backend, &sparse, trial.slab_limit / 16)?,
            ]);
        }
        let trusted = [
            Array::new(&Reference, cells.view())?,
            Array::new(&Reference, ones.view())?,
            Array::new(&Reference, thinned.view())?,
        ];
        for (&mode, (place, (kernel, run))) in trial
            .modes
            .iter()
            .flat_map(|mode| KERNELS.into_iter().enumerate().map(move |kernel| (mode, kernel)))
        {
            let results = |[array, mask, sparse]: &[Array<'_>; 3], slab_limit| {
                let random = generator(1, (index * 8 + mode) as u64);
                run(&mut Case { array, mask, sparse, mode, rank: trial.rank, slab_limit, random })
            };
            let expected = results(&trusted, usize::MAX)?;
            for (arrays, agreements) in tested.iter().zip(&mut all) {
                let actual = results(arrays, trial.slab_limit)?;
                let error = actual.iter().zip(&expected).map(relative_error).fold(0.0, f64::max);
                // The error of a sum of n terms grows like √n·ε, and no trial's run is longer than 10⁵.
                let tolerance = 1000.0 * arrays[0].backend().real().epsilon();
                let worst = format!("shape {:?}, mode {mode}, rank {}", trial.shape, trial.rank);
                let agreement = Agreement { kernel, error, tolerance, worst };
                match agreements.get_mut(place) {
                    Some(known) if known.error >= error => {}
                    Some(known) => *known = agreement,
                    None => agreements.push(agreement),
                }
            }
        }
    }
    Ok(all)
}

fn relative_error((actual, expected): (&ArrayD<f64>, &ArrayD<f64>)) -> f64 {
    if actual.shape() != expected.shape() || actual.is_any_nan() {
        return f64::INFINITY;
    }
    let gaps = actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
    gaps.fold(0.0, f64::max) / expected.fold(1.0, |largest: f64, cell| largest.max(cell.abs()))
}

type Results = Result<Vec<ArrayD<f64>>>;
type Kernel = (&'static str, fn(&mut Case<'_>) -> Results);

const KERNELS: [Kernel; 17] = [
    ("khatri_rao", |case| {
        let others = case.other_factors()?;
        let product =
            Array::khatri_rao(case.backend(), &others.iter().collect::<Vec<_>>(), case.slab_limit)?;
        Ok(vec![product.to_ndarray()?])
    }),
    ("unfold", |case| Ok(vec![case.array.unfold(case.mode)?.to_ndarray()?])),
    ("mode_product", |case| {
        let matrix = case.factor(case.mode)?;
        case.read(&[&case.array.mode_product(case.mode, &matrix)?])
    }),
    ("mttkrp", |case| {
        let others = case.other_factors()?;
        case.read(&[&case.array.mttkrp(case.mode, &others.iter().collect::<Vec<_>>())?])
    }),
    ("mttkrp of a mask", |case| {
        let others = case.other_factors()?;
        case.read(&[&case.mask.mttkrp(case.mode, &others.iter().collect::<Vec<_>>())?])
    }),
    ("diagonal_product", diagonal_product),
    ("gram", gram),
    ("row_solve", row_solve),
    ("cluster_sums", |case| {
        let (labels, scales) = (case.labels(case.mode, case.rank)?, case.random(&[case.rank])?);
        case.read(&[&case.array.cluster_sums(case.mode, &labels, Some(&scales))?])
    }),
    ("moved_sums", |case| {
        let (from, to) = (case.labels(case.mode, case.rank)?, case.labels(case.mode, case.rank)?);
        case.read(&[&case.array.moved_sums(case.mode, &from, &to)?])
    }),
    ("gather", |case| {
        let size = case.array.shape()[case.mode];
        case.read(&[&case.array.gather(case.mode, &[0, size / 2, size / 2, size - 1])?])
    }),
    ("nearest_centre", nearest_centre),
    ("core_regression", core_regression),
    ("residual", residual),
    ("sparse_mttkrp", |case| {
        let others = case.other_factors()?;
        case.read(&[&case.sparse.mttkrp(case.mode, &others.iter().collect::<Vec<_>>())?])
    }),
    ("sparse_compress", |case| {
        with_every_mix(case, |case, factors| case.read(&[&case.sparse.compress(factors)?]))
    }),
    ("sparse_gram", |case| with_every_mix(case, sparse_gram)),
];

/// An array on one back end, and the source of its operands.
struct Case<'a> {
    array: &'a Array<'a>,
    /// Zeros and ones of the same shape.
    mask: &'a Array<'a>,
    /// A sparse array of the same shape, which the reference holds as a dense one.
    sparse: &'a Array<'a>,
    mode: usize,
    rank: usize,
    slab_limit: usize,
    random: Generator,
}

impl<'a> Case<'a> {
    fn backend(&self) -> &'a dyn Backend {
        self.array.backend()
    }

    fn random(&mut self, shape: &[usize]) -> Result<Block<'static>> {
        self.backend().upload(Block::from_ndarray(&uniform(&mut self.random, shape)))
    }

    fn factor(&mut self, mode: usize) -> Result<Block<'static>> {
        self.random(&[self.array.shape()[mode], self.rank])
    }

    fn other_factors(&mut self) -> Result<Vec<Block<'static>>> {
        let own = self.mode;
        (0..self.array.shape().len())
            .filter(|&mode| mode != own)
            .map(|mode| self.factor(mode))
            .collect()
    }

    fn profiles(&mut self) -> Result<Block<'static>> {
        self.random(&with_size(self.array.shape(), self.mode, self.rank))
    }

    fn labels(&mut self, mode: usize, clusters: usize) -> Result<Block<'static>> {
        let labels =
            (0..self.array.shape()[mode]).map(|_| self.random.random_range(0..clusters as u32));
        let labels = Block::from_indices(labels.collect::<Vec<_>>(), clusters)?;
        self.backend().upload(labels)
    }

    fn read(&self, blocks: &[&Block<'_>]) -> Results {
        self.backend().download(blocks)?.iter().map(Block::to_ndarray).collect()
    }
}

fn list(values: impl IntoIterator<Item = f64>) -> ArrayD<f64> {
    Array1::from_iter(values).into_dyn()
}

/// From the product with one mode's factor, along each of the others.
fn diagonal_product(case: &mut Case<'_>) -> Results {
    let (own, matrix) = (case.mode, case.factor(case.mode)?);
    let partial = case.array.partial_mttkrp(own..own + 1, &[&matrix])?;
    let mut results = Vec::new();
    for mode in (0..case.array.shape().len()).filter(|&mode| mode != own) {
        let matrix = case.factor(mode)?;
        results.push(
            case.backend().read(&case.backend().diagonal_product(&partial, mode, own, &matrix)?)?,
        );
    }
    Ok(results)
}

fn gram(case: &mut Case<'_>) -> Results {
    let profiles = case.profiles()?;
    let mut results = case.read(&[&case.array.gram_with(&profiles, case.mode)?])?;
    if case.array.shape()[case.mode] <= 256 {
        results.push(case.backend().read(&case.array.gram(case.mode)?)?);
    }
    Ok(results)
}

fn row_solve(case: &mut Case<'_>) -> Results {
    let (targets, current, rank) = (case.factor(case.mode)?, case.factor(case.mode)?, case.rank);
    let root = uniform(&mut case.random, (rank, rank));
    let gram = root.t().dot(&root) / rank as f64 + Array2::<f64>::eye(rank);
    let inverse = linalg::invert(&gram, f64::EPSILON)?.matrix;
    let upload = |matrix| case.backend().upload(Block::from_ndarray(matrix));
    let solved =
        case.backend().row_solve(targets, &current, &upload(&gram)?, &upload(&inverse)?)?;
    let [rows, decrease] = [&solved.rows, &solved.decrease].map(|block| case.backend().read(block));
    Ok(vec![rows?, decrease?.sum_axis(ndarray::Axis(0))])
}

/// Rounding may settle a near tie either way, so labels are judged by their exact scores.
fn nearest_centre(case: &mut Case<'_>) -> Results {
    let (centres, biases) = (case.profiles()?, case.random(&[case.rank])?);
    let current = case.labels(case.mode, case.rank)?;
    let query = Query { margins: true, ..Query::new(&centres, &biases, &current) };
    let nearest = case.array.nearest_centre(case.mode, query)?;

    let products = case.backend().read_matrix(&case.array.gram_with(&centres, case.mode)?)?;
    let (biases, labels) =
        (case.backend().read(&biases)?, case.backend().read_labels(&nearest.labels)?);
    let scores = labels
        .iter()
        .enumerate()
        .map(|(i, &k)| biases[k as usize] - 2.0 * products[[i, k as usize]]);
    let mut miscounts: Vec<f64> = nearest.counts.iter().map(|&count| count as f64).collect();
    labels.iter().for_each(|&k| miscounts[k as usize] -= 1.0);
    Ok(vec![list(scores), list(miscounts), list([nearest.decrease]), list(nearest.margins)])
}

type Mixed = fn(&mut Case<'_>, &[Factor<'_>]) -> Results;

fn with_mixed_factors(case: &mut Case<'_>, run: Mixed) -> Results {
    with_factors(case, b"ml-", run)
}

/// The largest trials are for the dense kernels' own pipelines, and are left out.
fn with_every_mix(case: &mut Case<'_>, run: Mixed) -> Results {
    let mixes = [&b"mm-"[..], b"m", b"lm", b"ll-", b"-mmmmmmm"];
    let mixes = &mixes[..if case.array.cells() < 1 << 18 { mixes.len() } else { 0 }];
    Ok(mixes.iter().map(|mix| with_factors(case, mix, run)).collect::<Result<Vec<_>>>()?.concat())
}

/// The modes take the kinds in `mix` in turn, from the trial's on: a matrix, labels, or none.
fn with_factors(case: &mut Case<'_>, mix: &[u8], run: Mixed) -> Results {
    let shape = case.array.shape();
    let mut blocks = Vec::new();
    for (mode, &size) in shape.iter().enumerate() {
        // Tall enough to be well conditioned.
        let columns = (size / 8).clamp(1, case.rank);
        blocks.push((case.random(&[size, columns])?, case.labels(mode, columns)?));
    }
    let factors = blocks.iter().enumerate().map(|(mode, (matrix, labels))| {
        match mix[(mode + shape.len() - case.mode) % shape.len() % mix.len()] {
            b'm' => Factor::Matrix(matrix),
            b'l' => Factor::Labels { labels, scales: None },
            _ => Factor::Identity,
        }
    });
    let factors: Vec<_> = factors.collect();
    run(case, &factors)
}

/// Also the residual, which is made from it.
fn sparse_gram(case: &mut Case<'_>, factors: &[Factor<'_>]) -> Results {
    let (array, mode) = (case.sparse, case.mode);
    if factors[mode].rows().is_none() {
        return Ok(Vec::new());
    }
    let core = &case.random(&Factor::reduced_shape(factors, array.shape())?)?;
    let product = case.backend().read(&array.contract(mode, factors, core)?)?;
    Ok(vec![product, list(array.residual(mode, Decomposition::Free { core, factors })?)])
}

fn core_regression(case: &mut Case<'_>) -> Results {
    with_mixed_factors(case, |case, factors| case.read(&[&case.array.core_regression(factors)?]))
}

fn residual(case: &mut Case<'_>) -> Results {
    let (array, mode) = (case.array, case.mode);
    let mut results = with_mixed_factors(case, |case, factors| {
        let core = case.random(&Factor::reduced_shape(factors, case.array.shape())?)?;
        let model = Decomposition::Free { core: &core, factors };
        Ok(vec![list(case.array.residual(case.mode, model)?), list([case.array.loss(model)?])])
    })?;

    let matrices =
        (0..array.shape().len()).map(|mode| case.factor(mode)).collect::<Result<Vec<_>>>()?;
    results.push(list(
        array.residual(mode, Decomposition::Diagonal(&matrices.iter().collect::<Vec<_>>()))?,
    ));

    let (core, labels, scales) =
        (case.profiles()?, case.labels(mode, case.rank)?, case.random(&[case.rank])?);
    let mut factors = vec![Factor::Identity; array.shape().len()];
    factors[mode] = Factor::Labels { labels: &labels, scales: Some(&scales) };
    results
        .push(list(array.residual(mode, Decomposition::Free { core: &core, factors: &factors })?));
    Ok(results)
}
