//! Which model: a named one, or any other by its modes.

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::reduction::{Core, Entry, Preset, Spec};
use crate::{Error, Result};

/// Which model: a named one with its ranks, or any other by its modes.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Model")]
pub struct ModelOptions {
    /// A named model, such as cp, tucker, nmf or kmeans; `multiway models` lists them
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,

    /// Its numbers of components or clusters
    #[arg(long, value_name = "R[,R…]", value_delimiter = ',')]
    pub rank: Vec<usize>,

    /// Any other model, with one entry per mode: full, components:R, partition:K, overlap:K or
    /// same:MODE. Constraints follow a plus sign, as in components:3+nonnegative+smooth=0.1
    #[arg(long, value_name = "SPEC", value_delimiter = ',')]
    pub modes: Vec<Entry>,

    /// How the entries of --modes are linked (free unless given)
    #[arg(long, value_enum, ignore_case = true)]
    pub core: Option<Core>,

    /// Short for +nonnegative on every components mode
    #[arg(long)]
    pub nonnegative: bool,

    /// How a cell follows from the factors and the core
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub link: Link,
}

/// How a cell follows from the factors and the core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Link {
    /// A sum of products
    #[default]
    Product,
}

impl ModelOptions {
    /// A named model, as `--model NAME --rank R,…`.
    pub fn named(name: &str, rank: impl IntoIterator<Item = usize>) -> Self {
        Self { model: Some(name.into()), rank: rank.into_iter().collect(), ..Self::default() }
    }

    /// Any model, as `--modes SPEC --core CORE`.
    pub fn custom(modes: impl IntoIterator<Item: Into<Entry>>, core: Core) -> Self {
        Self {
            modes: modes.into_iter().map(Into::into).collect(),
            core: Some(core),
            ..Self::default()
        }
    }

    /// The model for an array of `shape`, and the modes that its name implies centring across.
    /// `constrain` may add to its entries.
    pub(crate) fn expand(
        &self,
        shape: &[usize],
        constrain: impl FnOnce(&mut [Entry]) -> Result<()>,
    ) -> Result<(Spec, &'static [usize])> {
        let preset = self.preset()?;
        let mut entries = preset
            .map_or_else(|| Ok(self.modes.clone()), |preset| preset.entries(&self.rank, shape))?;
        if self.nonnegative {
            let mut components = entries
                .iter_mut()
                .filter(|entry| entry.mode.is_components() && !entry.is_discrete())
                .peekable();
            if components.peek().is_none() {
                return Err(Error::Usage(
                    "--nonnegative applies to components, and this model has none; use --core nonnegative".into(),
                ));
            }
            components.for_each(|entry| entry.constraints.nonnegative = true);
        }
        constrain(&mut entries)?;
        let core = self.core.or(preset.map(|preset| preset.core)).unwrap_or_default();
        let mut spec = Spec::new(&entries, core)?;
        spec.factorial = preset.is_some_and(|preset| preset.factorial);
        Ok((spec, preset.map_or(&[], |preset| preset.center)))
    }

    fn preset(&self) -> Result<Option<&'static Preset>> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match (&self.model, self.modes.is_empty()) {
            (None, true) => usage(
                "say which model, as in --model cp --rank 3 or --modes partition:4,components:2,full",
            ),
            (Some(_), false) => {
                usage("--model and --modes each give a whole model; use one of them")
            }
            (None, false) if !self.rank.is_empty() => {
                usage("--rank goes with --model; --modes carries its own sizes")
            }
            (None, false) => Ok(None),
            (Some(name), true) => match Preset::named(name)? {
                preset if self.rank.is_empty() && preset.default_ranks().is_empty() => {
                    usage(&format!("--model {name} needs --rank {}", preset.rank))
                }
                // A free core may be constrained.
                preset
                    if self.core.is_some_and(|core| {
                        (core == Core::Diagonal) != (preset.core == Core::Diagonal)
                    }) =>
                {
                    usage(&format!(
                        "--model {name} has a core of its own; use --modes to choose another"
                    ))
                }
                preset => Ok(Some(preset)),
            },
        }
    }
}
