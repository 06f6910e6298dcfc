//! Plain f64 loops that read like the formulas, and check the other back ends.

// The indices are the formulas' own; iterators would hide them.
#![allow(clippy::needless_range_loop)]

mod accumulate;
mod cluster_sums;
mod diagonal_product;
mod gather;
mod gram;
mod khatri_rao;
mod mode_product;
mod moved_sums;
mod mttkrp;
mod nearest_centre;
mod residual;
mod row_solve;
mod sparse_compress;
mod sparse_gram;
mod sparse_mttkrp;
mod unfold;

use super::forward::forward_kernels;
use super::{Backend, Block, Device, Kind};

/// The slow back end that is easy to trust: one thread, f64, no tiles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

impl Backend for Reference {
    fn device(&self) -> Device {
        Device::Reference
    }

    fn name(&self) -> String {
        "plain loops".into()
    }

    fn real(&self) -> Kind {
        Kind::F64
    }

    forward_kernels!();
}
