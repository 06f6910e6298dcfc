//! Ranks elements by their likeness to others.
//!
//! With c the centroid of the given fingerprints, the elements F of the same mode score `F c`, and
//! those of another `F Λ c`, where Λ holds the components' weights.

use std::collections::{BTreeMap, HashMap};

use ndarray::{Array1, Array2, Axis};
use serde::Serialize;
use serde_json::Value;

use super::Ranking;
use super::space::{Prints, Space};
use crate::data::{ForMode, ModeNames, picked};
use crate::{Error, Measure, Model, Result, SimilarOptions};

/// A fingerprint below this share of the longest is rounding, and has no direction.
const NEGLIGIBLE: f64 = 1e-9;

/// The result of [`Model::similar`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Similarity {
    /// The most similar elements, other than the given ones. For a second set, its one score.
    #[serde(flatten)]
    pub ranking: Ranking,
    /// What the scores are.
    pub measure: Measure,
    /// The modes whose fingerprints were compared.
    pub compared: Vec<Value>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// Elements of one mode, each with its weight.
struct Set {
    mode: usize,
    members: Vec<(usize, f64)>,
}

impl Set {
    fn named(space: &Space<'_>, lists: &[ForMode<String>], flag: &str) -> Result<Self> {
        let mut modes = picked(&space.names, &space.shape(), lists, flag)?.into_iter().enumerate();
        match (modes.find(|own| !own.1.is_empty()), modes.all(|own| own.1.is_empty())) {
            (Some((mode, elements)), true) => {
                let share = (elements.len() as f64).recip();
                Ok(Self { mode, members: elements.into_iter().map(|own| (own, share)).collect() })
            }
            _ => Err(Error::Usage(format!(
                "--{flag} takes elements of one mode, as in --{flag} 0=a,b"
            ))),
        }
    }

    /// The words of a text that are terms, in any letter case, weighted as a document's would be.
    fn of_words(model: &Model, space: &mut Space<'_>, query: &ForMode<String>) -> Result<Self> {
        let mode = ModeNames::find(&space.names, &query.mode, "query")?;
        let (exact, mut counts, mut unknown) =
            (space.names[mode].lookup(), BTreeMap::new(), Vec::new());
        let mut folded = HashMap::new();
        for (name, &term) in &exact {
            folded
                .entry(name.to_lowercase())
                .and_modify(|own| *own = term.min(*own))
                .or_insert(term);
        }
        for word in query.value.split(|c: char| c.is_whitespace() || c == ',') {
            let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
            let find = |word: &str| exact.get(word).or_else(|| folded.get(&word.to_lowercase()));
            match find(word).or_else(|| find(bare)) {
                Some(&term) => *counts.entry(term).or_insert(0.0) += 1.0,
                None if bare.is_empty() => {}
                None => unknown.push(bare),
            }
        }
        if counts.is_empty() {
            let first = space.names[mode].element(0);
            return Err(Error::Input(format!(
                "no word of --query is a term of mode {mode}; use the model's, such as {first:?}"
            )));
        }
        if !unknown.is_empty() {
            space.warnings.push(format!("the model lacks these words: {}", unknown.join(", ")));
        }
        let weighting = &model.preprocessing().weighting;
        let weigh = |(term, count): (usize, f64)| {
            let own = weighting.multipliers.iter().filter(|own| own.mode == mode);
            let count = if weighting.log { count.ln_1p() } else { count };
            (term, own.fold(count, |weight, own| weight * own.values[term]))
        };
        Ok(Self { mode, members: counts.into_iter().map(weigh).collect() })
    }

    fn centroid(&self, prints: &Prints<'_>) -> Array1<f64> {
        let mut centroid = Array1::zeros(prints.ncols());
        self.members
            .iter()
            .for_each(|&(own, weight)| centroid.scaled_add(weight, &prints.row(own)));
        centroid
    }
}

fn longest(rows: &Array2<f64>) -> f64 {
    rows.rows().into_iter().fold(0.0, |most, row| row.dot(&row).max(most)).sqrt()
}

impl Model {
    /// The elements that are most like one element, the centroid of several or a text; or how
    /// alike two sets are.
    ///
    /// Where two modes hold the same elements as hubs H and authorities A, the likeness within them
    /// is `½HHᵀ + ½AAᵀ`.
    pub fn similar(&self, options: &SimilarOptions) -> Result<Similarity> {
        let SimilarOptions { to, query, among, versus, groups, alone, top, .. } = options;
        let mut space = Space::new(self, groups.as_ref())?;
        let given = match (query, to.is_empty(), among.is_some() && !versus.is_empty()) {
            (Some(query), true, false) => Set::of_words(self, &mut space, query)?,
            (None, false, false) => Set::named(&space, to, "to")?,
            _ => {
                let message = "give either --to or --query and at most one of --among and --versus";
                return Err(Error::Usage(message.into()));
            }
        };
        let second =
            (!versus.is_empty()).then(|| Set::named(&space, versus, "versus")).transpose()?;
        let mode = match (&second, among) {
            (Some(second), _) => second.mode,
            (_, Some(among)) => ModeNames::find(&space.names, among, "among")?,
            _ if query.is_some() => usize::from(given.mode == 0),
            _ => given.mode,
        };
        let by_angle = query.is_some() || second.is_some() || groups.is_some();
        let measure =
            options.measure.unwrap_or(if by_angle { Measure::Cosine } else { Measure::Product });

        let within = space.base(mode) == space.base(given.mode);
        let twin = if within && !alone { space.twin(mode) } else { None };
        let prints =
            |mode| twin.map_or_else(|| space.prints(mode), |twin| space.with_twin(mode, twin));
        let (theirs, mut rows) = (prints(given.mode)?, prints(mode)?.into_owned());
        let (mut centroid, scale) = (given.centroid(&theirs), longest(&theirs.to_owned()));
        let total: f64 = given.members.iter().map(|member| member.1).sum();
        if centroid.is_any_nan() || centroid.dot(&centroid).sqrt() <= NEGLIGIBLE * scale * total {
            let name = space.names[given.mode].element(given.members[0].0);
            return Err(Error::Input(format!(
                "no component involves {name:?}, so nothing is like it; fit a higher rank"
            )));
        }
        match &space.weights {
            Some(weights) if !within || measure == Measure::Cosine => {
                let weights = Array1::from_iter(weights.iter().copied().cycle().take(rows.ncols()));
                rows *= &weights;
                if within {
                    centroid *= &weights;
                }
            }
            None if !within => {
                return Err(Error::Input(
                    "this model's modes have components of their own, so they cannot be compared; \
                     fit --model cp, with --compress if the array is very sparse"
                        .into(),
                ));
            }
            _ => {}
        }

        let least = NEGLIGIBLE * longest(&rows);
        if let Some(second) = &second {
            rows = second.centroid(&rows.into()).insert_axis(Axis(0));
        }
        let length = centroid.dot(&centroid).sqrt();
        let scores = rows.rows().into_iter().map(|row| match (measure, row.dot(&row).sqrt()) {
            (Measure::Product, _) => row.dot(&centroid),
            (_, own) if own <= least => 0.0,
            (_, own) => (row.dot(&centroid) / own / length).clamp(-1.0, 1.0),
        });
        let is_given = |element: usize| {
            mode == given.mode && given.members.binary_search_by_key(&element, |own| own.0).is_ok()
        };
        let names = &space.names[mode];
        let ranking = match &second {
            Some(second) => {
                let own = second.members.iter().map(|member| names.element(member.0));
                let (name, scores) =
                    (Vec::from_iter(own).join(","), scores.map(super::space::known).collect());
                Ranking {
                    mode: names.label(mode),
                    elements: Vec::new(),
                    names: vec![name.into()],
                    scores,
                }
            }
            None => {
                let scored = scores.enumerate().filter(|own| !(own.1.is_nan() || is_given(own.0)));
                Ranking::new((mode, names), scored.collect(), |score| score, *top)
            }
        };
        let other = twin.or((!within).then_some(space.base(mode)));
        let compared = [space.base(given.mode)].into_iter().chain(other);
        let compared = compared.map(|mode| space.names[mode].label(mode)).collect();
        Ok(Similarity { ranking, measure, compared, warnings: space.warnings.clone() })
    }
}
