//! Link analysis: what a fitted model says about named elements, and links built from others.

mod relate;
mod similar;
mod space;
mod topics;

pub use relate::relate;
use serde::Serialize;
use serde_json::Value;
pub use similar::Similarity;
pub use space::Fingerprints;
pub use topics::{Topic, Topics};

use crate::data::ModeNames;

/// Some elements of one mode, the best first.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The mode's name, or else its number.
    pub mode: Value,
    /// The elements' numbers in the model.
    pub elements: Vec<usize>,
    /// Their names, or else those numbers.
    pub names: Vec<Value>,
    /// Their scores.
    pub scores: Vec<f64>,
}

impl Ranking {
    /// The `top` of the elements with their scores, by the `size` of those. Ties go by number.
    fn new(
        (mode, names): (usize, &ModeNames),
        mut scored: Vec<(usize, f64)>,
        size: fn(f64) -> f64,
        top: usize,
    ) -> Self {
        let order = |a: &(usize, f64), b: &(usize, f64)| {
            size(b.1).total_cmp(&size(a.1)).then(a.0.cmp(&b.0))
        };
        if top < scored.len() {
            scored.select_nth_unstable_by(top, order);
            scored.truncate(top);
        }
        scored.sort_unstable_by(order);
        let (elements, scores): (Vec<_>, _) = scored.into_iter().unzip();
        let own = elements.iter().map(|&element| names.value(element)).collect();
        Self { mode: names.label(mode), elements, names: own, scores }
    }
}
