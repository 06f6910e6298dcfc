//! The integration tests. One that needs a GPU or the shared data shows as ignored without it,
//! and fails instead if `MULTIWAY_REQUIRE` lists `gpu` or `shared`.

mod checkpoints;
mod cleaning;
mod constraints;
mod folder;
mod hard_inputs;
mod invariants;
mod kernels;
mod large;
mod missing;
mod model_file;
mod peers;
mod planted;
mod program;
mod shortcuts;
mod sparse;
mod sparse_files;
mod suite;
mod support;

use libtest_mimic::Arguments;

fn main() -> std::process::ExitCode {
    let mut suite = suite::Suite::new();
    kernels::register(&mut suite);
    peers::register(&mut suite);
    planted::register(&mut suite);
    invariants::register(&mut suite);
    shortcuts::register(&mut suite);
    constraints::register(&mut suite);
    missing::register(&mut suite);
    cleaning::register(&mut suite);
    hard_inputs::register(&mut suite);
    model_file::register(&mut suite);
    large::register(&mut suite);
    checkpoints::register(&mut suite);
    sparse::register(&mut suite);
    sparse_files::register(&mut suite);
    program::register(&mut suite);
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit_code()
}
