//! The named special cases. Each is a row that expands to modes and a core, not a program.

use serde::Serialize;

use super::{Core, Mode, Spec};
use crate::{Error, Result};

/// A named special case of the model.
#[derive(Debug, Serialize)]
pub struct Preset {
    /// What `--model` takes.
    pub name: &'static str,
    /// Other names for it.
    pub aliases: &'static [&'static str],
    /// What `--rank` takes.
    pub rank: &'static str,
    /// The `--modes` that it stands for.
    pub modes: &'static str,
    /// The `--core` that it stands for.
    pub core: Core,
    /// The modes that it centres across.
    pub center: &'static [usize],
    /// Where it was proposed.
    pub origin: &'static str,
    /// From the ranks and the number of modes. `None` if the number of ranks does not suit.
    #[serde(skip)]
    expand: fn(&[usize], usize) -> Option<Vec<Mode>>,
}

/// Every preset.
pub static PRESETS: [Preset; 6] = [
    Preset {
        name: "cp",
        aliases: &["parafac", "candecomp"],
        rank: "R",
        modes: "components:R,components:R,…",
        core: Core::Diagonal,
        center: &[],
        origin: "Harshman (1970); Carroll and Chang (1970)",
        expand: |ranks, modes| Some(vec![Mode::Components(single(ranks)?); modes]),
    },
    Preset {
        name: "tucker",
        aliases: &[],
        rank: "R or R0,R1,…",
        modes: "components:R0,components:R1,…",
        core: Core::Free,
        center: &[],
        origin: "Tucker (1966)",
        expand: |ranks, modes| one_each(ranks, modes, Mode::Components),
    },
    Preset {
        name: "pca",
        aliases: &[],
        rank: "R",
        modes: "components:R,components:R or components:R,full,full,…",
        core: Core::Free,
        center: &[0],
        origin: "Pearson (1901)",
        expand: |ranks, modes| {
            let scores = Mode::Components(single(ranks)?);
            Some(if modes == 2 { vec![scores; 2] } else { rest_full(scores, modes) })
        },
    },
    Preset {
        name: "kmeans",
        aliases: &["k-means"],
        rank: "K",
        modes: "partition:K,full,…",
        core: Core::Free,
        center: &[],
        origin: "MacQueen (1967)",
        expand: |ranks, modes| Some(rest_full(Mode::Partition(single(ranks)?), modes)),
    },
    Preset {
        name: "partition",
        aliases: &[],
        rank: "K or K0,K1,…",
        modes: "partition:K0,partition:K1,…",
        core: Core::Free,
        center: &[],
        origin: "Schepers, Van Mechelen and Ceulemans (2006)",
        expand: |ranks, modes| one_each(ranks, modes, Mode::Partition),
    },
    Preset {
        name: "reduced-kmeans",
        aliases: &["reduced-k-means"],
        rank: "K,R or K,R1,R2,…",
        modes: "partition:K,components:R1,…",
        core: Core::Free,
        center: &[0],
        origin: "De Soete and Carroll (1994)",
        expand: |ranks, modes| {
            let (&clusters, ranks) = ranks.split_first()?;
            Some(
                [vec![Mode::Partition(clusters)], one_each(ranks, modes - 1, Mode::Components)?]
                    .concat(),
            )
        },
    },
];

fn single(ranks: &[usize]) -> Option<usize> {
    ranks.first().copied().filter(|_| ranks.len() == 1)
}

/// One rank for all modes, or one for each.
fn one_each(ranks: &[usize], modes: usize, kind: fn(usize) -> Mode) -> Option<Vec<Mode>> {
    let suits = ranks.len() == 1 || ranks.len() == modes;
    suits.then(|| ranks.iter().cycle().take(modes).map(|&rank| kind(rank)).collect())
}

fn rest_full(first: Mode, modes: usize) -> Vec<Mode> {
    [vec![first], vec![Mode::Full; modes - 1]].concat()
}

impl Preset {
    /// The preset with this name or alias, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self> {
        let known = |known: &&str| known.eq_ignore_ascii_case(name);
        PRESETS
            .iter()
            .find(|preset| known(&preset.name) || preset.aliases.iter().any(known))
            .ok_or_else(|| {
                let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
                Error::Usage(format!(
                    "there is no model {name:?}; choose one of {}",
                    names.join(", ")
                ))
            })
    }

    /// The model for an array of `shape`.
    pub fn spec(&self, ranks: &[usize], shape: &[usize]) -> Result<Spec> {
        super::spec::check_shape(shape)?;
        let modes = (self.expand)(ranks, shape.len()).ok_or_else(|| {
            Error::Usage(format!(
                "--model {} takes --rank {}, and got {} numbers for an array of {} modes",
                self.name,
                self.rank,
                ranks.len(),
                shape.len()
            ))
        })?;
        Ok(Spec { modes, core: self.core })
    }
}
