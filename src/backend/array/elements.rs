//! Passes about single elements: which cluster each belongs to, and the cells of a few.

use ndarray::Array2;

use super::contract::windows;
use super::factor::Window;
use super::{Array, Total};
use crate::backend::{Assignment, Backend, Block, Bounds, Query, check};
use crate::data::with_size;
use crate::{Error, Result};

/// Rows with more cells than this are multiplied first and compared afterwards, so that the long
/// sums are shared out however few the rows are.
const LONG_ROW: usize = 4096;

/// The result of [`Array::nearest_centre`].
pub struct Nearest {
    /// Each element's cluster, on the device.
    pub labels: Block<'static>,
    /// Each cluster's number of elements.
    pub counts: Vec<usize>,
    /// The fall in the total score.
    pub decrease: f64,
    /// See [`Assignment::margins`]. Empty unless they were asked for.
    pub margins: Vec<f64>,
    /// See [`Assignment::slack`].
    pub slack: Option<Block<'static>>,
}

/// The nearest centres, given the matrix of `products` of each element with each centre.
pub fn nearest_from_products(
    backend: &dyn Backend,
    products: &Block<'_>,
    query: Query<'_>,
) -> Result<Assignment> {
    let identity = backend.upload(Block::from_ndarray(&Array2::eye(products.shape()[1])))?;
    backend.nearest_centre(products, 0, Query { centres: &identity, ..query })
}

impl Array<'_> {
    /// See [`Backend::nearest_centre`].
    pub fn nearest_centre(&self, mode: usize, query: Query<'_>) -> Result<Nearest> {
        let backend = self.backend;
        let (fold, clusters) = check::nearest_centre(&self.shape, mode, query)?;
        let whole_rows = self
            .slabs
            .iter()
            .all(|slab| slab.region.cells() / slab.region.shape[mode] == fold.fibres());
        let pieces = if whole_rows && fold.fibres() <= LONG_ROW.max(clusters) {
            self.map_slabs(|slab, block| {
                let current = Window::rows(backend, query.current, slab, mode)?;
                let lists = query.bounds.iter().flat_map(|bounds| [bounds.squares, bounds.slack]);
                let lists =
                    windows(backend, &lists.collect::<Vec<_>>(), slab, std::iter::repeat(mode))?;
                let bounds =
                    query.bounds.map(|all| Bounds { squares: &lists[0], slack: &lists[1], ..all });
                let piece = backend.nearest_centre(
                    block,
                    mode,
                    Query { current: &current, bounds, ..query },
                )?;
                Ok((slab.origin[mode], piece))
            })?
        } else {
            let products = self.gram_with(query.centres, mode)?;
            vec![(0, nearest_from_products(backend, &products, query)?)]
        };

        let (mut counts, mut decrease, mut margins) = (vec![0; clusters], 0.0, Vec::new());
        let small = pieces.iter().flat_map(|(_, piece)| {
            [&piece.counts, &piece.decrease].into_iter().chain(&piece.margins)
        });
        for piece in
            backend.download(&small.collect::<Vec<_>>())?.chunks(2 + usize::from(query.margins))
        {
            counts
                .iter_mut()
                .zip(piece[0].indices()?)
                .for_each(|(all, &count)| *all += count as usize);
            decrease += piece[1].to_vec()?.iter().sum::<f64>();
            margins.extend(piece.get(2).map_or(Ok(Vec::new()), Block::to_vec)?);
        }
        let shape = [fold.size];
        let [mut labels, mut slack] = [(); 2].map(|()| Total::new(backend, &shape));
        for (first, piece) in pieces {
            labels.add(&[first], piece.labels)?;
            piece.slack.into_iter().try_for_each(|piece| slack.add(&[first], piece))?;
        }
        Ok(Nearest { labels: labels.finish(), counts, decrease, margins, slack: slack.block })
    }

    /// The array with only these `elements` of `mode`, which must be in rising order.
    pub fn gather(&self, mode: usize, elements: &[usize]) -> Result<Block<'static>> {
        let size = check::fold(&self.shape, mode)?.size;
        if !elements.is_sorted() || elements.last().is_none_or(|&last| last >= size) {
            return Err(Error::Input(format!(
                "elements to gather must rise, and stay below {size}"
            )));
        }
        let shape = with_size(&self.shape, mode, elements.len());
        let mut total = Total::new(self.backend, &shape);
        let mut room = Vec::new();
        for slab in &self.slabs {
            let (origin, size) = (slab.region.origin[mode], slab.region.shape[mode]);
            let [first, end] =
                [origin, origin + size].map(|edge| elements.partition_point(|&i| i < edge));
            if first < end {
                let own: Vec<u32> =
                    elements[first..end].iter().map(|i| (i - origin) as u32).collect();
                let own = self.backend.upload(Block::from_indices(own, size)?)?;
                let picked = self
                    .visit(slab, &mut room, |block| self.backend.gather(block, mode, &own, None))?;
                total.add(&with_size(&slab.region.origin, mode, first), picked)?;
            }
        }
        Ok(total.finish())
    }
}
