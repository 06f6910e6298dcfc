//! The workloads of `multiway bench` under Criterion, which compares them between commits.
//!
//! Names read `cpu f32/rank 16/mttkrp, mode 0`, and any part of one selects:
//! `cargo bench -- "cpu f32/rank 16"`.

use std::cell::LazyCell;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use multiway::Precision;
use multiway::backend::{Backend, Cpu, Gpu, Kind};
use multiway::bench::{Inputs, WORKLOADS};

const SHAPE: [usize; 3] = [400; 3];
const RANKS: [usize; 3] = [4, 16, 64];

fn workloads(criterion: &mut Criterion) {
    let gpu = Gpu::new(Kind::F32).ok().filter(|gpu| !gpu.adapter().is_software());
    let cpus: [&dyn Backend; 2] = [&Cpu::<f32>::new(), &Cpu::<f64>::new()];
    for backend in cpus.into_iter().chain(gpu.as_ref().map(|gpu| gpu as &dyn Backend)) {
        for rank in RANKS {
            let (device, precision) = (backend.device(), Precision::from(backend.real()));
            let mut group = criterion.benchmark_group(format!("{device} {precision}/rank {rank}"));
            group
                .sample_size(10)
                .throughput(Throughput::Elements(SHAPE.iter().product::<usize>() as u64));
            // A group that is not selected should cost nothing.
            let inputs = LazyCell::new(|| Inputs::new(SHAPE, rank, backend.real()));
            for workload in &WORKLOADS {
                group.bench_function(workload.name, |bencher| {
                    let prepared = workload.prepare(&inputs, backend).unwrap();
                    let mut call = prepared.expect("every rank suits the shape").call;
                    bencher.iter(|| call().unwrap());
                });
            }
        }
    }
}

criterion_group!(benches, workloads);
criterion_main!(benches);
