//! The places of a sparse array's entries, sorted by one mode.
//!
//! That mode's index is implied by where each of its elements starts. The other indices are packed
//! into as few words as hold them: for three modes that is one or two.

use std::ops::Range;

use rayon::prelude::*;

use super::listing::{BATCH, Listing, batches};
use crate::data::Real;
use crate::memory;

/// A sort is shared out in at most so many pieces, of at least so many entries.
const PIECES: (usize, usize) = (16, 1 << 16);

/// Where one mode's index lies in a key.
#[derive(Clone, Copy, Default)]
pub struct Field {
    pub word: usize,
    pub shift: u32,
    pub bits: u32,
}

/// How the indices of all modes but one are packed.
#[derive(Clone)]
pub struct Packing {
    pub shape: Vec<usize>,
    /// The mode that is left out.
    pub mode: usize,
    pub fields: Vec<Field>,
    /// Per key.
    pub words: usize,
}

impl Packing {
    pub fn new(shape: &[usize], mode: usize) -> Self {
        let (mut fields, mut used) = (vec![Field::default(); shape.len()], Vec::new());
        for (other, &size) in shape.iter().enumerate().filter(|(other, _)| *other != mode) {
            let bits = (size - 1).max(1).ilog2() + 1;
            let word = used.iter().position(|used| used + bits <= u32::BITS).unwrap_or(used.len());
            used.resize(used.len().max(word + 1), 0);
            fields[other] = Field { word, shift: used[word], bits };
            used[word] += bits;
        }
        Self { shape: shape.to_vec(), mode, fields, words: used.len() }
    }

    /// The modes that a key holds.
    pub fn others(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.shape.len()).filter(|&other| other != self.mode)
    }

    /// Fills `out` with the indices in `mode` of the first `keys`.
    #[inline(always)]
    pub fn unpack(&self, mode: usize, keys: &[u32], out: &mut [u32]) {
        let Field { word, shift, bits } = self.fields[mode];
        let index = |word: u32| word >> shift & u32::MAX >> (u32::BITS - bits);
        match self.words {
            1 => out.iter_mut().zip(keys).for_each(|(out, &key)| *out = index(key)),
            2 => {
                let pairs = out.iter_mut().zip(keys.as_chunks::<2>().0);
                pairs.for_each(|(out, &[a, b])| *out = index(if word == 0 { a } else { b }));
            }
            words => {
                let keys = out.iter_mut().zip(keys.chunks_exact(words));
                keys.for_each(|(out, key)| *out = index(key[word]));
            }
        }
    }
}

pub struct Pattern {
    pub packing: Packing,
    /// Element i has the entries `starts[i]..starts[i + 1]`.
    pub starts: Vec<u32>,
    pub keys: Vec<u32>,
}

/// An array that several threads fill, each at places of its own.
struct Shared<T>(*mut T, usize);

// SAFETY: it is only written through `set`, whose callers keep to places of their own.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    #[inline(always)]
    fn request(&self, place: usize) {
        memory::touch::<{ memory::FIRST_LEVEL }>(self.0.wrapping_add(place).cast());
    }

    /// # Safety
    /// The array is still alive, and no other thread uses this `place` meanwhile.
    #[inline(always)]
    unsafe fn set(&self, place: usize, value: T) {
        assert!(place < self.1);
        // SAFETY: the place is within the array, and the caller has it alone.
        unsafe { self.0.add(place).write(value) }
    }
}

impl Pattern {
    /// A stable counting sort by `mode`, which gives the same result at any thread count.
    pub fn sort<T: Real>(shape: &[usize], mode: usize, listing: &dyn Listing) -> (Self, Vec<T>) {
        let (packing, count, size) = (Packing::new(shape, mode), listing.count(), shape[mode]);
        // Each piece has a counter for each element.
        let most = PIECES.0.min(rayon::current_num_threads());
        let pieces = (count / PIECES.1.max(4 * size)).clamp(1, most);
        let pieces: Vec<_> = batches(0..count, count.div_ceil(pieces).max(1)).collect();
        let tally = |piece: &Range<usize>| {
            let (mut counts, mut elements) = (vec![0u32; size], [0; BATCH]);
            for batch in batches(piece.clone(), BATCH) {
                listing.indices(mode, batch.start, &mut elements[..batch.len()]);
                elements[..batch.len()].iter().for_each(|&i| counts[i as usize] += 1);
            }
            counts
        };
        let mut cursors: Vec<_> = pieces.par_iter().map(tally).collect();
        let mut starts = vec![0; size + 1];
        for element in 0..size {
            let advance =
                |next: u32, own: &mut Vec<u32>| next + std::mem::replace(&mut own[element], next);
            starts[element + 1] = cursors.iter_mut().fold(starts[element], advance);
        }

        let words = packing.words;
        let (mut keys, mut values) = (memory::zeros(count * words), memory::zeros::<T>(count));
        let targets = (Shared(keys.as_mut_ptr(), keys.len()), Shared(values.as_mut_ptr(), count));
        pieces.into_par_iter().zip(cursors).for_each(|(piece, mut cursors)| {
            let (mut places, mut column, mut cells) = ([0; BATCH], [0; BATCH], [0.0; BATCH]);
            let (keys, values) = &targets;
            for batch in batches(piece, BATCH) {
                let (first, places) = (batch.start, &mut places[..batch.len()]);
                listing.indices(mode, first, places);
                for place in places.iter_mut() {
                    let cursor = &mut cursors[*place as usize];
                    (*place, *cursor) = (*cursor, *cursor + 1);
                    // Stores that miss the cache would wait for each other.
                    values.request(*place as usize);
                    keys.request(*place as usize * words);
                }
                listing.values(first, &mut cells[..batch.len()]);
                for (&place, &cell) in places.iter().zip(&cells) {
                    // SAFETY: the tally gave this piece so many places for each element.
                    unsafe { values.set(place as usize, T::from_f64(cell)) };
                }
                for word in 0..words {
                    let mut packed = [0; BATCH];
                    for other in packing.others().filter(|&m| packing.fields[m].word == word) {
                        listing.indices(other, first, &mut column[..batch.len()]);
                        let shift = packing.fields[other].shift;
                        packed.iter_mut().zip(&column).for_each(|(key, i)| *key |= i << shift);
                    }
                    for (&place, &key) in places.iter().zip(&packed) {
                        // SAFETY: as for the value at this place.
                        unsafe { keys.set(place as usize * words + word, key) };
                    }
                }
            }
        });
        (Self { packing, starts, keys }, values)
    }

    /// The entries in C order, by a stable sort for each mode from the last to the first.
    pub fn in_order(shape: &[usize], listing: impl Listing) -> (Self, Vec<f64>) {
        let last =
            if <dyn Listing>::is_sorted(&listing, shape.len()) { 0 } else { shape.len() - 1 };
        let first = Self::sort(shape, last, &listing);
        drop(listing);
        (0..last).rev().fold(first, |(pattern, values), mode| {
            Self::sort(shape, mode, &Sorted(&pattern, &values))
        })
    }

    /// Adds up neighbours at the same place.
    pub fn merge_repeats(&mut self, values: &mut Vec<f64>) {
        let (Self { packing: Packing { words, .. }, starts, keys }, mut kept) = (self, 0);
        let words = *words;
        for element in 0..starts.len() - 1 {
            let entries = starts[element] as usize..starts[element + 1] as usize;
            starts[element] = kept as u32;
            for entry in entries.clone() {
                let same = |word| keys[entry * words + word] == keys[(kept - 1) * words + word];
                if entry > entries.start && (0..words).all(same) {
                    values[kept - 1] += values[entry];
                    continue;
                }
                (0..words).for_each(|word| keys[kept * words + word] = keys[entry * words + word]);
                (values[kept], kept) = (values[entry], kept + 1);
            }
        }
        *starts.last_mut().expect("there is an end") = kept as u32;
        keys.truncate(kept * words);
        keys.shrink_to_fit();
        values.truncate(kept);
        values.shrink_to_fit();
    }

    /// The entries of an element.
    pub fn row(&self, element: usize) -> Range<usize> {
        self.starts[element] as usize..self.starts[element + 1] as usize
    }
}

/// A pattern with a value for each entry.
pub struct Sorted<'a>(pub &'a Pattern, pub &'a [f64]);

impl Listing for Sorted<'_> {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn indices(&self, mode: usize, first: usize, out: &mut [u32]) {
        let Pattern { packing, starts, keys } = self.0;
        if mode != packing.mode {
            return packing.unpack(mode, &keys[first * packing.words..], out);
        }
        let (mut element, mut done) = (starts.partition_point(|&own| own as usize <= first) - 1, 0);
        while done < out.len() {
            let end = out.len().min(starts[element + 1] as usize - first);
            out[done..end].fill(element as u32);
            (element, done) = (element + 1, end);
        }
    }

    fn values(&self, first: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.1[first..][..out.len()]);
    }
}
