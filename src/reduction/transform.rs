//! Places new elements of one mode in a fitted model.

use ndarray::Axis;

use super::blockwise::{self, Blockwise, Weights};
use super::canonical::Canonical;
use super::one_mode::OneMode;
use super::preprocess::{self, Request};
use super::site::{self, Site};
use super::state::{Part, Task, factors};
use super::{Constraints, Known, Mode, Model, Reduced, Spec, Start, distances, unobserved};
use crate::backend::{Cpu, Kind, Storage, expand_block};
use crate::data::{Data, ModeNames, Source, Survey, View, describe_shape};
use crate::search::Silent;
use crate::{Error, Input, PredictOptions, Result, linalg};

impl Model {
    /// The scores or clusters of new elements of mode 0, with everything else held fixed.
    ///
    /// See [`transform_mode`](Self::transform_mode).
    pub fn transform<'a>(&self, new: impl Into<Data<'a>>) -> Result<Reduced> {
        self.transform_mode(new, 0)
    }

    /// The scores or clusters of new elements of `mode`, with everything else held fixed.
    ///
    /// `new` has the data's shape but for that mode, with or without the excluded elements, and the
    /// data's own units: the model's preprocessing is applied to it. An element's result does not
    /// depend on the others, so constraints on whole columns do not bind it; only the fitted
    /// data themselves get their fitted scores. One with no observed
    /// cell gets NaN, or [`UNASSIGNED`](super::UNASSIGNED). For a `full` mode, the scores are each
    /// element's slice of the core, unfolded into a row.
    pub fn transform_mode<'a>(&self, new: impl Into<Data<'a>>, mode: usize) -> Result<Reduced> {
        let (new, _) = self.by_name(new.into(), mode)?;
        let mut placed = self.of_new(new.without(&self.exclusions(&new.shape(), mode)?)?, mode)?;
        Ok(match placed.reduced.swap_remove(mode) {
            Reduced::Full => Reduced::Components(linalg::unfolded(&placed.core, mode)),
            reduced => reduced,
        })
    }

    /// As [`transform_mode`](Self::transform_mode), with the options of `multiway predict`.
    pub fn predict<'a>(
        &self,
        new: impl Into<Data<'a>>,
        options: &PredictOptions,
    ) -> Result<Reduced> {
        let mode = options.mode(self)?;
        Input::weigh(options.weights.as_ref(), new.into(), |new| self.transform_mode(new, mode))
    }

    /// Sparse data with the fitted elements in every mode but `mode`, and with a warning for each
    /// mode that had others. Their unlisted cells mean what the fitted ones did, unless they are
    /// said to be missing.
    pub(crate) fn by_name<'a>(
        &self,
        new: Data<'a>,
        mode: usize,
    ) -> Result<(Data<'a>, Vec<String>)> {
        if new.sparse().is_none() || new.shape().len() != self.shape.len() {
            return Ok((new, Vec::new()));
        }
        let sparse = new.named_sparse()?;
        let mut sparse =
            sparse.settled(self.summary.unlisted.filter(|_| !sparse.is_declared_missing()))?;
        let Some((theirs, ours)) = new.names().zip(self.names()) else {
            return Ok((sparse.into(), Vec::new()));
        };
        let is_element = |(their, own): (&ModeNames, &ModeNames)| {
            let heading = their.name.as_ref().filter(|_| ours.iter().all(|n| n.name != their.name));
            heading.is_some_and(|heading| own.lookup().contains_key(heading))
        };
        if theirs.iter().zip(ours).any(is_element) {
            let problem = "the table's first row was taken for a header, but it names elements";
            return Err(Error::Input(format!("{problem} of the model; use --header no")));
        }
        let place = |own: &ModeNames| theirs.iter().position(|their| their.name == own.name);
        let order = ours.iter().map(place).collect::<Option<Vec<_>>>();
        if let Some(order) = order.filter(|order| (0..order.len()).all(|n| order.contains(&n))) {
            sparse = sparse.permuted(&order)?;
        }
        let wanted = ours.iter().enumerate().map(|(other, own)| (other != mode).then_some(own));
        let (sparse, strangers) = sparse.aligned(&Vec::from_iter(wanted))?;
        let warning = |(other, names): (usize, &Vec<String>)| {
            let (first, count) = (names.first()?, names.len());
            Some(format!(
                "mode {other} has names that the model lacks ({count}, the first is {first:?}); \
                 their cells are left out"
            ))
        };
        Ok((sparse.into(), strangers.iter().enumerate().filter_map(warning).collect()))
    }

    /// The elements to leave out of new data of `shape`, whose elements of `mode` are new.
    pub(super) fn exclusions(&self, shape: &[usize], mode: usize) -> Result<Vec<Vec<usize>>> {
        if mode >= self.shape.len() {
            return Err(Error::Usage(format!(
                "there is no mode {mode}; the model's are 0 to {}",
                self.shape.len() - 1
            )));
        }
        if shape.get(mode) == Some(&0) {
            return Err(Error::Input(format!(
                "the new data have no elements in mode {mode}; give at least one"
            )));
        }
        // The scatter bands belong to the fitted wavelengths.
        let open =
            self.preprocessing.blanked.as_ref().is_none_or(|blanked| blanked.shape()[mode] == 1);
        let of_mode = |(other, (&size, &fitted)): (usize, (&usize, &usize))| match (other == mode
            && open)
            || size == fitted
        {
            true => Some(Vec::new()),
            false => self
                .preprocessing
                .excluded
                .get(&other)
                .filter(|list| fitted + list.len() == size)
                .cloned(),
        };
        let dropped: Option<Vec<_>> =
            shape.iter().zip(&self.shape).enumerate().map(of_mode).collect();
        dropped.filter(|_| shape.len() == self.shape.len()).ok_or_else(|| {
            Error::Input(format!(
                "new elements of mode {mode} must match the fitted {} in every {}mode, but they are {}",
                describe_shape(&self.shape),
                if open { "other " } else { "" },
                describe_shape(shape)
            ))
        })
    }

    /// The model of `new` that differs from this one only in the elements of `mode`.
    pub(super) fn of_new(&self, mut new: Data<'_>, mode: usize) -> Result<Self> {
        let (site, unknown, fitted) =
            (Site::unlimited(Cpu::<f64>::new()), self.unknown_cells(mode), &self.preprocessing);
        let mut weighting = fitted.weighting.clone();
        if !weighting.is_empty() {
            let sparse;
            (sparse, weighting) = weighting.apply(&new.named_sparse()?, |own| own == mode)?;
            new = sparse.into();
        }
        let blanks = fitted.blanked.is_some() || !unknown.is_empty();
        let new = &new.ready_for(!fitted.offsets.is_empty(), blanks)?;
        let raw = fitted.blanked.iter().chain(&unknown).fold(Source::new(new), Source::blanking);
        let survey = site::survey(&raw)?;
        if self.was_fitted_to(&site, &raw, survey, mode)? {
            return Ok(self.clone());
        }
        let center: Vec<usize> = fitted.offsets.keys().copied().collect();
        let scale: Vec<usize> = fitted.scales.keys().copied().collect();
        let request =
            Request { center: &center, scale: &scale, known: Some((fitted, mode)), survey };
        let mut preprocessing = preprocess::estimate(&site, &raw, &request, &mut Vec::new())?;
        preprocessing.weighting = weighting;

        let (source, axis) = (raw.after(&preprocessing), new.axes()[mode]);
        let mut model = Self { shape: new.shape(), preprocessing, ..self.clone() };
        self.place(&site, &source, survey, mode, &mut model)?;
        let mut empty = Vec::new();
        if survey.missing > 0 {
            let counts = preprocess::element_sums(&blockwise::load_mask(&site, &source)?, axis)?;
            empty.extend((0..counts.len()).filter(|&element| counts[element] == 0.0));
        }
        if model.reduced[mode] == Reduced::Full {
            empty.iter().for_each(|&i| model.core.index_axis_mut(Axis(mode), i).fill(f64::NAN));
        }
        model.reduced[mode].forget(&empty);
        model.summary.unobserved.insert(mode, empty);
        Ok(model)
    }

    /// Whether these are the fitted data, as their loss tells, and single rows of `mode` could not
    /// find their fitted scores again.
    fn was_fitted_to(
        &self,
        site: &Site,
        raw: &Source<'_>,
        survey: Survey,
        mode: usize,
    ) -> Result<bool> {
        let (new, Constraints { orthogonal, unimodal, span, fixed, smooth, .. }) =
            (raw.data(), self.spec.constraints[mode]);
        let bound = orthogonal
            || unimodal
            || span
            || fixed
            || smooth > 0.0
            || self.spec.sharing(mode).len() > 1;
        if !bound || new.shape() != self.shape {
            return Ok(false);
        }
        let (spec, source) = (self.spec.by_axis(new), raw.after(&self.preprocessing));
        let (reduced, core) = self.known_by_axis(new, &spec);
        let array = site.load(&source, Storage::Lean)?;
        let loss = Canonical::as_it_is(reduced, core).loss(&array, &source, survey, &spec)?;
        let blur = if new.sparse().is_some() { 1e-14 } else { 1e-24 };
        let fitted = self.summary.loss / new.heaviest().unwrap_or(1.0);
        Ok((loss - fitted).abs() <= 1e-10 * fitted + blur * survey.squares())
    }

    /// Fits the rows of `mode` to `source`, and puts them in `model`.
    fn place(
        &self,
        site: &Site,
        source: &Source<'_>,
        survey: Survey,
        mode: usize,
        model: &mut Self,
    ) -> Result<()> {
        let (cpu, new, uneven) = (site.backend(), source.data(), survey.uneven);
        let view = if uneven { View::Weighted } else { View::Cells };
        let (axis, order) = (new.axes()[mode], new.axes());
        let relative =
            new.heaviest().map_or(1.0, |own| self.summary.mean_weight.unwrap_or(1.0) / own);
        let spec =
            &Spec { patterned: false, ..self.spec.by_axis(new).with_penalties_times(relative) };
        let ((reduced, mut core), mut source) = (self.known_by_axis(new, spec), source.clone());
        let dense = new.sparse().is_none();
        if dense && spec.has_only_clusters() && spec.modes[axis].is_partition() {
            // As in the fit, data around 10⁶ should cluster like data around 0.
            let partitions = (0..order.len()).filter(|&axis| spec.modes[axis].is_partition());
            let origin = partitions.fold(core.clone(), |core, axis| {
                core.slice_axis(Axis(axis), (..1).into()).to_owned()
            });
            (core, source) = (core - &origin, source.minus(origin.view()));
        }
        let source = &source;
        let data = &site.load(&source.view(view), Storage::Lean)?;
        if let Mode::Partition(clusters) = spec.modes[axis]
            && dense
            && !(uneven || spec.is_diagonal() || spec.constraints[axis].partial)
        {
            // Distances keep their digits far from the origin, which the equations would not.
            let mut parts = Part::upload_all(cpu, &spec.modes, &reduced)?;
            parts[axis] = Part::Full;
            let points = OneMode::of_data(data, axis);
            let centres =
                points.read_rows(&expand_block(cpu, cpu.write(core.view())?, &factors(&parts))?)?;
            let current = cpu.zeros(Kind::Index { bound: clusters }, &[points.size()])?;
            let nearest = distances::nearest(&points, &centres, &current, false)?;
            model.reduced[mode] = Reduced::Partition(cpu.read_labels(&nearest.labels)?);
            return Ok(());
        }
        if uneven {
            blockwise::check(&self.spec, &new.shape(), true)?;
        }
        let weights = uneven.then(|| Weights::load(site, source, spec)).transpose()?;
        let (budget, tree_budget, squares, discarded) = (usize::MAX, 0, 0.0, 0.0);
        let (modes, start) = (&spec.modes, Start::Auto);
        let regressions = Blockwise {
            task: Task {
                data,
                modes,
                order: &order,
                squares,
                budget,
                tree_budget,
                start_budget: budget,
                discarded,
                start,
                given: &[],
            },
            spec,
            known: &Known::nothing(order.len()),
            weighted: weights.as_ref().map(|weights| (source, weights)),
            root_mean_square: self.summary.root_mean_square,
            monitor: &Silent,
        };
        if spec.modes[axis] == Mode::Full && !spec.is_diagonal() {
            let mut core = regressions.place_in_core(&reduced, &core, axis)?;
            if survey.missing > 0 {
                unobserved::settle_core(site, source, spec, &reduced, &mut core)?;
            }
            model.core = new.array_by_mode(core);
        } else {
            model.reduced[mode] = regressions.place(&reduced, &core, axis)?;
        }
        Ok(())
    }
}
