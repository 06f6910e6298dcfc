//! Whether a mode has enough different elements to fill its clusters.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Fold, Region, Sparse};
use crate::Result;

/// The boxes that are read double, from so many fibres up to so many elements and cells.
const FIRST_FIBRES: usize = 16;
const ELEMENTS: usize = 1 << 12;
const MOST_CELLS: usize = 1 << 18;

/// A bijection that spreads each bit over the word.
pub fn stir(word: u64) -> u64 {
    (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// The number of different elements along `axis`, counted no further than `enough`. `read` gives
/// the cells of a box. Most data show enough in a corner.
pub fn distinct_elements(
    extents: &[usize],
    (axis, enough): (usize, usize),
    read: impl Fn(&Region) -> Result<Vec<f64>>,
) -> Result<usize> {
    let (whole, size, mut seen) = (Region::whole(extents), extents[axis], HashSet::new());
    let (mut first, fibres) = (0, Fold::new(extents, axis).fibres());
    while first < size {
        let count = first.clamp(4 * enough, ELEMENTS.max(4 * enough)).min(size - first);
        let (mut hashes, mut done) = (vec![0; count], 0);
        while done < fibres {
            let wanted = done.clamp(FIRST_FIBRES, (MOST_CELLS / count).max(FIRST_FIBRES));
            let piece = whole.with_mode(axis, 0, 1).run_from(done, wanted);
            let (cells, after) =
                (read(&piece.with_mode(axis, first, count))?, Fold::new(&piece.shape, axis).after);
            for (run, cells) in cells.chunks(after).enumerate() {
                let hash = &mut hashes[run % count];
                // Adding zero turns −0 into +0.
                cells.iter().for_each(|cell| *hash = stir(*hash ^ (cell + 0.0).to_bits()));
            }
            if hashes.iter().collect::<HashSet<_>>().len() >= enough {
                return Ok(enough);
            }
            done += piece.cells();
        }
        seen.extend(hashes);
        if seen.len() >= enough {
            return Ok(enough);
        }
        first += count;
    }
    Ok(seen.len())
}

impl Sparse {
    /// The number of different elements of `mode`.
    pub(crate) fn distinct_elements(&self, mode: usize) -> usize {
        let (mut hashes, complete) = (vec![0u64; self.shape()[mode]], self.is_complete());
        self.visit(|index, value| {
            if !(value.is_nan() || (complete && value == 0.0)) {
                let others = index.iter().enumerate().filter(|(other, _)| *other != mode);
                let hash = &mut hashes[index[mode] as usize];
                *hash = others.fold(stir(!*hash), |hash, (_, &i)| stir(hash ^ u64::from(i)));
                *hash = stir(*hash ^ (value + 0.0).to_bits());
            }
        });
        hashes.par_sort_unstable();
        hashes.dedup();
        hashes.len()
    }
}
