//! Measures how fast the device copies memory, and multiplies and adds.

use super::Gpu;
use super::params::{FULL_GRID, Params, THREADS};
use super::queue::Dispatch;
use super::shader::LIMITS;
use crate::Result;
use crate::backend::{Backend, Limits, best_time};

/// Four sums of four lanes, four steps of two operations.
const OPERATIONS_PER_ROUND: usize = 128;

pub fn measure(gpu: &Gpu, cells: usize) -> Result<Limits> {
    let quads = cells.min(gpu.block_limit()).div_ceil(4);
    let (source, copied) = (gpu.zeros(gpu.real, &[quads, 4])?, gpu.output(&[quads, 4])?);
    // Enough dispatches per timing, and rounds in each, that the wait for the device counts for little.
    let (repeats, rounds) = if gpu.adapter().is_software() { (8, 16) } else { (32, 256) };
    let seconds = |quads: usize, rounds: usize| {
        let dispatch = || Dispatch {
            shader: &LIMITS,
            constants: if rounds > 0 { &[("ARITHMETIC", 1)] } else { &[("ARITHMETIC", 0)] },
            params: Params { size: quads as u32, count: rounds as u32, ..Params::default() },
            groups: quads.div_ceil(THREADS),
            blocks: &[],
        };
        let all = best_time(0.2, || {
            (0..repeats).try_for_each(|_| {
                gpu.dispatch(Dispatch { blocks: &[&source, &copied], ..dispatch() })
            })?;
            gpu.synchronize()
        });
        all.map(|seconds| seconds / repeats as f64)
    };
    let threads = quads.min(4 * FULL_GRID * THREADS);
    Ok(Limits {
        bytes_per_second: (2 * source.cells() * gpu.real.bytes()) as f64 / seconds(quads, 0)?,
        operations_per_second: (threads * rounds * OPERATIONS_PER_ROUND) as f64
            / seconds(threads, rounds)?,
    })
}
