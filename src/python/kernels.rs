//! The kernels on NumPy arrays. `multiway/kernels.py` gives each its signature.

use clap::Args;
use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{Cells, parse};
use super::threads;
use crate::backend::{Array, Backend, Block, Decomposition, Factor, Kind, Query, Storage, open};
use crate::data::{Region, Source};
use crate::{Data, Device, Error, Precision, Real, Result, linalg};

#[derive(Args)]
struct Hardware {
    #[arg(long, value_enum, ignore_case = true)]
    device: Device,
    #[arg(long, value_enum, ignore_case = true)]
    precision: Precision,
}

/// An array in C order, or labels with their number of clusters.
#[derive(FromPyObject)]
pub enum Operand<'py> {
    Reals(Cells<'py>),
    Labels(PyReadonlyArray1<'py, u32>, usize),
}

enum Host<'a> {
    Reals(Box<Data<'a>>),
    Labels(&'a [u32], usize),
}

/// Runs one kernel on `x`, which is in C order. An operand that is `None` leaves its mode alone.
#[pyfunction]
pub fn kernel<'py>(
    py: Python<'py>,
    name: &str,
    x: Cells<'_>,
    mode: usize,
    operands: Vec<Option<Operand<'_>>>,
    flags: Vec<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let (Hardware { device, precision }, x) = (parse(flags)?, x.dense()?);
    let mut hosts = Vec::new();
    for operand in &operands {
        hosts.push(match operand {
            Some(Operand::Reals(cells)) => Some(Host::Reals(cells.dense()?.into())),
            Some(Operand::Labels(labels, clusters)) => {
                Some(Host::Labels(labels.as_slice()?, *clusters))
            }
            None => None,
        });
    }
    let narrow =
        x.native::<f32>().is_some() && device != Device::Reference || device == Device::Gpu;
    let real = match precision {
        Precision::F64 => Kind::F64,
        Precision::Auto if !narrow => Kind::F64,
        _ => Kind::F32,
    };
    let result = threads::run(py, || {
        let backend = &*open(device, real)?;
        let upload = |host: &'_ Host<'_>| match host {
            Host::Reals(dense) => backend.upload(owned(dense, real)?),
            Host::Labels(labels, clusters) => {
                backend.upload(Block::from_indices(labels.to_vec(), *clusters)?)
            }
        };
        let blocks = hosts
            .iter()
            .map(|host| host.as_ref().map(upload).transpose())
            .collect::<Result<Vec<_>>>()?;
        let storage =
            if precision == Precision::F16 { Storage::Packed(Kind::F16) } else { Storage::Lean };
        run(backend, name, &x, storage, mode, &blocks)
    })?;
    match result.kind() {
        Kind::F32 => to_numpy::<f32>(py, result),
        _ => to_numpy::<f64>(py, result),
    }
}

fn owned(dense: &Data<'_>, real: Kind) -> Result<Block<'static>> {
    let (source, whole) = (Source::new(dense), Region::whole(dense.extents()));
    match real {
        Kind::F64 => Block::new(&whole.shape, source.read::<f64>(&whole).into_owned()),
        _ => Block::new(&whole.shape, source.read::<f32>(&whole).into_owned()),
    }
}

/// The result on the host.
fn run(
    backend: &dyn Backend,
    name: &str,
    x: &Data<'_>,
    storage: Storage,
    mode: usize,
    operands: &[Option<Block<'static>>],
) -> Result<Block<'static>> {
    let host = |block| Array::from_block(backend, block).into_host_block()?.into_owned();
    let blocks: Vec<_> = operands.iter().flatten().collect();
    let factors = operands.iter().map(|operand| match operand {
        None => Factor::Identity,
        Some(labels) if labels.bound().is_ok() => Factor::Labels { labels, scales: None },
        Some(matrix) => Factor::Matrix(matrix),
    });
    let factors: Vec<_> = factors.collect();
    let source = Source::new(x);
    let array = || Array::load(backend, &source, storage.into());
    let whole = || backend.upload(owned(x, backend.real())?);
    let list = |values: Vec<f64>| Block::new(&[values.len()], values);
    match (name, &blocks[..]) {
        ("khatri_rao", _) => {
            Array::khatri_rao(backend, &blocks, usize::MAX)?.into_host_block()?.into_owned()
        }
        ("unfold", []) => Array::load(backend, &source, Storage::Contiguous.into())?
            .unfold(mode)?
            .into_host_block()?
            .into_owned(),
        ("mode_product", [matrix]) => host(array()?.mode_product(mode, matrix)?),
        ("mttkrp", _) => host(array()?.mttkrp(mode, &blocks)?),
        ("gram", []) => host(array()?.gram(mode)?),
        ("gram", [y]) => host(array()?.gram_with(y, mode)?),
        ("cluster_sums", [labels]) => host(array()?.cluster_sums(mode, labels, None)?),
        ("core_regression", _) => host(array()?.core_regression(&factors)?),
        ("nearest_centre", [centres, biases, current]) => {
            let nearest = array()?.nearest_centre(mode, Query::new(centres, biases, current))?;
            Ok(Block::from_ndarray(&backend.read(&nearest.labels)?))
        }
        ("row_solve", [gram]) => {
            let inverse = linalg::invert(&backend.read_matrix(gram)?, backend.real().epsilon())?;
            let (zeros, inverse) = (
                backend.zeros(backend.real(), x.extents())?,
                backend.write_matrix(&inverse.matrix)?,
            );
            host(backend.row_solve(whole()?, &zeros, gram, &inverse)?.rows)
        }
        ("residual", _) => list(array()?.residual(mode, Decomposition::Diagonal(&blocks))?),
        ("residual_of_core", [core, ..]) => {
            list(array()?.residual(mode, Decomposition::Free { core, factors: &factors[1..] })?)
        }
        _ => Err(Error::Usage(format!("{name} cannot take {} operands", blocks.len()))),
    }
}

fn to_numpy<'py, T: Real + numpy::Element>(
    py: Python<'py>,
    block: Block<'static>,
) -> PyResult<Bound<'py, PyAny>> {
    let shape = block.shape().to_vec();
    let cells: Vec<T> = block.into_owned_values().expect("the block is on the host");
    Ok(cells.into_pyarray(py).reshape(shape)?.into_any())
}
