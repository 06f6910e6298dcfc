//! Arrays as users bring them, and the way their cells are read.

mod dense;
mod element;
mod names;
mod preprocessing;
mod shape;
mod source;
mod survey;

pub use dense::Dense;
pub use element::{Element, Real};
pub(crate) use element::{same_type, vectorised};
pub use names::ModeNames;
pub use preprocessing::Preprocessing;
pub(crate) use shape::{Fold, Region, describe_shape, with_size};
pub(crate) use source::Source;
pub(crate) use survey::{Survey, distinct_elements};

/// The most modes that an array may have.
pub const MAX_MODES: usize = 8;
