//! How a fit shares out the memory of one device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::backend::Backend;

/// A partial product may take the data's size over the first number, and the second in bytes more.
const PRODUCT: (usize, usize) = (16, 8 << 20);
const TREE: (usize, usize) = (6, 16 << 20);
/// The slabs on their way may take a quarter of the data's size, and so many bytes more.
const PASSING: usize = 64 << 20;

#[derive(Clone)]
pub struct Room {
    /// The most cells for a partial product.
    pub product: usize,
    /// The most cells for the one that a dimension tree starts from.
    pub tree: usize,
    /// Whether the limit makes those smaller than they would be.
    pub is_tight: bool,
    /// The most bytes in the slabs that are on their way through a pass.
    pub passing: usize,
    /// The bytes that are left for slabs that stay.
    spare: Arc<AtomicUsize>,
}

/// Bytes of a [`Room`], which go back to it when this is dropped.
#[derive(Default)]
pub struct Lease {
    pub bytes: usize,
    spare: Arc<AtomicUsize>,
}

impl Room {
    /// For an array of so many `cells`, with `bytes` to spend beside the model. No partial product
    /// can be more than the `widest` share of the array.
    pub fn new(backend: &dyn Backend, cells: usize, bytes: usize, widest: f64) -> Self {
        let size = backend.real().bytes();
        let wanted = |(share, more): (usize, usize)| {
            (cells / share + more / size).min(backend.block_limit())
        };
        let (product, tree) =
            (wanted(PRODUCT).min(bytes / 16 / size), wanted(TREE).min(bytes / 5 * 2 / size));
        let passing = (bytes / 8).min(cells * size / 4 + PASSING);
        // A tree holds smaller products beside its first, and a step a few of its own.
        let working = (tree.min((widest * cells as f64) as usize) / 4 * 5 + 3 * product) * size;
        let spare = Arc::new((bytes - passing - working).into());
        Self { product, tree, is_tight: product < wanted(PRODUCT), passing, spare }
    }

    pub fn unlimited() -> Self {
        let [product, tree, passing, spare] = [usize::MAX; 4];
        Self { product, tree, is_tight: false, passing, spare: Arc::new(spare.into()) }
    }

    pub fn spare(&self) -> usize {
        self.spare.load(Ordering::Relaxed)
    }

    /// As many of these `bytes` as are left.
    pub(super) fn lease(&self, bytes: usize) -> Lease {
        let take = |spare: usize| spare.saturating_sub(bytes);
        let before = self.spare.update(Ordering::Relaxed, Ordering::Relaxed, take);
        Lease { bytes: bytes.min(before), spare: self.spare.clone() }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.spare.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
