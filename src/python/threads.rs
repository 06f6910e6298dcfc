//! Runs work without the GIL, on threads that belong to this process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Monitor, Progress, Result};

/// How often the calling thread looks for signals and shows the progress.
const POLL: Duration = Duration::from_millis(100);

/// This process's pool of so many `threads`. With 0, it is the one that fits run on.
///
/// A forked child has none of its parent's threads, and so starts pools of its own. The lock is
/// taken only under the GIL, which a fork holds too.
pub fn pool(_: Python<'_>, threads: usize) -> PyResult<&'static ThreadPool> {
    static POOLS: Mutex<BTreeMap<(u32, usize), &ThreadPool>> = Mutex::new(BTreeMap::new());
    let (mut known, key) =
        (POOLS.lock().unwrap_or_else(PoisonError::into_inner), (std::process::id(), threads));
    if let Some(pool) = known.get(&key) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
    Ok(known.entry(key).or_insert(Box::leak(Box::new(pool))))
}

pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let pool = pool(py, 0)?;
    Ok(py.detach(|| pool.install(work))?)
}

#[derive(Default)]
struct Watch {
    latest: Mutex<Option<Progress>>,
    cancelled: AtomicBool,
}

impl Monitor for Watch {
    fn progress(&self, progress: Progress) {
        if let Ok(mut latest) = self.latest.try_lock() {
            *latest = Some(progress);
        }
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// Runs a search while this thread calls `show(done, planned, text)` and handles signals. An
/// exception from either cancels the search, and is returned beside its best result so far.
pub fn watch<T: Send>(
    show: &Bound<'_, PyAny>,
    search: impl FnOnce(&dyn Monitor) -> Result<T> + Send,
) -> PyResult<(T, Option<PyErr>)> {
    let (py, show, watch) = (show.py(), show.as_unbound(), &Watch::default());
    let poll = |py: Python<'_>| {
        py.check_signals()?;
        let latest = *watch.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.map_or(Ok(()), |progress| {
            show.call1(py, (progress.done, progress.planned, progress.to_string())).map(drop)
        })
    };
    let (pool, mut interruption) = (pool(py, 0)?, None);
    let outcome = py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| _ = sender.send(search(watch)));
            loop {
                match receiver.recv_timeout(POLL) {
                    Err(RecvTimeoutError::Timeout) if interruption.is_none() => {
                        interruption = Python::attach(poll).err();
                        watch.cancelled.store(interruption.is_some(), Ordering::Relaxed);
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    received => break received,
                }
            }
        })
    });
    match outcome.expect("the scope passes on a panic") {
        Ok(result) => Ok((result, interruption)),
        Err(error) => Err(interruption.unwrap_or_else(|| error.into())),
    }
}
