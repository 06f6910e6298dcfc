use super::params::Params;
use super::product::{Product, Tiling};
use super::shader::MTTKRP;
use super::{Gpu, khatri_rao};
use crate::Result;
use crate::backend::{Block, Profiles, check};

pub fn run(gpu: &Gpu, x: &Block<'_>, mode: usize, others: &[&Block<'_>]) -> Result<Block<'static>> {
    let (fold, rank) = check::profiles(x.shape(), mode, Profiles::KhatriRao(others))?;
    let (operand, params) = khatri_rao::pack(gpu, others, Params::new(fold, rank))?;
    let tiling = Tiling::over_fibres(gpu, fold, rank);
    Product { shader: &MTTKRP, x, operand: &operand, params, tiling }.run(gpu, &[fold.size, rank])
}
