//! Checks each kernel's operands, once for all back ends, and returns the sizes it works with.

use std::ops::Range;

use super::entries::Fibre;
use super::{Block, Entries, Factor, MAX_RANK, Profiles, Query};
use crate::data::{Fold, MAX_MODES, describe_shape, with_size};
use crate::{Error, Result};

pub fn shape(what: &str, block: &Block<'_>, expected: &[usize]) -> Result<()> {
    if block.shape() == expected {
        return Ok(());
    }
    let (actual, expected) = (describe_shape(block.shape()), describe_shape(expected));
    Err(Error::Input(format!("the shape of {what} is {actual}, but the kernel needs {expected}")))
}

pub fn matrix(block: &Block<'_>) -> Result<(usize, usize)> {
    match *block.shape() {
        [rows, columns] => Ok((rows, columns)),
        ref other => {
            Err(Error::Input(format!("a block of {} is not a matrix", describe_shape(other))))
        }
    }
}

pub fn fold(shape: &[usize], mode: usize) -> Result<Fold> {
    if mode < shape.len() {
        return Ok(Fold::new(shape, mode));
    }
    let shape = describe_shape(shape);
    Err(Error::Input(format!("an array of {shape} has no mode {mode}; modes count from 0")))
}

fn rank(rank: usize) -> Result<usize> {
    if rank <= MAX_RANK {
        return Ok(rank);
    }
    Err(Error::Input(format!("a kernel takes at most {MAX_RANK} columns or clusters, not {rank}")))
}

/// The number of columns of a matrix, or of clusters of a list of labels, with `size` rows.
pub fn rows(size: usize, rows: &Block<'_>) -> Result<usize> {
    match rows.bound() {
        Ok(clusters) => shape("the labels", rows, &[size]).and(Ok(clusters)),
        Err(_) => columns(size, rows),
    }
}

/// The number of columns of a matrix with `size` rows.
pub fn columns(size: usize, factor: &Block<'_>) -> Result<usize> {
    let (_, columns) = matrix(factor)?;
    shape("a factor", factor, &[size, columns]).and(Ok(columns))
}

/// The number of profiles of an array of shape `x`.
pub fn profiles(x: &[usize], mode: usize, profiles: Profiles<'_>) -> Result<(Fold, usize)> {
    let fold = fold(x, mode)?;
    match profiles {
        Profiles::Stored(y) => {
            let size = y.shape().get(mode).copied().unwrap_or(1);
            shape("the second array", y, &with_size(x, mode, size)).and(Ok((fold, size)))
        }
        Profiles::KhatriRao(others) => {
            let columns = common_columns(others)?;
            let sizes = others.iter().map(|factor| factor.shape()[0]);
            if sizes.clone().eq(x[..mode].iter().chain(&x[mode + 1..]).copied()) {
                return Ok((fold, columns));
            }
            Err(Error::Input(format!(
                "factors of {:?} rows do not match the modes other than {mode} of {}",
                sizes.collect::<Vec<_>>(),
                describe_shape(x)
            )))
        }
    }
}

pub fn accumulate(
    (target, to): (&Block<'_>, &[usize]),
    (source, from): (&Block<'_>, &[usize]),
    extents: &[usize],
) -> Result<()> {
    source.expect(target.kind())?;
    super::block::checked_cells(extents)?;
    for (block, origin) in [(target, to), (source, from)] {
        let sizes = block.shape();
        let inside = |mode: usize| origin[mode].saturating_add(extents[mode]) <= sizes[mode];
        if [origin.len(), extents.len()] != [sizes.len(); 2] || !(0..sizes.len()).all(inside) {
            let (extents, sizes) = (describe_shape(extents), describe_shape(sizes));
            return Err(Error::Input(format!("a box of {extents} at {origin:?} leaves {sizes}")));
        }
    }
    Ok(())
}

/// The fold of `x` and the number of clusters.
pub fn cluster_sums(
    x: &Block<'_>,
    mode: usize,
    labels: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<(Fold, usize)> {
    let (fold, clusters) = (fold(x.shape(), mode)?, rank(labels.bound()?)?);
    shape("the labels", labels, &[fold.size])?;
    scales.map_or(Ok(()), |scales| shape("the scales", scales, &[clusters]))?;
    Ok((fold, clusters))
}

/// The fold of `x` and the number of clusters.
pub fn moved_sums(
    x: &Block<'_>,
    mode: usize,
    from: &Block<'_>,
    to: &Block<'_>,
) -> Result<(Fold, usize)> {
    from.expect(to.kind())?;
    cluster_sums(x, mode, from, None).and(cluster_sums(x, mode, to, None))
}

/// The fold of `x`, and that of the result around its `columns`.
pub fn diagonal_product(
    x: &Block<'_>,
    mode: usize,
    columns: usize,
    matrix: &Block<'_>,
) -> Result<(Fold, Fold)> {
    let (summed, rank) = (fold(x.shape(), mode)?, fold(x.shape(), columns)?.size);
    if mode == columns {
        return Err(Error::Input(format!(
            "mode {mode} cannot both be summed and hold the columns"
        )));
    }
    shape("a factor", matrix, &[summed.size, rank])?;
    Ok((summed, Fold::new(&with_size(x.shape(), mode, 1), columns)))
}

/// The fold of `x` and the number of elements gathered.
pub fn gather(
    x: &Block<'_>,
    mode: usize,
    indices: &Block<'_>,
    scales: Option<&Block<'_>>,
) -> Result<(Fold, usize)> {
    let fold = fold(x.shape(), mode)?;
    indices.expect(super::Kind::Index { bound: fold.size })?;
    scales.map_or(Ok(()), |scales| shape("the scales", scales, &[fold.size]))?;
    Ok((fold, indices.cells()))
}

/// The rows and columns of the product.
pub fn khatri_rao(factors: &[&Block<'_>]) -> Result<(usize, usize)> {
    let columns = common_columns(factors)?;
    let sizes: Vec<_> = factors.iter().map(|factor| factor.shape()[0]).chain([columns]).collect();
    Ok((super::block::checked_cells(&sizes)? / columns, columns))
}

fn common_columns(factors: &[&Block<'_>]) -> Result<usize> {
    if !(1..MAX_MODES).contains(&factors.len()) {
        let (most, count) = (MAX_MODES - 1, factors.len());
        return Err(Error::Input(format!(
            "a Khatri-Rao product takes 1 to {most} factors, not {count}"
        )));
    }
    let (_, columns) = matrix(factors[0])?;
    for factor in factors {
        shape("a factor", factor, &[factor.shape()[0], columns])?;
    }
    Ok(columns)
}

/// The fold of `x` and the mode's new size.
pub fn mode_product(x: &Block<'_>, mode: usize, matrix: &Block<'_>) -> Result<(Fold, usize)> {
    let fold = fold(x.shape(), mode)?;
    Ok((fold, columns(fold.size, matrix)?))
}

/// The fold of an array of shape `x` and the number of clusters.
pub fn nearest_centre(x: &[usize], mode: usize, query: Query<'_>) -> Result<(Fold, usize)> {
    let (fold, clusters) = profiles(x, mode, Profiles::Stored(query.centres))?;
    shape("the biases", query.biases, &[clusters])?;
    shape("the labels", query.current, &[fold.size])?;
    query.current.expect(super::Kind::Index { bound: clusters })?;
    if let Some(bounds) = query.bounds {
        shape("the squares", bounds.squares, &[fold.size])?;
        shape("the slack", bounds.slack, &[fold.size])?;
        shape("the drifts", bounds.drifts, &[clusters])?;
    }
    Ok((fold, rank(clusters)?))
}

/// The fold of `x` and the number of profiles.
pub fn residual(
    x: &Block<'_>,
    mode: usize,
    factor: &Block<'_>,
    model: Profiles<'_>,
) -> Result<(Fold, usize)> {
    let (fold, count) = profiles(x.shape(), mode, model)?;
    match rows(fold.size, factor)? {
        columns if columns == count => Ok((fold, rank(count)?)),
        columns => Err(Error::Input(format!("{columns} columns do not match {count} profiles"))),
    }
}

/// The rows and columns of the solution.
pub fn row_solve(
    targets: &Block<'_>,
    [current, gram, inverse]: [&Block<'_>; 3],
) -> Result<(usize, usize)> {
    let (rows, columns) = matrix(targets)?;
    shape("the current rows", current, &[rows, columns])?;
    shape("the Gram matrix", gram, &[columns; 2])?;
    shape("the inverse", inverse, &[columns; 2])?;
    Ok((rows, rank(columns)?))
}

pub fn sparse_compress<'a>(
    x: &Entries<'_>,
    rows: &Range<usize>,
    factors: &[Factor<'a>],
) -> Result<Fibre<'a>> {
    let fibre = Fibre::new(&x.packing.shape, x.packing.mode, factors)?;
    if rows.end > x.rows.len() {
        return Err(Error::Input(format!("the rows {rows:?} leave a slab of {}", x.rows.len())));
    }
    super::block::checked_cells(&[rows.len(), fibre.cells]).and(Ok(fibre))
}

/// The fibre of a compressed row, and the columns of the result.
pub fn sparse_gram<'a>(
    x: &Entries<'_>,
    factors: &[Factor<'a>],
    profiles: &Block<'_>,
) -> Result<(Fibre<'a>, usize)> {
    let fibre = Fibre::new(&x.packing.shape, x.packing.mode, factors)?;
    let count = columns(fibre.cells.min(u32::MAX as usize), profiles)?;
    Ok((fibre, count))
}

/// The rank.
pub fn sparse_mttkrp(x: &Entries<'_>, others: &[&Block<'_>]) -> Result<usize> {
    Ok(profiles(&x.packing.shape, x.packing.mode, Profiles::KhatriRao(others))?.1)
}
