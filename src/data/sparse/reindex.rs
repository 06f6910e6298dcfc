//! Sparse arrays with other elements: fewer, renumbered, merged, or matched by name.

use std::ops::Range;

use super::{BATCH, Columns, Listing, Sparse, batches};
use crate::data::{Data, Dropped, ModeNames, kept, with_size};
use crate::{Error, Result};

/// The new number of an element that is left out.
const NOWHERE: u32 = u32::MAX;

impl Sparse {
    /// The cells of a dense array that are not zero.
    pub(crate) fn of_dense(data: &Data<'_>) -> Result<Self> {
        let (mut columns, mut piece) = (Columns::new(data.shape().len()), [0.0; 1024]);
        for first in (0..data.cell_count()).step_by(piece.len()) {
            let piece = &mut piece[..(data.cell_count() - first).min(1024)];
            data.read(first, piece);
            for (offset, &cell) in (first..).zip(&*piece).filter(|(_, cell)| **cell != 0.0) {
                let index = data.own_index(offset).into_iter().map(|index| index as u32);
                columns.push(&Vec::from_iter(index), cell);
            }
        }
        let sparse = Self::of(&data.shape(), columns)?;
        data.names().map(Vec::from).into_iter().try_fold(sparse, Self::with_names)
    }

    /// The array of `shape`, without names, in which element i of each mode that has a map becomes
    /// `map[i]`. Entries that meet are added up.
    pub(crate) fn renumbered(&self, shape: &[usize], maps: &[Option<Vec<u32>>]) -> Result<Self> {
        self.renumbered_among(batches(0..self.entries(), BATCH), shape, maps)
    }

    /// Likewise, from only some `batches` of entries.
    fn renumbered_among(
        &self,
        batches: impl Iterator<Item = Range<usize>>,
        shape: &[usize],
        maps: &[Option<Vec<u32>>],
    ) -> Result<Self> {
        let (mut columns, mut new) = (Columns::new(shape.len()), vec![[0; BATCH]; shape.len()]);
        let mut staying = Vec::new();
        for batch in batches {
            staying.clear();
            staying.extend(0..batch.len());
            for (mode, (new, map)) in new.iter_mut().zip(maps).enumerate() {
                let new = &mut new[..batch.len()];
                self.listing().indices(mode, batch.start, new);
                if let Some(map) = map {
                    new.iter_mut().for_each(|index| *index = map[*index as usize]);
                    staying.retain(|&place| new[place] != NOWHERE);
                }
            }
            for (column, new) in columns.indices.iter_mut().zip(&new) {
                column.extend(staying.iter().map(|&place| new[place]));
            }
            columns.values.extend(staying.iter().map(|place| self.values()[batch.start + place]));
        }
        Ok(Self { unlisted: self.unlisted(), repeats: self.repeats, ..Self::of(shape, columns)? })
    }

    /// Only these different `elements` of `mode`, in their order.
    pub(crate) fn selected(&self, mode: usize, elements: &[usize]) -> Result<Self> {
        let (shape, mut maps) =
            (with_size(self.shape(), mode, elements.len()), vec![None; self.shape().len()]);
        maps[mode] = Some(places(self.shape()[mode], elements));
        let rows = elements.iter().flat_map(|&element| batches(self.pattern.row(element), BATCH));
        if mode == 0 {
            self.renumbered_among(rows, &shape, &maps)
        } else {
            self.renumbered(&shape, &maps)
        }
    }

    /// The array without these elements, and without names.
    pub(crate) fn without(&self, dropped: &Dropped) -> Result<Self> {
        if dropped.iter().all(Vec::is_empty) {
            return Ok(Self { names: None, ..self.clone() });
        }
        let modes = self.shape().iter().zip(dropped);
        let (shape, maps): (Vec<_>, Vec<_>) = modes
            .map(|(&size, list)| (size - list.len(), Some(places(size, &kept(size, list)))))
            .unzip();
        self.renumbered(&shape, &maps)
    }

    /// The sums across `modes`, which are left with size 1.
    pub(crate) fn summed_across(&self, modes: &[usize]) -> Result<Self> {
        let of_mode = |(mode, &size): (usize, &usize)| match modes.contains(&mode) {
            true => (1, Some(vec![0; size])),
            false => (size, None),
        };
        let (shape, maps): (Vec<_>, Vec<_>) = self.shape().iter().enumerate().map(of_mode).unzip();
        self.renumbered(&shape, &maps)
    }

    /// The array in which each mode has the elements that `wanted` names, in that order, unless it
    /// names none. Also returns for each mode the names of the elements that are left out.
    pub(crate) fn aligned(
        &self,
        wanted: &[Option<&ModeNames>],
    ) -> Result<(Self, Vec<Vec<String>>)> {
        let mut names = ModeNames::or_none(self.names(), wanted.len());
        let (mut shape, mut maps) = (self.shape().to_vec(), vec![None; wanted.len()]);
        let mut strangers = vec![Vec::new(); wanted.len()];
        for (mode, wanted) in wanted.iter().enumerate() {
            let differs = |wanted: &&ModeNames| {
                wanted.elements.is_some()
                    && names[mode]
                        .elements
                        .as_ref()
                        .is_some_and(|_| wanted.elements != names[mode].elements)
            };
            let Some(wanted) = wanted.filter(differs) else { continue };
            let known = wanted.lookup();
            let place = |element: usize| {
                let name = names[mode].element(element);
                known.get(&name).map(|&place| place as u32).unwrap_or_else(|| {
                    strangers[mode].push(name);
                    NOWHERE
                })
            };
            maps[mode] = Some((0..shape[mode]).map(place).collect());
            shape[mode] = wanted.elements.as_ref().map_or(0, Vec::len);
            names[mode].elements = wanted.elements.clone();
        }
        if maps.iter().all(Option::is_none) {
            return Ok((self.clone(), strangers));
        }
        Ok((self.renumbered(&shape, &maps)?.with_names(names)?, strangers))
    }

    /// The array in which all `modes` have every element that one of them names.
    pub(crate) fn with_common_elements(&self, modes: &[usize]) -> Result<Self> {
        let Some(names) = self.names() else { return Ok(self.clone()) };
        let union = ModeNames::union(modes.iter().map(|&mode| &names[mode]));
        let wanted = |mode| modes.contains(&mode).then_some(&union);
        Ok(self.aligned(&Vec::from_iter((0..names.len()).map(wanted)))?.0)
    }

    /// The array with mode `order[n]` as its mode n.
    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        if order.is_sorted() {
            return Ok(self.clone());
        }
        let indices = order.iter().map(|&mode| self.indices(mode)).collect();
        let shape: Vec<_> = order.iter().map(|&mode| self.shape()[mode]).collect();
        let names = self.names().map(|names| order.iter().map(|&mode| names[mode].clone()));
        Ok(Self {
            names: names.map(|names| Vec::from_iter(names).into()),
            unlisted: self.unlisted,
            repeats: self.repeats,
            ..Self::of(&shape, Columns { indices, values: self.values().to_vec() })?
        })
    }

    /// The array with the meaning of its unlisted cells settled, by the user's word if there is one.
    pub(crate) fn settled(&self, unlisted: Option<super::Unlisted>) -> Result<Self> {
        let settled = unlisted.or(self.unlisted()).ok_or_else(|| {
            Error::Input(format!(
                "the table gives values for {} of {:.0} cells, so the rest may be zero or missing; \
                 say which with --unlisted zero or --unlisted missing, or with --value none if its \
                 last column holds names",
                self.entries(),
                crate::data::total_cells(self.shape())
            ))
        })?;
        Ok(self.clone().with_unlisted(settled))
    }
}

/// For each of so many elements, its place among the `chosen`.
fn places(size: usize, chosen: &[usize]) -> Vec<u32> {
    let mut places = vec![NOWHERE; size];
    (0..).zip(chosen).for_each(|(place, &element)| places[element] = place);
    places
}
