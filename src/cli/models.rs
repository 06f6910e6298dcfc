//! `multiway models`.

use super::Output;
use crate::report::text::{row, table};
use crate::{Core, PRESETS, Result};

pub fn run(output: Output) -> Result<()> {
    output.print(&serde_json::json!({ "models": PRESETS }), || {
        let mut rows = vec![row!["--model", "--rank", "stands for"]];
        for preset in &PRESETS {
            let core = if preset.core == Core::Diagonal { " --core diagonal" } else { "" };
            let center: String =
                preset.center.iter().map(|mode| format!(" --center {mode}")).collect();
            rows.push(row![
                preset.name,
                preset.rank,
                format!("--modes {}{core}{center}", preset.modes)
            ]);
            let aliases = if preset.aliases.is_empty() {
                String::new()
            } else {
                format!("; also named {}", preset.aliases.join(", "))
            };
            rows.push(row!["", "", format!("{}{aliases}", preset.origin)]);
        }
        table(&rows, 3)
            + "\nAny other mix of full, components:R and partition:K can be given with --modes."
    })
}
