//! Weighted least-squares regression on sequences with one peak, in linear time (Stout, 2008).

use ndarray::Array1;

/// Neighbours that share one value in a rising fit.
struct Pool {
    count: usize,
    weight: f64,
    mean: f64,
    /// The squared error of the fit up to and including this pool.
    error: f64,
}

/// The best rising fit, by pooling adjacent violators, and the error of each prefix's.
fn rise(cells: impl Iterator<Item = (f64, f64)>, floor: f64) -> (Vec<f64>, Vec<f64>) {
    let (mut pools, mut errors): (Vec<Pool>, _) = (Vec::new(), vec![0.0]);
    let clipping = |pool: &Pool| pool.weight * (pool.mean.max(floor) - pool.mean).powi(2);
    for (mean, weight) in cells {
        let error = pools.last().map_or(0.0, |last| last.error);
        let mut pool = Pool { count: 1, weight, mean, error };
        while let Some(last) = pools.pop_if(|last| last.mean >= pool.mean) {
            let (weight, gap) = (last.weight + pool.weight, last.mean - pool.mean);
            let share = last.weight / weight;
            let error = pool.error - clipping(&last) + gap * gap * share * pool.weight;
            pool = Pool {
                count: last.count + pool.count,
                weight,
                mean: pool.mean + gap * share,
                error,
            };
        }
        pool.error += clipping(&pool);
        errors.push(pool.error);
        pools.push(pool);
    }
    let fit = pools.iter().flat_map(|pool| std::iter::repeat_n(pool.mean.max(floor), pool.count));
    (fit.collect(), errors)
}

/// The sequence that rises and then falls which is nearest to `values`. The weights are positive.
pub fn regress(values: &Array1<f64>, weights: &Array1<f64>, nonnegative: bool) -> Array1<f64> {
    let floor = if nonnegative { 0.0 } else { f64::NEG_INFINITY };
    let (count, cell) = (values.len(), |i: usize| (values[i], weights[i]));
    let (left, right) =
        (rise((0..count).map(cell), floor).1, rise((0..count).rev().map(cell), floor).1);
    let error = |split: usize| left[split] + right[count - split];
    let split = (0..=count).min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0);
    let falling = rise((split..count).rev().map(cell), floor).0.into_iter().rev();
    rise((0..split).map(cell), floor).0.into_iter().chain(falling).collect()
}
