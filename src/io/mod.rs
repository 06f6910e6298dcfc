//! Files: one module per format, and writing that never leaves half a file.

mod atomic;
mod checkpoint;
mod data_file;
mod model_file;
mod npy;
mod scouts;
mod simulation;
mod sparse;
mod stream;

pub use atomic::check_output;
pub use checkpoint::Checkpoint;
pub use data_file::DataFile;
pub use npy::{NpyFile, signed_labels, write_npy};
pub use simulation::{Format, SimulationFiles};
pub use sparse::{is_table, separator, write_named};
