//! Times a few tiles once per adapter and kind of product, and remembers the fastest on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::context::lock;
use super::{Adapter, Gpu};
use crate::Result;
use crate::backend::{Backend, best_time};

/// How a [`Gpu`] picks among the tiles that suit a large product. They all add in one order, so
/// the choice changes no bit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TileChoice {
    /// The candidate with this number, or the first if there are fewer.
    Fixed(usize),
    /// The fastest, as timed on first use and remembered in this JSON file.
    Timed(PathBuf),
}

type Choices = BTreeMap<String, usize>;

impl TileChoice {
    pub(super) fn default_for(adapter: &Adapter) -> Self {
        let cache = dirs::cache_dir().filter(|_| !adapter.is_software());
        cache.map_or(Self::Fixed(0), |cache| Self::Timed(cache.join("multiway/tiles.json")))
    }
}

impl Gpu {
    /// The best of `count` candidates for the product named `kind`. `run` queues one of them.
    pub(super) fn choose_tile(
        &self,
        kind: impl FnOnce() -> String,
        count: usize,
        run: impl Fn(usize) -> Result<()>,
    ) -> Result<usize> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Choices>> = Mutex::new(BTreeMap::new());
        let path = match &self.tiles {
            TileChoice::Timed(path) => path,
            TileChoice::Fixed(choice) => return Ok(if *choice < count { *choice } else { 0 }),
        };
        let Adapter { name, driver, .. } = self.adapter();
        let key = format!("{name}, {driver}, multiway {}: {}", env!("CARGO_PKG_VERSION"), kind());
        let mut known = lock(&KNOWN);
        let choices = known.entry(path.clone()).or_insert_with(|| read(path).unwrap_or_default());
        if let Some(&choice) = choices.get(&key).filter(|&&choice| choice < count) {
            return Ok(choice);
        }
        let mut best = (f64::INFINITY, 0);
        for choice in 0..count {
            let seconds = best_time(0.0, || {
                (0..3).try_for_each(|_| run(choice)).and_then(|()| self.synchronize())
            })?;
            best = if seconds < best.0 { (seconds, choice) } else { best };
        }
        choices.insert(key, best.1);
        // A cache that cannot be written or read back only costs the timing again.
        _ = write(path, choices);
        Ok(best.1)
    }
}

fn read(path: &Path) -> Option<Choices> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn write(path: &Path, choices: &Choices) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, serde_json::to_vec_pretty(choices)?)
}
