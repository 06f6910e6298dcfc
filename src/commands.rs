//! The entry points that the program and other interfaces share.

use serde::Serialize;

use crate::fitting::{Fitting, Helpers};
use crate::reduction::{self, Model, Simulation};
use crate::search::{Monitor, Silent};
use crate::{Data, Error, FitOptions, Result, SimulateOptions, Sparse, WeightingOptions};

const MAX_THREADS: usize = 4096;

/// Fits a model to an array of 2 to 8 modes, of any number type and memory order. NaN is a
/// missing cell. [`Data`] adds weights and names, and [`Sparse`] lists only some cells.
///
/// ```
/// use multiway::{Core, FitOptions, Mode};
///
/// // Two kinds of rows, with a profile of rank 1 over the columns.
/// let data = ndarray::Array2::from_shape_fn((6, 4), |(i, j)| (i % 2 + 1) * (j + 1));
/// let mut options = FitOptions::modes([Mode::Partition(2), Mode::Components(1)], Core::Free);
/// options.starts = Some(5);
/// let model = multiway::fit(&data, &options)?;
/// assert_eq!(model.labels(0), Some(&[0, 1, 0, 1, 0, 1][..]));
/// # Ok::<(), multiway::Error>(())
/// ```
pub fn fit<'a>(data: impl Into<Data<'a>>, options: &FitOptions) -> Result<Model> {
    fit_with(data, options, &Silent)
}

/// As [`fit`], with a `monitor` that hears of the progress and can cancel.
pub fn fit_with<'a>(
    data: impl Into<Data<'a>>,
    options: &FitOptions,
    monitor: &dyn Monitor,
) -> Result<Model> {
    let fitting = Fitting::new(options, None, &[])?;
    let model = fitting.run(data.into(), Helpers::new(monitor))?;
    fitting.finish(&model);
    Ok(model)
}

/// Makes data from a random model of any kind, and returns both.
///
/// ```
/// use multiway::{FitOptions, ModelOptions, SimulateOptions};
///
/// let planted = ModelOptions::named("kmeans", [3]);
/// let simulation = multiway::simulate(&SimulateOptions::new(&[60, 8], planted.clone()))?;
/// let model = multiway::fit(&simulation.data, &FitOptions::from(planted))?;
/// assert_eq!(model.labels(0), simulation.truth.labels(0));
/// # Ok::<(), multiway::Error>(())
/// ```
pub fn simulate(options: &SimulateOptions) -> Result<Simulation> {
    let (spec, _) = options.model.expand(&options.shape, |_| Ok(()))?;
    let mut simulation = reduction::simulate(&spec, options)?;
    simulation.truth.options = record(options);
    Ok(simulation)
}

/// The counts in `data` as a fit would weight them, without the elements that it would leave out.
pub fn weigh<'a>(data: impl Into<Data<'a>>, options: &WeightingOptions) -> Result<Sparse> {
    let data = Data::from(data.into().named_sparse()?);
    let mut excluded = vec![Vec::new(); data.shape().len()];
    options.exclude(&data, &mut excluded)?;
    options.apply(data.without(&excluded)?)?.0.named_sparse()
}

pub(crate) fn record(options: &impl Serialize) -> serde_json::Value {
    serde_json::to_value(options).expect("options are plain values")
}

/// Runs `work` on a thread of the pool, where handing out a kernel's tasks is quickest.
pub(crate) fn on_threads<T: Send>(
    threads: Option<usize>,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    match threads {
        None => rayon::scope(|_| work()),
        Some(threads @ 1..=MAX_THREADS) => {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            pool.map_err(|error| {
                Error::Device(format!("cannot start {threads} threads: {error}; lower --threads"))
            })?
            .install(work)
        }
        Some(threads) => Err(Error::Usage(format!(
            "--threads must be between 1 and {MAX_THREADS}, not {threads}"
        ))),
    }
}
