use std::ops::Range;

use faer::MatRef;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::contraction::Unfolding;
use super::matrix::Scratch;
use super::multiply::Update;
use super::prefetch::fetch;
use super::profiles::Operand;
use super::stream::STRIP_ROWS;
use super::tasks::{piece_length, places_where, task_count};
use super::{Cpu, Lanes};
use crate::backend::{Assignment, Block, Profiles, Query, check};
use crate::{Result, memory};

/// One band of elements, and its scores, stay in the first-level cache.
const BAND_BYTES: usize = 16 << 10;
/// Rows ahead that are fetched while the open ones are gathered.
const GATHER_AHEAD: usize = 8;

/// Multiplies a band of elements by all centres, and picks from the scores while they are cached.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Block<'_>,
    mode: usize,
    query: Query<'_>,
) -> Result<Assignment> {
    let (fold, clusters) = check::nearest_centre(x.shape(), mode, query)?;
    let mut centres = Scratch::new(cpu, fold.fibres(), clusters);
    let operand = Operand::new(Profiles::Stored(query.centres), fold, clusters)?;
    operand.fill(cpu, 0..fold.fibres(), &mut centres);
    let (width, infinity) = (centres.width(), T::from_f64(f64::INFINITY));
    // No padding lane can win.
    let mut biases = query.biases.values::<T>()?.to_vec();
    biases.resize(width, infinity);
    let mut exclusions = vec![T::ZERO; 2 * width];
    exclusions[width] = infinity;
    // Only contiguous rows are worth gathering.
    let bounds = match query.bounds.filter(|_| fold.before == 1) {
        Some(bounds) => {
            Some([bounds.squares.values()?, bounds.slack.values()?, bounds.drifts.values()?])
        }
        None => None,
    };
    let search = Search {
        cpu,
        x: Unfolding { cells: x.values()?, fold },
        centres,
        biases,
        exclusions,
        current: query.current.indices()?,
        bounds,
        band: (BAND_BYTES / size_of::<T>() / width.max(fold.fibres()) / STRIP_ROWS).max(1)
            * STRIP_ROWS,
    };

    let tasks = task_count(fold.cells().max(fold.size * clusters));
    let height = piece_length(fold.size, tasks, STRIP_ROWS);
    let mut labels = memory::zeros(fold.size);
    let [mut margins, mut slack] = [query.margins, bounds.is_some()]
        .map(|wanted| memory::zeros::<T>(if wanted { fold.size } else { 0 }));
    let (mut margins_left, mut slack_left) = (margins.chunks_mut(height), slack.chunks_mut(height));
    let shares = labels.chunks_mut(height).enumerate().map(|(task, labels)| Share {
        first: task * height,
        labels,
        margins: margins_left.next(),
        slack: slack_left.next(),
        counts: vec![0; clusters],
        decrease: 0.0,
    });
    let mut shares: Vec<_> = shares.collect();
    shares.par_iter_mut().for_each(|share| search.relabel(share));

    let counts: Vec<u32> =
        (0..clusters).map(|k| shares.iter().map(|share| share.counts[k]).sum()).collect();
    let decrease: f64 = shares.iter().map(|share| share.decrease).sum();
    Ok(Assignment {
        labels: Block::from_indices(labels, clusters)?,
        counts: Block::from_indices(counts, fold.size + 1)?,
        decrease: Block::new(&[1], vec![decrease])?,
        margins: query.margins.then(|| Block::new(&[fold.size], margins)).transpose()?,
        slack: bounds.map(|_| Block::new(&[fold.size], slack)).transpose()?,
    })
}

struct Search<'a, T> {
    cpu: &'a Cpu<T>,
    x: Unfolding<'a, T>,
    centres: Scratch<T>,
    biases: Vec<T>,
    /// Zeros around one infinity: a window of it takes one cluster out of a minimum.
    exclusions: Vec<T>,
    current: &'a [u32],
    /// The squares, the slack and the drifts.
    bounds: Option<[&'a [T]; 3]>,
    band: usize,
}

/// One task's results, for the elements from `first` on.
struct Share<'a, T> {
    first: usize,
    labels: &'a mut [u32],
    margins: Option<&'a mut [T]>,
    slack: Option<&'a mut [T]>,
    counts: Vec<u32>,
    decrease: f64,
}

impl<T: Lanes> Search<'_, T> {
    fn relabel(&self, share: &mut Share<'_, T>) {
        let elements = share.first..share.first + share.labels.len();
        share.labels.copy_from_slice(&self.current[elements.clone()]);
        let mut scores = Scratch::new(self.cpu, self.band.min(elements.len()), self.biases.len());
        // Past a half, reading every row in place is faster, and tightens every bound.
        match self.open_rows(share).filter(|open| 2 * open.len() < elements.len()) {
            Some(open) => self.relabel_gathered(&open, &mut scores, share),
            None => self.relabel_all(elements, &mut scores, share),
        }
        share.labels.iter().for_each(|&k| share.counts[k as usize] += 1);
    }

    /// Takes the drifts off the slack, and lists the rows that have none left.
    fn open_rows(&self, share: &mut Share<'_, T>) -> Option<Vec<usize>> {
        let ([_, before, drifts], slack) = (self.bounds?, share.slack.as_mut()?);
        let rows = slack.iter_mut().zip(&before[share.first..]).zip(&*share.labels);
        let spent = rows.map(|((slack, &before), &label)| {
            *slack = before - drifts[label as usize];
            *slack <= T::ZERO
        });
        let open = places_where(0, spent);
        share.margins.is_none().then_some(open)
    }

    fn relabel_all(
        &self,
        elements: Range<usize>,
        scores: &mut Scratch<T>,
        share: &mut Share<'_, T>,
    ) {
        let (x, fibres) = (self.x, 0..self.x.fold.fibres());
        for start in elements.clone().step_by(self.band) {
            let end = elements.end.min(start + self.band);
            let pieces = x.matrices(start..end, fibres.clone());
            let next = x.ahead(end..end + self.band, fibres.clone());
            let centres = self.centres.top(fibres.len());
            self.cpu.add_products(
                scores.top_mut(end - start),
                Update::Replace,
                pieces,
                centres,
                next,
            );
            let rows = start - elements.start..end - elements.start;
            self.cpu.set.run(Pick { search: self, products: scores, rows, share });
        }
    }

    fn relabel_gathered(&self, open: &[usize], scores: &mut Scratch<T>, share: &mut Share<'_, T>) {
        let length = self.x.fold.after;
        let cells = &self.x.cells[share.first * length..];
        let row = |row: usize| &cells[row * length..][..length];
        let band = self.band;
        let mut gathered = Vec::with_capacity(band.min(open.len()) * length);
        for (index, rows) in open.chunks(band).enumerate() {
            gathered.clear();
            for place in index * band..index * band + rows.len() {
                open.get(place + GATHER_AHEAD).inspect(|&&later| fetch(row(later)));
                gathered.extend_from_slice(row(open[place]));
            }
            let x = MatRef::from_row_major_slice(&gathered, rows.len(), length);
            self.cpu.multiply(
                scores.top_mut(rows.len()),
                Update::Replace,
                x,
                self.centres.top(length),
                None,
            );
            let rows = rows.iter().copied();
            self.cpu.set.run(Pick { search: self, products: scores, rows, share });
        }
    }

    /// The lowest score of a cluster other than `own`.
    #[inline(always)]
    fn rival<S: Simd>(&self, simd: S, products: &[T], own: usize) -> T {
        let (lanes, minus_two) = (T::lanes::<S>(), T::splat(simd, T::from_f64(-2.0)));
        let exclusions = self.exclusions[self.biases.len() - own..].chunks_exact(lanes);
        let terms = products.chunks_exact(lanes).zip(self.biases.chunks_exact(lanes));
        let mut least = T::splat(simd, T::from_f64(f64::INFINITY));
        for ((products, biases), exclusions) in terms.zip(exclusions) {
            let biases = T::plus(simd, T::load::<S>(biases), T::load::<S>(exclusions));
            least = T::least(
                simd,
                least,
                T::mul_add(simd, [minus_two, T::load::<S>(products), biases]),
            );
        }
        T::reduce_min(simd, least)
    }
}

/// Relabels some `rows` of a share from their products with the centres.
struct Pick<'a, 'b, T, Rows> {
    search: &'a Search<'a, T>,
    products: &'a Scratch<T>,
    rows: Rows,
    share: &'a mut Share<'b, T>,
}

impl<T: Lanes, Rows: Iterator<Item = usize>> WithSimd for Pick<'_, '_, T, Rows> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { search, products, rows, share } = self;
        let (biases, clusters) = (&search.biases[..], share.counts.len());
        for (row, products) in rows.zip(products.rows()) {
            // Doubling is exact, so this equals the vectors' fused result.
            let score = |k: usize| biases[k] - (products[k] + products[k]);
            let label = share.labels[row] as usize;
            let (mut own, mut rival) = (score(label), search.rival(simd, products, label));
            // Most elements stay, and need no search.
            if rival < own
                && let Some(best) = (0..clusters).find(|&k| score(k) == rival)
            {
                share.labels[row] = best as u32;
                share.decrease += (own - rival).to_f64();
                (own, rival) = (rival, search.rival(simd, products, best));
            }
            if let Some(margins) = share.margins.as_mut().filter(|_| clusters > 1) {
                margins[row] = rival - own;
            }
            if let (Some(slack), Some([squares, ..])) = (&mut share.slack, search.bounds) {
                let distance =
                    |score: T| (squares[share.first + row] + score).to_f64().max(0.0).sqrt();
                slack[row] = T::from_f64(distance(rival) - distance(own));
            }
        }
    }
}
