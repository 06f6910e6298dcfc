//! Factors of any kind, their rows for one slab, and chains of products with them.

use std::ops::{Deref, Range};

use crate::backend::{Backend, Block, check};
use crate::data::{Region, with_size};
use crate::{Error, Result};

/// The matrix A that goes with one mode: one row per element.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    /// The mode is not reduced.
    Identity,
    /// Any real matrix.
    Matrix(&'a Block<'a>),
    /// Row `i` is the unit vector of cluster `labels[i]`, times that cluster's scale.
    Labels {
        /// Each element's cluster.
        labels: &'a Block<'a>,
        /// One number per cluster, or all 1.
        scales: Option<&'a Block<'a>>,
    },
}

impl<'a> Factor<'a> {
    /// The matrix or the labels.
    pub(crate) fn rows(self) -> Option<&'a Block<'a>> {
        match self {
            Self::Identity => None,
            Self::Matrix(rows) | Self::Labels { labels: rows, .. } => Some(rows),
        }
    }

    /// The shape of an array of `shape` after these factors have reduced it.
    pub(crate) fn reduced_shape(factors: &[Self], shape: &[usize]) -> Result<Vec<usize>> {
        if factors.len() != shape.len() {
            let (factors, modes) = (factors.len(), shape.len());
            return Err(Error::Input(format!("{factors} factors do not match {modes} modes")));
        }
        let columns = |(factor, &size): (&Self, _)| {
            factor.rows().map_or(Ok(size), |rows| check::rows(size, rows))
        };
        factors.iter().zip(shape).map(columns).collect()
    }
}

/// A box of a block: the block itself if the box is all of it, and otherwise a copy.
pub enum Window<'a> {
    Whole(&'a Block<'a>),
    Part(Block<'static>),
}

impl<'a> Window<'a> {
    pub fn new(backend: &dyn Backend, block: &'a Block<'a>, region: &Region) -> Result<Self> {
        if region.shape == block.shape() {
            return Ok(Self::Whole(block));
        }
        Self::copy(backend, block, region).map(Self::Part)
    }

    /// The rows of a matrix or a list that belong to a slab's elements of `mode`.
    pub fn rows(
        backend: &dyn Backend,
        block: &'a Block<'a>,
        slab: &Region,
        mode: usize,
    ) -> Result<Self> {
        let rows = Region::whole(block.shape()).with_mode(0, slab.origin[mode], slab.shape[mode]);
        Self::new(backend, block, &rows)
    }

    fn copy(backend: &dyn Backend, block: &Block<'_>, region: &Region) -> Result<Block<'static>> {
        let mut copy = backend.zeros(block.kind(), &region.shape)?;
        backend.accumulate(
            &mut copy,
            &vec![0; region.shape.len()],
            block,
            &region.origin,
            &region.shape,
        )?;
        Ok(copy)
    }

    pub fn into_block(self, backend: &dyn Backend) -> Result<Block<'static>> {
        match self {
            Self::Whole(block) => Self::copy(backend, block, &Region::whole(block.shape())),
            Self::Part(block) => Ok(block),
        }
    }
}

impl<'a> Deref for Window<'a> {
    type Target = Block<'a>;

    fn deref(&self) -> &Block<'a> {
        match self {
            Self::Whole(block) => block,
            Self::Part(block) => block,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Multiply each mode by Aᵀ.
    Compress,
    /// Multiply each mode by A.
    Expand,
}

/// Multiplies `block` by each factor's rows for `slab`. The modes that shrink most go first.
pub fn chain<'a>(
    backend: &dyn Backend,
    mut block: Window<'a>,
    factors: &[Factor<'_>],
    slab: &Region,
    direction: Direction,
) -> Result<Window<'a>> {
    let mut steps = Vec::new();
    for (mode, factor) in factors.iter().enumerate() {
        if let Some(rows) = factor.rows() {
            let ratio = check::rows(rows.shape()[0], rows)? as f64 / slab.shape[mode] as f64;
            steps.push((
                if direction == Direction::Compress { ratio } else { ratio.recip() },
                mode,
                rows,
            ));
        }
    }
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, mode, rows) in steps {
        let rows = Window::rows(backend, rows, slab, mode)?;
        block = Window::Part(match (factors[mode], direction) {
            (Factor::Labels { scales, .. }, Direction::Compress) => {
                backend.cluster_sums(&block, mode, &rows, scales)?
            }
            (Factor::Labels { scales, .. }, Direction::Expand) => {
                backend.gather(&block, mode, &rows, scales)?
            }
            (_, Direction::Compress) => backend.mode_product(&block, mode, &rows)?,
            (_, Direction::Expand) => {
                backend.mode_product(&block, mode, &backend.unfold(&rows, 1)?)?
            }
        });
    }
    Ok(block)
}

/// `block ×₁ A₁ᵀ ×₂ A₂ᵀ ⋯`.
pub fn compress_block(
    backend: &dyn Backend,
    block: &Block<'_>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let whole = Region::whole(block.shape());
    chain(backend, Window::Whole(block), factors, &whole, Direction::Compress)?.into_block(backend)
}

/// `block ×₁ A₁ ×₂ A₂ ⋯`.
pub fn expand_block(
    backend: &dyn Backend,
    block: Block<'static>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let size =
        |(factor, &size): (&Factor<'_>, _)| factor.rows().map_or(size, |rows| rows.shape()[0]);
    let whole = Region::whole(&factors.iter().zip(block.shape()).map(size).collect::<Vec<_>>());
    chain(backend, Window::Part(block), factors, &whole, Direction::Expand)?.into_block(backend)
}

/// The blocks one after another along `mode`.
pub fn concatenate(
    backend: &dyn Backend,
    blocks: &[&Block<'_>],
    mode: usize,
) -> Result<Block<'static>> {
    let size = blocks.iter().map(|block| block.shape()[mode]).sum();
    let mut whole = backend.zeros(backend.real(), &with_size(blocks[0].shape(), mode, size))?;
    let origin = vec![0; whole.shape().len()];
    let mut corner = origin.clone();
    for block in blocks {
        backend.accumulate(&mut whole, &corner, block, &origin, block.shape())?;
        corner[mode] += block.shape()[mode];
    }
    Ok(whole)
}

/// A copy of some columns of a matrix.
pub fn columns_of(
    backend: &dyn Backend,
    matrix: &Block<'_>,
    columns: Range<usize>,
) -> Result<Block<'static>> {
    Window::copy(
        backend,
        matrix,
        &Region::whole(matrix.shape()).with_mode(1, columns.start, columns.len()),
    )
}
