//! One call of `fit`: its files, its plan for the memory, its threads and its checkpoint.

use std::path::Path;
use std::time::Duration;

use crate::commands::{on_threads, record};
use crate::data::{Source, with_axes};
use crate::io::{Checkpoint, check_output};
use crate::reduction::{self, Model, Plan, Session};
use crate::search::{Executor, Journal, Monitor, Shelf};
use crate::{Data, Error, FitOptions, Input, Result};

pub struct Fitting<'a> {
    options: &'a FitOptions,
    checkpoint: Option<Checkpoint>,
}

/// What takes part in a fit beside its data and its options.
#[derive(Clone, Copy)]
pub struct Helpers<'a> {
    pub monitor: &'a dyn Monitor,
    pub executor: Option<&'a dyn Executor>,
    /// Whether the data are in chunks that have weights beside them.
    pub weighted_chunks: bool,
    /// The fits that share this machine's memory: this one, and its errands here.
    pub sharers: usize,
}

impl<'a> Helpers<'a> {
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self { monitor, executor: None, weighted_chunks: false, sharers: 1 }
    }
}

impl<'a> Fitting<'a> {
    /// Refuses an `output` or a checkpoint that cannot be written, or would replace another file
    /// of the fit. `data` is the array's file, if it has one.
    pub fn new(options: &'a FitOptions, output: Option<&Path>, data: &[&Path]) -> Result<Self> {
        let interval = Duration::try_from_secs_f64(options.checkpoint_every.min(1e9))
            .ok()
            .filter(|_| !options.checkpoint_every.is_nan())
            .ok_or_else(|| {
                Error::Usage(format!(
                    "--checkpoint-every must be 0 or more seconds, not {}",
                    options.checkpoint_every
                ))
            })?;
        let mut taken: Vec<_> = options.files().chain(data.iter().copied()).collect();
        for path in output.into_iter().chain(options.checkpoint.as_deref()) {
            check_output(path, &taken)?;
            taken.push(path);
        }
        Ok(Self {
            options,
            checkpoint: Checkpoint::new(options.checkpoint.as_deref(), output, interval),
        })
    }

    pub fn run(&self, data: Data<'_>, helpers: Helpers<'_>) -> Result<Model> {
        let journal = Journal::new(self.checkpoint.as_ref().map(|own| own as &dyn Shelf));
        if helpers.executor.is_some() {
            journal.guard();
        }
        let outcome = fit(data, self.options, helpers, &journal);
        let Some(checkpoint) = &self.checkpoint else { return outcome };
        let path = checkpoint.path().display();
        match outcome {
            Ok(mut model) => {
                let warnings = &mut model.summary.warnings;
                warnings.extend(checkpoint.warning());
                warnings.extend(
                    journal.failure().map(|failure| format!("a checkpoint was lost: {failure}")),
                );
                if checkpoint.is_own() && model.summary.interrupted {
                    warnings.push(format!("the same command goes on from {path}"));
                }
                Ok(model)
            }
            Err(error @ (Error::Device(_) | Error::Worker(_))) => {
                journal.shelve();
                Err(match error {
                    Error::Device(failure) if checkpoint.is_own() => {
                        Error::Device(format!("{failure}; the fit will go on from {path}"))
                    }
                    other => other,
                })
            }
            error => error,
        }
    }

    /// Deletes the checkpoint, once the finished model is safe.
    pub fn finish(&self, model: &Model) {
        self.spent_checkpoint(model).into_iter().for_each(|path| _ = std::fs::remove_file(path));
    }

    pub fn spent_checkpoint(&self, model: &Model) -> Option<&Path> {
        let spent =
            self.checkpoint.as_ref().filter(|own| own.is_own() && !model.summary.interrupted);
        spent.map(Checkpoint::path)
    }
}

pub fn fit(
    data: Data<'_>,
    options: &FitOptions,
    helpers: Helpers<'_>,
    journal: &Journal<'_>,
) -> Result<Model> {
    let Helpers { monitor, executor, weighted_chunks, sharers } = helpers;
    let mut data = with_axes(options.settle(data)?, &options.axis)?;
    let listed = data.sparse().cloned();
    let (excluded, settings) = options.settings(&data)?;
    let weighted = weighted_chunks || options.weights.is_some() || data.heaviest().is_some();
    let plan = Plan::new(&data, &settings, weighted, (options.memory, sharers))?;
    if plan.streams {
        data = data.streamed();
    } else if weighted_chunks {
        let heaviest = reduction::heaviest(&Source::new(&data))?;
        data = data.with_weights_in_chunks(heaviest);
    }
    let session = Session { plan, monitor, journal, executor };
    let mut model = on_threads(options.threads, || {
        Input::weigh(options.weights.as_ref(), data, |data| {
            let (data, weighting) = options.weighting.apply(data.without(&excluded)?)?;
            let (centred, blanked) = (!settings.center.is_empty(), settings.blanked.is_some());
            let mut model =
                reduction::fit(&data.ready_for(centred, blanked)?, &settings, &session)?;
            model.preprocessing.weighting = weighting;
            Ok(model)
        })
    })?;
    listed.iter().for_each(|sparse| model.summary.note_entries(sparse));
    model.preprocessing.excluded =
        excluded.into_iter().enumerate().filter(|(_, list)| !list.is_empty()).collect();
    Ok(Model { options: record(options), ..model })
}
