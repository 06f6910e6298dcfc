//! What can go wrong. Every message names the cause, the place and the fix.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message written for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options are malformed or contradict each other, whatever the data.
    #[error("{0}")]
    Usage(String),

    /// The data cannot be fitted, or does not suit the model or the kernel.
    #[error("{0}")]
    Input(String),

    /// A mode has fewer elements than the components or clusters asked of it.
    #[error(
        "mode {mode} has size {size}, too small for {requested} {noun}; ask for at most {size}"
    )]
    ModeTooSmall {
        /// The mode, counted from 0.
        mode: usize,
        /// Its number of elements.
        size: usize,
        /// The number of components or clusters asked for.
        requested: usize,
        /// `components` or `clusters`.
        noun: &'static str,
    },

    /// A mode has so many identical elements that some cluster would stay empty.
    #[error(
        "{distinct} distinct {noun} cannot fill {clusters} clusters in mode {mode}; \
         ask for at most {distinct}",
        noun = if *.distinct == 1 { "row" } else { "rows" }
    )]
    TooFewDistinct {
        /// The mode, counted from 0.
        mode: usize,
        /// The number of different rows in its unfolding.
        distinct: usize,
        /// The number of clusters asked for.
        clusters: usize,
    },

    /// A cell is infinite.
    #[error("cell {index:?} is infinite; make it finite, or NaN if it is missing")]
    InfiniteCell {
        /// The cell's index in each mode.
        index: Vec<usize>,
    },

    /// The operating system refused to read or write a file.
    #[error("cannot {action} {}: {source}", .path.display())]
    File {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },

    /// A file does not hold what its format promises.
    #[error("{}: {problem}", .path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and the fix.
        problem: String,
    },

    /// The job needs more memory than the system grants.
    #[error(
        "{what} would take {}, more memory than this machine grants; use smaller sizes",
        HumanBytes(*.bytes)
    )]
    Memory {
        /// What the memory is for.
        what: String,
        /// How much is needed.
        bytes: u64,
    },

    /// No way of running the fit stays within the memory that it may use.
    #[error(
        "this fit needs at least {}, but {}",
        HumanBytes(*.needed),
        if *.capped {
            format!("--memory is {}; raise it, or use smaller ranks", HumanBytes(*.limit))
        } else {
            format!("only {} are free; use smaller ranks, or a larger machine", HumanBytes(*.limit))
        }
    )]
    MemoryLimit {
        /// The bytes of the leanest way.
        needed: u64,
        /// The bytes that there are.
        limit: u64,
        /// Whether the limit is the user's.
        capped: bool,
    },

    /// Another process that took part in the fit failed, or could not be reached.
    #[error(transparent)]
    Worker(Box<dyn std::error::Error + Send + Sync>),

    /// A GPU is missing, lost or too small.
    #[error("{0}")]
    Device(String),
}

impl Error {
    pub(crate) fn overflow() -> Self {
        Self::Input(
            "the fit overflowed its number format; use --precision f64, smaller numbers or +ridge"
                .into(),
        )
    }

    /// A device's message without its advice.
    pub(crate) fn cause(message: &str) -> &str {
        message.rsplit_once(';').map_or(message, |(cause, _)| cause)
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::File { action: "read", path: path.into(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::File { action: "write", path: path.into(), source }
    }
}
