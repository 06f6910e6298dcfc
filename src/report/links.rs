//! Topics, rankings and sparse arrays as text.

use std::fmt;

use super::text::{counted, number, row, table};
use crate::data::{ModeNames, describe_shape};
use crate::{Measure, Ranking, Similarity, Sparse, Topics};

/// A name on one line, with nothing that a terminal would act on.
fn shown(name: &serde_json::Value) -> String {
    ModeNames::text(name).chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn mode(name: &serde_json::Value) -> String {
    if name.is_string() { shown(name) } else { format!("mode {name}") }
}

/// Rankings side by side, each as a column of names and one of scores.
fn side_by_side(rankings: &[Ranking], indent: &str) -> String {
    let height = rankings.iter().map(|own| own.names.len()).max().unwrap_or(0);
    let header = rankings.iter().flat_map(|own| [mode(&own.mode), String::new()]);
    let line = |place: usize| {
        let cells = rankings.iter().flat_map(|own| match own.names.get(place) {
            Some(name) => [shown(name), format!("{:>7}", number(own.scores[place], 3))],
            None => Default::default(),
        });
        cells.collect()
    };
    let rows: Vec<Vec<_>> = [header.collect()].into_iter().chain((0..height).map(line)).collect();
    table(&rows, usize::MAX).lines().map(|line| format!("{indent}{line}\n")).collect()
}

impl fmt::Display for Topics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topics = self.topics.iter().map(|topic| {
            let weight = topic.weight.map(|weight| format!(", of weight {}", number(weight, 4)));
            let (weight, names) = (weight.unwrap_or_default(), side_by_side(&topic.modes, "  "));
            format!("Component {}{weight}\n{names}", topic.component)
        });
        formatter.write_str(Vec::from_iter(topics).join("\n").trim_end())
    }
}

impl fmt::Display for Similarity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measure = if self.measure == Measure::Cosine { "cosine" } else { "product" };
        let modes = Vec::from_iter(self.compared.iter().map(mode)).join(" and ");
        let ranking = side_by_side(std::slice::from_ref(&self.ranking), "");
        write!(formatter, "By the {measure} of the fingerprints in {modes}\n{}", ranking.trim_end())
    }
}

/// The shape and the entries of a sparse array.
pub fn sparse_rows(sparse: &Sparse) -> Vec<Vec<String>> {
    vec![
        row!["Shape", describe_shape(sparse.shape())],
        row!["Listed", counted(sparse.entries(), "cell")],
    ]
}
