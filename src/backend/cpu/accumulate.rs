use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Kind, check};
use crate::data::Region;

/// Adds the box in the longest runs that are contiguous on both sides.
pub fn run<T: Lanes>(
    _: &Cpu<T>,
    target: &mut Block<'_>,
    to: &[usize],
    source: &Block<'_>,
    from: &[usize],
    shape: &[usize],
) -> Result<()> {
    check::accumulate((target, to), (source, from), shape)?;
    let [to, from] = [to, from].map(|at| Region { origin: at.to_vec(), shape: shape.to_vec() });
    let whole = target.shape().to_vec();
    let length = to.run_length(&whole).min(from.run_length(source.shape()));
    let starts = (0..to.cells()).step_by(length);
    let runs = starts.map(|cell| (to.offset(cell, &whole), from.offset(cell, source.shape())));
    if let Kind::Index { .. } = source.kind() {
        let (target, source) = (target.indices_mut()?, source.indices()?);
        runs.for_each(|(t, s)| target[t..t + length].copy_from_slice(&source[s..s + length]));
    } else {
        let (target, source) = (target.values_mut::<T>()?, source.values::<T>()?);
        for (t, s) in runs {
            target[t..t + length]
                .iter_mut()
                .zip(&source[s..])
                .for_each(|(sum, &term)| *sum += term);
        }
    }
    Ok(())
}
