//! Passes that shrink modes: the mode product, cluster sums and the core regression.

use super::factor::{Direction, Operand, chain};
use super::{Array, Factor, Pass, compress_block};
use crate::backend::{Block, Profiles, check};
use crate::grams::Gram;
use crate::{Result, linalg};

impl Array<'_> {
    /// `X ×₁ A₁ᵀ ×₂ A₂ᵀ ⋯`, in one pass. Partial products are never larger than one slab's.
    pub fn compress(&self, factors: &[Factor<'_>]) -> Result<Block<'static>> {
        Factor::reduced_shape(factors, &self.shape)?;
        self.sum(&Pass::Compress(Operand::all(factors)))
    }

    /// See [`Backend::mode_product`](crate::backend::Backend::mode_product).
    pub fn mode_product(&self, mode: usize, matrix: &Block<'_>) -> Result<Block<'static>> {
        self.compress_mode(mode, Factor::Matrix(matrix))
    }

    /// See [`Backend::cluster_sums`](crate::backend::Backend::cluster_sums).
    pub fn cluster_sums(
        &self,
        mode: usize,
        labels: &Block<'_>,
        scales: Option<&Block<'_>>,
    ) -> Result<Block<'static>> {
        self.compress_mode(mode, Factor::Labels { labels, scales })
    }

    /// See [`Backend::moved_sums`](crate::backend::Backend::moved_sums).
    pub fn moved_sums(
        &self,
        mode: usize,
        from: &Block<'_>,
        to: &Block<'_>,
    ) -> Result<Block<'static>> {
        let size = check::fold(&self.shape, mode)?.size;
        check::rows(size, from).and(check::rows(size, to))?;
        self.sum(&Pass::MovedSums { mode, labels: [from.view(), to.view()] })
    }

    /// `X(n) B`, where B holds the unfolded `core` times the factors of all modes but `mode`.
    pub fn contract(
        &self,
        mode: usize,
        factors: &[Factor<'_>],
        core: &Block<'_>,
    ) -> Result<Block<'static>> {
        let (backend, others) = (self.backend, Factor::except(factors, mode, &self.shape)?);
        let points = Factor::reduced_shape(&others, &self.shape)?;
        let (fold, columns) = check::profiles(&points, mode, Profiles::Stored(core))?;
        if let Some(listed) = &self.listed {
            return listed.contract(mode, &others, core);
        }
        // Either the data shrink to meet the core, or the core grows to meet the data.
        if fold.cells() < (self.cells() / fold.size * columns).min(self.cells()) {
            return backend.gram(&self.compress(&others)?, core, mode);
        }
        self.gram_with(
            chain(backend, core, &others, Direction::Expand)?.as_ref().unwrap_or(core),
            mode,
        )
    }

    fn compress_mode(&self, mode: usize, factor: Factor<'_>) -> Result<Block<'static>> {
        check::fold(&self.shape, mode)?;
        let mut factors = vec![Factor::Identity; self.shape.len()];
        factors[mode] = factor;
        self.compress(&factors)
    }

    /// The least-squares core for these factors: `W = X ×₁ A₁⁺ ×₂ A₂⁺ ⋯`.
    ///
    /// Since `A⁺ = (AᵀA)⁺Aᵀ`, this is one pass of [`compress`](Self::compress), and then products
    /// of its small result with the inverses. Empty clusters get zeros.
    pub fn core_regression(&self, factors: &[Factor<'_>]) -> Result<Block<'static>> {
        let backend = self.backend;
        let compressed = self.compress(factors)?;
        // For labels the inverse is diagonal: the scales of clusters that each hold one element.
        let mut inverses = Vec::new();
        for factor in factors {
            inverses.push(match factor.gram(backend)? {
                Gram::Identity => None,
                Gram::Matrix(gram) => {
                    let inverse = linalg::invert(&gram, backend.real().epsilon())?.matrix;
                    Some((backend.write_matrix(&inverse)?, None))
                }
                Gram::Diagonal(squares) => {
                    let inverse = squares.mapv(|own| if own > 0.0 { own.recip() } else { 0.0 });
                    let each = backend.upload(Block::each_index(inverse.len())?)?;
                    Some((backend.write(inverse.view().into_dyn())?, Some(each)))
                }
            });
        }
        let inverses = inverses.iter().map(|inverse| match inverse {
            None => Factor::Identity,
            Some((matrix, None)) => Factor::Matrix(matrix),
            Some((scales, Some(labels))) => Factor::Labels { labels, scales: Some(scales) },
        });
        compress_block(backend, &compressed, &inverses.collect::<Vec<_>>())
    }
}
