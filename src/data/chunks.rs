//! An array whose cells lie in other processes, as a grid of chunks.

use super::cells::Cells;
use super::{Dropped, Region, kept};
use crate::Result;

/// A message for the chunk with this number.
pub type Letter = (usize, Vec<u8>);

/// The processes that hold the chunks. It carries messages, and knows nothing of their content.
pub trait Cluster: Send + Sync {
    /// The number of processes.
    fn workers(&self) -> usize;

    /// The bytes that each may use beside its chunks, if that is limited.
    fn spare_bytes(&self) -> Option<usize>;

    /// Has each of these chunks prepared by its recipe, for as long as the result lives.
    fn open(&self, recipes: Vec<Letter>) -> Result<Box<dyn Channel + '_>>;
}

/// The way to some prepared chunks, which count from 0 in the order of their recipes.
pub trait Channel: Send + Sync {
    /// Sends all requests at once, and returns the answers in their order.
    fn ask(&self, requests: Vec<Letter>) -> Result<Vec<Vec<u8>>>;
}

#[derive(Clone)]
pub struct Chunks<'a> {
    pub cluster: &'a dyn Cluster,
    /// The user's array, and each chunk's box in it.
    shape: Vec<usize>,
    regions: Vec<Region>,
    /// By mode, the elements of that array that are left out.
    dropped: Vec<Vec<usize>>,
}

/// What remains of a chunk.
pub struct Chunk {
    pub number: usize,
    /// Its corner in the user's array.
    pub origin: Vec<usize>,
    /// The elements that it leaves out, counted from that corner.
    pub dropped: Vec<Vec<usize>>,
    /// Its box among the elements that remain.
    pub region: Region,
}

impl<'a> Chunks<'a> {
    /// `sizes` gives the chunks' sizes along each mode. They count in C order.
    pub fn new(cluster: &'a dyn Cluster, sizes: &[Vec<usize>]) -> Self {
        let shape: Vec<usize> = sizes.iter().map(|sizes| sizes.iter().sum()).collect();
        let regions = Region::whole(&shape).grid(sizes);
        Self { cluster, dropped: vec![Vec::new(); shape.len()], shape, regions }
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// These chunks without some more elements, counted among those that remain.
    pub(super) fn without(&self, more: &Dropped) -> Self {
        let mut chunks = self.clone();
        for ((all, more), &size) in chunks.dropped.iter_mut().zip(more).zip(&self.shape) {
            let numbers = if more.is_empty() { Vec::new() } else { kept(size, all) };
            all.extend(more.iter().map(|&element| numbers[element]));
            all.sort_unstable();
        }
        chunks
    }

    pub fn iter(&self) -> impl Iterator<Item = Chunk> {
        self.regions.iter().enumerate().map(|(number, whole)| {
            let (mut region, mut dropped) = (whole.clone(), Vec::new());
            for (mode, all) in self.dropped.iter().enumerate() {
                let start = whole.origin[mode];
                let [first, end] = [start, start + whole.shape[mode]]
                    .map(|edge| all.partition_point(|&element| element < edge));
                dropped.push(all[first..end].iter().map(|element| element - start).collect());
                region.origin[mode] -= first;
                region.shape[mode] -= end - first;
            }
            Chunk { number, origin: whole.origin.clone(), dropped, region }
        })
    }
}

/// Stands for cells that are in chunks or in a sparse array, each of so many bytes.
pub struct Elsewhere(pub usize);

impl Cells for Elsewhere {
    fn cell_bytes(&self) -> usize {
        self.0
    }

    fn read(&self, _: usize, _: &mut [f64]) {
        unreachable!("chunks are read by their processes, and a sparse array by its entries")
    }
}
