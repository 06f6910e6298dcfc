//! Reduces multiway data: clusters some modes of an array and finds components in others.
//!
//! PCA, NMF, CP, Tucker, k-means, multimode partitioning and their hybrids are one model, fitted by
//! one engine on a GPU or on the CPU.
//!
//! ```
//! let data = ndarray::Array3::from_shape_fn((9, 8, 7), |(i, j, k)| (i * j + k) as f64);
//! let model = multiway::fit(data.view(), &multiway::FitOptions::model("cp", [2]))?;
//! assert!(model.summary().explained > 0.9999);
//! # Ok::<(), multiway::Error>(())
//! ```
//!
//! [`Model`] holds the factors, labels and core. [`backend`] offers the kernels on their own.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

pub mod backend;
pub mod bench;
pub mod cli;
mod codec;
mod commands;
mod data;
mod devices;
mod error;
mod fitting;
mod grams;
mod io;
mod linalg;
mod links;
mod memory;
mod options;
#[cfg(feature = "python")]
mod python;
mod random;
mod reduction;
mod report;
mod search;

pub use backend::{Device, Precision};
pub use commands::{fit, fit_with, simulate, weigh};
pub use data::{
    Axis, Data, Element, ForMode, MAX_MODES, ModeNames, Multipliers, Preprocessing, Real, Scatter,
    Scheme, Sparse, Unlisted, Weighting,
};
pub use error::{Error, Result};
pub use io::NpyFile;
pub use links::{Fingerprints, Ranking, Similarity, Topic, Topics, relate};
pub use options::{
    FingerprintOptions, FitOptions, ImputeOptions, Init, Input, Link, Links, Loss, Measure,
    ModelOptions, PredictOptions, RelateOptions, SimilarOptions, SimulateOptions, TableOptions,
    TopicsOptions, WeightingOptions,
};
pub use reduction::{
    Constraints, Core, Entry, Imputation, Mode, Model, PRESETS, Preset, Reduced, Repairs,
    Simulation, Spec, Summary, UNASSIGNED,
};
pub use search::{Monitor, Progress, Silent};
