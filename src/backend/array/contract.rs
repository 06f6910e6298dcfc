//! Passes on one unfolding: MTTKRP and Gram matrices, and the two matrices that they never store.

use std::ops::Range;

use super::factor::rows_of;
use super::{Array, Cells, Pass, Slab, Total};
use crate::Result;
use crate::backend::{Backend, Block, Profiles, check};
use crate::data::{Region, with_size};

/// With fewer elements, each row of the Khatri-Rao product would be made for too few cells.
const THIN: usize = 8;
const THIN_CELLS: usize = 1 << 16;
/// The cells that are fetched from shards at a time.
const BAND_CELLS: usize = 1 << 22;

fn views<'a>(blocks: &[&'a Block<'_>]) -> Vec<Block<'a>> {
    blocks.iter().map(|block| block.view()).collect()
}

/// The MTTKRP of one block. For a thin one, the longest other mode is multiplied out first.
pub fn mttkrp(
    backend: &dyn Backend,
    x: &Block<'_>,
    mode: usize,
    others: &[Block<'_>],
) -> Result<Block<'static>> {
    let modes = || (0..).filter(|&other| other != mode).zip(others);
    let longest = modes().max_by_key(|(other, _)| x.shape()[*other]);
    let thin = x.shape()[mode] < THIN && x.cells() >= THIN_CELLS && !x.kind().is_packed();
    match longest.filter(|(_, factor)| factor.shape()[0] >= THIN * factor.shape()[1]) {
        Some((first, factor)) if thin && others.len() > 1 => {
            let mut product = backend.mode_product(x, first, factor)?;
            for (other, factor) in modes().filter(|(other, _)| *other != first) {
                product = backend.diagonal_product(&product, other, first, factor)?;
            }
            as_matrix(backend, product, mode, first)
        }
        _ => backend.mttkrp(x, mode, &others.iter().collect::<Vec<_>>()),
    }
}

/// A product with the elements along one mode, the components along another, and size 1 in the
/// rest, as elements × components.
pub fn as_matrix(
    backend: &dyn Backend,
    product: Block<'static>,
    elements: usize,
    components: usize,
) -> Result<Block<'static>> {
    let shape =
        [elements.min(components), elements.max(components)].map(|mode| product.shape()[mode]);
    let matrix = product.reshaped(shape.into());
    if elements < components { Ok(matrix) } else { backend.unfold(&matrix, 1) }
}

pub fn partial_mttkrp(
    backend: &dyn Backend,
    x: &Block<'_>,
    modes: Range<usize>,
    factors: &[Block<'_>],
) -> Result<Block<'static>> {
    let operand = match factors {
        [only] => only.view(),
        _ => backend.khatri_rao(&factors.iter().collect::<Vec<_>>())?,
    };
    let merged = [0..modes.start, modes.clone(), modes.end..x.shape().len()];
    let merged = merged.map(|modes| x.shape()[modes].iter().product());
    backend.mode_product(&x.view().reshaped(merged.into()), 1, &operand)
}

/// As [`Backend::gram`], where `y` too may be packed.
pub fn gram(
    backend: &dyn Backend,
    x: &Block<'_>,
    y: &Block<'_>,
    mode: usize,
) -> Result<Block<'static>> {
    if !y.kind().is_packed() {
        return backend.gram(x, y, mode);
    }
    let each = backend.upload(Block::each_index(y.shape()[mode])?)?;
    backend.gram(x, &backend.gather(y, mode, &each, None)?, mode)
}

impl<'a> Array<'a> {
    /// See [`Backend::mttkrp`].
    pub fn mttkrp(&self, mode: usize, others: &[&Block<'_>]) -> Result<Block<'static>> {
        check::profiles(&self.shape, mode, Profiles::KhatriRao(others))?;
        let pass = Pass::Mttkrp { mode, others: views(others) };
        self.masks_as_stored().as_ref().unwrap_or(self).sum(&pass)
    }

    /// The part of an MTTKRP that sums over neighbouring `modes`, each with one of the `factors`.
    /// The components take the place of the first of them, and the others are left with size 1.
    pub(crate) fn partial_mttkrp(
        &self,
        modes: Range<usize>,
        factors: &[&Block<'_>],
    ) -> Result<Block<'static>> {
        check::khatri_rao(factors)?;
        self.sum(&Pass::PartialMttkrp { modes, factors: views(factors) })
    }

    /// `X(n) Y(n)ᵀ`. See [`Backend::gram`].
    pub fn gram_with(&self, y: &Block<'_>, mode: usize) -> Result<Block<'static>> {
        check::profiles(&self.shape, mode, Profiles::Stored(y))?;
        self.sum(&Pass::GramWith { mode, y: y.view() })
    }

    /// Whether [`gram`](Self::gram) can do without the host's copy of every cell.
    pub(crate) fn has_gram(&self, mode: usize) -> bool {
        !self.is_sparse() && (self.shards.is_none() || self.is_whole_in(mode))
    }

    fn is_whole_in(&self, mode: usize) -> bool {
        self.slabs.iter().all(|slab| slab.region.shape[mode] == self.shape[mode])
    }

    /// `X(n) X(n)ᵀ`.
    pub fn gram(&self, mode: usize) -> Result<Block<'static>> {
        let shape = [check::fold(&self.shape, mode)?.size; 2];
        if self.is_whole_in(mode) {
            return self.sum(&Pass::Gram { mode });
        } else if let Some(array) = self.streamed_across(mode) {
            return array.gram(mode);
        } else if self.is_sharded() {
            return self.gram_on_the_host(mode);
        }
        let terms = |slab: &Region, x: &Block<'_>| {
            let (fibres, mut room) = (slab.with_mode(mode, 0, 1), Vec::new());
            let term = |other: &Slab<'_>| {
                let term = self.visit(other, &mut room, |y| gram(self.backend, x, y, mode))?;
                Ok(([slab.origin[mode], other.region.origin[mode]], term))
            };
            let same_fibres = |other: &&Slab<'_>| other.region.with_mode(mode, 0, 1) == fibres;
            self.slabs.iter().filter(same_fibres).map(term).collect::<Result<Vec<_>>>()
        };
        let mut total = Total::new(self.backend, &shape);
        self.each_slab(&|_| true, terms, |_, terms| {
            terms.into_iter().try_for_each(|(corner, term)| total.add(&corner, term))
        })?;
        total.finish()
    }

    /// Fetches bands of the longest other mode, whose fibres are whole.
    fn gram_on_the_host(&self, mode: usize) -> Result<Block<'static>> {
        let others = (0..self.shape.len()).filter(|&other| other != mode);
        let along = others.max_by_key(|&other| self.shape[other]).unwrap_or(mode);
        let (shape, elements) = ([self.shape[mode]; 2], Vec::from_iter(0..self.shape[along]));
        let mut total = Total::new(self.backend, &shape);
        for band in elements.chunks((BAND_CELLS / (self.cells() / elements.len())).max(1)) {
            let cells = self.gather(along, band)?;
            total.add(&[0, 0], self.backend.gram(&cells, &cells, mode)?)?;
        }
        total.finish()
    }

    /// The matrix `X(n)`, in as many slabs as this array has.
    pub fn unfold(&self, mode: usize) -> Result<Self> {
        let fold = check::fold(&self.shape, mode)?;
        let fibres = with_size(&self.shape, mode, 1);
        let mut slabs = Vec::new();
        let unfold = |slab: &Region, block: &Block<'_>| {
            // The slabs of a public array are contiguous, and so their fibres are too.
            let columns = slab.with_mode(mode, 0, 1);
            debug_assert_eq!(columns.run_length(&fibres), columns.cells());
            let region = Region {
                origin: vec![slab.origin[mode], columns.offset(0, &fibres)],
                shape: vec![slab.shape[mode], columns.cells()],
            };
            Ok(Slab { region, cells: Cells::Resident(self.backend.unfold(block, mode)?) })
        };
        self.each_slab(&|_| true, unfold, |_, slab| {
            slabs.push(slab);
            Ok(())
        })?;
        Ok(Self::of_slabs(self.backend, vec![fold.size, fold.fibres()], slabs))
    }

    /// The Khatri-Rao product of `factors`, in slabs of at most `limit` cells or one row.
    /// See [`Backend::khatri_rao`].
    pub fn khatri_rao(
        backend: &'a dyn Backend,
        factors: &[&Block<'_>],
        limit: usize,
    ) -> Result<Self> {
        let (rows, rank) = check::khatri_rao(factors)?;
        let sizes: Vec<usize> = factors.iter().map(|factor| factor.shape()[0]).collect();
        let pieces =
            Region::whole(&sizes).cut_contiguous((limit.min(backend.block_limit()) / rank).max(1));
        let slab = |piece: Region| {
            let rows = factors
                .iter()
                .enumerate()
                .map(|(mode, factor)| rows_of(backend, factor.view(), piece.range(mode)));
            let block = backend
                .khatri_rao(&rows.collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>())?;
            let region =
                Region { origin: vec![piece.offset(0, &sizes), 0], shape: block.shape().to_vec() };
            Ok(Slab { region, cells: Cells::Resident(block) })
        };
        let slabs = pieces.into_iter().map(slab).collect::<Result<_>>()?;
        Ok(Self::of_slabs(backend, vec![rows, rank], slabs))
    }
}
