//! Files: one module per format, and writing that never leaves half a file.

mod atomic;
mod model_file;
mod npy;

pub use atomic::check_output;
pub use npy::{NpyFile, write_npy};
