use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::contraction::Unfolding;
use super::matrix::Scratch;
use super::multiply::Update;
use super::profiles::Operand;
use super::stream::STRIP_ROWS;
use super::tasks::{piece_length, task_count};
use super::{Cpu, Lanes};
use crate::backend::{Assignment, Block, Profiles, Query, check};
use crate::{Result, memory};

/// The scores of one band of elements stay in the first-level cache.
const BAND_BYTES: usize = 16 << 10;

/// Multiplies a band of elements by all centres, and picks from the scores while they are cached.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    query: Query<'_>,
) -> Result<Assignment> {
    let (fold, clusters) = check::nearest_centre(x.shape(), mode, query)?;
    let x = Unfolding { cells: x.values::<T>()?, fold };
    let fibres = 0..fold.fibres();
    let mut centres = Scratch::new(cpu, fibres.len(), clusters);
    Operand::new(Profiles::Stored(query.centres), fold, clusters)?.fill(
        cpu,
        fibres.clone(),
        &mut centres,
    );
    // No padding lane can win.
    let mut biases = query.biases.values::<T>()?.to_vec();
    biases.resize(centres.width(), T::from_f64(f64::INFINITY));

    let band = (BAND_BYTES / size_of::<T>() / centres.width() / STRIP_ROWS).max(1) * STRIP_ROWS;
    let height =
        piece_length(fold.size, task_count(fold.cells().max(fold.size * clusters)), STRIP_ROWS);
    let mut labels = query.current.indices()?.to_vec();
    let mut margins = memory::zeros::<T>(if query.margins { fold.size } else { 0 });
    let mut pieces_of_margins = margins.chunks_mut(height);
    let tasks: Vec<_> =
        labels.chunks_mut(height).map(|labels| (labels, pieces_of_margins.next())).collect();
    let task = |(task, (labels, mut margins)): (usize, (&mut [u32], Option<&mut [T]>))| {
        let mut scores = Scratch::new(cpu, band.min(labels.len()), clusters);
        let (mut counts, mut decrease) = (vec![0; clusters], 0.0);
        for first in (0..labels.len()).step_by(band) {
            let rows = first..labels.len().min(first + band);
            let (start, end) = (task * height + rows.start, task * height + rows.end);
            let (pieces, next) =
                (x.matrices(start..end, fibres.clone()), x.ahead(end..end + band, fibres.clone()));
            let w = centres.top(fibres.len());
            cpu.add_products(scores.top_mut(rows.len()), Update::Replace, pieces, w, next);
            decrease += cpu.set.run(Pick {
                products: scores.cells_mut(),
                biases: &biases,
                labels: &mut labels[rows.clone()],
                margins: margins.as_mut().map(|margins| &mut margins[rows]),
                counts: &mut counts,
            });
        }
        (counts, decrease)
    };
    let results: Vec<(Vec<u32>, f64)> = tasks.into_par_iter().enumerate().map(task).collect();

    let counts: Vec<u32> =
        (0..clusters).map(|k| results.iter().map(|result| result.0[k]).sum()).collect();
    Ok(Assignment {
        labels: Block::from_indices(labels, clusters)?,
        counts: Block::from_indices(counts, fold.size + 1)?,
        decrease: Block::new(&[1], vec![results.iter().map(|result| result.1).sum::<f64>()])?,
        margins: query.margins.then(|| Block::new(&[fold.size], margins)).transpose()?,
    })
}

/// Relabels a band of elements from their products with the centres.
struct Pick<'a, T> {
    products: &'a mut [T],
    biases: &'a [T],
    labels: &'a mut [u32],
    margins: Option<&'a mut [T]>,
    counts: &'a mut [u32],
}

impl<T: Lanes> WithSimd for Pick<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self { products, biases, labels, mut margins, counts } = self;
        let (lanes, minus_two) = (T::lanes::<S>(), T::splat(simd, T::from_f64(-2.0)));
        let mut decrease = 0.0;
        for (row, (scores, label)) in
            products.chunks_exact_mut(biases.len()).zip(labels).enumerate()
        {
            let mut least = T::splat(simd, T::from_f64(f64::INFINITY));
            for (scores, biases) in scores.chunks_exact_mut(lanes).zip(biases.chunks_exact(lanes)) {
                let score =
                    T::mul_add(simd, [minus_two, T::load::<S>(scores), T::load::<S>(biases)]);
                T::store::<S>(scores, score);
                least = T::least(simd, least, score);
            }
            let (least, scores) = (T::reduce_min(simd, least), &scores[..counts.len()]);
            // Most elements stay, and need no search.
            let own = scores[*label as usize];
            if own > least
                && let Some(best) = scores.iter().position(|&score| score == least)
            {
                *label = best as u32;
                decrease += (own - least).to_f64();
            }
            counts[*label as usize] += 1;
            if let Some(margins) = &mut margins {
                let rivals = scores.iter().enumerate().filter(|(k, _)| *k != *label as usize);
                let second =
                    rivals.map(|(_, &score)| score).reduce(|a, b| if b < a { b } else { a });
                margins[row] = second.map_or(T::ZERO, |second| second - least);
            }
        }
        decrease
    }
}
