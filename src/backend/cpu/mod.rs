//! SIMD kernels on all cores, with the instruction set chosen at run time.
//!
//! Every contraction is cut into calls of one register-tiled product, [`multiply`], which reads
//! the large operand in place. Tasks depend on shapes alone and are summed in order, so the
//! thread count changes no bit.

mod accumulate;
mod cluster_sums;
mod contraction;
mod diagonal_product;
mod entries;
mod gather;
mod gram;
mod khatri_rao;
mod limits;
mod mask;
mod matrix;
mod mode_product;
mod moved_sums;
mod mttkrp;
mod multiply;
mod nearest_centre;
mod prefetch;
mod profiles;
mod residual;
mod row_solve;
mod row_sums;
mod simd;
mod sparse_compress;
mod sparse_gram;
mod sparse_mttkrp;
mod stream;
mod tasks;
mod unfold;

use std::sync::Mutex;

pub use simd::InstructionSet;
use simd::Lanes;

use super::forward::forward_kernels;
use super::{Backend, Block, Device, Kind, Limits};
use crate::{Result, memory};

/// Smaller results are left to the allocator.
const SPARE_CELLS: usize = 1 << 15;

/// The tuned CPU back end, in `f32` or `f64`. It runs on the current rayon thread pool.
pub struct Cpu<T> {
    set: InstructionSet,
    /// The cells of the block last recycled. New memory costs more to fault in than to fill.
    spare: Mutex<Vec<T>>,
    /// Likewise for the sparse kernels' copies of the factors.
    tables: Mutex<Vec<T>>,
}

impl<T> Cpu<T> {
    /// Uses the widest vectors that this processor has.
    pub fn new() -> Self {
        Self::with_instruction_set(InstructionSet::best())
    }

    /// Uses one of [`InstructionSet::available`].
    pub fn with_instruction_set(set: InstructionSet) -> Self {
        Self { set, spare: Mutex::default(), tables: Mutex::default() }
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

impl<T: Lanes> Cpu<T> {
    /// Room for a result that will be overwritten whole.
    fn output(&self, length: usize) -> Vec<T> {
        if length < SPARE_CELLS {
            return vec![T::ZERO; length];
        }
        let suits = |spare: &Vec<T>| (length..=6 * length).contains(&spare.capacity());
        let spare = Some(memory::swap(&self.spare, Vec::new())).filter(suits);
        // Room that is never touched costs nothing, and lets a larger result take these cells next.
        let mut cells = spare.unwrap_or_else(|| memory::zeros(2 * length));
        cells.resize(length, T::ZERO);
        cells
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

    fn uses_bounds(&self) -> bool {
        true
    }

    fn recycle(&self, block: Block<'static>) {
        if block.cells() >= SPARE_CELLS {
            memory::swap(&self.spare, block.into_owned_values().unwrap_or_default());
        }
    }

    fn measure_limits(&self, cells: usize) -> Result<Option<Limits>> {
        limits::measure(self, cells).map(Some)
    }

    forward_kernels!();
}
