use super::Gpu;
use super::params::Params;
use super::product::{Product, Tiling};
use super::shader::MODE_PRODUCT;
use crate::Result;
use crate::backend::{Block, check};
use crate::data::with_size;

pub fn run(gpu: &Gpu, x: &Block<'_>, mode: usize, matrix: &Block<'_>) -> Result<Block<'static>> {
    let (fold, rank) = check::mode_product(x, mode, matrix)?;
    let params =
        Params { operand_after: 1, output_after: fold.after as u32, ..Params::new(fold, rank) };
    let tiling = Tiling::over_elements(gpu, fold, rank, 4);
    Product { shader: &MODE_PRODUCT, x, operand: matrix, params, tiling }
        .run(gpu, &with_size(x.shape(), mode, rank))
}
