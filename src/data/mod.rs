//! Arrays as users bring them, and the way their cells are read.

mod array;
mod cells;
mod chunks;
mod disk;
mod distinct;
mod element;
mod gaps;
mod names;
mod preprocessing;
mod scatter;
mod selection;
mod shape;
mod source;
mod sparse;
mod survey;
mod weighting;

pub(crate) use array::DENSE_CELLS;
pub use array::Data;
pub(crate) use chunks::{Channel, Chunks, Cluster, Letter};
pub(crate) use disk::{Disk, Ticket, in_rounds};
pub(crate) use distinct::distinct_elements;
pub use element::{Element, Real};
pub(crate) use element::{same_type, vectorised};
pub(crate) use gaps::{Dropped, kept, with_gaps, without};
pub use names::ModeNames;
pub use preprocessing::Preprocessing;
pub use scatter::Scatter;
pub use selection::{Axis, ForMode};
pub(crate) use selection::{picked, with_axes};
pub(crate) use shape::{
    Fold, Region, cell_count, check_shape, describe_shape, total_cells, with_size,
};
pub(crate) use source::{Source, Treatment, View};
pub(crate) use sparse::{Columns, Packing, Pattern, batches, check_indices};
pub use sparse::{Sparse, Unlisted};
pub(crate) use survey::Survey;
pub use weighting::{Multipliers, Scheme, Weighting};

/// The most modes that an array may have.
pub const MAX_MODES: usize = 8;
