//! A sparse array on a back end: a copy of its entries for each mode that a pass runs along.
//!
//! Three kernels serve every pass. None stores more than its result and a band of rows.

mod compress;
mod residual;

use std::borrow::Cow;
use std::sync::OnceLock;

use super::factor::factors_of;
use super::{Array, Factor, Pass, Total};
use crate::backend::{Backend, Block, Device, Entries, Kind};
use crate::data::{Pattern, Real, Source, Sparse};
use crate::{Error, Result};

/// A GPU's sums over pieces of rows take a few cells per entry, which must fit a block too.
const ENTRIES_PER_BLOCK: usize = 8;

pub struct Listed<'a> {
    backend: &'a dyn Backend,
    origin: Origin<'a>,
    /// The most entries in a slab.
    limit: usize,
    /// On the host, the entries as they come: sorted by the first mode.
    first: Option<Vec<Entries<'a>>>,
    /// By mode.
    copies: Vec<OnceLock<Vec<Entries<'static>>>>,
    squares: Vec<OnceLock<Vec<f64>>>,
}

enum Origin<'a> {
    /// Its values are worked out for each copy, and not kept.
    Source(Source<'a>),
    Given(&'a Sparse),
}

pub fn dense_only() -> Error {
    Error::Input("this kernel takes only dense arrays".into())
}

/// The value in `cell`, made if need be. No thread waits for another, since one that shares out
/// work may take up a second start meanwhile.
fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl<'a> Array<'a> {
    /// Puts a sparse array on a back end, with its unlisted cells as zeros.
    pub fn sparse(backend: &'a dyn Backend, sparse: &'a Sparse) -> Result<Self> {
        Self::of_entries(backend, sparse, usize::MAX)
    }

    /// Likewise, with at most `limit` entries in a slab.
    pub(in crate::backend) fn of_entries(
        backend: &'a dyn Backend,
        sparse: &'a Sparse,
        limit: usize,
    ) -> Result<Self> {
        Self::listing(backend, Origin::Given(sparse), limit)
    }

    pub(super) fn of_sparse_source(backend: &'a dyn Backend, source: &Source<'a>) -> Result<Self> {
        Self::listing(backend, Origin::Source(source.clone()), usize::MAX)
    }

    fn listing(backend: &'a dyn Backend, origin: Origin<'a>, limit: usize) -> Result<Self> {
        let (shape, pattern) = (origin.places().shape(), origin.places().pattern());
        let limit = limit.min(backend.block_limit() / ENTRIES_PER_BLOCK);
        let first = (backend.device() != Device::Gpu).then(|| {
            let values: Cow<'a, [f64]> = match origin.sparse() {
                Cow::Borrowed(sparse) => sparse.values().into(),
                Cow::Owned(sparse) => sparse.into_values().into(),
            };
            Entries::slabs(backend, pattern, (pattern.keys[..].into(), values), limit)
        });
        let listed = Listed {
            backend,
            first: first.transpose()?,
            origin,
            limit,
            copies: shape.iter().map(|_| OnceLock::new()).collect(),
            squares: shape.iter().map(|_| OnceLock::new()).collect(),
        };
        Ok(Self { listed: Some(listed), ..Self::of_slabs(backend, shape.to_vec(), Vec::new()) })
    }

    /// The cells of a dense array that takes as long to pass over.
    pub(crate) fn bulk(&self) -> usize {
        self.listed.as_ref().map_or(self.cells(), |listed| listed.origin.places().bulk())
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.listed.is_some()
    }
}

impl<'a> Origin<'a> {
    /// The places, with values that may be yet to be treated.
    fn places(&self) -> &'a Sparse {
        match self {
            Self::Source(source) => source.data().sparse().expect("the data are sparse"),
            Self::Given(sparse) => sparse,
        }
    }

    fn sparse(&self) -> Cow<'a, Sparse> {
        match self {
            Self::Source(source) => source.sparse().expect("the data are sparse"),
            Self::Given(sparse) => Cow::Borrowed(sparse),
        }
    }
}

impl<'a> Listed<'a> {
    fn shape(&self) -> &[usize] {
        self.origin.places().shape()
    }

    /// The entries sorted by `mode`.
    fn by(&self, mode: usize) -> Result<&[Entries<'a>]> {
        if let (0, Some(first)) = (mode, &self.first) {
            return Ok(first);
        }
        let make = || match self.backend.real() {
            Kind::F64 => self.sorted::<f64>(mode),
            _ => self.sorted::<f32>(mode),
        };
        cached(&self.copies[mode], make).map(Vec::as_slice)
    }

    fn sorted<T: Real>(&self, mode: usize) -> Result<Vec<Entries<'static>>> {
        let (sparse, backend, limit) = (self.origin.sparse(), self.backend, self.limit);
        let (mut pattern, values) = Pattern::sort::<T>(sparse.shape(), mode, &sparse.listing());
        let keys = std::mem::take(&mut pattern.keys);
        Entries::slabs(backend, &pattern, (keys.into(), values.into()), limit)
    }

    /// The sum over the slabs of what `kernel` gives for their rows, in so many `columns`.
    fn by_rows(
        &self,
        (mode, columns): (usize, usize),
        kernel: impl Fn(&Entries<'_>) -> Result<Block<'static>>,
    ) -> Result<Block<'static>> {
        let shape = [self.shape()[mode], columns];
        let mut total = Total::new(self.backend, &shape);
        for slab in self.by(mode)? {
            total.add(&[slab.rows.start, 0], kernel(slab)?)?;
        }
        total.finish()
    }

    fn mttkrp(&self, mode: usize, others: &[&Block<'_>]) -> Result<Block<'static>> {
        let columns = others[0].shape()[1];
        self.by_rows((mode, columns), |slab| self.backend.sparse_mttkrp(slab, others))
    }

    /// The result of a pass.
    pub(super) fn answer(&self, pass: &Pass<'_>) -> Result<Block<'static>> {
        let whole = vec![Factor::Identity; self.shape().len()];
        match *pass {
            Pass::Compress(ref operands) => self.compress(&factors_of(operands)),
            Pass::Mttkrp { mode, ref others } => self.mttkrp(mode, &Vec::from_iter(others)),
            Pass::GramWith { mode, ref y } => self.contract(mode, &whole, y),
            _ => Err(dense_only()),
        }
    }
}
