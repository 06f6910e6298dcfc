//! The one-mode problem for components: the leading left singular vectors of `Y(n)`.
//!
//! Each step is a Rayleigh–Ritz projection onto a space that holds the present basis, so the fit
//! never gets worse. The gain compares two traces of the same small matrix, so it is free of that
//! matrix's own rounding error.

use ndarray::{Array2, s};

use super::one_mode::OneMode;
use super::state::Task;
use crate::backend::{Array, Backend, Block, Cpu, Device, Factor, concatenate};
use crate::{Result, linalg};

/// A mode up to this size is solved through its whole Gram matrix, if that ends the fit.
pub const WHOLE_GRAM_SIZE: usize = 1024;
/// Up to this many cells times components, the host solves a step sooner than a GPU.
const HOST_WORK: usize = 1 << 23;

pub struct Step {
    /// Orthonormal columns.
    pub basis: Block<'static>,
    /// The fall in the loss.
    pub gain: f64,
    /// The sum of squares of the points in the new basis.
    pub explained: f64,
    /// Whether no basis is better for these points.
    pub optimal: bool,
}

/// Improves the orthonormal `basis`. With `only_mode`, the points will not change again.
pub fn improve(
    task: &Task<'_>,
    points: &OneMode<'_>,
    basis: &Block<'static>,
    only_mode: bool,
) -> Result<Step> {
    let (size, rank) = (points.size(), basis.shape()[1]);
    if points.backend().device() == Device::Gpu
        && let Some(y) = points.formed_block().filter(|y| y.cells() * rank <= HOST_WORK)
    {
        return on_host(task, points, [y, basis], only_mode);
    }
    let worth_solving =
        only_mode && size <= WHOLE_GRAM_SIZE.min(points.dimension().saturating_mul(4));
    let has_gram = points.is_formed() && points.stored().has_gram(points.axis);
    if has_gram && (size <= (3 * rank).max(24) || worth_solving) {
        return through_gram(points, basis);
    }
    // Deeper spaces cost little when Y is far smaller than the data.
    let cheap = points.stored().bulk() * 8 <= task.data.bulk();
    let wanted = if only_mode { 4 } else { 1 + usize::from(cheap) };
    let widest = (size * rank).max(points.dimension() * rank * 2);
    through_krylov_space(points, basis, wanted.min(task.budget / widest).max(1), task.squares)
}

/// The same step after one readback, where a GPU would wait for the host a dozen times.
fn on_host(
    task: &Task<'_>,
    points: &OneMode<'_>,
    y_and_basis: [&Block<'_>; 2],
    only_mode: bool,
) -> Result<Step> {
    let (gpu, cpu) = (points.backend(), Cpu::<f64>::new());
    let read = gpu.download(&y_and_basis)?;
    let y = Array::from_block(&cpu, cpu.upload(read[0].view())?);
    let basis = cpu.upload(read[1].view())?.into_owned()?;
    let step = improve(task, &OneMode::of_data(&y, points.axis), &basis, only_mode)?;
    Ok(Step { basis: gpu.upload(step.basis)?, ..step })
}

fn through_gram(points: &OneMode<'_>, basis: &Block<'_>) -> Result<Step> {
    let backend = points.backend();
    let gram = points.stored().gram(points.axis)?;
    let read = backend.download(&[&gram, basis])?;
    let (gram, old) = (read[0].to_matrix()?, read[1].to_matrix()?);
    let (gram, old) =
        ((&gram + &gram.t()) / 2.0, linalg::orthonormal_basis(old.view(), old.ncols()));
    let (vectors, gain, explained) = leading(&gram, old.ncols(), (gram.dot(&old) * &old).sum())?;
    Ok(Step { basis: backend.write_matrix(&vectors)?, gain, explained, optimal: true })
}

/// Searches the span of A, (Y Yᵀ) A, …, (Y Yᵀ)^depth A.
fn through_krylov_space(
    points: &OneMode<'_>,
    basis: &Block<'static>,
    depth: usize,
    squares: f64,
) -> Result<Step> {
    let (backend, axis, rank) = (points.backend(), points.axis, basis.shape()[1]);
    // Blocks V of the space's basis, after A, and the images Vᵀ Y of all blocks.
    let mut blocks: Vec<Block<'static>> = Vec::new();
    let mut images = vec![points.reduce(Factor::Matrix(basis))?];
    while blocks.len() < depth {
        let image = &images[blocks.len()];
        // Unscaled, the Gram matrix of Y Yᵀ V would hold fourth powers of the data.
        let shrink =
            Array2::eye(image.shape()[axis]) / if squares > 0.0 { squares.sqrt() } else { 1.0 };
        let image = backend.mode_product(image, axis, &backend.write_matrix(&shrink)?)?;
        let directions = points.products(&image)?;
        let known: Vec<_> = [basis].into_iter().chain(&blocks).collect();
        let Some(block) = orthonormal_complement(backend, directions, &known)? else { break };
        images.push(points.reduce(Factor::Matrix(&block))?);
        blocks.push(block);
    }

    let image = concatenate(backend, &images.iter().collect::<Vec<_>>(), axis)?;
    drop(images);
    let gram = backend.read_matrix(&backend.gram(&image, &image, axis)?)?;
    let (vectors, gain, explained) = leading(&gram, rank, gram.diag().slice(s![..rank]).sum())?;
    let mut combined = backend.mode_product(
        basis,
        1,
        &backend.write(vectors.slice(s![..rank, ..]).into_dyn())?,
    )?;
    let mut first = rank;
    for block in blocks {
        let end = first + block.shape()[1];
        add_product(backend, &mut combined, &block, &vectors.slice(s![first..end, ..]).to_owned())?;
        first = end;
    }
    Ok(Step { basis: combined, gain, explained, optimal: false })
}

/// The leading eigenvectors, how far their eigenvalues' sum exceeds `present`, and that sum.
fn leading(gram: &Array2<f64>, rank: usize, present: f64) -> Result<(Array2<f64>, f64, f64)> {
    let (values, vectors) = linalg::eigen(gram)?;
    let best = values.slice(s![..rank]).sum();
    let rounding = 4.0 * f64::EPSILON * (gram.nrows() as f64).sqrt() * best;
    Ok((vectors.slice(s![.., ..rank]).to_owned(), (best - present - rounding).max(0.0), best))
}

/// An orthonormal basis for what `directions` adds to the `known` orthonormal blocks, if anything.
pub fn orthonormal_complement(
    backend: &dyn Backend,
    mut directions: Block<'static>,
    known: &[&Block<'_>],
) -> Result<Option<Block<'static>>> {
    // The second round removes what rounding left in the first.
    for second in [false, true] {
        for block in known {
            let overlap = backend.read_matrix(&backend.gram(block, &directions, 1)?)?;
            add_product(backend, &mut directions, block, &-overlap)?;
        }
        let gram = backend.read_matrix(&backend.gram(&directions, &directions, 1)?)?;
        let whitener = if second {
            // A unit vector that has just lost most of its length was nothing but rounding.
            let (values, vectors) = linalg::eigen(&gram)?;
            let kept = values.iter().take_while(|&&value| value > 0.25).count();
            &vectors.slice(s![.., ..kept]) / values.slice(s![..kept]).sqrt()
        } else {
            linalg::whitener(&gram, 1000.0 * backend.real().epsilon())?
        };
        if whitener.ncols() == 0 {
            return Ok(None);
        }
        directions = backend.mode_product(&directions, 1, &backend.write_matrix(&whitener)?)?;
    }
    Ok(Some(directions))
}

/// `total += block · coefficients`.
pub fn add_product(
    backend: &dyn Backend,
    total: &mut Block<'static>,
    block: &Block<'_>,
    coefficients: &Array2<f64>,
) -> Result<()> {
    let term = backend.mode_product(block, 1, &backend.write_matrix(coefficients)?)?;
    backend.accumulate(total, &[0, 0], &term, &[0, 0], term.shape())
}
