//! Results as people read them, and as JSON.

mod summary;
pub mod text;

pub use summary::{Json, fit_rows, model_rows};
