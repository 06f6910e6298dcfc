//! Cells that stay in their file, and are read again whenever they are needed.

use std::any::TypeId;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::Element;
use super::cells::{Cells, Foreign};
use super::source::PIECE;
use crate::Result;

/// Keeps fetched bytes in memory until it is dropped.
pub type Ticket = Arc<dyn Send + Sync>;

/// Calls `work` on so many `items` at a time, while what `fetch` asks for the next is on its way.
pub fn in_rounds<T>(
    items: &[T],
    at_once: usize,
    fetch: impl Fn(&[T]) -> Vec<Ticket>,
    mut work: impl FnMut(&[T]) -> Result<()>,
) -> Result<()> {
    let mut tickets = items.chunks(at_once).map(fetch);
    let mut held = tickets.next();
    items.chunks(at_once).try_for_each(|round| {
        let _now = std::mem::replace(&mut held, tickets.next());
        work(round)
    })
}

/// The bytes of an array in a file, counted from its first cell.
pub trait Disk: Send + Sync {
    /// Fills `out`. A failure is remembered for [`check`](Self::check).
    fn read(&self, offset: usize, out: &mut [u8]);

    /// Begins to fetch runs of bytes that will soon be read, if that helps.
    fn read_ahead(&self, runs: Vec<Range<usize>>) -> Option<Ticket>;

    /// An error if any read has failed, or the file has changed.
    fn check(&self) -> Result<()>;
}

pub struct OnDisk<E> {
    pub disk: Arc<dyn Disk>,
    pub swapped: bool,
    pub element: PhantomData<E>,
}

impl<E: Element + Pod> Cells for OnDisk<E> {
    fn cell_bytes(&self) -> usize {
        size_of::<E>()
    }

    fn read(&self, offset: usize, out: &mut [f64]) {
        if self.read_stored(TypeId::of::<f64>(), offset, bytemuck::cast_slice_mut(out)) {
            return;
        }
        let mut room = [E::zeroed(); PIECE];
        for (first, out) in (offset..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
            let cells = &mut room[..out.len()];
            self.disk.read(first * size_of::<E>(), bytemuck::cast_slice_mut(cells));
            if self.swapped {
                let bytes = bytemuck::cast_slice(cells);
                Foreign { bytes, swapped: true, element: self.element }.read(0, out);
            } else {
                Cow::Borrowed(&*cells).read(0, out);
            }
        }
    }

    fn read_stored(&self, wanted: TypeId, offset: usize, out: &mut [u8]) -> bool {
        let suits = wanted == TypeId::of::<E>() && !self.swapped;
        if suits {
            self.disk.read(offset * size_of::<E>(), out);
        }
        suits
    }

    fn read_ahead(&self, runs: &[Range<usize>]) -> Option<Ticket> {
        let bytes = |run: &Range<usize>| run.start * size_of::<E>()..run.end * size_of::<E>();
        self.disk.read_ahead(runs.iter().map(bytes).collect())
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(&*self.disk)
    }
}
