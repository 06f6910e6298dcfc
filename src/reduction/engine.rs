//! A fit from end to end: check, preprocess, search, and measure the winner in f64.

use std::time::Instant;

use super::canonical::{Canonical, remainder};
use super::job::Job;
use super::preprocess::{self, Request};
use super::{Core, Model, Settings, Spec, Summary, diagnosis};
use crate::Result;
use crate::backend::{self, Device, Kind, Storage};
use crate::data::{Dense, Source, Survey};
use crate::search::{Monitor, Outcome};

/// Fits one model.
pub fn fit(data: &Dense<'_>, settings: &Settings, monitor: &dyn Monitor) -> Result<Model> {
    let (clock, shape) = (Instant::now(), data.shape());
    settings.check(&shape)?;
    let mut survey = Survey::of(&Source::new(data, &Default::default()))?;

    let host = backend::open(
        if settings.device == Device::Reference { Device::Reference } else { Device::Cpu },
        Kind::F64,
    )?;
    let mut warnings = Vec::new();
    let request = Request { center: &settings.center, scale: &settings.scale, known: None };
    let preprocessing = preprocess::estimate(&*host, data, &request, &mut warnings)?;
    let source = Source::new(data, &preprocessing);
    if !preprocessing.is_empty() {
        survey = Survey::of(&source)?;
    }
    let job = Job::new(settings, &source, survey, monitor)?;
    let exact = job.load(&*host, &source, Storage::Lean)?;
    let spread = job.spread(&exact)?;

    let (outcome, mut summary) = job.search_where_best(&*host, &exact, &spread)?;
    let Outcome { winner, mut start_losses, resolution, interrupted, .. } = outcome;
    let (modes, core) = (data.by_axis(settings.spec.modes.clone()), settings.spec.core);
    summary.repairs = winner.state.repairs;
    let known =
        winner.state.loss.and_then(|loss| remainder(survey.squares(), survey.squares() - loss));
    let canonical = Canonical::new(&exact, &modes, core, &job.order, winner.state)?;
    let loss = known.map_or_else(|| canonical.loss(&exact, &modes, core, survey.squares()), Ok)?;

    let best = start_losses.iter().copied().fold(f64::INFINITY, f64::min);
    let at_best = best * (1.0 + 1e-6) + resolution;
    summary.starts_at_best = start_losses.iter().filter(|&&loss| loss <= at_best).count();
    // The winner's entry is the loss of the model that is returned.
    if let Some(entry) = start_losses.iter_mut().find(|loss| **loss == best) {
        *entry = loss;
    }
    let summary = Summary {
        iterations: winner.iterations,
        converged: winner.stop.converged(),
        interrupted,
        start_losses,
        ..summary.measured(loss, survey.squares(), spread.squares)
    };
    let mut model = Model::from_axes(data, settings.spec.clone(), canonical, summary);
    model.preprocessing = preprocessing;
    warnings.extend(diagnosis::warnings(&model));
    model.summary.warnings.extend(warnings);
    model.summary.seconds = clock.elapsed().as_secs_f64();
    Ok(model)
}

impl Summary {
    pub(super) fn measured(self, loss: f64, squares: f64, centered_squares: f64) -> Self {
        // Data with nothing to explain is explained in full.
        let explained = |total: f64| {
            if total > (1e3 * f64::EPSILON).powi(2) * squares { 1.0 - loss / total } else { 1.0 }
        };
        Self {
            loss,
            objective: loss,
            explained: explained(squares),
            explained_centered: explained(centered_squares),
            ..self
        }
    }
}

impl Model {
    pub(super) fn from_axes(
        data: &Dense<'_>,
        spec: Spec,
        canonical: Canonical,
        summary: Summary,
    ) -> Self {
        let core = if spec.core == Core::Free {
            data.array_by_mode(canonical.core)
        } else {
            canonical.core
        };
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
