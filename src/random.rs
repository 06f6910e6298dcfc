//! Every random draw derives from the user's seed.

use ndarray::{Array, Dimension, IntoDimension};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// A generator whose output is fixed across platforms and releases.
pub type Generator = rand_xoshiro::Xoshiro256PlusPlus;

/// An independent generator for each `stream` of a seed: a start's draws do not depend on which
/// starts ran before it.
pub fn generator(seed: u64, stream: u64) -> Generator {
    let mixed: u64 = Generator::seed_from_u64(seed).random();
    Generator::seed_from_u64(mixed ^ stream)
}

/// Standard normal cells.
pub fn normal<D: Dimension>(
    random: &mut Generator,
    shape: impl IntoDimension<Dim = D>,
) -> Array<f64, D> {
    Array::from_shape_simple_fn(shape.into_dimension(), || random.sample(StandardNormal))
}

/// Cells uniform between −1 and 1.
pub fn uniform<D: Dimension>(
    random: &mut Generator,
    shape: impl IntoDimension<Dim = D>,
) -> Array<f64, D> {
    Array::from_shape_simple_fn(shape.into_dimension(), || random.random_range(-1.0..1.0))
}

/// An index drawn with probability proportional to its weight, or uniformly if all are zero.
pub fn weighted(random: &mut Generator, weights: &[f64]) -> usize {
    let mut remaining = random.random::<f64>() * weights.iter().sum::<f64>();
    let reached = weights.iter().position(|weight| {
        remaining -= weight;
        remaining < 0.0
    });
    reached.unwrap_or_else(|| random.random_range(0..weights.len()))
}
