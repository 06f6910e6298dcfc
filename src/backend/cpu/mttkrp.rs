use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Profiles};

/// X(n) K: a contraction whose small operand is multiplied out a tile at a time.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    cpu.contract(x, mode, Profiles::KhatriRao(others))
}
