//! What a mode and its elements are called.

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

    /// The elements as the values of a numeric axis.
    pub(crate) fn numbers(&self) -> Option<Vec<f64>> {
        self.elements.as_ref()?.iter().map(serde_json::Value::as_f64).collect()
    }

    /// An element's name, or else its number.
    pub(crate) fn element(&self, element: usize) -> String {
        let name = self.elements.as_ref().map(|names| &names[element]);
        let text =
            |name: &serde_json::Value| name.as_str().map_or_else(|| name.to_string(), String::from);
        name.map_or_else(|| element.to_string(), text)
    }

    pub(super) fn without(self, size: usize, dropped: &[usize]) -> Self {
        if dropped.is_empty() {
            return self;
        }
        let name = |i: usize| self.elements.as_ref().map_or(i.into(), |names| names[i].clone());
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
