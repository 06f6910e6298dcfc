//! The least-squares product model `D ≈ W ×₁ A₁ ⋯ ×_N A_N`, written once for every back end.
//!
//! Without constraints or weights, a diagonal core is fitted row by row ([`rowwise`]) and a free
//! one is concentrated out ([`concentrated`]). With them, each factor and the core is a regression
//! ([`blockwise`]). All work by axis, the modes in the data's memory order, and visit the axes in
//! the order of the user's modes.

mod blockwise;
mod canonical;
mod compression;
mod concentrated;
mod diagnosis;
mod distances;
mod engine;
mod entry;
mod factorial;
mod impute;
mod job;
mod kmeans;
mod lanczos;
mod lloyd;
mod model;
mod one_mode;
mod preprocess;
mod presets;
mod rebuild;
mod rowwise;
mod settings;
mod simulate;
mod site;
mod solve;
mod spec;
mod start;
mod state;
mod subspace;
mod transform;
mod unobserved;

pub use canonical::normalise;
pub use engine::{Session, fit};
pub use entry::{Constraints, Entry, Mode};
pub use impute::Imputation;
pub use model::{Model, Reduced, Repairs, Summary, UNASSIGNED};
pub use presets::{PRESETS, Preset};
pub use settings::{Known, Settings, Start};
pub use simulate::{Simulation, simulate};
pub use site::{Mailbox, Plan, heaviest, serve};
pub use spec::{Core, Spec};
