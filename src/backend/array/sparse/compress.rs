//! Products of a sparse array with the factors of a free core.

use std::ops::Range;

use super::Listed;
use crate::Result;
use crate::backend::array::factor::rows_of;
use crate::backend::array::{Array, Factor, Total, compress_block};
use crate::backend::entries::Fibre;
use crate::backend::{Backend, Block, Device, Entries};
use crate::data::batches;

/// The cells in a band of compressed rows: on the host it stays in the cache, and a GPU it fills.
const BAND_CELLS: (usize, usize) = (1 << 20, 1 << 23);
/// A dense product does about so many multiplications in the time of a sparse one.
const DENSE_ADVANTAGE: f64 = 4.0;

/// The block with its mode `order[n]` as mode n.
fn permuted<'a>(backend: &dyn Backend, mut block: Block<'a>, order: &[usize]) -> Result<Block<'a>> {
    let sizes = block.shape().to_vec();
    let cells = |modes: &[usize]| modes.iter().map(|&mode| sizes[mode]).product::<usize>();
    // The last run is in place once all before it have gone to the front, the first of them last.
    let last = order.chunk_by(|a, b| a < b).next_back().map_or(0, <[_]>::len);
    let mut present = Vec::from_iter(0..order.len());
    for run in order[..order.len() - last].chunk_by(|a, b| a + 1 == *b).rev() {
        let first = present.iter().position(|&mode| mode == run[0]).expect("it is an order");
        let end = first + run.len();
        let fold = [&present[..first], run, &present[end..]].map(cells);
        if fold[0] > 1 && fold[1] > 1 {
            block = backend.unfold(&block.reshaped(fold.into()), 1)?;
        }
        present[..end].rotate_right(run.len());
    }
    Ok(block.reshaped(order.iter().map(|&mode| sizes[mode]).collect()))
}

/// The block times the scales that `factors` give the clusters of each mode.
pub fn scaled<'a>(
    backend: &dyn Backend,
    block: Block<'a>,
    factors: &[Factor<'_>],
) -> Result<Block<'a>> {
    let mut scales = (0..).zip(factors).filter_map(|(mode, factor)| Some((mode, factor.scales()?)));
    scales.try_fold(block, |block, (mode, scales)| {
        let each = backend.upload(Block::each_index(scales.cells())?)?;
        backend.gather(&block, mode, &each, Some(scales))
    })
}

impl Listed<'_> {
    /// The time to compress the rows of `mode`, and to multiply them by so many `columns`.
    fn banded_time(&self, mode: usize, fibre: &Fibre<'_>, columns: usize) -> f64 {
        let dense = self.shape()[mode] as f64 * fibre.cells as f64;
        self.origin.places().entries() as f64 * fibre.run as f64
            + dense * (1.0 + columns as f64 / DENSE_ADVANTAGE)
    }

    /// Calls `visit` with each band's elements and their compressed rows.
    fn each_band(
        &self,
        (mode, factors): (usize, &[Factor<'_>]),
        mut visit: impl FnMut(Range<usize>, Block<'static>) -> Result<()>,
    ) -> Result<()> {
        let (backend, fibre) = (self.backend, Fibre::new(self.shape(), mode, factors)?);
        let cells = if backend.device() == Device::Gpu { BAND_CELLS.1 } else { BAND_CELLS.0 };
        for slab @ Entries { rows: Range { start: first, .. }, .. } in self.by(mode)? {
            for band in batches(0..slab.rows.len(), (cells / fibre.cells).max(1)) {
                if slab.starts[band.start] < slab.starts[band.end] {
                    let rows = backend.sparse_compress(slab, band.clone(), factors)?;
                    visit(first + band.start..first + band.end, rows)?;
                }
            }
        }
        Ok(())
    }

    /// See [`Array::compress`]. It runs along a full mode, or else along the one that is quickest.
    pub fn compress(&self, factors: &[Factor<'_>]) -> Result<Block<'static>> {
        let (backend, shape) = (self.backend, self.shape());
        let sizes = Factor::reduced_shape(factors, shape)?;
        crate::backend::block::checked_cells(&sizes)?;
        let fibres = (0..shape.len()).map(|mode| Fibre::new(shape, mode, factors));
        let cost = |(mode, fibre): &(usize, Fibre<'_>)| match factors[*mode] {
            Factor::Identity => -(shape[*mode] as f64),
            Factor::Labels { .. } => self.banded_time(*mode, fibre, 1),
            Factor::Matrix(_) => self.banded_time(*mode, fibre, sizes[*mode]),
        };
        let fibres = fibres.collect::<Result<Vec<_>>>()?.into_iter().enumerate();
        let (mode, fibre) =
            fibres.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there are modes");

        let matrix = [sizes[mode], fibre.cells];
        let rows = match factors[mode].rows() {
            None => self.by_rows((mode, fibre.cells), |slab| {
                backend.sparse_compress(slab, 0..slab.rows.len(), factors)
            })?,
            Some(own) => {
                let mut total = Total::new(backend, &matrix);
                self.each_band((mode, factors), |elements, band| {
                    let own = rows_of(backend, own.view(), elements)?;
                    let only = [Factor::of(&own, None), Factor::Identity];
                    total.add(&[0, 0], compress_block(backend, &band, &only)?)
                })?;
                total.finish()?
            }
        };
        let modes: Vec<_> = [mode].into_iter().chain(fibre.digits.iter().map(|d| d.mode)).collect();
        let mut order = Vec::from_iter(0..modes.len());
        order.sort_by_key(|&place| modes[place]);
        let block = rows.reshaped(modes.iter().map(|&mode| sizes[mode]).collect());
        scaled(backend, permuted(backend, block, &order)?, factors)
    }

    /// See [`Array::contract`]. The factor of `mode` is the identity.
    pub fn contract(
        &self,
        mode: usize,
        factors: &[Factor<'_>],
        core: &Block<'_>,
    ) -> Result<Block<'static>> {
        let (backend, fibre) = (self.backend, Fibre::new(self.shape(), mode, factors)?);
        let order: Vec<_> = fibre.digits.iter().map(|digit| digit.mode).chain([mode]).collect();
        let columns = core.shape()[mode];
        let profiles = permuted(backend, scaled(backend, core.view(), factors)?, &order)?
            .reshaped(vec![fibre.cells, columns]);
        // Either each entry meets the core, or each row once it is compressed.
        let direct = self.origin.places().entries() as f64 * fibre.run as f64 * columns as f64;
        if fibre.run == 1 || direct <= self.banded_time(mode, &fibre, columns) {
            let kernel = |slab: &Entries<'_>| backend.sparse_gram(slab, factors, &profiles);
            return self.by_rows((mode, columns), kernel);
        }
        let shape = [self.shape()[mode], columns];
        let mut total = Total::new(backend, &shape);
        self.each_band((mode, factors), |elements, band| {
            total.add(&[elements.start, 0], backend.mode_product(&band, 1, &profiles)?)
        })?;
        total.finish()
    }

    /// See [`Array::gather_compressed`]. The factor of `mode` is the identity.
    pub fn gather(
        &self,
        mode: usize,
        elements: &[usize],
        factors: &[Factor<'_>],
    ) -> Result<Block<'static>> {
        let (backend, mut different) = (self.backend, elements.to_vec());
        different.dedup();
        let few = self.origin.sparse().selected(mode, &different)?;
        let block = Array::of_entries(backend, &few, self.limit)?.compress(factors)?;
        if different.len() == elements.len() {
            return Ok(block);
        }
        let places = elements.iter().map(|&own| different.partition_point(|&i| i < own) as u32);
        let places = Block::from_indices(Vec::from_iter(places), different.len())?;
        backend.gather(&block, mode, &backend.upload(places)?, None)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::ArrayD;

    use super::*;
    use crate::backend::Reference;

    #[test]
    fn a_block_takes_any_order_of_its_modes() {
        let mut count = 0.0;
        let cells = ArrayD::from_shape_simple_fn(vec![2, 3, 1, 4], || (count += 1.0, count).1);
        for code in 0..256 {
            let order = [0, 2, 4, 6].map(|shift| code >> shift & 3);
            if (0..4).all(|mode| order.contains(&mode)) {
                let block = permuted(&Reference, Block::from_ndarray(&cells), &order).unwrap();
                assert_eq!(block.to_ndarray().unwrap(), cells.view().permuted_axes(&order[..]));
            }
        }
    }
}
