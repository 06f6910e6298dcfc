//! What no observed cell bears on. It is left out of the fit, and NaN in the model.

use ndarray::{Array1, ArrayD, Axis, Zip};

use super::preprocess::{element_sums, weights};
use super::site::Site;
use super::state::{Part, factors};
use super::{Core, Mode, Model, Reduced, Spec, UNASSIGNED};
use crate::data::{Data, Dropped, ModeNames, Source, Survey, with_gaps, with_size, without};
use crate::{Error, Result};

/// So many elements are named in a warning.
const NAMED: usize = 8;

/// For each mode, the elements to leave out of the fit.
pub fn elements(
    site: &Site,
    source: &Source<'_>,
    survey: Survey,
    spec: &Spec,
    warnings: &mut Vec<String>,
) -> Result<Vec<Vec<usize>>> {
    let (data, modes) = (source.data(), 0..spec.modes.len());
    if survey.missing == 0 {
        return Ok(vec![Vec::new(); modes.len()]);
    } else if survey.missing == data.cell_count() {
        return Err(Error::Input("every cell is missing or has weight 0; give some to fit".into()));
    }
    let observed = super::blockwise::load_mask(site, source)?;
    let counts = data.axes().into_iter().map(|axis| element_sums(&observed, axis));
    let (counts, names) =
        (counts.collect::<Result<Vec<_>>>()?, ModeNames::or_none(data.names(), modes.len()));
    let of_mode = |mode: usize| {
        let (entry, sharing) = (spec.entry(mode), spec.sharing(mode));
        let counts = sharing
            .iter()
            .fold(Array1::<f64>::zeros(counts[mode].len()), |sum, &other| sum + &counts[other]);
        let with = |test: &dyn Fn(f64) -> bool| -> Vec<usize> {
            let told = entry.constraints.fixed || entry.constraints.span;
            let in_diagonal = entry.mode == Mode::Full && spec.is_diagonal();
            (0..counts.len()).filter(|&i| !told && !in_diagonal && test(counts[i])).collect()
        };
        let mut warn = |elements: &[usize], problem: &str| {
            let named: Vec<_> =
                elements.iter().take(NAMED).map(|&i| names[mode].element(i)).collect();
            let more = if elements.len() > NAMED {
                format!(" and {} more", elements.len() - NAMED)
            } else {
                String::new()
            };
            if !elements.is_empty() && sharing[0] == mode {
                warnings.push(format!(
                    "mode {mode} has elements with {problem}: {}{more}",
                    named.join(", ")
                ));
            }
        };
        let empty = with(&|count| count == 0.0);
        warn(&empty, "no observed cell, which get no scores");
        if let Mode::Components(rank) = entry.mode
            && !entry.constraints.is_penalised()
            && !entry.is_discrete()
        {
            let few = with(&|count| 0.0 < count && count < rank as f64);
            warn(
                &few,
                "fewer observed cells than components, whose scores are not unique without +ridge",
            );
        }
        empty
    };
    Ok(modes.map(of_mode).collect())
}

/// A cluster with no observed cell at some place takes the mean of the other clusters there. Where
/// none has one, the core is NaN. `spec` is by axis.
pub fn settle_core(
    site: &Site,
    source: &Source<'_>,
    spec: &Spec,
    reduced: &[Reduced],
    core: &mut ArrayD<f64>,
) -> Result<()> {
    let whole = |axis: usize| spec.modes[axis].is_partition() && !spec.constraints[axis].partial;
    let axes = 0..spec.modes.len();
    if spec.is_diagonal() || !axes.clone().any(|axis| whole(axis) || spec.modes[axis] == Mode::Full)
    {
        return Ok(());
    }
    let backend = site.backend();
    let mut parts = Part::upload_all(backend, &spec.modes, reduced)?;
    for axis in axes.clone().filter(|&axis| spec.modes[axis] != Mode::Full && !whole(axis)) {
        parts[axis] = Part::single_cluster(backend, source.extents()[axis])?;
    }
    let seen = backend.read(&weights(site, source)?.compress(&factors(&parts))?)?;
    let across = |array: ArrayD<f64>| {
        axes.clone()
            .filter(|&axis| whole(axis))
            .fold(array, |array, axis| array.sum_axis(Axis(axis)).insert_axis(Axis(axis)))
    };
    let means = across(&*core * &seen) / across(seen.clone());
    let free = spec.core == Core::Free && !spec.patterned;
    Zip::from(core).and_broadcast(&seen).and_broadcast(&means).for_each(|cell, &seen, &mean| {
        if seen == 0.0 && (free || mean.is_nan()) {
            *cell = mean;
        }
    });
    Ok(())
}

impl Reduced {
    fn without(&self, dropped: &Dropped) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::Components(factor) => Self::Components(without(factor.clone(), dropped)),
            Self::Partition(labels) => {
                Self::Partition(without(Array1::from(labels.clone()), dropped).to_vec())
            }
        }
    }

    fn with_gaps(self, dropped: &Dropped) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::Components(factor) => Self::Components(with_gaps(factor, dropped, f64::NAN)),
            Self::Partition(labels) => {
                Self::Partition(with_gaps(Array1::from(labels), dropped, UNASSIGNED).to_vec())
            }
        }
    }

    /// Takes away the scores of these elements.
    pub(super) fn forget(&mut self, elements: &[usize]) {
        match self {
            Self::Full => {}
            Self::Components(factor) => {
                elements.iter().for_each(|&i| factor.row_mut(i).fill(f64::NAN))
            }
            Self::Partition(labels) => elements.iter().for_each(|&i| labels[i] = UNASSIGNED),
        }
    }
}

impl Model {
    /// The factors and the core without these elements, to start a fit from.
    pub(crate) fn without(&self, dropped: &Dropped) -> Self {
        Self {
            shape: self.shape.iter().zip(dropped).map(|(size, list)| size - list.len()).collect(),
            reduced: self
                .reduced
                .iter()
                .zip(dropped.chunks(1))
                .map(|(own, list)| own.without(list))
                .collect(),
            core: without(self.core.clone(), &self.spec.in_core(dropped)),
            ..self.clone()
        }
    }

    /// The model of the data that these elements were dropped from.
    pub(super) fn with_gaps(mut self, dropped: &Dropped) -> Self {
        self.reduced = self
            .reduced
            .into_iter()
            .zip(dropped.chunks(1))
            .map(|(own, list)| own.with_gaps(list))
            .collect();
        self.core = with_gaps(self.core, &self.spec.in_core(dropped), f64::NAN);
        for (&mode, offsets) in &mut self.preprocessing.offsets {
            let mut others = dropped.to_vec();
            others[mode].clear();
            *offsets = with_gaps(offsets.clone(), &others, f64::NAN);
        }
        for (&mode, scales) in &mut self.preprocessing.scales {
            *scales = with_gaps(scales.clone(), &dropped[mode..=mode], 1.0);
        }
        for (mode, list) in dropped.iter().enumerate().filter(|(_, list)| !list.is_empty()) {
            self.shape[mode] += list.len();
            self.summary.unobserved.insert(mode, list.clone());
        }
        self
    }

    /// The factors and the core in the memory order of `data`, with 0 for what is unknown. Only
    /// a partition that is partial in `spec`, which is by axis, keeps elements in no cluster.
    pub(super) fn known_by_axis(
        &self,
        data: &Data<'_>,
        spec: &Spec,
    ) -> (Vec<Reduced>, ArrayD<f64>) {
        let known = |cell: f64| if cell.is_nan() { 0.0 } else { cell };
        let mut reduced = data.by_axis(self.reduced.clone());
        for (reduced, own) in reduced.iter_mut().zip(&spec.constraints) {
            match reduced {
                Reduced::Components(factor) => factor.mapv_inplace(known),
                Reduced::Partition(labels) if !own.partial => labels
                    .iter_mut()
                    .filter(|label| **label == UNASSIGNED)
                    .for_each(|label| *label = 0),
                _ => {}
            }
        }
        let core = if self.spec.is_diagonal() {
            self.core.view()
        } else {
            data.array_by_axis(self.core.view())
        };
        (reduced, core.mapv(known))
    }

    /// The cells of a new element of `mode` that the model can say nothing about, as arrays with
    /// size 1 in the modes that they are constant along.
    pub(super) fn unknown_cells(&self, mode: usize) -> Vec<ArrayD<bool>> {
        let mut unknown = Vec::new();
        for (&other, elements) in
            self.summary.unobserved.iter().filter(|(other, _)| **other != mode)
        {
            let shape = with_size(&vec![1; self.shape.len()], other, self.shape[other]);
            unknown.push(ArrayD::from_shape_fn(shape, |index| {
                elements.binary_search(&index[other]).is_ok()
            }));
        }
        unknown.extend(self.preprocessing.offsets.get(&mode).map(|offsets| offsets.is_nan()));
        if !self.spec.is_diagonal() && self.spec.modes[mode] != Mode::Full {
            let in_data = |axis: ndarray::AxisDescription| match self.spec.modes[axis.axis.0] {
                Mode::Full => (..).into(),
                _ => (..1).into(),
            };
            unknown.push(self.core.slice_each_axis(in_data).is_nan());
        }
        unknown.retain(|cells| cells.iter().any(|&cell| cell));
        unknown
    }
}
