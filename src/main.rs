//! The `multiway` program.

fn main() -> std::process::ExitCode {
    multiway::cli::run(std::env::args_os()).into()
}
