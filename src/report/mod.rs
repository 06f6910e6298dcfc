//! Results as people read them, and as JSON.

mod links;
mod summary;
pub mod text;

pub use links::sparse_rows;
pub use summary::{Json, fit_rows, model_rows};
