//! Data with a planted model, for testing a method where the truth is known.

use ndarray::{Array2, ArrayD, s};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::canonical::Canonical;
use super::preprocess::Spread;
use super::rebuild::rebuild;
use super::site::{self, Site};
use super::solve::Rules;
use super::state::Solution;
use super::{Core, Entry, Mode, Model, Reduced, Repairs, Spec, Summary, UNASSIGNED};
use crate::backend::{Array, Cpu, Device, Precision};
use crate::data::{Data, Source};
use crate::random::{Generator, generator, normal};
use crate::{Error, Result, SimulateOptions, memory};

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

/// Clusters of equal size in random order; peaks where columns are smooth or unimodal; and
/// otherwise the nearest feasible matrix to a normal one.
fn plant(entry: Entry, size: usize, random: &mut Generator) -> Result<Reduced> {
    let own = entry.constraints;
    Ok(match entry.mode {
        Mode::Full => Reduced::Full,
        Mode::Partition(clusters) => {
            let kinds = clusters + usize::from(own.partial);
            let label =
                |i: usize| if i % kinds < clusters { (i % kinds) as u32 } else { UNASSIGNED };
            let mut labels: Vec<u32> = (0..size).map(label).collect();
            labels.shuffle(random);
            Reduced::Partition(labels)
        }
        Mode::Components(rank) if own.unimodal || own.smooth > 0.0 => {
            let centres: Vec<f64> =
                (0..rank).map(|r| r as f64 + random.random_range(0.25..0.75)).collect();
            let place = |i: usize| (i as f64 + 0.5) * rank as f64 / size as f64;
            Reduced::Components(Array2::from_shape_fn((size, rank), |(i, r)| {
                (-2.0 * (place(i) - centres[r]).powi(2)).exp()
            }))
        }
        Mode::Components(rank) => {
            let kept = |cell: f64| if own.sparse > 0.0 && cell.abs() < 1.0 { 0.0 } else { cell };
            let mut cells = normal(random, (size, rank)).mapv_into(kept);
            if own.overlap || own.nonnegative || own.simplex || own.sparse > 0.0 {
                // An element of its own keeps each component from being zero, or like another.
                let pure = rank.min(size);
                cells.slice_mut(s![..pure, ..]).assign(&Array2::eye(rank).slice(s![..pure, ..]));
            }
            Reduced::Components(Rules::new(entry, None, f64::EPSILON).project(cells)?)
        }
    })
}

/// The core is normal, or its magnitudes or signs; a diagonal one lies between 1 and 2. The noise
/// is normal, and cells go missing independently.
pub fn simulate(spec: &Spec, options: &SimulateOptions) -> Result<Simulation> {
    let SimulateOptions { ref shape, noise, missing, seed, .. } = *options;
    spec.check(shape)?;
    if !(0.0..=1e6).contains(&noise) {
        return Err(Error::Usage(format!("--noise must be between 0 and 1000000, not {noise:?}")));
    }
    if !(0.0..1.0).contains(&missing) {
        return Err(Error::Usage(format!(
            "--missing must be at least 0 and below 1, not {missing:?}"
        )));
    }
    if spec.constraints.iter().any(|own| own.fixed || own.span) {
        return Err(Error::Usage("+fixed and +span cannot be planted; leave them out".into()));
    }
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    memory::require("the array", 16.0 * (cells + spec.parameter_cells(shape)))?;
    let mut random = generator(seed, FIRST_STREAM);
    let own = spec.entries().zip(shape).map(|(entry, &size)| plant(entry, size, &mut random));
    let own = own.collect::<Result<Vec<_>>>()?;
    let reduced: Vec<Reduced> =
        (0..own.len()).map(|mode| own[spec.sharing(mode)[0]].clone()).collect();
    let core = ArrayD::from_shape_simple_fn(spec.core_shape(shape), || match spec.core {
        Core::Free => random.sample(StandardNormal),
        Core::Nonnegative => random.sample::<f64, _>(StandardNormal).abs(),
        Core::Binary => f64::from(random.random::<bool>()),
        Core::Diagonal => random.random_range(1.0..2.0),
    });
    let mut data = rebuild(spec, shape, &reduced, &core)?;

    let deviation = noise * site::survey(&Source::new(&Data::from(&data)))?.root_mean_square();
    let cells = data.as_slice_mut().expect("a new array is contiguous");
    cells.par_chunks_mut(NOISE_PIECE).enumerate().for_each(|(piece, cells)| {
        let mut random = generator(seed, FIRST_STREAM + 1 + piece as u64);
        cells
            .iter_mut()
            .for_each(|cell| *cell += deviation * random.sample::<f64, _>(StandardNormal));
        if missing > 0.0 {
            cells
                .iter_mut()
                .filter(|_| random.random_bool(missing))
                .for_each(|cell| *cell = f64::NAN);
        }
    });
    let truth = measure(
        &data,
        spec,
        Solution { reduced, core: Some(core), repairs: Repairs::default(), loss: None },
    )?;
    Ok(Simulation { data, truth })
}

fn measure(data: &ArrayD<f64>, spec: &Spec, planted: Solution) -> Result<Model> {
    let (site, dense) = (Site::unlimited(Cpu::<f64>::new()), Data::from(data));
    let (array, source) = (Array::new(site.backend(), data.view())?, Source::new(&dense));
    let (planted, survey) =
        (Canonical::new(&array, spec, &dense.axes(), planted)?, site::survey(&source)?);
    let summary = Summary {
        device: Device::Cpu,
        precision: Precision::F64,
        converged: true,
        ..Summary::default()
    };
    let spread = Spread::of(&site, &array, &source, survey, spec)?;
    let summary =
        summary.measured(planted.loss(&array, &source, survey, spec)?, survey, spread.squares);
    Ok(Model::from_axes(&dense, spec.clone(), planted, summary))
}
