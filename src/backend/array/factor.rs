//! Factors of any kind, their rows for one slab, and chains of products with them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::pass::Change;
use crate::backend::{Backend, Block, check};
use crate::data::{Region, with_size};
use crate::grams::Gram;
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
    /// The factor with these labels, or this matrix.
    pub(super) fn of(rows: &'a Block<'a>, scales: Option<&'a Block<'a>>) -> Self {
        if rows.bound().is_ok() {
            Self::Labels { labels: rows, scales }
        } else {
            Self::Matrix(rows)
        }
    }

    /// AᵀA.
    pub(super) fn gram(self, backend: &dyn Backend) -> Result<Gram> {
        Ok(match self {
            Self::Identity => Gram::Identity,
            Self::Matrix(a) => Gram::Matrix(backend.read_matrix(&backend.gram(a, a, 1)?)?),
            Self::Labels { labels, scales } => {
                let mut squares = ndarray::Array1::zeros(labels.bound()?);
                backend.read_labels(labels)?.iter().for_each(|&k| squares[k as usize] += 1.0);
                if let Some(scales) = scales {
                    squares *= &backend.read(scales)?.pow2();
                }
                Gram::Diagonal(squares)
            }
        })
    }

    /// The matrix or the labels.
    pub(crate) fn rows(self) -> Option<&'a Block<'a>> {
        match self {
            Self::Identity => None,
            Self::Matrix(rows) | Self::Labels { labels: rows, .. } => Some(rows),
        }
    }

    pub(super) fn scales(self) -> Option<&'a Block<'a>> {
        if let Self::Labels { scales, .. } = self { scales } else { None }
    }

    /// The factors of an array of `shape`, with the identity for `mode`.
    pub(super) fn except(factors: &[Self], mode: usize, shape: &[usize]) -> Result<Vec<Self>> {
        check::fold(shape, mode)?;
        let keep = |(other, &factor)| if other == mode { Self::Identity } else { factor };
        Ok(factors.iter().enumerate().map(keep).collect())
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

/// A [`Factor`] as a [`Pass`](super::Pass) holds it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Operand<'a> {
    pub rows: Option<Block<'a>>,
    pub scales: Option<Block<'a>>,
}

impl<'a> Operand<'a> {
    pub fn all(factors: &[Factor<'a>]) -> Vec<Self> {
        let operand = |&factor: &Factor<'a>| Self {
            rows: factor.rows().map(Block::view),
            scales: factor.scales().map(Block::view),
        };
        factors.iter().map(operand).collect()
    }

    pub fn into_owned(self) -> Result<Operand<'static>> {
        let [rows, scales] = [self.rows, self.scales].map(|block| block.map(Block::into_owned));
        Ok(Operand { rows: rows.transpose()?, scales: scales.transpose()? })
    }

    pub fn map_all(operands: &'a [Self], change: Change<'_, 'a>) -> Result<Vec<Self>> {
        let map = |(mode, Self { rows, scales }): (usize, &'a Self)| {
            let rows = rows.as_ref().map(|rows| change(rows, Some(mode))).transpose()?;
            Ok(Self { rows, scales: scales.as_ref().map(|own| change(own, None)).transpose()? })
        };
        operands.iter().enumerate().map(map).collect()
    }
}

pub fn factors_of<'a>(operands: &'a [Operand<'a>]) -> Vec<Factor<'a>> {
    let factors = operands.iter().map(|Operand { rows, scales }| {
        rows.as_ref().map_or(Factor::Identity, |rows| Factor::of(rows, scales.as_ref()))
    });
    factors.collect()
}

/// A box of a block: the block itself if the box is all of it, and otherwise a copy.
pub fn box_of<'a>(backend: &dyn Backend, block: Block<'a>, region: &Region) -> Result<Block<'a>> {
    if region.shape == block.shape() { Ok(block) } else { copy(backend, &block, region) }
}

/// Some rows of a matrix or a list.
pub fn rows_of<'a>(
    backend: &dyn Backend,
    block: Block<'a>,
    rows: Range<usize>,
) -> Result<Block<'a>> {
    if rows.len() == block.shape()[0] {
        return Ok(block);
    }
    copy(backend, &block, &Region::whole(block.shape()).with_mode(0, rows.start, rows.len()))
}

fn copy(backend: &dyn Backend, block: &Block<'_>, region: &Region) -> Result<Block<'static>> {
    let (mut copy, corner) =
        (backend.zeros(block.kind(), &region.shape)?, vec![0; region.shape.len()]);
    backend.accumulate(&mut copy, &corner, block, &region.origin, &region.shape).and(Ok(copy))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Multiply each mode by Aᵀ.
    Compress,
    /// Multiply each mode by A.
    Expand,
}

/// `block` times each factor, or `None` if there is none. The modes that shrink most go first.
pub fn chain(
    backend: &dyn Backend,
    block: &Block<'_>,
    factors: &[Factor<'_>],
    direction: Direction,
) -> Result<Option<Block<'static>>> {
    let mut steps = Vec::new();
    for (mode, factor) in factors.iter().enumerate() {
        if let Some(rows) = factor.rows() {
            let ratio = check::rows(rows.shape()[0], rows)? as f64 / rows.shape()[0] as f64;
            let growth = if direction == Direction::Compress { ratio } else { ratio.recip() };
            steps.push((growth, mode, rows));
        }
    }
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut product = None;
    for (_, mode, rows) in steps {
        let block = product.as_ref().unwrap_or(block);
        product = Some(match (factors[mode], direction) {
            (Factor::Labels { scales, .. }, Direction::Compress) => {
                backend.cluster_sums(block, mode, rows, scales)?
            }
            (Factor::Labels { scales, .. }, Direction::Expand) => {
                backend.gather(block, mode, rows, scales)?
            }
            (_, Direction::Compress) => backend.mode_product(block, mode, rows)?,
            (_, Direction::Expand) => {
                backend.mode_product(block, mode, &backend.unfold(rows, 1)?)?
            }
        });
    }
    Ok(product)
}

/// `block ×₁ A₁ᵀ ×₂ A₂ᵀ ⋯`.
pub fn compress_block(
    backend: &dyn Backend,
    block: &Block<'_>,
    factors: &[Factor<'_>],
) -> Result<Block<'static>> {
    let product = chain(backend, block, factors, Direction::Compress)?;
    product.map_or_else(|| copy(backend, block, &Region::whole(block.shape())), Ok)
}

/// `block ×₁ A₁ ×₂ A₂ ⋯`.
pub fn expand_block<'a>(
    backend: &dyn Backend,
    block: Block<'a>,
    factors: &[Factor<'_>],
) -> Result<Block<'a>> {
    Ok(chain(backend, &block, factors, Direction::Expand)?.unwrap_or(block))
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
    copy(backend, matrix, &Region::whole(matrix.shape()).with_mode(1, columns.start, columns.len()))
}
