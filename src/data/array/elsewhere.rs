//! A dense array whose cells are not in this process's memory: in a file, or in chunks.

use std::ops::Range;

use super::Data;
use crate::Result;
use crate::data::cells::Cells;
use crate::data::chunks::Elsewhere;
use crate::data::{Chunks, Disk, Ticket};

impl<'a> Data<'a> {
    /// An array in C order, whose cells other processes hold.
    pub(crate) fn in_chunks(chunks: Chunks<'a>, cell_bytes: usize) -> Self {
        let (shape, cells) = (chunks.shape().to_vec(), Box::new(Elsewhere(cell_bytes)));
        let modes = (0..shape.len()).collect();
        Self { chunks: Some(chunks), ..Self::new(shape, modes, cells) }
    }

    /// Chunks that have weights beside them, none above `heaviest`.
    pub(crate) fn with_weights_in_chunks(self, heaviest: f64) -> Self {
        Self { weights: Some((Box::new(Elsewhere(8)), heaviest)), ..self }
    }

    pub(crate) fn chunks(&self) -> Option<&Chunks<'a>> {
        self.chunks.as_ref()
    }

    /// This array as the chunk at `origin` of a larger one, whose places its errors then give.
    pub(crate) fn at(self, origin: &[usize]) -> Self {
        Self { origin: origin.to_vec(), ..self }
    }

    /// Whether the cells are mapped from a file.
    pub(crate) fn is_mapped(&self) -> bool {
        self.unmapped.is_some()
    }

    /// An array that is mapped from a file, read from it instead, so that none of it stays in memory.
    pub(crate) fn streamed(mut self) -> Self {
        Self { cells: self.unmapped.take().unwrap_or(self.cells), ..self }
    }

    /// Whether each read goes to a file.
    pub(crate) fn is_streamed(&self) -> bool {
        self.cells.disk().is_some()
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        !self.is_streamed() && self.chunks.is_none()
    }

    fn cells_and_weights(&self) -> impl Iterator<Item = &dyn Cells> {
        [&*self.cells].into_iter().chain(self.weights.as_ref().map(|(cells, _)| &**cells))
    }

    /// Has the files fetch runs of cells that will soon be read.
    pub(in crate::data) fn read_ahead(
        &self,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> Vec<Ticket> {
        let runs: Vec<_> = runs.take_while(|_| self.is_streamed()).collect();
        let files = self.cells_and_weights().filter(|_| !runs.is_empty());
        files.filter_map(|cells| cells.read_ahead(&runs)).collect()
    }

    /// An error if what was read from the files so far cannot be trusted.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.cells_and_weights().filter_map(Cells::disk).try_for_each(Disk::check)
    }
}
