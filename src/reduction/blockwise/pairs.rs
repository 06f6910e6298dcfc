//! The weights on the device, and their contraction with the square of the model.
//!
//! That square is a product model too. Its factors have a column `a_r ∘ a_s` for each pair of
//! components, its core holds the products of the core's cells, and a partition is its own square.

use std::ops::Range;

use ndarray::{Array2, ArrayD, Axis, Slice, s};

use super::State;
use super::core::Layout;
use super::regression::contract;
use crate::backend::{Array, Block, Factor, Kind, Storage};
use crate::data::{Region, Source, View};
use crate::reduction::site::Site;
use crate::reduction::solve::{Own, pair};
use crate::reduction::state::{Part, factors};
use crate::reduction::{Mode, Spec};
use crate::{Result, memory};

/// A band may hold this many cells of pairs, however small the data.
const BAND_CELLS: usize = 1 << 19;

/// The weights in bands along one axis, for each of which the pairs take little memory. Those of a
/// sparse array are one band.
pub struct Weights<'a> {
    axis: usize,
    bands: Vec<(Range<usize>, Array<'a>)>,
    /// For a core that is not diagonal.
    layout: Option<Layout>,
    /// Under a diagonal core, one partition makes every G diagonal.
    only_squares: bool,
}

/// Which cells are observed.
pub fn load_mask<'a>(site: &'a Site, source: &Source<'a>) -> Result<Array<'a>> {
    site.load(&source.view(View::Observed), Storage::Packed(Kind::Mask))
}

/// The weights of a box of the data. Where all are 0 or 1, they take a bit each.
pub fn load<'a>(site: &'a Site, source: &Source<'a>, region: Region) -> Result<Array<'a>> {
    let masked = source.data().heaviest().is_none();
    let storage = if masked { Storage::Packed(Kind::Mask) } else { Storage::Lean };
    site.load_box(&source.view(View::Weights), region, &storage.into())
}

/// About the cells that pairs take: those of the core, and of each mode but one that is `banded`.
pub fn pair_cells(spec: &Spec, shape: &[usize], banded: bool) -> f64 {
    let sizes = spec.core_sizes(shape);
    let components = (0..shape.len()).filter(|&axis| spec.modes[axis].is_components());
    let cells = components.map(|axis| shape[axis] as f64 * pair(sizes[axis], 0) as f64);
    let core = if spec.is_diagonal() { 0.0 } else { Layout::new(spec, &sizes).pair_cells() };
    3.0 * (cells.clone().sum::<f64>() - cells.filter(|_| banded).fold(0.0, f64::max) + core)
}

impl<'a> Weights<'a> {
    pub fn load(site: &'a Site, source: &Source<'a>, spec: &Spec) -> Result<Self> {
        let (whole, sizes) = (Region::whole(source.extents()), spec.core_sizes(source.extents()));
        let layout = (!spec.is_diagonal()).then(|| Layout::new(spec, &sizes));
        let cells = |&axis: &usize| whole.shape[axis] * pair(sizes[axis], 0);
        let components = (0..sizes.len()).filter(|&axis| spec.modes[axis].is_components());
        let axis = components.max_by_key(cells).unwrap_or(0);
        let budget = (whole.cells() / 64).max(BAND_CELLS).min(site.room.product.max(1));
        let banded = spec.modes[axis].is_components() && source.data().sparse().is_none();
        let count = if banded { cells(&axis).div_ceil(budget) } else { 1 };
        let (size, height) = (whole.shape[axis], whole.shape[axis].div_ceil(count));
        let band = |first: usize| {
            let rows = first..size.min(first + height);
            Ok((rows.clone(), load(site, source, whole.with_mode(axis, first, rows.len()))?))
        };
        let bands = (0..size).step_by(height).map(band).collect::<Result<_>>()?;
        let only_squares = spec.is_diagonal() && spec.modes.iter().copied().any(Mode::is_partition);
        let mut weights = Self { axis, bands, layout, only_squares };
        if let Some(layout) = &mut weights.layout {
            memory::require("the core's equations", 24.0 * layout.pair_cells())?;
            layout.index_pairs();
        }
        Ok(weights)
    }

    /// The rows of `axis` whose equations can be made apart.
    pub fn bands(&self, axis: usize) -> Vec<Range<usize>> {
        self.bands.iter().filter(|_| axis == self.axis).map(|band| band.0.clone()).collect()
    }

    fn pairs(&self, rank: usize) -> Vec<(usize, usize)> {
        let first = |r: usize| if self.only_squares { r } else { 0 };
        (0..rank).flat_map(|r| (first(r)..=r).map(move |s| (r, s))).collect()
    }

    /// The square's factor of `axis`, for some of its `rows`.
    fn squared(&self, state: &State, axis: usize, rows: Slice) -> Result<Part> {
        let matrix = match &state.parts[axis] {
            Part::Components(_) => state.matrix(axis).slice_axis(Axis(0), rows),
            own_square => return Ok(own_square.clone()),
        };
        let pairs = self.pairs(matrix.ncols());
        let mut cells = Vec::with_capacity(matrix.nrows() * pairs.len());
        for row in matrix.rows() {
            cells.extend(pairs.iter().map(|&(r, s)| row[r] * row[s]));
        }
        let block = Block::new(&[matrix.nrows(), pairs.len()], cells)?;
        self.bands[0].1.backend().upload(block).map(|block| Part::Components(block.into()))
    }

    /// Runs `pass` on each band that begins among `rows`, with the square's factors but for `skipped`.
    fn each_band(
        &self,
        state: &State,
        (skipped, rows): (Option<usize>, Range<usize>),
        mut pass: impl FnMut(&Range<usize>, &Array<'_>, &[Factor<'_>]) -> Result<()>,
    ) -> Result<()> {
        let whole = |axis: usize| match Some(axis) == skipped || axis == self.axis {
            true => Ok(Part::Full),
            false => self.squared(state, axis, Slice::from(..)),
        };
        let mut squares = (0..state.parts.len()).map(whole).collect::<Result<Vec<_>>>()?;
        for (band, weights) in self.bands.iter().filter(|band| rows.contains(&band.0.start)) {
            if Some(self.axis) != skipped {
                squares[self.axis] = self.squared(state, self.axis, Slice::from(band.clone()))?;
            }
            pass(band, weights, &factors(&squares))?;
        }
        Ok(())
    }

    /// Gᵢ for some `rows` of `axis`: all, or whole bands.
    pub fn grams(&self, state: &State, axis: usize, rows: Range<usize>) -> Result<Own> {
        let core = match &self.layout {
            Some(layout) => layout.squared(&state.core),
            None => {
                let products = self
                    .pairs(state.core.len())
                    .into_iter()
                    .map(|(r, s)| state.core[r] * state.core[s]);
                products.collect::<ndarray::Array1<f64>>().into_dyn()
            }
        };
        let mut grams = Array2::zeros((rows.len(), core.shape()[axis % core.ndim()]));
        let wanted = if axis == self.axis { rows.clone() } else { 0..usize::MAX };
        self.each_band(state, (Some(axis), wanted), |band, weights, factors| {
            let own = if axis == self.axis { band } else { &rows };
            let mut part = grams.slice_mut(s![own.start - rows.start..own.end - rows.start, ..]);
            part += &contract(weights, factors, &core, axis)?;
            Ok(())
        })?;
        if self.only_squares || state.parts[axis].partition().is_some() {
            return Ok(Own::Diagonal(grams));
        }
        if self.layout.is_some() {
            // The squared core counts (r, s) and (s, r) together.
            let pairs = self.pairs(state.core.shape()[axis]).into_iter();
            grams *= &pairs
                .map(|(r, s)| if r == s { 1.0 } else { 0.5 })
                .collect::<ndarray::Array1<f64>>();
        }
        Ok(Own::Pairs(grams))
    }

    /// The G of each row of a core that is not diagonal.
    pub fn core_grams(&self, state: &State) -> Result<Array2<f64>> {
        let layout = self.layout.as_ref().expect("the core is not diagonal");
        let mut sums = ArrayD::zeros(layout.pair_shape());
        self.each_band(state, (None, 0..usize::MAX), |_, weights, factors| {
            sums += &weights.backend().read(&weights.compress(factors)?)?;
            Ok(())
        })?;
        Ok(layout.spread_pairs(&sums))
    }
}
