//! Data with a planted model, for testing a method where the truth is known.

use ndarray::{Array1, ArrayD};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::canonical::Canonical;
use super::model::rebuild;
use super::state::Solution;
use super::{Core, Mode, Model, Reduced, Repairs, Spec, Summary, preprocess};
use crate::backend::{Array, Cpu, Device, Precision};
use crate::data::{Dense, Source, Survey};
use crate::random::{generator, normal};
use crate::{Error, Result, memory};

/// Cells of noise per stream of the generator.
const NOISE_PIECE: usize = 1 << 16;
/// Keeps the streams apart from those of a fit with the same seed, which would start at the truth.
const FIRST_STREAM: u64 = 1 << 62;

/// Simulated data and the model that it was made from.
#[derive(Debug)]
pub struct Simulation {
    /// The model's cells plus noise.
    pub data: ArrayD<f64>,
    /// The planted model, in canonical form. Its loss is the sum of squares of the noise.
    pub truth: Model,
}

/// Plants normal components, clusters of equal size in random order, and a normal core (or
/// weights between 1 and 2). The noise is normal, with `noise` times the signal's root mean square.
pub fn simulate(spec: &Spec, shape: &[usize], noise: f64, seed: u64) -> Result<Simulation> {
    spec.check(shape)?;
    if !(0.0..=1e6).contains(&noise) {
        return Err(Error::Usage(format!("--noise must be between 0 and 1000000, not {noise:?}")));
    }
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    memory::require("the array", 16.0 * (cells + spec.parameter_cells(shape)))?;
    let mut random = generator(seed, FIRST_STREAM);
    let plant = |(mode, &size): (&Mode, &usize)| match *mode {
        Mode::Full => Reduced::Full,
        Mode::Components(rank) => Reduced::Components(normal(&mut random, (size, rank))),
        Mode::Partition(clusters) => {
            let mut labels: Vec<u32> = (0..size).map(|i| (i % clusters) as u32).collect();
            labels.shuffle(&mut random);
            Reduced::Partition(labels)
        }
    };
    let reduced: Vec<Reduced> = spec.modes.iter().zip(shape).map(plant).collect();
    let core = match spec.core {
        Core::Free => normal(&mut random, spec.core_shape(shape)),
        Core::Diagonal => {
            ArrayD::from_shape_simple_fn(spec.core_shape(shape), || random.random_range(1.0..2.0))
        }
    };
    let mut data = rebuild(spec, shape, &reduced, &core)?;

    let (cpu, order) = (Cpu::<f64>::new(), (0..shape.len()).collect::<Vec<_>>());
    let survey = |data: &ArrayD<f64>| Survey::of(&Source::new(&data.into(), &Default::default()));
    let weights =
        if spec.core == Core::Diagonal { core.into_iter().collect() } else { Array1::default(0) };
    let solution = Solution { reduced, weights, repairs: Repairs::default(), loss: None };
    let planted =
        Canonical::new(&Array::new(&cpu, data.view())?, &spec.modes, spec.core, &order, solution)?;

    let deviation = noise * survey(&data)?.root_mean_square();
    let cells = data.as_slice_mut().expect("a new array is contiguous");
    cells.par_chunks_mut(NOISE_PIECE).enumerate().for_each(|(piece, cells)| {
        let mut random = generator(seed, FIRST_STREAM + 1 + piece as u64);
        cells
            .iter_mut()
            .for_each(|cell| *cell += deviation * random.sample::<f64, _>(StandardNormal));
    });

    let (array, survey) = (Array::new(&cpu, data.view())?, survey(&data)?);
    let partitions: Vec<usize> =
        order.into_iter().filter(|&mode| spec.modes[mode].is_partition()).collect();
    let spread = if partitions.is_empty() {
        survey.centered_squares
    } else {
        preprocess::about_means(&array, &partitions, survey.squares())?.1
    };
    let summary = Summary {
        device: Device::Cpu,
        precision: Precision::F64,
        converged: true,
        ..Summary::default()
    };
    let summary = summary.measured(
        planted.residual(&array, &spec.modes, spec.core)?,
        survey.squares(),
        spread,
    );
    let truth = Model::from_axes(&Dense::from(&data), spec.clone(), planted, summary);
    drop(array);
    Ok(Simulation { data, truth })
}
