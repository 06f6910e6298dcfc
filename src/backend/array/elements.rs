//! Passes about single elements: which cluster each belongs to, and the cells of a few.

use ndarray::Array2;

use super::factor::{Direction, chain};
use super::{Array, Factor, Pass, Total};
use crate::backend::{Assignment, Backend, Block, Bounds, Query, check};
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
        let whole_rows = !self.is_sparse()
            && self
                .slabs
                .iter()
                .all(|slab| slab.region.cells() / slab.region.shape[mode] == fold.fibres());
        let Query { centres, biases, current, margins: wanted, bounds } = query;
        let pieces = if whole_rows && fold.fibres() <= LONG_ROW.max(clusters) {
            let (mut lists, mut terms) =
                (vec![current.view()], vec![centres.view(), biases.view()]);
            if let Some(Bounds { squares, slack, drifts }) = bounds {
                lists.extend([squares.view(), slack.view()]);
                terms.push(drifts.view());
            }
            self.list(&Pass::NearestCentre { mode, lists, terms, margins: wanted })?
        } else {
            let products = self.gram_with(centres, mode)?;
            vec![(vec![0], nearest_from_products(backend, &products, query)?.into_blocks())]
        };

        let (mut counts, mut decrease, mut margins) = (vec![0; clusters], 0.0, Vec::new());
        let read = 2 + usize::from(wanted);
        let small = pieces.iter().flat_map(|(_, piece)| &piece[1..=read]);
        for piece in backend.download(&small.collect::<Vec<_>>())?.chunks(read) {
            counts
                .iter_mut()
                .zip(piece[0].indices()?)
                .for_each(|(all, &count)| *all += count as usize);
            decrease += piece[1].to_vec()?.iter().sum::<f64>();
            margins.extend(piece.get(2).map_or(Ok(Vec::new()), Block::to_vec)?);
        }
        let shape = [fold.size];
        let [mut labels, mut slack] = [(); 2].map(|()| Total::new(backend, &shape));
        for (corner, mut piece) in pieces {
            piece.drain(1 + read..).try_for_each(|piece| slack.add(&corner, piece))?;
            labels.add(&corner, piece.swap_remove(0))?;
        }
        Ok(Nearest { labels: labels.finish()?, counts, decrease, margins, slack: slack.block })
    }

    /// Whether [`nearest_centre`](Self::nearest_centre) gains from [`Bounds`].
    pub(crate) fn uses_bounds(&self) -> bool {
        self.backend.uses_bounds() && self.shards.is_none() && !self.is_sparse()
    }

    /// The array with only these `elements` of `mode`, which must be in rising order.
    pub fn gather(&self, mode: usize, elements: &[usize]) -> Result<Block<'static>> {
        self.gather_compressed(mode, elements, &vec![Factor::Identity; self.shape.len()])
    }

    /// Likewise, and compressed by the factors of the other modes.
    pub fn gather_compressed(
        &self,
        mode: usize,
        elements: &[usize],
        factors: &[Factor<'_>],
    ) -> Result<Block<'static>> {
        let others = Factor::except(factors, mode, &self.shape)?;
        let size = check::fold(&self.shape, mode)?.size;
        if !elements.is_sorted() || elements.last().is_none_or(|&last| last >= size) {
            return Err(Error::Input(format!(
                "elements to gather must rise, and stay below {size}"
            )));
        }
        if let Some(listed) = &self.listed {
            return listed.gather(mode, elements, &others);
        }
        let gathered = self.sum(&Pass::Gather { mode, elements: elements.to_vec() })?;
        Ok(chain(self.backend, &gathered, &others, Direction::Compress)?.unwrap_or(gathered))
    }
}
