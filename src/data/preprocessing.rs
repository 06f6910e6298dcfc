//! The cleaning, centring and scaling that a model was fitted under.

use std::collections::BTreeMap;

use ndarray::{Array1, ArrayD, ArrayViewD};

use super::Weighting;

/// What is done to the data before the model applies, in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Preprocessing {
    /// For each mode that loses any, the elements that are left out. All other sizes and numbers,
    /// here and in the model, are of the elements that remain.
    pub excluded: BTreeMap<usize, Vec<usize>>,
    /// The weighting of counts.
    pub weighting: Weighting,
    /// True in the cells that count as missing, with size 1 in the modes that it is constant along.
    pub blanked: Option<ArrayD<bool>>,
    /// For each mode centred across, the means: the data's shape with size 1 in that mode.
    /// The mean of no observed cell is NaN.
    pub offsets: BTreeMap<usize, ArrayD<f64>>,
    /// For each scaled mode, the divisor of each element.
    pub scales: BTreeMap<usize, Array1<f64>>,
}

impl Preprocessing {
    /// Whether the data is taken as it is.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns preprocessed cells to the data's own units.
    pub(crate) fn undo(&self, cells: &mut ArrayD<f64>) {
        for scales in self.broadcast_scales(cells.ndim()) {
            *cells *= &scales;
        }
        for offsets in self.offsets.values() {
            *cells += offsets;
        }
        self.weighting.undo(cells);
    }

    /// Likewise for the cell at `index`.
    pub(crate) fn undo_at(&self, index: &[u32], cell: f64) -> f64 {
        let scale: f64 = self.scales.iter().map(|(&mode, own)| own[index[mode] as usize]).product();
        let offsets = self.offsets.iter().map(|(&mode, offsets)| {
            let place =
                index.iter().enumerate().map(|(own, &i)| if own == mode { 0 } else { i as usize });
            offsets[&Vec::from_iter(place)[..]]
        });
        self.weighting.undo_at(index, cell * scale + offsets.sum::<f64>())
    }

    /// Each mode's scales, with size 1 in the other modes.
    pub(crate) fn broadcast_scales(
        &self,
        modes: usize,
    ) -> impl Iterator<Item = ArrayViewD<'_, f64>> {
        self.scales.iter().map(move |(&mode, scales)| {
            let shape = super::with_size(&vec![1; modes], mode, scales.len());
            scales.view().into_shape_with_order(shape).expect("the count is unchanged")
        })
    }
}
