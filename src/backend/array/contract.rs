//! Passes on one unfolding: MTTKRP and Gram matrices, and the two matrices that they never store.

use std::ops::Range;

use super::factor::Window;
use super::{Array, Cells, Slab, Total};
use crate::Result;
use crate::backend::{Backend, Block, Kind, Profiles, check};
use crate::data::{Region, with_size};

/// The rows of each factor for a slab. `modes` gives each factor's mode.
pub(super) fn windows<'a>(
    backend: &dyn Backend,
    factors: &[&'a Block<'a>],
    slab: &Region,
    modes: impl Iterator<Item = usize>,
) -> Result<Vec<Window<'a>>> {
    factors
        .iter()
        .zip(modes)
        .map(|(factor, mode)| Window::rows(backend, factor, slab, mode))
        .collect()
}

pub(super) fn blocks<'a>(windows: &'a [Window<'a>]) -> Vec<&'a Block<'a>> {
    windows.iter().map(|window| &**window).collect()
}

impl<'a> Array<'a> {
    /// See [`Backend::mttkrp`].
    pub fn mttkrp(&self, mode: usize, others: &[&Block<'_>]) -> Result<Block<'static>> {
        let (fold, rank) = check::profiles(&self.shape, mode, Profiles::KhatriRao(others))?;
        let unwidened = self.masks_as_stored();
        unwidened.as_ref().unwrap_or(self).sum_over_slabs(&[fold.size, rank], |slab, block| {
            let others = windows(self.backend, others, slab, (0..).filter(|&other| other != mode))?;
            Ok((vec![slab.origin[mode], 0], self.backend.mttkrp(block, mode, &blocks(&others))?))
        })
    }

    /// The part of an MTTKRP that sums over neighbouring `modes`, each with one of the `factors`.
    /// The components take the place of the first of them, and the others are left with size 1.
    pub(crate) fn partial_mttkrp(
        &self,
        modes: Range<usize>,
        factors: &[&Block<'_>],
    ) -> Result<Block<'static>> {
        let (backend, rank) = (self.backend, check::khatri_rao(factors)?.1);
        let reduced = |shape: &[usize]| {
            let mut shape = shape.to_vec();
            shape[modes.clone()].fill(1);
            with_size(&shape, modes.start, rank)
        };
        self.sum_over_slabs(&reduced(&self.shape), |slab, block| {
            let mut windows = windows(backend, factors, slab, modes.clone())?;
            if windows.len() > 1 {
                windows = vec![Window::Part(backend.khatri_rao(&blocks(&windows))?)];
            }
            let merged = [0..modes.start, modes.clone(), modes.end..slab.shape.len()];
            let merged = merged.map(|modes| slab.shape[modes].iter().product());
            let term =
                backend.mode_product(&block.view().reshaped(merged.into()), 1, &windows[0])?;
            let mut corner = slab.origin.clone();
            corner[modes.clone()].fill(0);
            Ok((corner, term.reshaped(reduced(&slab.shape))))
        })
    }

    /// `X(n) Y(n)ᵀ`. See [`Backend::gram`].
    pub fn gram_with(&self, y: &Block<'_>, mode: usize) -> Result<Block<'static>> {
        let (fold, columns) = check::profiles(&self.shape, mode, Profiles::Stored(y))?;
        self.sum_over_slabs(&[fold.size, columns], |slab, block| {
            let y = Window::new(self.backend, y, &slab.with_mode(mode, 0, columns))?;
            Ok((vec![slab.origin[mode], 0], self.backend.gram(block, &y, mode)?))
        })
    }

    /// `X(n) X(n)ᵀ`.
    pub fn gram(&self, mode: usize) -> Result<Block<'static>> {
        let shape = [check::fold(&self.shape, mode)?.size; 2];
        let terms = |slab: &Region, x: &Block<'_>| {
            let gram = |y: &Block<'_>| match y.kind() {
                // Only a kernel's first operand may be packed.
                Kind::Mask | Kind::F16 => {
                    let each = self.backend.upload(Block::each_index(y.shape()[mode])?)?;
                    self.backend.gram(x, &self.backend.gather(y, mode, &each, None)?, mode)
                }
                _ => self.backend.gram(x, y, mode),
            };
            let (fibres, mut room) = (slab.with_mode(mode, 0, 1), Vec::new());
            let term = |other: &Slab<'_>| {
                let term = if other.region == *slab {
                    gram(x)
                } else {
                    self.visit(other, &mut room, gram)
                };
                Ok(([slab.origin[mode], other.region.origin[mode]], term?))
            };
            let same_fibres = |other: &&Slab<'_>| other.region.with_mode(mode, 0, 1) == fibres;
            self.slabs.iter().filter(same_fibres).map(term).collect::<Result<Vec<_>>>()
        };
        let mut total = Total::new(self.backend, &shape);
        self.each_slab(terms, |_, terms| {
            terms.into_iter().try_for_each(|(corner, term)| total.add(&corner, term))
        })?;
        Ok(total.finish())
    }

    /// The matrix `X(n)`, in as many slabs as this array has.
    pub fn unfold(&self, mode: usize) -> Result<Self> {
        let fold = check::fold(&self.shape, mode)?;
        let fibres = with_size(&self.shape, mode, 1);
        let slabs = self.map_slabs(|slab, block| {
            // The slabs of a public array are contiguous, and so their fibres are too.
            let columns = slab.with_mode(mode, 0, 1);
            debug_assert_eq!(columns.run_length(&fibres), columns.cells());
            let region = Region {
                origin: vec![slab.origin[mode], columns.offset(0, &fibres)],
                shape: vec![slab.shape[mode], columns.cells()],
            };
            Ok(Slab { region, cells: Cells::Resident(self.backend.unfold(block, mode)?) })
        })?;
        Ok(Self { backend: self.backend, shape: vec![fold.size, fold.fibres()], slabs })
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
            let block = backend.khatri_rao(&blocks(&windows(backend, factors, &piece, 0..)?))?;
            let region =
                Region { origin: vec![piece.offset(0, &sizes), 0], shape: block.shape().to_vec() };
            Ok(Slab { region, cells: Cells::Resident(block) })
        };
        Ok(Self {
            backend,
            shape: vec![rows, rank],
            slabs: pieces.into_iter().map(slab).collect::<Result<_>>()?,
        })
    }
}
