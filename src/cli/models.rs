//! `multiway models`.

use super::Output;
use crate::report::text::{row, table};
use crate::{Core, PRESETS, Result};

const COMBINATIONS: &str = "
The entry before … goes on to the last mode. On a matrix, pca has components in both modes.
Run one as in: multiway simulate --shape 30,30,8 --model indclus --rank 3 -o data.npy
               multiway fit data.npy --model indclus --rank 3

Any other mix can be given with --modes. These constraints combine:
components:R  any of +nonnegative, +unimodal, +smooth=W, +sparse=W and +ridge=W,
              but +unimodal with +sparse needs +nonnegative
              or +orthogonal, --span, or both
              or +simplex
              or --fixed
partition:K   +partial
overlap:K     none
same:MODE     those of that mode, which must have no penalty";

pub fn run(output: Output) -> Result<()> {
    output.print(&serde_json::json!({ "models": PRESETS }), || {
        let mut rows = vec![row!["--model", "--rank", "stands for"]];
        for preset in &PRESETS {
            let core = if preset.core == Core::Diagonal { " --core diagonal" } else { "" };
            let center: String =
                preset.center.iter().map(|mode| format!(" --center {mode}")).collect();
            let criterion = if preset.factorial { ", with its own criterion" } else { "" };
            rows.push(row![
                preset.name,
                preset.rank,
                format!("--modes {}{core}{center}{criterion}", preset.modes)
            ]);
            let aliases = if preset.aliases.is_empty() {
                String::new()
            } else {
                format!("; also named {}", preset.aliases.join(", "))
            };
            rows.push(row!["", "", format!("{}{aliases}", preset.origin)]);
        }
        table(&rows, 3) + COMBINATIONS
    })
}
