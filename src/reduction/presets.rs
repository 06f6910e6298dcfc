//! The named special cases. Each is a row that expands to modes and a core, not a program.

use serde::Serialize;

use super::{Core, Entry};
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
    /// The `--modes` that it stands for. The entry before `…` goes on to the last mode.
    pub modes: &'static str,
    /// The `--core` that it stands for.
    pub core: Core,
    /// The modes that it centres across.
    pub center: &'static [usize],
    /// Whether it minimises only the loss within the components' space.
    pub factorial: bool,
    /// Where it was proposed.
    pub origin: &'static str,
}

const fn preset(
    name: &'static str,
    rank: &'static str,
    modes: &'static str,
    core: Core,
    origin: &'static str,
) -> Preset {
    Preset { name, aliases: &[], rank, modes, core, center: &[], factorial: false, origin }
}

/// Every preset. In `modes`, R or K alone is the first rank, and one with a digit is the next.
#[rustfmt::skip]
pub static PRESETS: [Preset; 19] = [
    Preset { aliases: &["parafac", "candecomp"],
        ..preset("cp", "R", "components:R,…", Core::Diagonal, "Harshman (1970); Carroll and Chang (1970)") },
    preset("tucker", "R or R0,R1,…", "components:R0,…", Core::Free, "Tucker (1966)"),
    Preset { center: &[0], ..preset("pca", "R", "components:R,full,…", Core::Free, "Pearson (1901)") },
    preset("nmf", "R", "components:R+nonnegative,…", Core::Diagonal, "Paatero and Tapper (1994); Lee and Seung (1999)"),
    preset("indscal", "R", "components:R,same:0,components:R+nonnegative,…", Core::Diagonal, "Carroll and Chang (1970)"),
    preset("dedicom", "R", "components:R,same:0,full,…", Core::Free, "Harshman (1978)"),
    Preset { aliases: &["k-means"], ..preset("kmeans", "K", "partition:K,full,…", Core::Free, "MacQueen (1967)") },
    preset("partition", "K or K0,K1,…", "partition:K0,…", Core::Free, "Schepers, Van Mechelen and Ceulemans (2006)"),
    preset("blockmodel", "K", "partition:K,same:0,full,…", Core::Free, "White, Boorman and Breiger (1976)"),
    Preset { aliases: &["reduced-k-means"], center: &[0],
        ..preset("reduced-kmeans", "K,R or K,R1,R2,…", "partition:K,components:R1,…", Core::Free, "De Soete and Carroll (1994)") },
    Preset { aliases: &["factorial-k-means"], center: &[0], factorial: true,
        ..preset("factorial-kmeans", "K,R", "partition:K,components:R1", Core::Free, "Vichi and Kiers (2001)") },
    Preset { aliases: &["adproclus"], ..preset("additive-clustering", "K", "overlap:K,full,…", Core::Free, "Mirkin (1987)") },
    Preset { aliases: &["biclustering"],
        ..preset("additive-biclustering", "K", "overlap:K,…", Core::Diagonal, "Baier, Gaul and Schader (1997)") },
    Preset { aliases: &["adclus"],
        ..preset("indclus", "K", "overlap:K,same:0,components:K+nonnegative,…", Core::Diagonal, "Shepard and Arabie (1979); Carroll and Arabie (1983)") },
    preset("candclus", "K", "overlap:K,components:K,…", Core::Diagonal, "Carroll and Chaturvedi (1995)"),
    preset("mumclus", "K,R or K,R1,R2,…", "overlap:K,components:R1,…", Core::Free, "Carroll and Chaturvedi (1995)"),
    Preset { aliases: &["lsa", "svd"],
        ..preset("lsi", "R", "components:R,components:R", Core::Free, "Deerwester, Dumais, Furnas, Landauer and Harshman (1990)") },
    preset("hits", "R (by default 1)", "components:R,components:R", Core::Free, "Kleinberg (1999)"),
    preset("tophits", "R", "components:R,…", Core::Diagonal, "Kolda, Bader and Kenny (2005)"),
];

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

    /// The ranks that it has unless others are given.
    pub(crate) fn default_ranks(&self) -> &'static [usize] {
        if self.name == "hits" { &[1] } else { &[] }
    }

    /// The entries for an array of `shape`.
    pub fn entries(&self, ranks: &[usize], shape: &[usize]) -> Result<Vec<Entry>> {
        crate::data::check_shape(shape)?;
        let ranks = if ranks.is_empty() { self.default_ranks() } else { ranks };
        // On a matrix, PCA also gives the loadings.
        let modes =
            if self.name == "pca" && shape.len() == 2 { "components:R,…" } else { self.modes };
        let written: Vec<&str> = modes.trim_end_matches(",…").split(',').collect();
        if !modes.ends_with('…') && written.len() != shape.len() {
            return Err(Error::Input(format!(
                "--model {} is for {} modes, and the array has {}; reshape it, or pick a table's --columns",
                self.name,
                written.len(),
                shape.len()
            )));
        }
        let templates = || (0..shape.len()).map(|mode| written[mode.min(written.len() - 1)]);
        let numbered =
            |template: &str| ["R0", "R1", "K0"].into_iter().find(|size| template.contains(size));
        let first = usize::from(numbered(written[0]).is_none());
        let each = templates().filter_map(numbered).count();
        if ranks.len() != first + each && ranks.len() != first + each.min(1) {
            return Err(Error::Usage(format!(
                "--model {} takes --rank {}, and got {} numbers for an array of {} modes",
                self.name,
                self.rank,
                ranks.len(),
                shape.len()
            )));
        }
        let mut later = ranks[first..].iter().cycle();
        let filled = templates().map(|template| {
            match numbered(template).and_then(|size| Some((size, later.next()?))) {
                Some((size, rank)) => template.replace(size, &rank.to_string()),
                None => template.replace(['R', 'K'], &ranks[0].to_string()),
            }
        });
        filled.map(|entry| entry.parse()).collect()
    }
}
