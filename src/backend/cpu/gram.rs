use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Profiles};

/// X(n) Y(n)ᵀ: a contraction whose small operand is copied from Y a tile at a time.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    y: &Block<'_>,
    mode: usize,
) -> Result<Block<'static>> {
    cpu.contract(x, mode, Profiles::Stored(y))
}
