//! Reads boxes of cells in a working precision, centring and scaling them on the way.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD, Slice};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Data, Preprocessing, Real, Region, Sparse, Ticket};

/// Cells converted at a time. They stay in the first-level cache between the steps.
pub const PIECE: usize = 1024;
const TASK_CELLS: usize = 1 << 15;

/// What a [`Source`] gives for a cell x of weight w. A missing cell has weight 0, and the heaviest 1.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum View {
    /// x, or NaN if it is missing.
    Cells,
    /// w·x.
    Weighted,
    /// √w·x.
    Rooted,
    /// w.
    Weights,
    /// 1, or 0 if it is missing.
    Observed,
}

/// The data as the kernels see it, by axis. The user's array is never changed or copied whole.
#[derive(Clone)]
pub struct Source<'a> {
    data: &'a Data<'a>,
    steps: Vec<Arc<Step>>,
    multiplier: f64,
    view: View,
}

/// What a [`Source`] does to the cells of one box, for the process that holds them.
#[derive(Serialize, Deserialize)]
pub struct Treatment {
    steps: Vec<(Operation, ArrayD<f64>)>,
    multiplier: f64,
    view: View,
}

impl Treatment {
    /// `data` holds that box.
    pub fn of<'a>(&self, data: &'a Data<'a>) -> Source<'a> {
        let plain = Source::new(data).view(self.view).times(self.multiplier);
        self.steps.iter().fold(plain, |source, (how, values)| source.then(*how, values.view()))
    }
}

impl<'a> Source<'a> {
    pub fn new(data: &'a Data<'a>) -> Self {
        Self { data, steps: Vec::new(), multiplier: 1.0, view: View::Cells }
    }

    /// These cells, centred and scaled.
    pub fn after(&self, preprocessing: &Preprocessing) -> Self {
        let (data, mut source) = (self.data, self.clone());
        for offsets in preprocessing.offsets.values() {
            source = source.minus(data.array_by_axis(offsets.view()));
        }
        for scales in preprocessing.broadcast_scales(data.extents().len()) {
            let reciprocals = data.array_by_axis(scales).mapv(f64::recip);
            source = source.then(Operation::Multiply, reciprocals.view());
        }
        source
    }

    /// Also takes the `cells` for missing. They are by mode, with size 1 where they are constant.
    pub fn blanking(self, cells: &ArrayD<bool>) -> Self {
        let (data, offsets) = (self.data, cells.mapv(|blank| if blank { f64::NAN } else { 0.0 }));
        self.minus(data.array_by_axis(offsets.view()))
    }

    /// The same cells in another view.
    pub fn view(&self, view: View) -> Self {
        Self { view, ..self.clone() }
    }

    /// Also subtracts `offsets`, which has size 1 in the axes that it is constant along.
    pub fn minus(self, offsets: ArrayViewD<'_, f64>) -> Self {
        self.then(Operation::Subtract, offsets)
    }

    /// Multiplies every cell, after all other steps.
    pub fn times(self, multiplier: f64) -> Self {
        Self { multiplier: self.multiplier * multiplier, ..self }
    }

    fn then(mut self, operation: Operation, values: ArrayViewD<'_, f64>) -> Self {
        self.steps.push(Arc::new(Step::new(operation, values, self.extents())));
        self
    }

    pub fn data(&self) -> &'a Data<'a> {
        self.data
    }

    pub fn extents(&self) -> &'a [usize] {
        self.data.extents()
    }

    pub fn treatment(&self, region: &Region) -> Treatment {
        let cut = |step: &Arc<Step>| {
            let values = ArrayViewD::from_shape(&*step.shape, &step.values);
            let values = values.expect("the values came in this shape");
            let own = values.slice_each_axis(|axis| match axis.len {
                1 => Slice::from(..),
                _ => Slice::from(region.range(axis.axis.0)),
            });
            (step.operation, own.to_owned())
        };
        let steps = self.steps.iter().map(cut).collect();
        Treatment { steps, multiplier: self.multiplier, view: self.view }
    }

    /// Whether these are the cells as they are stored.
    fn is_plain(&self) -> bool {
        let unweighted = self.view == View::Cells && self.data.heaviest().is_none();
        unweighted && self.steps.is_empty() && self.multiplier == 1.0
    }

    /// The user's own cells, if they need no conversion.
    pub fn native<T: Real>(&self) -> Option<&'a [T]> {
        self.data.native().filter(|_| self.is_plain())
    }

    /// The user's own cells of `region`, if they also lie side by side.
    pub fn in_place<T: Real>(&self, region: &Region) -> Option<&'a [T]> {
        let run = region.run_length(self.extents());
        let cells = self.native().filter(|_| run == region.cells())?;
        Some(&cells[region.offset(0, self.extents())..][..run])
    }

    /// The entries in this view, if the data are sparse.
    pub fn sparse(&self) -> Option<Cow<'a, Sparse>> {
        let sparse = self.data.sparse()?;
        if self.is_plain() {
            return Some(Cow::Borrowed(sparse));
        }
        let values = sparse.map(|index, value| {
            let cell = self.steps.iter().fold(value, |cell, step| match step.operation {
                Operation::Subtract => cell - step.at(index),
                Operation::Multiply => cell * step.at(index),
            });
            let mut out = [0.0];
            self.finish(&[cell], |_| 1.0, &mut out);
            out[0]
        });
        Some(Cow::Owned(sparse.with_values(values)))
    }

    /// Has the files fetch boxes that will soon be read.
    pub fn read_ahead(&self, regions: &[Region]) -> Vec<Ticket> {
        self.data.read_ahead(regions.iter().flat_map(|region| {
            let run = region.run_length(self.extents());
            let firsts =
                (0..region.cells()).step_by(run).map(|first| region.offset(first, self.extents()));
            firsts.map(move |first| first..first + run)
        }))
    }

    /// These cells, if a file holds them as they are wanted.
    pub(super) fn stored(&self, cells: Range<usize>) -> Option<Vec<f64>> {
        let suits = self.is_plain() && self.data.is_streamed() && self.data.cell_bytes() == 8;
        let mut stored = suits.then(|| vec![0.0; cells.len()])?;
        self.data.read_stored(cells.start, &mut stored).then_some(stored)
    }

    /// The cells of `region` in C order, borrowed where possible.
    pub fn read<T: Real>(&self, region: &Region) -> Cow<'a, [T]> {
        if let Some(cells) = self.in_place(region) {
            return Cow::Borrowed(cells);
        }
        let mut cells = crate::memory::zeros::<T>(region.cells());
        self.read_into(region, &mut cells);
        Cow::Owned(cells)
    }

    /// Fills `cells` with those of `region`, in C order.
    pub fn read_into<T: Real>(&self, region: &Region, cells: &mut [T]) {
        let run = region.run_length(self.extents());
        cells.par_chunks_mut(TASK_CELLS).enumerate().for_each(|(task, mut rest)| {
            let mut position = task * TASK_CELLS;
            let mut buffer = [0.0; PIECE];
            while !rest.is_empty() {
                let length = (run - position % run).min(rest.len());
                let ((out, later), offset) =
                    (rest.split_at_mut(length), region.offset(position, self.extents()));
                if !(self.is_plain() && self.data.read_stored(offset, out)) {
                    for (offset, out) in (offset..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
                        self.read_run(offset, &mut buffer[..out.len()], out);
                    }
                }
                (rest, position) = (later, position + length);
            }
        });
    }

    /// Fills `out` with the cells from `offset` on, through a `buffer` of the same length. That is
    /// at most [`PIECE`].
    pub fn read_run<T: Real>(&self, offset: usize, buffer: &mut [f64], out: &mut [T]) {
        self.data.read(offset, buffer);
        super::vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                for step in &self.steps {
                    match step.operation {
                        Operation::Subtract => step.apply(offset, buffer, |x, value| x - value),
                        Operation::Multiply => step.apply(offset, buffer, |x, value| x * value),
                    }
                }
                let Some(heaviest) = self.data.heaviest() else {
                    return self.finish(buffer, |_| 1.0, out);
                };
                let (weights, unit) = (&mut [0.0; PIECE][..buffer.len()], heaviest.recip());
                self.data.read_weights(offset, weights);
                self.finish(buffer, |place| weights[place] * unit, out);
            },
        );
    }

    #[inline(always)]
    fn finish<T: Real>(&self, cells: &[f64], weight: impl Fn(usize) -> f64, out: &mut [T]) {
        macro_rules! each_cell {
            ($missing:expr, $observed:expr) => {
                for (place, (out, &cell)) in out.iter_mut().zip(cells).enumerate() {
                    let (w, x) = (weight(place), cell * self.multiplier);
                    *out = T::from_f64(if (w > 0.0) & !x.is_nan() {
                        $observed(w, x)
                    } else {
                        $missing
                    });
                }
            };
        }
        match self.view {
            View::Cells => each_cell!(f64::NAN, |_, x| x),
            View::Weighted => each_cell!(0.0, |w, x| w * x),
            View::Rooted => each_cell!(0.0, |w: f64, x| w.sqrt() * x),
            View::Weights => each_cell!(0.0, |w, _| w),
            View::Observed => each_cell!(0.0, |_, _| 1.0),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Operation {
    Subtract,
    Multiply,
}

/// An operation between the data and a smaller array that is broadcast over it.
struct Step {
    operation: Operation,
    values: Vec<f64>,
    shape: Vec<usize>,
    /// (extent, stride in `values`), last axis first. Neighbouring axes are merged where both
    /// are broadcast or both are not.
    groups: Vec<(usize, usize)>,
}

impl Step {
    fn new(operation: Operation, values: ArrayViewD<'_, f64>, extents: &[usize]) -> Self {
        let mut groups: Vec<(usize, usize)> = Vec::new();
        let mut count = 1;
        for (&extent, &own) in extents.iter().zip(values.shape()).rev().filter(|(x, _)| **x > 1) {
            let stride = if own == 1 { 0 } else { count };
            match groups.last_mut() {
                Some(group) if (group.1 == 0) == (stride == 0) => {
                    group.0 = extent.saturating_mul(group.0)
                }
                _ => groups.push((extent, stride)),
            }
            count *= own;
        }
        groups.push((1, 0));
        let shape = values.shape().to_vec();
        Self { operation, values: values.iter().copied().collect(), shape, groups }
    }

    /// The value that meets the cell at `index`.
    fn at(&self, index: &[u32]) -> f64 {
        let place = |offset, (&size, &index)| offset * size + (index as usize).min(size - 1);
        self.values[self.shape.iter().zip(index).fold(0usize, place)]
    }

    #[inline(always)]
    fn apply(&self, offset: usize, mut cells: &mut [f64], operation: impl Fn(f64, f64) -> f64) {
        // An odometer over the groups: no division after the first segment.
        let mut digits = [0; super::MAX_MODES + 1];
        let mut rest = offset;
        for (digit, &(extent, _)) in digits.iter_mut().zip(&self.groups) {
            (*digit, rest) = (rest % extent, rest / extent);
        }
        let (segment, varies) = (self.groups[0].0, self.groups[0].1 != 0);
        while !cells.is_empty() {
            let start: usize = digits.iter().zip(&self.groups).map(|(d, group)| d * group.1).sum();
            let (now, later) = cells.split_at_mut((segment - digits[0]).min(cells.len()));
            if varies {
                now.iter_mut().zip(&self.values[start..]).for_each(|(x, &v)| *x = operation(*x, v));
            } else {
                let value = self.values[start];
                now.iter_mut().for_each(|x| *x = operation(*x, value));
            }
            cells = later;
            digits[0] = 0;
            for (digit, &(extent, _)) in digits.iter_mut().zip(&self.groups).skip(1) {
                *digit += 1;
                if *digit < extent {
                    break;
                }
                *digit = 0;
            }
        }
    }
}
