use super::Reference;
use crate::Result;
use crate::backend::{Assignment, Block, Query, check};

/// labels[i] = argmin_k biases[k] − 2 Σ_f X[i, f] C[k, f].
pub fn run(_: &Reference, x: &Block<'_>, mode: usize, query: Query<'_>) -> Result<Assignment> {
    let (fold, clusters) = check::nearest_centre(x.shape(), mode, query)?;
    let (x, centres) = (x.values::<f64>()?, query.centres.values::<f64>()?);
    let mut labels = query.current.indices()?.to_vec();
    let (mut counts, mut margins, mut decrease) = (vec![0; clusters], vec![0.0; fold.size], 0.0);
    for i in 0..fold.size {
        let mut scores = query.biases.values::<f64>()?.to_vec();
        for k in 0..clusters {
            for f in 0..fold.fibres() {
                let centre = centres[fold.resized(clusters).offset(k, f)];
                scores[k] -= 2.0 * x[fold.offset(i, f)] * centre;
            }
        }
        let own = labels[i] as usize;
        let best =
            (0..clusters).fold(own, |best, k| if scores[k] < scores[best] { k } else { best });
        labels[i] = best as u32;
        counts[best] += 1;
        decrease += scores[own] - scores[best];
        let rivals = (0..clusters).filter(|&k| k != best).map(|k| scores[k] - scores[best]);
        margins[i] = rivals.reduce(f64::min).unwrap_or(0.0);
    }
    Ok(Assignment {
        labels: Block::from_indices(labels, clusters)?,
        counts: Block::from_indices(counts, fold.size + 1)?,
        decrease: Block::new(&[1], vec![decrease])?,
        margins: query.margins.then(|| Block::new(&[fold.size], margins)).transpose()?,
        slack: None,
    })
}
