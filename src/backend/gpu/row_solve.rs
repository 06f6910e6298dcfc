use super::Gpu;
use super::params::Params;
use super::product::Tiling;
use super::queue::Dispatch;
use super::shader::ROW_SOLVE;
use crate::Result;
use crate::backend::{Block, Solved, check};
use crate::data::Fold;

pub fn run(
    gpu: &Gpu,
    targets: Block<'static>,
    current: &Block<'_>,
    gram: &Block<'_>,
    inverse: &Block<'_>,
) -> Result<Solved> {
    let (rows, rank) = check::row_solve(&targets, [current, gram, inverse])?;
    gpu.expect_reals(current, &[&targets, current, gram, inverse])?;
    let fold = Fold::new(&[rows, rank], 1);
    let tiling = Tiling::over_elements(gpu, fold, rank, 1);
    let (gradient, decrease) =
        (gpu.output(&[rows, rank])?, gpu.output(&[tiling.row_tiles(), rank])?);
    let stages = [[current, gram, &targets, &gradient], [&gradient, inverse, current, &targets]];
    for (second, [left, right, base, result]) in stages.into_iter().enumerate() {
        gpu.dispatch(Dispatch {
            shader: &ROW_SOLVE,
            constants: &[&tiling.constants()[..], &[("SECOND", second)]].concat(),
            params: tiling.params(Params::new(fold, rank)),
            groups: tiling.tiles(),
            blocks: &[left, left, right, base, result, &decrease],
        })?;
    }
    Ok(Solved { rows: targets, decrease })
}
