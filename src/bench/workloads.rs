//! What is timed. `multiway bench` and the Criterion benches share this list.

use std::sync::Mutex;

use ndarray::{Array2, ArrayView3};
use rand::RngExt;
use rayon::prelude::*;

use crate::backend::{Array, Backend, Block, Decomposition, Factor, Kind, Query, Traffic};
use crate::random::{generator, uniform};
use crate::{FitOptions, Init, Monitor, Progress, Real, Result, memory};

/// Sweeps of each timed fit.
const SWEEPS: usize = 10;

/// Random cells of three modes, in a back end's own precision, and a rank.
pub struct Inputs {
    shape: [usize; 3],
    rank: usize,
    cells: Cells,
}

enum Cells {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// The least that a workload has to do.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Numbers read and written.
    pub cells: f64,
    /// Multiplications and additions.
    pub operations: f64,
}

/// A workload with its operands on the device.
pub struct Prepared<'a> {
    /// The least that one call has to do.
    pub cost: Cost,
    /// Runs it once, and waits for the device. Returns a GPU's traffic: that of the kernel, or
    /// of a fit's last two sweeps, in which a dimension tree of three modes comes full circle.
    pub call: Box<dyn FnMut() -> Result<Option<Traffic>> + 'a>,
}

/// A kernel or a fit to time.
pub struct Workload {
    /// The kernel and its mode, or the model.
    pub name: &'static str,
    prepare: for<'a> fn(Bench<'a>) -> Result<Option<Prepared<'a>>>,
}

const fn workload(
    name: &'static str,
    prepare: for<'a> fn(Bench<'a>) -> Result<Option<Prepared<'a>>>,
) -> Workload {
    Workload { name, prepare }
}

/// Every workload.
pub static WORKLOADS: [Workload; 18] = [
    workload("khatri_rao", |bench| bench.khatri_rao()),
    workload("unfold, mode 1", |bench| bench.unfold(1)),
    workload("unfold, mode 2", |bench| bench.unfold(2)),
    workload("mode_product, mode 0", |bench| bench.mode_product(0)),
    workload("mode_product, mode 1", |bench| bench.mode_product(1)),
    workload("mode_product, mode 2", |bench| bench.mode_product(2)),
    workload("mttkrp, mode 0", |bench| bench.mttkrp(0)),
    workload("mttkrp, mode 1", |bench| bench.mttkrp(1)),
    workload("mttkrp, mode 2", |bench| bench.mttkrp(2)),
    workload("gram, mode 0", |bench| bench.gram()),
    workload("row_solve", |bench| bench.row_solve()),
    workload("core_regression", |bench| bench.core_regression()),
    workload("cluster_sums", |bench| bench.cluster_sums()),
    workload("nearest_centre", |bench| bench.nearest_centre()),
    workload("residual", |bench| bench.residual()),
    workload("fit cp, 10 sweeps", |bench| bench.fit("cp")),
    workload("fit tucker, 10 sweeps", |bench| bench.fit("tucker")),
    workload("fit kmeans, 10 sweeps", |bench| bench.fit("kmeans")),
];

impl Workload {
    /// Uploads the operands. There is nothing to time for a fit whose rank exceeds a mode.
    pub fn prepare<'a>(
        &self,
        inputs: &'a Inputs,
        backend: &'a dyn Backend,
    ) -> Result<Option<Prepared<'a>>> {
        (self.prepare)(Bench { inputs, backend })
    }
}

impl Inputs {
    /// Cells uniform between −1 and 1.
    pub fn new(shape: [usize; 3], rank: usize, real: Kind) -> Self {
        fn cells<T: Real>(count: usize) -> Vec<T> {
            let mut cells = memory::zeros::<T>(count);
            cells.par_chunks_mut(1 << 16).enumerate().for_each(|(piece, cells)| {
                let mut random = generator(0, piece as u64);
                cells.fill_with(|| T::from_f64(random.random_range(-1.0..1.0)));
            });
            cells
        }
        let count = shape.iter().product();
        Self {
            shape,
            rank,
            cells: if real == Kind::F64 {
                Cells::F64(cells(count))
            } else {
                Cells::F32(cells(count))
            },
        }
    }
}

/// Evaluates `$body` with `$view` bound to the cells in `$shape`, whatever their type.
macro_rules! with_view {
    ($inputs:expr, $shape:expr, |$view:ident| $body:expr) => {
        match &$inputs.cells {
            Cells::F32(cells) => {
                let $view = ArrayView3::from_shape($shape, cells).expect("the count is the same");
                $body
            }
            Cells::F64(cells) => {
                let $view = ArrayView3::from_shape($shape, cells).expect("the count is the same");
                $body
            }
        }
    };
}

#[derive(Clone, Copy)]
struct Bench<'a> {
    inputs: &'a Inputs,
    backend: &'a dyn Backend,
}

type Outcome<'a> = Result<Option<Prepared<'a>>>;

impl<'a> Bench<'a> {
    fn cells(self) -> usize {
        self.inputs.shape.iter().product()
    }

    /// The clustering kernels take the first two modes together as their elements.
    fn table(self) -> [usize; 3] {
        let [i, j, k] = self.inputs.shape;
        [i * j, k, 1]
    }

    fn array(self, shape: [usize; 3]) -> Result<Array<'a>> {
        with_view!(self.inputs, shape, |view| Array::new(self.backend, view))
    }

    fn random(self, shape: &[usize]) -> Result<Block<'static>> {
        self.backend.write(uniform(&mut generator(1, 0), shape).view())
    }

    fn factors(self) -> Result<Vec<Block<'static>>> {
        self.inputs.shape.iter().map(|&size| self.random(&[size, self.inputs.rank])).collect()
    }

    fn labels(self) -> Result<Block<'static>> {
        let (clusters, mut random) = (self.inputs.rank, generator(2, 0));
        let labels: Vec<u32> =
            (0..self.table()[0]).map(|_| random.random_range(0..clusters as u32)).collect();
        self.backend.upload(Block::from_indices(labels, clusters)?)
    }

    fn timed<T>(
        self,
        cells: usize,
        operations: usize,
        mut kernel: impl FnMut() -> Result<T> + 'a,
    ) -> Outcome<'a> {
        let call = Box::new(move || {
            let (before, _result) = (self.backend.traffic(), kernel()?);
            self.backend.synchronize()?;
            Ok(self.backend.traffic().zip(before).map(|(after, before)| after - before))
        });
        Ok(Some(Prepared {
            cost: Cost { cells: cells as f64, operations: operations as f64 },
            call,
        }))
    }

    /// One pass over the data at the rank, with `more` numbers read or written beside it.
    fn pass<T>(self, more: usize, kernel: impl FnMut() -> Result<T> + 'a) -> Outcome<'a> {
        self.timed(self.cells() + more, 2 * self.cells() * self.inputs.rank, kernel)
    }

    /// The cells of the array with `mode` reduced to the rank.
    fn reduced(self, mode: usize) -> usize {
        self.cells() / self.inputs.shape[mode] * self.inputs.rank
    }

    /// Of three factors, with as many cells as the data.
    fn khatri_rao(self) -> Outcome<'a> {
        let (mut factors, [i, j, k], rank) = (self.factors()?, self.inputs.shape, self.inputs.rank);
        factors[0] = self.random(&[i.div_ceil(rank), rank])?;
        let cells = factors[0].cells() * j * k;
        self.timed(cells, cells, move || {
            Array::khatri_rao(self.backend, &factors.iter().collect::<Vec<_>>(), usize::MAX)
        })
    }

    fn unfold(self, mode: usize) -> Outcome<'a> {
        let array = self.array(self.inputs.shape)?;
        self.timed(2 * self.cells(), 0, move || array.unfold(mode))
    }

    fn mode_product(self, mode: usize) -> Outcome<'a> {
        let (array, factors) = (self.array(self.inputs.shape)?, self.factors()?);
        self.pass(self.reduced(mode), move || array.mode_product(mode, &factors[mode]))
    }

    fn mttkrp(self, mode: usize) -> Outcome<'a> {
        let (array, mut others) = (self.array(self.inputs.shape)?, self.factors()?);
        others.remove(mode);
        self.pass(0, move || array.mttkrp(mode, &others.iter().collect::<Vec<_>>()))
    }

    fn gram(self) -> Outcome<'a> {
        let [_, j, k] = self.inputs.shape;
        let (array, other) =
            (self.array(self.inputs.shape)?, self.random(&[self.inputs.rank, j, k])?);
        self.pass(self.reduced(0), move || array.gram_with(&other, 0))
    }

    fn row_solve(self) -> Outcome<'a> {
        let (shape, backend) = ([self.table()[0], self.inputs.rank], self.backend);
        let (current, identity) =
            (self.random(&shape)?, backend.write_matrix(&Array2::eye(shape[1]))?);
        let mut targets = Some(self.random(&shape)?);
        self.timed(3 * current.cells(), 4 * current.cells() * shape[1], move || {
            let solved = targets
                .take()
                .map(|targets| backend.row_solve(targets, &current, &identity, &identity));
            targets = solved.transpose()?.map(|solved| solved.rows);
            Ok(())
        })
    }

    fn core_regression(self) -> Outcome<'a> {
        let (array, factors) = (self.array(self.inputs.shape)?, self.factors()?);
        self.pass(0, move || {
            array.core_regression(&factors.iter().map(Factor::Matrix).collect::<Vec<_>>())
        })
    }

    fn cluster_sums(self) -> Outcome<'a> {
        let (array, labels) = (self.array(self.table())?, self.labels()?);
        self.timed(self.cells(), self.cells(), move || array.cluster_sums(0, &labels, None))
    }

    fn nearest_centre(self) -> Outcome<'a> {
        let (array, current, rank) = (self.array(self.table())?, self.labels()?, self.inputs.rank);
        let (centres, biases) = (self.random(&[rank, self.table()[1], 1])?, self.random(&[rank])?);
        self.pass(0, move || array.nearest_centre(0, Query::new(&centres, &biases, &current)))
    }

    fn residual(self) -> Outcome<'a> {
        let (array, factors) = (self.array(self.inputs.shape)?, self.factors()?);
        self.pass(0, move || {
            array.loss(Decomposition::Diagonal(&factors.iter().collect::<Vec<_>>()))
        })
    }

    /// A whole call from host memory: the checks, the upload, one start and the loss in f64.
    /// Its cost counts the passes of a dimension tree, or one per sweep for k-means.
    fn fit(self, model: &str) -> Outcome<'a> {
        let (rank, kmeans) = (self.inputs.rank, model == "kmeans");
        let (shape, passes) = if kmeans { (self.table(), 1.0) } else { (self.inputs.shape, 1.5) };
        if shape[..if kmeans { 1 } else { 3 }].iter().any(|&size| size < rank) {
            return Ok(None);
        }
        let mut options = FitOptions::model(model, [rank]);
        (options.starts, options.init, options.max_iter, options.tol) =
            (Some(1), Init::Random, SWEEPS, 0.0);
        (options.device, options.precision) = (self.backend.device(), self.backend.real().into());
        let cells = passes * (SWEEPS * self.cells()) as f64;
        let call = Box::new(move || {
            let log = TrafficLog { backend: self.backend, after_sweeps: Mutex::default() };
            with_view!(self.inputs, shape, |view| crate::fit_with(view, &options, &log))?;
            let counts = log.after_sweeps.into_inner().expect("logging does not panic");
            Ok(counts.last_chunk().map(|&[before, _, after]| after - before))
        });
        Ok(Some(Prepared { cost: Cost { cells, operations: 2.0 * cells * rank as f64 }, call }))
    }
}

/// Notes a GPU's counts after each sweep. All back ends on one adapter share them.
struct TrafficLog<'a> {
    backend: &'a dyn Backend,
    after_sweeps: Mutex<Vec<Traffic>>,
}

impl Monitor for TrafficLog<'_> {
    fn progress(&self, _: Progress) {
        self.after_sweeps.lock().expect("logging does not panic").extend(self.backend.traffic());
    }
}
