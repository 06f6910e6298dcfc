use super::Reference;
use crate::Result;
use crate::backend::{Block, Kind, check};
use crate::data::Region;

/// T[to + c] += S[from + c] for each cell c of the box.
pub fn run(
    _: &Reference,
    target: &mut Block<'_>,
    to: &[usize],
    source: &Block<'_>,
    from: &[usize],
    shape: &[usize],
) -> Result<()> {
    check::accumulate((target, to), (source, from), shape)?;
    let [to, from] = [to, from].map(|at| Region { origin: at.to_vec(), shape: shape.to_vec() });
    for cell in 0..to.cells() {
        let (t, s) = (to.offset(cell, target.shape()), from.offset(cell, source.shape()));
        match source.kind() {
            Kind::Index { .. } => target.indices_mut()?[t] = source.indices()?[s],
            _ => target.values_mut::<f64>()?[t] += source.values::<f64>()?[s],
        }
    }
    Ok(())
}
