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
