//! Each element's fingerprint: its row in a space that all modes share, where the model has one.
//!
//! Under a diagonal core that is its row of the factor, whose columns have unit length. A matrix
//! with a free core is `A (B Wᵀ)ᵀ`, and so has such a form too.

use std::borrow::Cow;

use ndarray::{Array1, Array2, Axis, CowArray, Ix2, concatenate};
use serde::Serialize;
use serde_json::Value;

use crate::data::{ModeNames, Sparse};
use crate::reduction::normalise;
use crate::{Error, FingerprintOptions, Links, Model, Reduced, Result, linalg, memory};

pub type Prints<'a> = CowArray<'a, f64, Ix2>;

/// A mode's elements as features.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fingerprints {
    /// The mode's name, or else its number.
    pub mode: Value,
    /// The elements' names, or else their numbers.
    pub names: Vec<Value>,
    /// Elements × components.
    #[serde(serialize_with = "as_rows")]
    pub fingerprints: Array2<f64>,
    /// Each component's weight, if all modes share the components.
    pub weights: Option<Vec<f64>>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

fn as_rows<S: serde::Serializer>(matrix: &Array2<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(matrix.rows().into_iter().map(|row| row.to_vec()))
}

pub struct Space<'a> {
    model: &'a Model,
    /// Of the model's modes, and then of any groups.
    pub names: Cow<'a, [ModeNames]>,
    /// By mode. A full mode beside two others has none.
    prints: Vec<Option<Prints<'a>>>,
    pub weights: Option<Array1<f64>>,
    /// The mode that the groups gather, and its elements × groups.
    groups: Option<(usize, Sparse)>,
    pub warnings: Vec<String>,
}

impl<'a> Space<'a> {
    pub fn new(model: &'a Model, groups: Option<&Links>) -> Result<Self> {
        let (shape, core, diagonal) = (model.shape(), model.core(), model.spec().is_diagonal());
        let own = |(mode, reduced): (usize, &'a Reduced)| {
            let columns = core.shape()[mode % core.ndim()];
            Ok(match reduced {
                Reduced::Full if !diagonal => None,
                Reduced::Components(factor) => Some(Prints::from(factor)),
                _ => {
                    memory::require_free("the fingerprints", 8.0 * (shape[mode] * columns) as f64)?;
                    Some(reduced.matrix(columns).into())
                }
            })
        };
        let mut prints = model.reduced.iter().enumerate().map(own).collect::<Result<Vec<_>>>()?;
        let mut weights = diagonal.then(|| core.iter().copied().collect());
        if shape.len() == 2 && !diagonal {
            let other = usize::from(prints[0].is_some());
            let mut profiles = linalg::unfolded(core, other).mapv_into(known);
            if let Some(factor) = &prints[other] {
                profiles = factor.mapv(known).dot(&profiles);
            }
            let lengths = normalise(&mut profiles);
            profiles *= &lengths.mapv(|length| f64::from(length > 0.0));
            (prints[other], weights) = (Some(profiles.into()), Some(lengths));
        }
        let names =
            model.names().map_or_else(|| ModeNames::or_none(None, shape.len()).into(), Cow::from);
        let mut space = Self { model, names, prints, weights, groups: None, warnings: Vec::new() };
        groups.iter().try_for_each(|groups| space.gather(&groups.read()?)).and(Ok(space))
    }

    /// Adds the groups of one mode's elements, which a table's two columns link in either order.
    fn gather(&mut self, links: &Sparse) -> Result<()> {
        let (shape, theirs) = (self.model.shape(), ModeNames::or_none(links.names(), 2));
        let overlap = |(side, mode): (usize, usize)| {
            let (theirs, ours) = (&theirs[side], &self.names[mode]);
            let same_name = theirs.name.is_some() && theirs.name == ours.name;
            let shared =
                theirs.shared_with(ours).unwrap_or(usize::from(links.shape()[side] == shape[mode]));
            (same_name && shared > 0, shared)
        };
        let pairs = (0..2).flat_map(|side| (0..shape.len()).map(move |mode| (side, mode)));
        let best =
            pairs.filter(|_| links.shape().len() == 2).rev().max_by_key(|&pair| overlap(pair));
        let Some((side, mode)) = best.filter(|&pair| overlap(pair).1 > 0) else {
            return Err(Error::Input(
                "--groups names no element of the model; give two columns, one with the elements \
                 of a mode and one with their groups"
                    .into(),
            ));
        };
        let (links, strangers) =
            links.permuted(&[side, 1 - side])?.aligned(&[Some(&self.names[mode]), None])?;
        self.warnings.extend(strangers[0].first().map(|first| {
            let count = strangers[0].len();
            format!("--groups has names that the model lacks ({count}, the first is {first:?})")
        }));
        let mut names = theirs[1 - side].clone();
        let is_taken = |name: &String| self.names.iter().any(|own| own.name.as_ref() == Some(name));
        names.name = names.name.filter(|name| !is_taken(name)).or(Some("group".into()));
        self.names.to_mut().push(names);
        self.groups = Some((mode, links));
        Ok(())
    }

    /// The number of elements of each mode, the groups included.
    pub fn shape(&self) -> Vec<usize> {
        let groups = self.groups.as_ref().map(|(_, links)| links.shape()[1]);
        self.model.shape().iter().copied().chain(groups).collect()
    }

    /// The model's mode that `mode` is, or gathers.
    pub fn base(&self, mode: usize) -> usize {
        self.groups.as_ref().filter(|_| mode == self.prints.len()).map_or(mode, |groups| groups.0)
    }

    /// The `prints` of its base as those of `mode`. A group's centroid counts each member once.
    fn gathered<'p>(&self, mode: usize, prints: Prints<'p>) -> Prints<'p> {
        let Some((_, links)) = self.groups.as_ref().filter(|_| mode == self.prints.len()) else {
            return prints;
        };
        let mut sums = Array2::zeros((links.shape()[1], prints.ncols()));
        let mut counts = Array2::<f64>::zeros((links.shape()[1], 1));
        links.visit(|index, value| {
            let (member, group) = (prints.row(index[0] as usize), index[1] as usize);
            if value.abs() > 0.0 && !member.is_any_nan() {
                sums.row_mut(group).scaled_add(1.0, &member);
                counts[[group, 0]] += 1.0;
            }
        });
        (sums / counts).into()
    }

    pub fn own(&self, mode: usize) -> Option<Prints<'_>> {
        Some(self.gathered(mode, self.prints[self.base(mode)].as_ref()?.view().into()))
    }

    pub fn prints(&self, mode: usize) -> Result<Prints<'_>> {
        self.own(mode).ok_or_else(|| {
            Error::Input(format!(
                "the model does not reduce mode {mode}, so it has no fingerprints; choose another"
            ))
        })
    }

    /// The other mode that holds the same elements, as the targets of links are also their sources.
    /// Names tell that if they are text, and otherwise only the very same numbers do.
    pub fn twin(&self, mode: usize) -> Option<usize> {
        let (mode, shape) = (self.base(mode), self.model.shape());
        let is_twin = |&other: &usize| {
            let (ours, theirs) = (&self.names[mode], &self.names[other]);
            match ours.shared_with(theirs) {
                Some(shared) if ours.numbers().is_none() => {
                    2 * shared > shape[mode].min(shape[other])
                }
                Some(shared) => 10 * shared > 9 * shape[mode].max(shape[other]),
                None => shape[mode] == shape[other] && mode + other == 1,
            }
        };
        let same_width = |other: usize| self.prints[other].as_ref().map(|own| own.ncols());
        (0..shape.len()).filter(|&other| other != mode && same_width(other).is_some()).find(is_twin)
    }

    /// `[H, A] / √2` for a mode H and its `twin` A, whose inner products are `½HHᵀ + ½AAᵀ`.
    pub fn with_twin(&self, mode: usize, twin: usize) -> Result<Prints<'_>> {
        let (base, theirs) = (self.base(mode), self.prints(twin)?);
        let (ours, places) = (self.prints(base)?, self.names[twin].lookup());
        let mut matched = Array2::zeros((ours.nrows(), theirs.ncols()));
        for (element, mut row) in matched.rows_mut().into_iter().enumerate() {
            let unnamed = places.is_empty() || self.names[base].elements.is_none();
            let place = if unnamed {
                Some(&element)
            } else {
                places.get(&self.names[base].element(element))
            };
            place.into_iter().for_each(|&place| row.assign(&theirs.row(place).mapv(known)));
        }
        let both = concatenate![Axis(1), ours, matched] * std::f64::consts::FRAC_1_SQRT_2;
        Ok(self.gathered(mode, both.into()))
    }
}

/// 0 for a score that no observed cell bears on.
pub fn known(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Model {
    /// The elements of one mode, or the centroids of groups of them, as features. Where the modes
    /// share their components, the fingerprints of all lie in one space.
    pub fn fingerprints(&self, options: &FingerprintOptions) -> Result<Fingerprints> {
        let space = Space::new(self, options.groups.as_ref())?;
        let mode = match &options.mode {
            Some(mode) => ModeNames::find(&space.names, mode, "mode")?,
            None if options.groups.is_some() => self.shape().len(),
            None => 0,
        };
        let (names, fingerprints) = (&space.names[mode], space.prints(mode)?.into_owned());
        Ok(Fingerprints {
            mode: names.label(mode),
            names: (0..fingerprints.nrows()).map(|element| names.value(element)).collect(),
            fingerprints,
            weights: space.weights.map(|weights| weights.to_vec()),
            warnings: space.warnings,
        })
    }
}

impl Fingerprints {
    /// Writes a table with the names (`.csv`, `.tsv`), or a `.npy` file.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        let (path, text) = (path.as_ref(), ModeNames::text);
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy")) {
            return crate::io::write_npy(path, self.fingerprints.view().into_dyn());
        }
        let components = (0..self.fingerprints.ncols()).map(|r| format!("component_{r}"));
        let mode = self.mode.as_str().unwrap_or("element").to_string();
        let header = [mode].into_iter().chain(components);
        crate::io::write_named(path, header, |i| text(&self.names[i]), self.fingerprints.view())
    }
}
