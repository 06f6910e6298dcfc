//! Each component's leading names in every mode.

use serde::Serialize;

use super::Ranking;
use super::space::Space;
use crate::{Model, Result, TopicsOptions};

/// A score below this share of its column's largest is rounding.
const NEGLIGIBLE: f64 = 1e-9;

/// One component or cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Topic {
    /// Its number.
    pub component: usize,
    /// Its weight, if all modes share the components.
    pub weight: Option<f64>,
    /// For each mode that has it, the elements with the largest scores, of either sign.
    pub modes: Vec<Ranking>,
}

/// The result of [`Model::topics`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Topics {
    /// One for each component.
    pub topics: Vec<Topic>,
}

impl Model {
    /// Each component's leading elements in every mode: for links, its hubs, its authorities and
    /// its labels. Under a free core with three or more modes, each mode has components of its own.
    pub fn topics(&self, options: &TopicsOptions) -> Result<Topics> {
        let space = Space::new(self, None)?;
        let modes = (0..self.shape().len()).filter_map(|mode| Some((mode, space.own(mode)?)));
        let modes: Vec<_> = modes.collect();
        let topic = |component: usize| {
            let having = modes.iter().filter(|(_, prints)| component < prints.ncols());
            let leaders = having.map(|(mode, prints)| {
                let scores = prints.column(component);
                let least = NEGLIGIBLE * scores.fold(0.0, |most: f64, own| most.max(own.abs()));
                let scored = scores.iter().copied().enumerate().filter(|own| own.1.abs() > least);
                Ranking::new((*mode, &space.names[*mode]), scored.collect(), f64::abs, options.top)
            });
            let weight = space.weights.as_ref().map(|weights| weights[component]);
            Topic { component, weight, modes: leaders.collect() }
        };
        let count = modes.iter().map(|(_, prints)| prints.ncols()).max().unwrap_or(0);
        Ok(Topics { topics: (0..count).map(topic).collect() })
    }
}
