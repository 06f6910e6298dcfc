//! A fit from end to end: check, preprocess, search, and measure the winner in f64.

use std::time::Instant;

use super::canonical::{Canonical, remainder};
use super::factorial::Factorial;
use super::job::{Exact, Job};
use super::preprocess::{self, Request, Spread};
use super::site::{self, Placement, Plan, Site};
use super::state::Part;
use super::{Model, Settings, Spec, Summary, blockwise, diagnosis, unobserved};
use crate::backend::{Array, Storage};
use crate::data::{Data, Source, Sparse, Survey};
use crate::search::{Executor, Journal, Monitor, Outcome};
use crate::{Error, Result};

/// The circumstances of a fit, none of which changes its result beyond rounding.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub plan: Plan,
    pub monitor: &'a dyn Monitor,
    pub journal: &'a Journal<'a>,
    pub executor: Option<&'a dyn Executor>,
}

/// Fits one model.
pub fn fit(data: &Data<'_>, settings: &Settings, session: &Session<'_>) -> Result<Model> {
    let clock = Instant::now();
    settings.check(&data.shape())?;
    let (source, mut warnings) = (blanked(data, settings), Vec::new());
    let survey = site::survey_with_checksum(&source, session.journal.has_shelf())?;
    let plan = if survey.uneven { session.plan.uneven()? } else { session.plan };
    let (session, in_chunks) = (&Session { plan, ..*session }, data.chunks().is_some());
    let host = &Placement::exact(settings.device, plan, data.bulk(), in_chunks).open()?.0;
    let resumed =
        session.journal.has_shelf() && session.journal.open(settings.fingerprint(data, survey)?)?;
    let dropped = unobserved::elements(host, &source, survey, &settings.spec, &mut warnings)?;
    let mut model = if dropped.iter().all(Vec::is_empty) {
        fit_observed(host, &source, survey, settings, session)?
    } else {
        let (data, settings) = (data.without(&dropped)?, settings.without(&dropped));
        let too_few = |error| {
            Error::Input(format!("without the elements that have no observed cell, {error}"))
        };
        settings.spec.check(&data.shape()).map_err(too_few)?;
        let source = blanked(&data, &settings);
        fit_observed(host, &source, site::survey(&source)?, &settings, session)?.with_gaps(&dropped)
    };
    (model.names, model.preprocessing.blanked) =
        (data.names().map(Vec::from), settings.blanked.clone());
    model.summary.resumed = resumed;
    model.summary.warnings.splice(..0, warnings);
    (model.summary.missing_cells, model.summary.seconds) =
        (survey.missing, clock.elapsed().as_secs_f64());
    Ok(model)
}

fn blanked<'a>(data: &'a Data<'a>, settings: &Settings) -> Source<'a> {
    settings.blanked.iter().fold(Source::new(data), Source::blanking)
}

/// Fits data in which every element has an observed cell.
fn fit_observed(
    host: &Site,
    raw: &Source<'_>,
    mut survey: Survey,
    settings: &Settings,
    session: &Session<'_>,
) -> Result<Model> {
    let mut warnings = Vec::new();
    let request = Request { center: &settings.center, scale: &settings.scale, known: None, survey };
    let preprocessing = preprocess::estimate(host, raw, &request, &mut warnings)?;
    let (data, source) = (raw.data(), raw.after(&preprocessing));
    if !preprocessing.is_empty() {
        survey = site::survey(&source)?;
    }
    let job = Job::new(settings, &source, survey, session)?;
    let (exact, spec) = (job.load(host, &source, Storage::Lean)?, &job.spec);
    let spread = Spread::of(host, &exact, &source, survey, spec)?;

    let (outcome, summary) =
        job.search_where_best(Exact { site: host, array: &exact, spread: &spread })?;
    let Outcome { winner, mut start_losses, resolution, interrupted, .. } = outcome;
    let (best, repairs, squares) = (winner.loss, winner.state.repairs, survey.squares());
    let known = winner.state.loss.and_then(|loss| remainder(squares, squares - loss));
    let mut canonical = Canonical::new(&exact, spec, &job.order, winner.state)?;
    let loss = known.map_or_else(|| canonical.loss(&exact, &source, survey, spec), Ok)?;
    let objective = objective(&exact, spec, &canonical, loss, survey)?;

    let at_best = |loss: &&f64| (**loss - best).abs() <= 1e-6 * best + resolution;
    let starts_at_best = start_losses.iter().filter(at_best).count();
    // The winner's entry is that of the model that is returned.
    if let Some(entry) = start_losses.iter_mut().find(|loss| **loss == best) {
        *entry = objective;
    }
    let mut summary = Summary {
        iterations: winner.iterations,
        converged: winner.stop.converged(),
        mean_weight: data.heaviest().map(|heaviest| heaviest * survey.mean_weight(data)),
        interrupted,
        objective,
        repairs,
        start_losses,
        starts_at_best,
        ..summary.measured(loss, survey, spread.squares)
    };
    // Inside, the heaviest cell has weight 1.
    let losses = summary.start_losses.iter_mut().chain([&mut summary.loss, &mut summary.objective]);
    losses.for_each(|loss| *loss *= data.heaviest().unwrap_or(1.0));
    if !summary.objective.is_finite() {
        return Err(Error::Input(
            "the loss overflows; express the data or the weights in another unit".into(),
        ));
    }
    if survey.missing > 0 {
        unobserved::settle_core(host, &source, spec, &canonical.reduced, &mut canonical.core)?;
    }
    let mut model = Model::from_axes(data, settings.spec.clone(), canonical, summary);
    (model.preprocessing, model.summary.entries) =
        (preprocessing, data.sparse().map(Sparse::entries));
    warnings.extend(diagnosis::warnings(&model));
    model.summary.warnings.extend(warnings);
    Ok(model)
}

fn objective(
    exact: &Array<'_>,
    spec: &Spec,
    model: &Canonical,
    loss: f64,
    survey: Survey,
) -> Result<f64> {
    if spec.factorial {
        let parts = Part::upload_all(exact.backend(), &spec.modes, &model.reduced)?;
        return Factorial::new(exact, &spec.modes)?.criterion(exact, &parts);
    }
    Ok(loss + blockwise::penalties(spec, &model.reduced, &model.core, survey.root_mean_square()))
}

impl Summary {
    /// Records what the data listed.
    pub(crate) fn note_entries(&mut self, sparse: &Sparse) {
        (self.entries, self.repeated_entries) = (Some(sparse.entries()), sparse.repeats());
        (self.unlisted, self.unlisted_cells) = (sparse.unlisted(), sparse.unlisted_cells());
        if sparse.repeats() > 0 && !sparse.is_complete() {
            self.warnings.push(format!(
                "rows that repeat a cell ({}) were added to it; average them first if they measure the same thing",
                sparse.repeats()
            ));
        }
    }

    pub(super) fn measured(self, loss: f64, survey: Survey, centered_squares: f64) -> Self {
        let squares = survey.squares();
        // Data with nothing to explain is explained in full.
        let explained = |total: f64| {
            if total > (1e3 * f64::EPSILON).powi(2) * squares { 1.0 - loss / total } else { 1.0 }
        };
        Self {
            loss,
            objective: loss,
            root_mean_square: survey.root_mean_square(),
            missing_cells: survey.missing,
            explained: explained(squares),
            explained_centered: explained(centered_squares),
            ..self
        }
    }
}

impl Model {
    pub(super) fn from_axes(
        data: &Data<'_>,
        spec: Spec,
        canonical: Canonical,
        summary: Summary,
    ) -> Self {
        let core =
            if !spec.is_diagonal() { data.array_by_mode(canonical.core) } else { canonical.core };
        Self {
            spec,
            shape: data.shape(),
            reduced: data.by_mode(canonical.reduced),
            core: core.as_standard_layout().into_owned(),
            names: None,
            preprocessing: Default::default(),
            options: serde_json::Value::Null,
            summary,
        }
    }
}
