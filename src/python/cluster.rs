//! Dask's workers and any executor, through the classes in `_dask.py` and `_executor.py`.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::convert::Cells;
use super::threads;
use crate::data::{Channel, Chunks, Cluster, Letter};
use crate::reduction::{Mailbox, serve};
use crate::search::Executor;
use crate::{Data, Error, Result};

/// Calls into Python from any thread. An exception reaches the user as it is.
fn in_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(call).map_err(|error| Error::Worker(Box::new(error)))
}

/// A Dask array that its workers hold.
#[derive(FromPyObject)]
pub struct Held {
    /// Returns an object with a method `ask`.
    open: Py<PyAny>,
    sizes: Vec<Vec<usize>>,
    cell_bytes: usize,
    workers: usize,
    spare_bytes: Option<usize>,
    pub weighted: bool,
}

impl Held {
    pub fn dense(&self) -> Data<'_> {
        Data::in_chunks(Chunks::new(self, &self.sizes), self.cell_bytes)
    }
}

impl Cluster for Held {
    fn workers(&self) -> usize {
        self.workers
    }

    fn spare_bytes(&self) -> Option<usize> {
        self.spare_bytes
    }

    fn open(&self, recipes: Vec<Letter>) -> Result<Box<dyn Channel + '_>> {
        Ok(Box::new(Opened(Some(in_python(|py| self.open.call1(py, (recipes,)))?))))
    }
}

struct Opened(Option<Py<PyAny>>);

impl Channel for Opened {
    fn ask(&self, requests: Vec<Letter>) -> Result<Vec<Vec<u8>>> {
        in_python(|py| {
            let opened = self.0.as_ref().expect("it is taken only when dropped");
            let answers: Vec<PyBackedBytes> =
                opened.call_method1(py, "ask", (requests,))?.extract(py)?;
            Ok(answers.iter().map(|answer| answer.to_vec()).collect())
        })
    }
}

impl Drop for Opened {
    /// At once, so that the workers free their memory before they are asked for more.
    fn drop(&mut self) {
        Python::attach(|_| drop(self.0.take()));
    }
}

#[derive(FromPyObject)]
pub struct Starts {
    workers: usize,
    pub sharers: usize,
    submit: Py<PyAny>,
    next_report: Py<PyAny>,
}

impl Executor for Starts {
    fn workers(&self) -> usize {
        self.workers
    }

    fn submit(&self, errand: Vec<u8>) -> Result<()> {
        in_python(|py| self.submit.call1(py, (errand,)).map(drop))
    }

    fn next_report(&self) -> Result<Option<Vec<u8>>> {
        in_python(|py| {
            let report: Option<PyBackedBytes> = self.next_report.call0(py)?.extract(py)?;
            Ok(report.map(|report| report.to_vec()))
        })
    }
}

struct Line<Out, In> {
    sender: Sender<Out>,
    receiver: Receiver<In>,
}

impl Mailbox for Line<PyResult<Vec<u8>>, Vec<u8>> {
    fn receive(&mut self) -> Option<Vec<u8>> {
        self.receiver.recv().ok()
    }

    fn send(&mut self, answer: Result<Vec<u8>>) {
        _ = self.sender.send(answer.map_err(PyErr::from));
    }
}

/// A chunk on its worker. A thread holds what is made of it, until this is dropped.
#[pyclass(frozen, module = "multiway._native")]
pub struct Chunk(Mutex<Line<Vec<u8>, PyResult<Vec<u8>>>>);

#[pymethods]
impl Chunk {
    /// `arrays` are the cells and any weights.
    #[new]
    fn new(
        py: Python<'_>,
        arrays: Py<PyAny>,
        recipe: Vec<u8>,
        threads: usize,
        seat: usize,
    ) -> PyResult<Self> {
        let ((requests, receiver), (sender, answers)) = (mpsc::channel(), mpsc::channel());
        let (pool, mut line) = (threads::pool(py, threads)?, Line { sender, receiver });
        let work = move |py: Python<'_>| {
            let outcome = (|| {
                let (cells, weights): (Cells<'_>, Option<Cells<'_>>) = arrays.extract(py)?;
                let dense = (cells.dense()?, weights.as_ref().map(Cells::dense).transpose()?);
                let line = &mut line;
                Ok(py.detach(move || serve(dense, &recipe, (pool, seat), line))?)
            })();
            outcome.err().into_iter().for_each(|error| _ = line.sender.send(Err(error)));
        };
        std::thread::Builder::new().spawn(|| Python::attach(work))?;
        Ok(Self(Mutex::new(Line { sender: requests, receiver: answers })))
    }

    fn ask(&self, py: Python<'_>, request: &[u8]) -> PyResult<Vec<u8>> {
        py.detach(|| {
            let line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            // If the thread has ended, its last answer says why.
            _ = line.sender.send(request.into());
            line.receiver
                .recv()
                .unwrap_or_else(|_| Err(PyRuntimeError::new_err("this chunk has failed before")))
        })
    }
}
