//! Changes how a host block's cells are stored.

use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::block::checked_cells;
use super::{Block, Kind};
use crate::Result;
use crate::data::{Real, vectorised};

/// Cells that a thread converts at a time.
const PIECE: usize = 1 << 16;

impl Block<'_> {
    /// This host block with its real numbers as `real`.
    pub fn converted(self, real: Kind) -> Result<Self> {
        checked_cells(self.shape())?;
        match (self.kind(), real) {
            (Kind::F32, Kind::F64) => Self::new(self.shape(), self.to_vec()?),
            (Kind::F64, Kind::F32) => {
                let cells: Vec<f32> = self.values::<f64>()?.iter().map(|&x| x as f32).collect();
                Self::new(self.shape(), cells)
            }
            (Kind::F32, Kind::F16) => {
                let mut halved = Block::zeros(real, self.shape())?;
                let halves =
                    &mut bytemuck::cast_slice_mut::<_, f16>(halved.bytes_mut()?)[..self.cells()];
                let pieces = halves.par_chunks_mut(PIECE).zip(self.values()?.par_chunks(PIECE));
                pieces.for_each(|(halves, cells)| halves.convert_from_f32_slice(cells));
                Ok(halved)
            }
            (Kind::F16, Kind::F32) => {
                let mut widened = Block::zeros(real, self.shape())?;
                let halves = &bytemuck::cast_slice::<_, f16>(self.bytes()?)[..self.cells()];
                let pieces =
                    halves.par_chunks(PIECE).zip(widened.values_mut()?.par_chunks_mut(PIECE));
                pieces.for_each(|(halves, cells)| halves.convert_to_f32_slice(cells));
                Ok(widened)
            }
            (Kind::F32, Kind::Mask) => self.packed(),
            (Kind::Mask, Kind::F32) => self.unpacked::<f32>(),
            (Kind::Mask, Kind::F64) => self.unpacked::<f64>(),
            (Kind::F16, Kind::F64) | (Kind::F64, Kind::F16 | Kind::Mask) => {
                self.converted(Kind::F32)?.converted(real)
            }
            _ => Ok(self),
        }
    }

    /// The words of a host mask.
    pub(super) fn words(&self) -> Result<&[u32]> {
        self.expect(Kind::Mask)?;
        Ok(bytemuck::cast_slice(self.bytes()?))
    }

    fn packed(&self) -> Result<Self> {
        let mut mask = Block::zeros(Kind::Mask, self.shape())?;
        let words =
            bytemuck::cast_slice_mut::<_, u32>(mask.bytes_mut()?).par_chunks_mut(PIECE / 32);
        words.zip(self.values::<f32>()?.par_chunks(PIECE)).for_each(|(words, cells)| {
            let pack = |cells: &[f32]| {
                (0..).zip(cells).fold(0, |word, (bit, &cell)| word | u32::from(cell != 0.0) << bit)
            };
            let (whole, rest) = cells.as_chunks::<32>();
            vectorised(
                pulp::Arch::new(),
                #[inline(always)]
                || words.iter_mut().zip(whole).for_each(|(word, cells)| *word = pack(cells)),
            );
            words[whole.len()..].fill(pack(rest));
        });
        Ok(mask)
    }

    fn unpacked<T: Real>(&self) -> Result<Self> {
        let nibbles: [[T; 4]; 16] = std::array::from_fn(|bits| {
            std::array::from_fn(|bit| T::from_f64((bits >> bit & 1) as f64))
        });
        let mut cells = crate::memory::zeros::<T>(self.cells().next_multiple_of(32));
        let pieces = cells.as_chunks_mut::<32>().0.par_iter_mut().zip(self.words()?);
        pieces.with_min_len(PIECE / 32).for_each(|(cells, word)| {
            for (place, quad) in cells.as_chunks_mut().0.iter_mut().enumerate() {
                *quad = nibbles[(word >> (4 * place) & 15) as usize];
            }
        });
        cells.truncate(self.cells());
        Self::new(self.shape(), cells)
    }
}
