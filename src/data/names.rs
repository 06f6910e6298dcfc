//! What a mode and its elements are called.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The names that go with one mode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModeNames {
    /// The mode's own.
    pub name: Option<String>,
    /// A text or a number for each element.
    pub elements: Option<Vec<serde_json::Value>>,
    /// Where the texts stand for dates or durations, their type as pandas writes it.
    #[serde(default)]
    pub time_type: Option<String>,
}

impl ModeNames {
    /// `names`, or no name in each of so many `modes`.
    pub(crate) fn or_none(names: Option<&[Self]>, modes: usize) -> Vec<Self> {
        names.map_or_else(|| vec![Self::default(); modes], Vec::from)
    }

    /// The mode that `text` names or numbers.
    pub(crate) fn find(names: &[Self], text: &str, flag: &str) -> Result<usize> {
        let named = names.iter().position(|mode| mode.name.as_deref() == Some(text));
        let numbered = text.trim().parse().ok().filter(|&mode| mode < names.len());
        named.or(numbered).ok_or_else(|| {
            let known =
                names.iter().filter_map(|mode| Some(format!(" or {:?}", mode.name.as_ref()?)));
            Error::Usage(format!(
                "--{flag} names no mode with {text:?}; give a number from 0 to {}{}",
                names.len() - 1,
                known.collect::<String>()
            ))
        })
    }

    /// Its own name, or else one from the number of its `mode`.
    pub(crate) fn heading(&self, mode: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("mode_{mode}"))
    }

    /// The elements as the values of a numeric axis.
    pub(crate) fn numbers(&self) -> Option<Vec<f64>> {
        self.elements.as_ref()?.iter().map(serde_json::Value::as_f64).collect()
    }

    /// An element's name, or else its number.
    pub(crate) fn element(&self, element: usize) -> String {
        self.elements
            .as_ref()
            .map_or_else(|| element.to_string(), |names| Self::text(&names[element]))
    }

    /// Likewise, as it was given.
    pub(crate) fn value(&self, element: usize) -> serde_json::Value {
        self.elements.as_ref().map_or(element.into(), |names| names[element].clone())
    }

    /// Its own name, or else the number of its `mode`.
    pub(crate) fn label(&self, mode: usize) -> serde_json::Value {
        self.name.clone().map_or(mode.into(), Into::into)
    }

    pub(crate) fn text(name: &serde_json::Value) -> String {
        name.as_str().map_or_else(|| name.to_string(), String::from)
    }

    /// How many of its elements `other` has too, if both name theirs.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<usize> {
        let (own, theirs) =
            (self.elements.as_ref()?, other.elements.as_ref().map(|_| other.lookup())?);
        Some(own.iter().filter(|name| theirs.contains_key(&Self::text(name))).count())
    }

    /// Each element's number by its name.
    pub(crate) fn lookup(&self) -> HashMap<String, usize> {
        let count = self.elements.as_ref().map_or(0, Vec::len);
        (0..count).rev().map(|element| (self.element(element), element)).collect()
    }

    /// The elements of all, each once, under the first's name. Numbers rise.
    pub(crate) fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut union, mut seen) = (Self::default(), HashSet::new());
        for names in all {
            union.name = union.name.or(names.name.clone());
            let Some(elements) = &names.elements else { continue };
            let new = (0..elements.len()).filter(|&element| seen.insert(names.element(element)));
            union.elements.get_or_insert_default().extend(new.map(|i| elements[i].clone()));
        }
        if union.numbers().is_some() {
            let number = |name: &serde_json::Value| name.as_f64().unwrap_or_default();
            union
                .elements
                .iter_mut()
                .for_each(|all| all.sort_by(|a, b| number(a).total_cmp(&number(b))));
        }
        union
    }

    pub(super) fn without(self, size: usize, dropped: &[usize]) -> Self {
        if dropped.is_empty() {
            return self;
        }
        let name = |element| self.value(element);
        Self { elements: Some(super::kept(size, dropped).into_iter().map(name).collect()), ..self }
    }

    pub(crate) fn check(names: &[Self], shape: &[usize]) -> Result<()> {
        let suits = |(names, &size): (&Self, _)| {
            names.elements.as_ref().is_none_or(|list| list.len() == size)
        };
        if names.len() == shape.len() && names.iter().zip(shape).all(suits) {
            return Ok(());
        }
        let shape = super::describe_shape(shape);
        Err(Error::Input(format!(
            "the names do not match the shape {shape}; give one for each element"
        )))
    }
}
