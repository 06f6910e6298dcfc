//! Slices of documents × documents from links between documents and their features.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::{
    Columns, ModeNames, Pattern, Scheme, Sparse, Weighting, batches, describe_shape,
};
use crate::{Error, Links, RelateOptions, Result, memory};

/// Documents per task, and between two looks at the free memory.
const TASK: usize = 64;
const ROUND: usize = 64 * TASK;

/// Rows of unit length, and the same entries by feature.
struct Cosines<'a> {
    rows: &'a Sparse,
    features: Vec<u32>,
    columns: Pattern,
    by_feature: Vec<f64>,
    threshold: f64,
}

/// A thread's sums by document, those that it has touched, and a row's common features.
struct Room {
    sums: Vec<f64>,
    touched: Vec<u32>,
    common: Vec<f64>,
}

impl Cosines<'_> {
    /// Finds the later documents that are close to this `document`.
    ///
    /// Its commonest features, up to a length of half the threshold, add no more than that to any
    /// cosine. So their long columns are not read, and only the few candidates are completed.
    fn find(&self, document: usize, room: &mut Room, mut found: impl FnMut(u32, f64)) {
        let (values, column) =
            (self.rows.values(), |e: usize| self.columns.row(self.features[e] as usize));
        let mut entries = Vec::from_iter(self.rows.pattern().row(document));
        entries.sort_by_key(|&entry| std::cmp::Reverse(column(entry).len()));
        let mut squares = 0.0;
        let (common, rare): (Vec<usize>, Vec<usize>) = entries.into_iter().partition(|&entry| {
            let more = squares + values[entry].powi(2);
            (4.0 * more <= self.threshold.powi(2)).then(|| squares = more).is_some()
        });
        for entry in rare {
            let (others, weights) =
                (&self.columns.keys[column(entry)], &self.by_feature[column(entry)]);
            let later = others.partition_point(|&other| other as usize <= document);
            for (&other, weight) in others[later..].iter().zip(&weights[later..]) {
                if room.sums[other as usize] == 0.0 {
                    room.touched.push(other);
                }
                room.sums[other as usize] += values[entry] * weight;
            }
        }
        common.iter().for_each(|&entry| room.common[self.features[entry] as usize] = values[entry]);
        // Rounding must not drop a cosine that is exactly at the threshold.
        let least = self.threshold * (1.0 - 1e-12);
        for other in room.touched.drain(..) {
            let sum = std::mem::take(&mut room.sums[other as usize]);
            if sum > 0.0 && sum + squares.sqrt() >= least {
                let theirs = self.rows.pattern().row(other as usize).filter(|_| squares > 0.0);
                let rest =
                    theirs.map(|entry| room.common[self.features[entry] as usize] * values[entry]);
                let cosine = sum + rest.sum::<f64>();
                if cosine >= least {
                    found(other, cosine.min(1.0));
                }
            }
        }
        common.iter().for_each(|&entry| room.common[self.features[entry] as usize] = 0.0);
    }
}

/// Adds the pairs of different `rows` whose inner product reaches the `threshold` to a slice.
fn add_cosines(rows: &Sparse, threshold: f64, slice: u32, links: &mut Columns) -> Result<()> {
    let (&[documents, features], listing) = (rows.shape(), rows.listing()) else { unreachable!() };
    let (columns, by_feature) = Pattern::sort(rows.shape(), 1, &listing);
    let cosines = Cosines { rows, features: rows.indices(1), columns, by_feature, threshold };
    let room =
        || Room { sums: vec![0.0; documents], touched: Vec::new(), common: vec![0.0; features] };
    let task = |room: &mut Room, documents: Range<usize>| {
        let mut found = Vec::new();
        for own in documents {
            cosines.find(own, room, |other, cosine| found.push((own as u32, other, cosine)));
        }
        found
    };
    for round in batches(0..documents, ROUND) {
        let tasks = Vec::from_iter(batches(round.clone(), TASK));
        let found: Vec<Vec<_>> = tasks.into_par_iter().map_init(room, task).collect();
        let pairs: usize = found.iter().map(Vec::len).sum();
        // Later documents have fewer partners left, so about half as many each are still to come.
        let expected =
            pairs as f64 * (1.0 + (documents - round.end) as f64 / round.len() as f64 / 2.0);
        memory::require_free(
            &format!("the pairs with a cosine from --threshold {threshold}"),
            40.0 * expected,
        )?;
        for (own, other, cosine) in found.into_iter().flatten() {
            links.push(&[own, other, slice], cosine);
            links.push(&[other, own, slice], cosine);
        }
    }
    Ok(())
}

/// Builds documents × documents × slices. Each of the `tables` links documents to features, such
/// as terms or authors, and gives a slice of the cosines between different documents. Documents
/// are matched by name.
pub fn relate(tables: &[Links], options: &RelateOptions) -> Result<Sparse> {
    let RelateOptions { threshold, log, idf, links: ready } = options;
    let usage = |message: &str| Err(Error::Usage(message.into()));
    if tables.is_empty() || ![1, tables.len()].contains(&threshold.len()) {
        return usage("give at least one table, and one --threshold or one for each table");
    } else if !threshold.iter().all(|own| (0.0..=1.0).contains(own)) {
        return usage("--threshold is a cosine, and must be from 0 to 1");
    }
    let inputs: Vec<_> = tables.iter().chain(ready).collect();
    let mut all = inputs.iter().map(|links| links.read()).collect::<Result<Vec<_>>>()?;
    // The first table's heading finds the documents in the others.
    let heading = |own: &Sparse, mode: usize| own.names()?.get(mode)?.name.clone();
    let first = heading(&all[0], 0).filter(|_| all.iter().all(|own| own.shape().len() == 2));
    for own in &mut all[1..tables.len()] {
        if first.is_some() && heading(own, 1) == first && heading(own, 0) != first {
            *own = own.permuted(&[1, 0])?;
        }
    }
    let names: Vec<_> = all.iter().map(|own| ModeNames::or_none(own.names(), 2)).collect();
    // The modes of each that hold documents.
    let modes =
        || (0..all.len()).flat_map(|n| (0..=usize::from(n >= tables.len())).map(move |m| (n, m)));
    let documents = ModeNames::union(modes().map(|(n, mode)| &names[n][mode]));
    let known = names[0][0].lookup();
    let is_known = |name| known.contains_key(&ModeNames::text(name));
    for (n, mode) in modes() {
        let problem = match &all[n] {
            own if own.shape().len() != 2 => {
                &format!("is {}; give two modes", describe_shape(own.shape()))
            }
            own if own.values().iter().any(|value| !value.is_finite()) => {
                "has a missing value; give each"
            }
            _ if names[n][mode].elements.is_none() && documents.elements.is_some() => {
                "has no names to match the others' by; name the documents in all or in none"
            }
            _ if names[n][mode].elements.as_ref().is_some_and(|own| !own.iter().any(is_known)) => {
                "shares no document with the first table; put the documents in its first column"
            }
            _ => continue,
        };
        let which =
            inputs[n].path().map_or(format!("table {n}"), |path| path.display().to_string());
        return Err(Error::Input(format!("{which} {problem}")));
    }

    let (mut links, mut slices) = (Columns::new(3), Vec::new());
    for (slice, (own, input)) in (0..).zip(all.iter().zip(inputs)) {
        let is_ready = slice as usize >= tables.len();
        let (own, _) = own.aligned(&[Some(&documents), is_ready.then_some(&documents)])?;
        if is_ready {
            own.visit(|index, value| links.push(&[index[0], index[1], slice], value));
        } else {
            let schemes = idf.then_some((1, Scheme::Idf)).into_iter().chain([(0, Scheme::Cosine)]);
            let (rows, _) = Weighting::estimate(&own, *log, schemes)?;
            add_cosines(&rows, threshold[slice as usize % threshold.len()], slice, &mut links)?;
        }
        let stem = input.path().and_then(|path| Some(path.file_prefix()?.to_string_lossy().into()));
        let name = stem.or(names[slice as usize][1].name.clone()).map(serde_json::Value::String);
        slices.push(
            name.filter(|name| !slices.contains(name)).unwrap_or(format!("slice_{slice}").into()),
        );
    }
    let longest = modes().map(|(n, mode)| all[n].shape()[mode]).max().unwrap_or(1);
    let count = documents.elements.as_ref().map_or(longest, Vec::len);
    let named =
        |name: &str, elements| ModeNames { name: Some(name.into()), elements, time_type: None };
    let own = documents.name.as_deref().unwrap_or("document");
    Sparse::of(&[count, count, all.len()], links)?.with_names(vec![
        named(own, documents.elements.clone()),
        named("related", documents.elements.clone()),
        named("slice", Some(slices)),
    ])
}
