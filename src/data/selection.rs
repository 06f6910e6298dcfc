//! Options that pick a mode and some of its elements, by name or by number.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Data, ModeNames};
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

/// Values for the elements of a mode. It parses from `FIRST:LAST`, or from a list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    /// Evenly spaced, from the first element's to the last's.
    Even(f64, f64),
    /// One for each.
    Listed(Vec<f64>),
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let axis = match text.split_once(':') {
            Some((first, last)) => {
                number(first).zip(number(last)).map(|(first, last)| Self::Even(first, last))
            }
            None => text.split(',').map(number).collect::<Option<_>>().map(Self::Listed),
        };
        axis.ok_or("give the first value and the last, as in 1=250:450, or all with commas")
    }
}

/// The data with the values of these `axes` as its elements' names.
pub fn with_axes<'a>(data: Data<'a>, axes: &[ForMode<Axis>]) -> Result<Data<'a>> {
    let shape = data.shape();
    let mut names = ModeNames::or_none(data.names(), shape.len());
    for ForMode { mode, value: axis } in axes {
        let mode = ModeNames::find(&names, mode, "axis")?;
        let (size, steps) = (shape[mode], (shape[mode].max(2) - 1) as f64);
        let values: Vec<f64> = match axis {
            Axis::Even(first, last) => {
                (0..size).map(|i| first + (last - first) * i as f64 / steps).collect()
            }
            Axis::Listed(values) => values.clone(),
        };
        if values.len() != size {
            let count = values.len();
            return Err(Error::Usage(format!(
                "--axis gives {count} values for the {size} elements of mode {mode}; give one each, or FIRST:LAST"
            )));
        }
        (names[mode].elements, names[mode].time_type) =
            (Some(values.into_iter().map(Into::into).collect()), None);
    }
    if axes.is_empty() { Ok(data) } else { data.with_names(names) }
}

/// For each mode, the elements that the `lists` of this `flag` name.
pub fn picked(
    names: &[ModeNames],
    shape: &[usize],
    lists: &[ForMode<String>],
    flag: &str,
) -> Result<Vec<Vec<usize>>> {
    let mut chosen = vec![Vec::new(); shape.len()];
    for ForMode { mode, value: list } in lists {
        let mode = ModeNames::find(names, mode, flag)?;
        let elements = Elements::new(&names[mode], shape[mode]);
        // A name may hold a comma.
        let items =
            if elements.named(list).is_empty() { list.split(',').collect() } else { vec![&**list] };
        for item in items {
            let picked = elements.pick(item.trim());
            if picked.is_empty() {
                let (first, last) = (names[mode].element(0), names[mode].element(shape[mode] - 1));
                return Err(Error::Usage(format!(
                    "--{flag} finds no element {item:?} in mode {mode}, whose elements run from \
                     {first} to {last}; give some of them, or a range as FROM:TO"
                )));
            }
            chosen[mode].extend(picked);
        }
        chosen[mode].sort_unstable();
        chosen[mode].dedup();
    }
    Ok(chosen)
}

/// The elements of one mode, each with its place on the numeric axis or else its number.
struct Elements {
    by_name: HashMap<String, Vec<usize>>,
    places: Vec<f64>,
    numeric: bool,
}

impl Elements {
    fn new(names: &ModeNames, size: usize) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        (0..size)
            .for_each(|element| by_name.entry(names.element(element)).or_default().push(element));
        Self {
            by_name,
            numeric: names.numbers().is_some(),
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
            None if self.numeric => number(text),
            None => text.trim().parse::<u32>().ok().map(f64::from),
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
