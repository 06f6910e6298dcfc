//! Measures how fast all cores can read memory, and multiply and add.

use std::hint::black_box;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::tasks::{piece_length, task_count};
use super::{Cpu, Lanes};
use crate::backend::{Limits, best_time};
use crate::{Result, memory};

/// Independent sums: enough to hide the latency of two arithmetic units.
const CHAINS: usize = 12;
const ROUNDS: usize = 1 << 20;

pub fn measure<T: Lanes>(cpu: &Cpu<T>, cells: usize) -> Result<Limits> {
    let mut data = memory::zeros::<T>(cells);
    data.fill(T::from_f64(1.0));
    let length = piece_length(cells, task_count(cells), 1024);
    // Processors differ in how many streams it takes to keep their memory busy.
    let mut reading = f64::INFINITY;
    for streams in [1, 2, 4, 8] {
        reading = reading.min(best_time(0.1, || {
            data.par_chunks(length)
                .for_each(|cells| _ = black_box(cpu.set.run(Read { cells, streams })));
            Ok(())
        })?);
    }
    let arithmetic = best_time(0.2, || {
        rayon::broadcast(|_| black_box(cpu.set.run(Arithmetic(black_box(T::from_f64(0.5))))));
        Ok(())
    })?;
    let operations = 2 * CHAINS * ROUNDS * cpu.lanes() * rayon::current_num_threads();
    Ok(Limits {
        bytes_per_second: (cells * size_of::<T>()) as f64 / reading,
        operations_per_second: operations as f64 / arithmetic,
    })
}

struct Read<'a, T> {
    cells: &'a [T],
    streams: usize,
}

impl<T: Lanes> WithSimd for Read<'_, T> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> T {
        let lanes = T::lanes::<S>();
        let length = self.cells.len() / self.streams / (4 * lanes) * (4 * lanes);
        let mut sums = [T::splat(simd, T::ZERO); 4];
        for place in (0..length).step_by(4 * lanes) {
            for stream in 0..self.streams {
                let cells = self.cells[stream * length + place..][..4 * lanes].chunks_exact(lanes);
                for (sum, cells) in sums.iter_mut().zip(cells) {
                    *sum = T::plus(simd, *sum, T::load::<S>(cells));
                }
            }
        }
        total(simd, sums)
    }
}

struct Arithmetic<T>(T);

impl<T: Lanes> WithSimd for Arithmetic<T> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> T {
        let half = T::splat(simd, self.0);
        let mut sums = black_box([half; CHAINS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = T::mul_add(simd, [*sum, half, half]);
            }
        }
        total(simd, sums)
    }
}

#[inline(always)]
fn total<T: Lanes, S: Simd, const N: usize>(simd: S, sums: [T::Vector<S>; N]) -> T {
    let mut total = T::ZERO;
    for sum in sums {
        total += T::reduce_sum(simd, sum);
    }
    total
}
