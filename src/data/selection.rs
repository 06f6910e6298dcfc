//! Options that pick a mode and some of its elements, by name or by number.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Dense, ModeNames};
use crate::{Error, Result};

/// A value for one mode. It parses from `MODE=VALUE`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ForMode<T> {
    /// The mode's number or name.
    pub mode: String,
    /// What goes with it.
    pub value: T,
}

impl<T> ForMode<T> {
    /// `value` for the `mode` of this number or name.
    pub fn new(mode: impl ToString, value: impl Into<T>) -> Self {
        Self { mode: mode.to_string(), value: value.into() }
    }
}

impl<T: FromStr<Err: fmt::Display>> FromStr for ForMode<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mode, value) = text.split_once('=').ok_or("begin with the mode and =, as in 0=…")?;
        Ok(Self { mode: mode.into(), value: value.parse().map_err(|error| format!("{error}"))? })
    }
}

/// Evenly spaced values for the elements of a mode. It parses from `FIRST:LAST`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Axis {
    /// The first element's.
    pub first: f64,
    /// The last element's.
    pub last: f64,
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let ends = text.split_once(':').and_then(|(first, last)| number(first).zip(number(last)));
        let (first, last) = ends.ok_or("give the first value and the last, as in 1=250:450")?;
        Ok(Self { first, last })
    }
}

/// The data with the values of these `axes` as its elements' names.
pub fn with_axes<'a>(data: Dense<'a>, axes: &[ForMode<Axis>]) -> Result<Dense<'a>> {
    let shape = data.shape();
    let mut names = ModeNames::or_none(data.names(), shape.len());
    for ForMode { mode, value: Axis { first, last } } in axes {
        let mode = ModeNames::find(&names, mode, "axis")?;
        let steps = (shape[mode].max(2) - 1) as f64;
        let value = |i: usize| (first + (last - first) * i as f64 / steps).into();
        (names[mode].elements, names[mode].time_type) =
            (Some((0..shape[mode]).map(value).collect()), None);
    }
    if axes.is_empty() { Ok(data) } else { data.with_names(names) }
}

/// For each mode, the elements that the `lists` name.
pub fn excluded(data: &Dense<'_>, lists: &[ForMode<String>]) -> Result<Vec<Vec<usize>>> {
    let shape = data.shape();
    let names = ModeNames::or_none(data.names().filter(|_| !lists.is_empty()), shape.len());
    let mut dropped = vec![Vec::new(); shape.len()];
    for ForMode { mode, value: list } in lists {
        let mode = ModeNames::find(&names, mode, "exclude")?;
        let elements = Elements::new(&names[mode], shape[mode]);
        // A name may hold a comma.
        let items =
            if elements.named(list).is_empty() { list.split(',').collect() } else { vec![&**list] };
        for item in items {
            let picked = elements.pick(item.trim());
            if picked.is_empty() {
                let (first, last) = (names[mode].element(0), names[mode].element(shape[mode] - 1));
                return Err(Error::Usage(format!(
                    "--exclude finds no element {item:?} in mode {mode}, whose elements run from \
                     {first} to {last}; give some of them, or a range as FROM:TO"
                )));
            }
            dropped[mode].extend(picked);
        }
        dropped[mode].sort_unstable();
        dropped[mode].dedup();
    }
    Ok(dropped)
}

/// The elements of one mode, each with its place on the numeric axis or else its number.
struct Elements {
    by_name: HashMap<String, Vec<usize>>,
    places: Vec<f64>,
}

impl Elements {
    fn new(names: &ModeNames, size: usize) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        (0..size)
            .for_each(|element| by_name.entry(names.element(element)).or_default().push(element));
        Self {
            by_name,
            places: names.numbers().unwrap_or_else(|| (0..size).map(|i| i as f64).collect()),
        }
    }

    fn named(&self, name: &str) -> Vec<usize> {
        self.by_name.get(name).cloned().unwrap_or_default()
    }

    /// A name, a place, or a range of either that includes both ends and may lack one.
    fn pick(&self, item: &str) -> Vec<usize> {
        let named = self.named(item);
        if !named.is_empty() || item.is_empty() {
            return named;
        }
        let end = |text: &str, open: f64| match self.named(text.trim()).first() {
            Some(&element) => Some(self.places[element]),
            None if text.trim().is_empty() => Some(open),
            None => number(text),
        };
        let (from, to) = item.split_once(':').unwrap_or((item, item));
        let Some((from, to)) = end(from, f64::NEG_INFINITY).zip(end(to, f64::INFINITY)) else {
            return Vec::new();
        };
        // Evenly spaced values are off by a rounding.
        let within = |&element: &usize| {
            let (place, slack) = (self.places[element], 1e-14 * self.places[element].abs());
            from.min(to) <= place + slack && place - slack <= from.max(to)
        };
        (0..self.places.len()).filter(within).collect()
    }
}
