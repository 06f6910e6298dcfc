//! Entries of a sparse array on a back end, as its kernels take them.

use std::borrow::Cow;
use std::ops::Range;

use super::{Backend, Block, Factor};
use crate::Result;
use crate::data::{Packing, Pattern, batches};

/// A slab of a sparse array that is sorted by one mode, whose elements are its *rows*. A long row
/// may go on in the next slab.
///
/// The kernels that compress a row give it a *fibre* of cells. Its digits are the other modes:
/// first those that are full or partitioned, of which an entry meets one cell, and then those with
/// a matrix, of which it meets all. The last varies fastest.
pub struct Entries<'a> {
    pub(super) packing: Packing,
    /// The elements that it has entries of.
    pub(super) rows: Range<usize>,
    /// Row i has the entries `starts[i]..starts[i + 1]`, counted within the slab.
    pub(super) starts: Vec<u32>,
    /// The most entries in a row.
    pub(super) longest: usize,
    /// `starts`, for a back end that cannot read the host's memory.
    pub(super) starts_on_device: Option<Block<'a>>,
    pub(super) keys: Block<'a>,
    pub(super) values: Block<'a>,
}

impl<'a> Entries<'a> {
    /// Puts the entries on a back end, in slabs of at most `limit`.
    pub(super) fn slabs<T: crate::Real>(
        backend: &dyn Backend,
        Pattern { packing, starts, .. }: &Pattern,
        (mut keys, mut values): (Cow<'a, [u32]>, Cow<'a, [T]>),
        limit: usize,
    ) -> Result<Vec<Self>> {
        let (count, words) = (values.len(), packing.words);
        let slab = |entries: Range<usize>| {
            let after = |entry: usize| starts.partition_point(|&start| start as usize <= entry);
            let rows = match entries.len() == count {
                true => 0..starts.len() - 1,
                false => after(entries.start) - 1..after(entries.end - 1),
            };
            let (first, end) = (entries.start as u32, entries.end as u32);
            let own = starts[rows.start..=rows.end].iter().map(|start| start.clamp(&first, &end));
            let starts: Vec<u32> = own.map(|start| start - first).collect();
            let (keys, values) = match entries.len() == count {
                true => (std::mem::take(&mut keys), std::mem::take(&mut values)),
                false => (
                    keys[entries.start * words..entries.end * words].to_vec().into(),
                    values[entries.clone()].to_vec().into(),
                ),
            };
            let words = |words: Cow<'a, [u32]>| backend.upload(Block::from_words(words));
            let on_gpu = backend.device() == super::Device::Gpu;
            Ok(Self {
                packing: packing.clone(),
                rows,
                longest: starts.array_windows().map(|[a, b]| (b - a) as usize).fold(0, usize::max),
                starts_on_device: on_gpu.then(|| words(starts.clone().into())).transpose()?,
                starts,
                keys: words(keys)?,
                values: backend.upload(Block::new(&[entries.len()], values)?)?,
            })
        };
        batches(0..count, limit).map(slab).collect()
    }

    /// The entries of a row, which counts from the slab's first.
    pub(super) fn row(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }
}

/// One mode's part in a fibre.
#[derive(Clone, Copy)]
pub(super) struct Digit<'a> {
    pub mode: usize,
    /// Its scales are left to the caller.
    pub factor: Factor<'a>,
    pub size: usize,
    pub stride: usize,
}

/// The cells of a compressed row. See [`Entries`].
pub(super) struct Fibre<'a> {
    pub digits: Vec<Digit<'a>>,
    pub cells: usize,
    /// The neighbouring cells that one entry adds to.
    pub run: usize,
}

impl<'a> Fibre<'a> {
    /// The fibre that all `factors` but that of `mode` leave of an array of `shape`.
    pub fn new(shape: &[usize], mode: usize, factors: &[Factor<'a>]) -> Result<Self> {
        let sizes = Factor::reduced_shape(factors, shape)?;
        let is_keyed = |&mode: &usize| !matches!(factors[mode], Factor::Matrix(_));
        let others = (0..shape.len()).filter(|&other| other != mode);
        let (keyed, matrices): (Vec<_>, Vec<_>) = others.partition(is_keyed);
        let (mut digits, mut cells) = (Vec::new(), 1usize);
        for &mode in keyed.iter().chain(&matrices).rev() {
            digits
                .insert(0, Digit { mode, factor: factors[mode], size: sizes[mode], stride: cells });
            cells = cells.saturating_mul(sizes[mode]);
        }
        let run = digits[..keyed.len()].last().map_or(cells, |digit| digit.stride);
        Ok(Self { digits, cells, run })
    }
}
