//! The least-squares product model `D ≈ W ×₁ A₁ ⋯ ×_N A_N`, written once for every back end.
//!
//! A diagonal core is fitted row by row ([`rowwise`]); a free one is concentrated out
//! ([`concentrated`]). Both work by axis, the modes in the data's memory order, and visit the
//! axes in the order of the user's modes.

mod canonical;
mod compression;
mod concentrated;
mod diagnosis;
mod distances;
mod engine;
mod job;
mod kmeans;
mod lloyd;
mod model;
mod one_mode;
mod partials;
mod preprocess;
mod presets;
mod rowwise;
mod settings;
mod simulate;
mod spec;
mod start;
mod state;
mod subspace;
mod transform;

pub use engine::fit;
pub use model::{Model, Reduced, Repairs, Summary};
pub use presets::{PRESETS, Preset};
pub use settings::{Settings, Start};
pub use simulate::{Simulation, simulate};
pub use spec::{Core, Mode, Spec};
