use super::Gpu;
use super::params::Params;
use super::product::{Product, Tiling};
use super::shader::GRAM;
use crate::Result;
use crate::backend::{Block, Profiles, check};

pub fn run(gpu: &Gpu, x: &Block<'_>, y: &Block<'_>, mode: usize) -> Result<Block<'static>> {
    let (fold, columns) = check::profiles(x.shape(), mode, Profiles::Stored(y))?;
    let (params, tiling) = (Params::new(fold, columns), Tiling::over_fibres(gpu, fold, columns));
    Product { shader: &GRAM, x, operand: y, params, tiling }.run(gpu, &[fold.size, columns])
}
