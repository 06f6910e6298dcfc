//! The cells of a dense array, however they are stored.

use std::any::TypeId;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::{Disk, Element, Ticket, kept, same_type};

/// Cells in memory order, behind their stored type.
pub trait Cells: Send + Sync {
    fn read(&self, offset: usize, out: &mut [f64]);

    fn cell_bytes(&self) -> usize;

    /// The cells themselves, as whichever of the two types they are stored in.
    fn native(&self) -> (Option<&[f32]>, Option<&[f64]>) {
        (None, None)
    }

    /// Copies the cells from `offset` on as they are, if a file holds them in the `wanted` type.
    fn read_stored(&self, _wanted: TypeId, _offset: usize, _out: &mut [u8]) -> bool {
        false
    }

    /// See [`Disk::read_ahead`].
    fn read_ahead(&self, _runs: &[Range<usize>]) -> Option<Ticket> {
        None
    }

    /// The file, if each read goes to one.
    fn disk(&self) -> Option<&dyn Disk> {
        None
    }
}

impl<E: Element> Cells for Cow<'_, [E]> {
    fn cell_bytes(&self) -> usize {
        size_of::<E>()
    }

    fn read(&self, offset: usize, out: &mut [f64]) {
        let cells = &self[offset..offset + out.len()];
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || out.iter_mut().zip(cells).for_each(|(out, cell)| *out = cell.to_f64()),
        );
    }

    fn native(&self) -> (Option<&[f32]>, Option<&[f64]>) {
        (same_type(self), same_type(self))
    }
}

/// Cells that are misaligned, or in the other byte order.
pub struct Foreign<'a, E> {
    pub bytes: &'a [u8],
    pub swapped: bool,
    pub element: PhantomData<E>,
}

impl<E: Element + Pod> Cells for Foreign<'_, E> {
    fn cell_bytes(&self) -> usize {
        size_of::<E>()
    }

    fn read(&self, offset: usize, out: &mut [f64]) {
        let cells = self.bytes[offset * size_of::<E>()..].chunks_exact(size_of::<E>());
        for (out, bytes) in out.iter_mut().zip(cells) {
            let mut cell: E = bytemuck::pod_read_unaligned(bytes);
            if self.swapped {
                bytemuck::bytes_of_mut(&mut cell).reverse();
            }
            *out = cell.to_f64();
        }
    }
}

/// The cells of another array without some of its elements, which is not copied.
pub struct Picked<'a> {
    cells: &'a dyn Cells,
    /// For each axis up to the last that loses any, the offsets of the elements that stay.
    offsets: Vec<Vec<usize>>,
    /// The cells of an element of that last axis.
    inner: usize,
    /// For each of its elements, how many from it on are still neighbours.
    runs: Vec<usize>,
}

impl<'a> Picked<'a> {
    /// `extents` and `dropped` are by axis.
    pub fn new(cells: &'a dyn Cells, extents: &[usize], dropped: &[Vec<usize>]) -> Self {
        let axes = dropped.iter().rposition(|list| !list.is_empty()).map_or(0, |last| last + 1);
        let stride = |axes: usize| super::cell_count(&extents[axes..]);
        let offsets = |axis: usize| {
            kept(extents[axis], &dropped[axis]).into_iter().map(|i| i * stride(axis + 1)).collect()
        };
        let (offsets, inner): (Vec<Vec<usize>>, _) =
            ((0..axes).map(offsets).collect(), stride(axes));
        let runs =
            offsets.last().into_iter().flat_map(|last| last.chunk_by(|a, b| a + inner == *b));
        let runs = runs.flat_map(|run| (1..=run.len()).rev()).collect();
        Self { cells, offsets, inner, runs }
    }

    /// Where cell number `position` lies in the other array.
    fn offset(&self, position: usize) -> usize {
        let (mut rest, mut offset) = (position / self.inner, position % self.inner);
        for offsets in self.offsets.iter().rev() {
            (offset, rest) = (offset + offsets[rest % offsets.len()], rest / offsets.len());
        }
        offset
    }
}

impl Cells for Picked<'_> {
    fn cell_bytes(&self) -> usize {
        self.cells.cell_bytes()
    }

    fn read(&self, mut position: usize, mut out: &mut [f64]) {
        if self.offsets.is_empty() {
            return self.cells.read(position, out);
        }
        while !out.is_empty() {
            let run = self.runs[position / self.inner % self.runs.len()] * self.inner;
            let length = out.len().min(run - position % self.inner);
            let (now, later) = out.split_at_mut(length);
            self.cells.read(self.offset(position), now);
            (out, position) = (later, position + length);
        }
    }

    fn native(&self) -> (Option<&[f32]>, Option<&[f64]>) {
        if self.offsets.is_empty() { self.cells.native() } else { (None, None) }
    }

    fn read_stored(&self, wanted: TypeId, offset: usize, out: &mut [u8]) -> bool {
        self.offsets.is_empty() && self.cells.read_stored(wanted, offset, out)
    }

    fn read_ahead(&self, runs: &[Range<usize>]) -> Option<Ticket> {
        let span = |run: &Range<usize>| {
            let span = self.offset(run.start)..self.offset(run.end - 1) + 1;
            // What lies between would take memory too.
            (span.len() <= 2 * run.len()).then_some(span)
        };
        self.cells.read_ahead(&runs.iter().filter_map(span).collect::<Vec<_>>())
    }

    fn disk(&self) -> Option<&dyn Disk> {
        self.cells.disk()
    }
}
