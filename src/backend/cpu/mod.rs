//! SIMD kernels on all cores, with the instruction set chosen at run time.
//!
//! Every contraction is cut into calls of one register-tiled product, [`multiply`], which reads
//! the large operand in place. Tasks depend on shapes alone and are summed in order, so the
//! thread count changes no bit.

mod accumulate;
mod cluster_sums;
mod contraction;
mod gather;
mod gram;
mod khatri_rao;
mod limits;
mod matrix;
mod mode_product;
mod mttkrp;
mod multiply;
mod nearest_centre;
mod prefetch;
mod profiles;
mod residual;
mod row_solve;
mod simd;
mod stream;
mod tasks;
mod unfold;

use std::marker::PhantomData;

pub use simd::InstructionSet;
use simd::Lanes;

use super::forward::forward_kernels;
use super::{Backend, Block, Device, Kind, Limits};
use crate::Result;

/// The tuned CPU back end, in `f32` or `f64`. It runs on the current rayon thread pool.
#[derive(Clone, Copy, Debug)]
pub struct Cpu<T> {
    set: InstructionSet,
    real: PhantomData<T>,
}

impl<T> Cpu<T> {
    /// Uses the widest vectors that this processor has.
    pub fn new() -> Self {
        Self::with_instruction_set(InstructionSet::best())
    }

    /// Uses one of [`InstructionSet::available`].
    pub fn with_instruction_set(set: InstructionSet) -> Self {
        Self { set, real: PhantomData }
    }

    /// Numbers per vector.
    fn lanes(&self) -> usize {
        (self.set.vector_bytes() / size_of::<T>()).max(1)
    }

    /// `count` rounded up to whole vectors.
    fn padded(&self, count: usize) -> usize {
        count.next_multiple_of(self.lanes())
    }
}

impl<T> Default for Cpu<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Lanes> Backend for Cpu<T> {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn name(&self) -> String {
        let threads = rayon::current_num_threads();
        format!("{}, {threads} thread{}", self.set, if threads == 1 { "" } else { "s" })
    }

    fn real(&self) -> Kind {
        Kind::of::<T>()
    }

    fn measure_limits(&self, cells: usize) -> Result<Option<Limits>> {
        limits::measure(self, cells).map(Some)
    }

    forward_kernels!();
}
