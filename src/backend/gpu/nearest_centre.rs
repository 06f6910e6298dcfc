use super::Gpu;
use super::params::{LONGEST_SUM, Params, THREADS};
use super::product::Tiling;
use super::queue::Dispatch;
use super::shader::{NEAREST_CENTRE, NEAREST_CENTRE_LABELS};
use crate::Result;
use crate::backend::array::nearest_from_products;
use crate::backend::{Assignment, Backend, Block, Kind, Query, check};

pub fn run(gpu: &Gpu, x: &Block<'_>, mode: usize, query: Query<'_>) -> Result<Assignment> {
    let (fold, clusters) = check::nearest_centre(x.shape(), mode, query)?;
    gpu.expect_reals(x, &[query.centres, query.biases])?;
    if fold.fibres() > LONGEST_SUM {
        return nearest_from_products(gpu, &gpu.gram(x, query.centres, mode)?, query);
    }
    let tiling = Tiling::over_fibres(gpu, fold, clusters);
    let params = tiling.params(Params::new(fold, clusters));
    let standings = gpu.output(&[fold.size, 4])?;
    for first_column in (0..clusters as u32).step_by(tiling.tile_columns()) {
        gpu.dispatch(Dispatch {
            shader: &NEAREST_CENTRE,
            constants: &tiling.constants(),
            params: Params { first_column, column_tiles: 1, ..params },
            groups: tiling.row_tiles(),
            blocks: &[x, x, query.centres, query.biases, query.current, &standings],
        })?;
    }

    let groups = fold.size.div_ceil(THREADS);
    let labels = gpu.zeros(query.current.kind(), &[fold.size])?;
    let counts = gpu.zeros(Kind::Index { bound: fold.size + 1 }, &[clusters])?;
    let decrease = gpu.output(&[groups])?;
    let margins = gpu.output(&[if query.margins { fold.size } else { 1 }])?;
    gpu.dispatch(Dispatch {
        shader: &NEAREST_CENTRE_LABELS,
        constants: &[("MARGINS", query.margins.into())],
        params: Params::new(fold, clusters),
        groups,
        blocks: &[&standings, query.current, &labels, &counts, &decrease, &margins],
    })?;
    Ok(Assignment {
        labels,
        counts,
        decrease,
        margins: query.margins.then_some(margins),
        slack: None,
    })
}
