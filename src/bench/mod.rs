//! Times the kernels and whole fits beside each device's own limits. It needs no input.

mod workloads;

use clap::Args;
use serde::Serialize;
pub use workloads::{Cost, Inputs, Prepared, WORKLOADS, Workload};

use crate::backend::{
    self, Backend, Block, Device, GPU_THRESHOLD_CELLS, Gpu, Kind, Limits, Precision, Traffic,
    best_time,
};
use crate::commands::on_threads;
use crate::{Error, Result};

/// The side of the array that every back end is timed on, the slow ones too.
const SMALL_SIDE: usize = 64;
const SECONDS_PER_ROW: f64 = 0.15;
/// The limits are measured on at least this much, which no cache holds.
const LIMIT_BYTES: usize = 256 << 20;

/// The options of [`bench`].
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
pub struct BenchOptions {
    /// The large array: a cube's side, or three sizes. The reference and software adapters are
    /// timed on a small cube only, unless --device names them
    #[arg(long, value_name = "I[,J,K]", value_delimiter = ',', default_value = "400")]
    pub shape: Vec<usize>,

    /// The numbers of components or clusters
    #[arg(long, value_name = "R[,R…]", value_delimiter = ',', default_value = "16")]
    pub rank: Vec<usize>,

    /// Only the rows whose name contains this
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,

    /// Only this back end; auto means all
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub device: Device,

    /// The number format of the GPU and the CPU; auto means f32
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub precision: Precision,

    /// The number of CPU threads (by default one per core)
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

/// Everything that [`bench`] measured.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The back ends, in the order of each row's timings.
    pub devices: Vec<Measured>,
    /// One per workload, shape and rank.
    pub rows: Vec<Row>,
    /// The number of cells from which `auto` takes a hardware GPU.
    pub gpu_threshold_cells: usize,
    /// Why there is no `gpu` column, if there is none.
    pub gpu_missing: Option<String>,
}

/// A back end and its limits.
#[derive(Debug, Serialize)]
pub struct Measured {
    /// Which back end.
    pub device: Device,
    /// The adapter, or the instruction set and the threads.
    pub name: String,
    /// Whether it is a software adapter, whose times say nothing about a GPU.
    pub software: bool,
    /// Its number format.
    pub precision: Precision,
    /// Copying on a GPU, reading on the CPU; and arithmetic.
    pub limits: Option<Limits>,
    /// From the host to a GPU.
    pub upload_bytes_per_second: Option<f64>,
}

/// One workload on every back end.
#[derive(Debug, Serialize)]
pub struct Row {
    /// The kernel or the fit.
    pub name: &'static str,
    /// The array.
    pub shape: [usize; 3],
    /// The number of components or clusters.
    pub rank: usize,
    /// One for each back end that ran it.
    pub timings: Vec<Timing>,
}

/// The best time of a workload on one back end.
#[derive(Debug, Serialize)]
pub struct Timing {
    /// Which back end.
    pub device: Device,
    /// For one call, until its result is complete on the device.
    pub seconds: f64,
    /// The bytes that must be read and written, over the time.
    pub gb_per_second: f64,
    /// The operations that the formula has, over the time.
    pub gflop_per_second: f64,
    /// The time that the tighter of the two limits allows, over the time.
    pub fraction_of_limit: Option<f64>,
    /// What a GPU was given to do: by a kernel, or by two sweeps of a fit.
    pub traffic: Option<Traffic>,
}

impl BenchOptions {
    fn large_shape(&self) -> Result<[usize; 3]> {
        let shape = match self.shape[..] {
            [side] => [side; 3],
            [i, j, k] => [i, j, k],
            _ => return Err(Error::Usage("--shape takes one size or three".into())),
        };
        if shape.contains(&0) || self.rank.iter().any(|rank| !(1..=1024).contains(rank)) {
            return Err(Error::Usage(
                "--shape needs sizes of at least 1, and --rank numbers from 1 to 1024".into(),
            ));
        }
        Ok(shape)
    }
}

/// Measures each chosen back end's limits, then times every workload. `announce` hears each name.
pub fn bench(options: &BenchOptions, announce: &(dyn Fn(&str) + Sync)) -> Result<Report> {
    let large = options.large_shape()?;
    let wanted = |workload: &&Workload| {
        options.only.as_ref().is_none_or(|only| workload.name.contains(only))
    };
    let workloads: Vec<_> = WORKLOADS.iter().filter(wanted).collect();
    if workloads.is_empty() {
        let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
        return Err(Error::Usage(format!(
            "--only matches no row; the rows are: {}",
            names.join("; ")
        )));
    }
    crate::memory::require(
        "the benchmark's array",
        large.iter().fold(24.0, |bytes, &size| bytes * size as f64),
    )?;
    on_threads(options.threads, || {
        announce("limits");
        let mut report = Report {
            devices: Vec::new(),
            rows: Vec::new(),
            gpu_threshold_cells: GPU_THRESHOLD_CELLS,
            gpu_missing: None,
        };
        let backends = open_all(options, &mut report)?;
        let mut shapes = vec![[SMALL_SIDE; 3], large];
        shapes.dedup();
        for (shape, &rank) in
            shapes.iter().flat_map(|shape| options.rank.iter().map(move |rank| (*shape, rank)))
        {
            let mut rows: Vec<_> = workloads
                .iter()
                .map(|workload| Row { name: workload.name, shape, rank, timings: Vec::new() })
                .collect();
            for (backend, measured) in backends.iter().zip(&report.devices) {
                let slow = measured.software || measured.device == Device::Reference;
                if slow
                    && options.device == Device::Auto
                    && shape.iter().product::<usize>() > 8 * SMALL_SIDE.pow(3)
                {
                    continue;
                }
                let inputs = Inputs::new(shape, rank, backend.real());
                for (row, workload) in rows.iter_mut().zip(&workloads) {
                    announce(&format!("{} on {}", workload.name, measured.device));
                    row.timings.extend(time(workload, &inputs, &**backend, measured.limits)?);
                }
            }
            report.rows.extend(rows.into_iter().filter(|row| !row.timings.is_empty()));
        }
        Ok(report)
    })
}

fn open_all(options: &BenchOptions, report: &mut Report) -> Result<Vec<Box<dyn Backend>>> {
    let real = if options.precision == Precision::F64 { Kind::F64 } else { Kind::F32 };
    let mut backends = Vec::new();
    for device in [Device::Gpu, Device::Cpu, Device::Reference] {
        let (backend, software): (Box<dyn Backend>, _) = match device {
            _ if ![Device::Auto, device].contains(&options.device) => continue,
            Device::Gpu => match Gpu::new(real) {
                Ok(gpu) => {
                    let software = gpu.adapter().is_software();
                    (Box::new(gpu), software)
                }
                Err(error) if options.device == Device::Auto => {
                    report.gpu_missing = Some(error.to_string());
                    continue;
                }
                Err(error) => return Err(error),
            },
            Device::Reference => (backend::open(device, Kind::F64)?, false),
            _ => (backend::open(device, real)?, false),
        };
        let cells = if software { LIMIT_BYTES / 16 } else { LIMIT_BYTES } / backend.real().bytes();
        let upload = (device == Device::Gpu).then(|| upload_rate(&*backend, cells)).transpose()?;
        report.devices.push(Measured {
            device,
            name: backend.name(),
            software,
            precision: backend.real().into(),
            limits: backend.measure_limits(cells)?,
            upload_bytes_per_second: upload,
        });
        backends.push(backend);
    }
    Ok(backends)
}

fn upload_rate(gpu: &dyn Backend, cells: usize) -> Result<f64> {
    let cells = cells.min(gpu.block_limit());
    let ones = Block::new(&[cells], vec![1.0; cells])?.converted(gpu.real())?;
    let seconds = best_time(SECONDS_PER_ROW, || {
        gpu.upload(ones.borrowed()?).and_then(|_| gpu.synchronize())
    })?;
    Ok((cells * gpu.real().bytes()) as f64 / seconds)
}

fn time(
    workload: &Workload,
    inputs: &Inputs,
    backend: &dyn Backend,
    limits: Option<Limits>,
) -> Result<Option<Timing>> {
    let Some(Prepared { cost, mut call }) = workload.prepare(inputs, backend)? else {
        return Ok(None);
    };
    let mut traffic = None;
    let seconds = best_time(SECONDS_PER_ROW, || call().map(|counts| traffic = counts))?;
    let bytes = cost.cells * backend.real().bytes() as f64;
    let least = |limits: Limits| {
        (bytes / limits.bytes_per_second).max(cost.operations / limits.operations_per_second)
    };
    Ok(Some(Timing {
        device: backend.device(),
        seconds,
        gb_per_second: bytes / seconds / 1e9,
        gflop_per_second: cost.operations / seconds / 1e9,
        fraction_of_limit: limits.map(|limits| least(limits) / seconds),
        traffic,
    }))
}
