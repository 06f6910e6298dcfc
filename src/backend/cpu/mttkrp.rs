use super::{Cpu, Lanes, mask};
use crate::Result;
use crate::backend::{Block, Kind, Profiles};

/// X(n) K: a contraction whose small operand is multiplied out a tile at a time.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    if x.kind() == Kind::Mask {
        return mask::mttkrp(cpu, x, mode, others);
    }
    cpu.contract(x, mode, Profiles::KhatriRao(others))
}
