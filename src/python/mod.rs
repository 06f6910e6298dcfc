//! The native half of the Python package: convert, release the GIL, call.

mod cluster;
mod commands;
mod convert;
mod fit;
mod kernels;
mod links;
mod model;
mod threads;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::cluster::Chunk;
    #[pymodule_export]
    use super::commands::{available_memory, bench, devices, main, models, save_array, simulate};
    #[pymodule_export]
    use super::convert::in_keywords;
    #[pymodule_export]
    use super::fit::{fit, run_errand};
    #[pymodule_export]
    use super::kernels::kernel;
    #[pymodule_export]
    use super::links::{Entries, check_target, fingerprints, relate, similar, topics, weigh};
    #[pymodule_export]
    use super::model::Handle;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
