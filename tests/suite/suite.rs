//! Collects the tests, and knows which of them this machine can run.

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use multiway::Device;
use multiway::backend::Adapter;

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Gpu,
    Shared,
}

pub struct Suite {
    pub trials: Vec<Trial>,
    missing: Vec<(Need, &'static str)>,
}

/// A file among the real data and the peers' results, which are kept outside the project.
pub fn shared(path: &str) -> PathBuf {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    std::env::var_os("MULTIWAY_SHARED").map_or(beside, PathBuf::from).join(path)
}

pub fn needs_of(device: Device) -> Vec<Need> {
    Vec::from_iter((device == Device::Gpu).then_some(Need::Gpu))
}

impl Suite {
    pub fn new() -> Self {
        let mut missing = Vec::new();
        missing.extend(Adapter::all().is_empty().then_some((Need::Gpu, "gpu")));
        missing.extend((!shared("data").is_dir()).then_some((Need::Shared, "shared")));
        Self { trials: Vec::new(), missing }
    }

    pub fn add(&mut self, name: &str, needs: &[Need], test: impl FnOnce() + Send + 'static) {
        let required = std::env::var("MULTIWAY_REQUIRE").unwrap_or_default();
        let trial = match self.missing.iter().find(|(need, _)| needs.contains(need)) {
            Some(&(_, what)) => Trial::test(name, move || Err(format!("{what} is missing").into()))
                .with_ignored_flag(!required.split(',').any(|name| name == what)),
            None => Trial::test(name, move || {
                test();
                Ok(())
            }),
        };
        self.trials.push(trial);
    }

    /// One test for each of the three back ends.
    pub fn on_each_device(&mut self, name: &str, test: impl Fn(Device) + Copy + Send + 'static) {
        for device in [Device::Cpu, Device::Gpu, Device::Reference] {
            self.add(&format!("{name}::{device}"), &needs_of(device), move || test(device));
        }
    }
}

/// A test's path without the crate.
pub fn name_of<F>(_: &F) -> &'static str {
    std::any::type_name::<F>().trim_start_matches("suite::")
}

/// Registers functions under their own names: `plain` ones, or ones that take a `device`.
macro_rules! tests {
    ($suite:expr, plain: $($test:ident),+ $(,)?) => {
        $($suite.add($crate::suite::name_of(&$test), &[], $test);)+
    };
    ($suite:expr, device: $($test:ident),+ $(,)?) => {
        $($suite.on_each_device($crate::suite::name_of(&$test), $test);)+
    };
}
pub(crate) use tests;
