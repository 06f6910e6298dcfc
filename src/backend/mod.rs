//! The kernels, in three forms behind one trait.
//!
//! [`Backend`] computes on [`Block`]s, which stay on their device between calls. [`Array`] runs
//! the same kernels over data of any size, slab by slab.
//!
//! ```
//! use multiway::backend::{Array, Backend, Cpu};
//! use ndarray::{Array2, Array3};
//!
//! let cpu = Cpu::<f32>::new();
//! let cells = Array3::<f32>::ones((4, 5, 6));
//! let array = Array::new(&cpu, cells.view())?;
//! let b = cpu.write_matrix(&Array2::ones((5, 2)))?;
//! let c = cpu.write_matrix(&Array2::ones((6, 2)))?;
//! let product = array.mttkrp(0, &[&b, &c])?;
//! assert_eq!(cpu.read_matrix(&product)?, Array2::from_elem((4, 2), 30.0));
//! # Ok::<(), multiway::Error>(())
//! ```

mod array;
mod block;
mod check;
mod choice;
mod convert;
mod cpu;
mod entries;
mod forward;
mod gpu;
mod reference;
mod verify;
mod wire;

use std::ops::Range;

use ndarray::{Array2, ArrayD, ArrayViewD};

pub use array::{Array, Decomposition, Factor, Nearest};
pub(crate) use array::{
    Layout, Partials, Pass, Room, Shard, Shards, Storage, Sweeps, columns_of, concatenate,
    expand_block,
};
pub use block::{Block, Kind};
pub(crate) use choice::open;
pub use choice::{Device, GPU_THRESHOLD_CELLS, Precision};
pub use cpu::{Cpu, InstructionSet};
pub use entries::Entries;
pub use gpu::{Adapter, Gpu, TileChoice, Traffic};
pub use reference::Reference;
pub use verify::{Agreement, Trial, verify, verify_all};

use crate::Result;

/// The most clusters or components that a kernel takes.
pub const MAX_RANK: usize = 16_384;

/// A device that holds blocks and runs kernels on them.
///
/// Below, `X(n)` is the unfolding of `x` in `mode`: one row per element of that mode, and one
/// column per combination of the other modes' indices, the last varying fastest. A matrix is a
/// block of two modes. Every kernel checks its operands' shapes, and gives the same bits at any
/// thread count.
pub trait Backend: Send + Sync {
    /// Which of the three back ends this is.
    fn device(&self) -> Device;

    /// The instruction set or the adapter, for people.
    fn name(&self) -> String;

    /// The type that real numbers are stored and summed in.
    fn real(&self) -> Kind;

    /// The most cells that a block can have.
    fn block_limit(&self) -> usize {
        usize::MAX
    }

    /// Brings a host block into this back end's memory and precision.
    fn upload<'a>(&self, block: Block<'a>) -> Result<Block<'a>> {
        block.converted(self.real())
    }

    /// Brings blocks to the host, all in one wait for the device.
    fn download<'a>(&self, blocks: &[&'a Block<'_>]) -> Result<Vec<Block<'a>>> {
        blocks.iter().map(|block| block.borrowed()).collect()
    }

    /// A block of zeros.
    fn zeros(&self, kind: Kind, shape: &[usize]) -> Result<Block<'static>> {
        Block::zeros(kind, shape)
    }

    /// Whether [`nearest_centre`](Self::nearest_centre) gains from [`Bounds`].
    fn uses_bounds(&self) -> bool {
        false
    }

    /// Takes back a large result, whose memory the next one may then use.
    fn recycle(&self, _block: Block<'static>) {}

    /// The most bytes of a GPU's memory that this back end has held at once.
    fn peak_bytes(&self) -> Option<usize> {
        None
    }

    /// What has crossed to and from a GPU since it was opened.
    fn traffic(&self) -> Option<Traffic> {
        None
    }

    /// Sets off the kernels called so far, and waits only for those of the flush before.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Waits until every kernel called so far has run.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Times a plain stream through `cells` numbers, and a plain run of multiplications and
    /// additions: what no kernel here can beat. The reference has no such limits.
    fn measure_limits(&self, _cells: usize) -> Result<Option<Limits>> {
        Ok(None)
    }

    /// Adds the box of `source` at `from` to the box of `target` at `to`, both of `shape`.
    /// Indices are copied instead.
    fn accumulate(
        &self,
        target: &mut Block<'_>,
        to: &[usize],
        source: &Block<'_>,
        from: &[usize],
        shape: &[usize],
    ) -> Result<()>;

    /// `S(n)[k, :] = scales[k] · Σ X(n)[i, :]` over the `i` with `labels[i] = k`. The cost does
    /// not depend on the number of clusters.
    fn cluster_sums(
        &self,
        x: &Block<'_>,
        mode: usize,
        labels: &Block<'_>,
        scales: Option<&Block<'_>>,
    ) -> Result<Block<'static>>;

    /// `Y[…, 0, …, r, …] = Σ_i X[…, i, …, r, …] A[i, r]`, with `i` in `mode` and `r` in `columns`:
    /// each component meets its own column of `matrix` only. This finishes an MTTKRP from a
    /// partial product.
    fn diagonal_product(
        &self,
        x: &Block<'_>,
        mode: usize,
        columns: usize,
        matrix: &Block<'_>,
    ) -> Result<Block<'static>>;

    /// `Y(n)[i, :] = scales[k] · X(n)[k, :]` with `k = indices[i]`: the transpose of
    /// [`cluster_sums`](Self::cluster_sums).
    fn gather(
        &self,
        x: &Block<'_>,
        mode: usize,
        indices: &Block<'_>,
        scales: Option<&Block<'_>>,
    ) -> Result<Block<'static>>;

    /// `X(n) Y(n)ᵀ`, for blocks that differ at most in the size of `mode`.
    fn gram(&self, x: &Block<'_>, y: &Block<'_>, mode: usize) -> Result<Block<'static>>;

    /// `K[(i, j, …), r] = A[i, r] B[j, r] ⋯`, the last factor's row varying fastest.
    fn khatri_rao(&self, factors: &[&Block<'_>]) -> Result<Block<'static>>;

    /// `Y(n) = Aᵀ X(n)`, for `matrix` A with one row per element of `mode`.
    fn mode_product(
        &self,
        x: &Block<'_>,
        mode: usize,
        matrix: &Block<'_>,
    ) -> Result<Block<'static>>;

    /// How the [`cluster_sums`](Self::cluster_sums) change when the labels go `from` these `to`
    /// those. Only the elements that move are read.
    fn moved_sums(
        &self,
        x: &Block<'_>,
        mode: usize,
        from: &Block<'_>,
        to: &Block<'_>,
    ) -> Result<Block<'static>>;

    /// `X(n) K`, where K is the Khatri-Rao product of `others`, the factors of all other modes.
    /// Neither the unfolding nor K is stored. `x` may be a [mask](Kind::Mask).
    fn mttkrp(&self, x: &Block<'_>, mode: usize, others: &[&Block<'_>]) -> Result<Block<'static>>;

    /// Gives each element of `mode` the cluster of lowest score.
    fn nearest_centre(&self, x: &Block<'_>, mode: usize, query: Query<'_>) -> Result<Assignment>;

    /// For each element `i` of `mode`, `‖X(n)[i, :] − rows[i, :] · B‖²`, where the `profiles`
    /// give B. `rows` is a matrix, or a list of labels that stand for unit vectors.
    fn residual(
        &self,
        x: &Block<'_>,
        mode: usize,
        rows: &Block<'_>,
        profiles: Profiles<'_>,
    ) -> Result<Block<'static>>;

    /// Minimises `aᵀGa − 2aᵀy` for each row `y` of `targets`, as a correction to that row of
    /// `current`: `Δ = (Y − A G) G⁺`. The error of the inverse then shrinks with the step.
    fn row_solve(
        &self,
        targets: Block<'static>,
        current: &Block<'_>,
        gram: &Block<'_>,
        inverse: &Block<'_>,
    ) -> Result<Solved>;

    /// For some `rows` of a sparse slab, their [fibres](Entries) once every other mode is multiplied
    /// by its factor, as a matrix. The labels' scales are not applied.
    fn sparse_compress(
        &self,
        x: &Entries<'_>,
        rows: Range<usize>,
        factors: &[Factor<'_>],
    ) -> Result<Block<'static>>;

    /// The result of [`sparse_compress`](Self::sparse_compress), which is not stored, times the
    /// matrix `profiles`.
    fn sparse_gram(
        &self,
        x: &Entries<'_>,
        factors: &[Factor<'_>],
        profiles: &Block<'_>,
    ) -> Result<Block<'static>>;

    /// As [`mttkrp`](Self::mttkrp), for the rows of a sparse slab.
    fn sparse_mttkrp(&self, x: &Entries<'_>, others: &[&Block<'_>]) -> Result<Block<'static>>;

    /// The matrix `X(n)`.
    fn unfold(&self, x: &Block<'_>, mode: usize) -> Result<Block<'static>>;

    /// A copy of a host array in this back end's memory and precision.
    fn write(&self, cells: ArrayViewD<'_, f64>) -> Result<Block<'static>> {
        self.upload(Block::from_ndarray(&cells))
    }

    /// A copy of a host matrix in this back end's memory and precision.
    fn write_matrix(&self, matrix: &Array2<f64>) -> Result<Block<'static>> {
        self.write(matrix.view().into_dyn())
    }

    /// A block's cells on the host.
    fn read(&self, block: &Block<'_>) -> Result<ArrayD<f64>> {
        self.download(&[block])?[0].to_ndarray()
    }

    /// A matrix's cells on the host.
    fn read_matrix(&self, matrix: &Block<'_>) -> Result<Array2<f64>> {
        self.download(&[matrix])?[0].to_matrix()
    }

    /// A list of labels on the host.
    fn read_labels(&self, labels: &Block<'_>) -> Result<Vec<u32>> {
        Ok(self.download(&[labels])?[0].indices()?.to_vec())
    }
}

/// The matrix B in `X(n) ≈ A B`: one profile over the fibres for each component or cluster.
#[derive(Clone, Copy)]
pub enum Profiles<'a> {
    /// The unfolding of this block, which differs from `x` only in the size of the mode.
    Stored(&'a Block<'a>),
    /// The transposed Khatri-Rao product of the other modes' factors.
    KhatriRao(&'a [&'a Block<'a>]),
}

/// What [`Backend::nearest_centre`] minimises: `score[i, k] = biases[k] − 2 X(n)[i, :]·C(n)[k, :]`.
///
/// With `biases[k] = ‖C(n)[k, :]‖²`, that is the squared distance less a constant per element.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// C, which differs from `x` only in the size of the mode.
    pub centres: &'a Block<'a>,
    /// One number per cluster.
    pub biases: &'a Block<'a>,
    /// The labels so far. An element moves only for a strictly lower score.
    pub current: &'a Block<'a>,
    /// Whether to return [`Assignment::margins`].
    pub margins: bool,
    /// What lets the kernel skip elements that cannot move. A back end may ignore it.
    pub bounds: Option<Bounds<'a>>,
}

impl<'a> Query<'a> {
    /// A query without margins or bounds.
    pub fn new(centres: &'a Block<'a>, biases: &'a Block<'a>, current: &'a Block<'a>) -> Self {
        Self { centres, biases, current, margins: false, bounds: None }
    }
}

/// By the triangle inequality, an element stays while its slack exceeds its cluster's drift.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    /// Per element, what added to a score gives the squared distance.
    pub squares: &'a Block<'a>,
    /// Per element, at least how much farther every other centre was than its own; or 0.
    pub slack: &'a Block<'a>,
    /// Per cluster, how far its centre has gone since, plus the farthest that another has.
    pub drifts: &'a Block<'a>,
}

/// The result of [`Backend::nearest_centre`].
pub struct Assignment {
    /// Each element's cluster.
    pub labels: Block<'static>,
    /// Each cluster's number of elements, as indices.
    pub counts: Block<'static>,
    /// Terms that add up to the fall in the total score.
    pub decrease: Block<'static>,
    /// How far each element's second-best score lies above its best; 0 with one cluster.
    pub margins: Option<Block<'static>>,
    /// The next [`Bounds::slack`], if the back end used the bounds.
    pub slack: Option<Block<'static>>,
}

/// The result of [`Backend::row_solve`].
pub struct Solved {
    /// `A + Δ`.
    pub rows: Block<'static>,
    /// A matrix whose column sums are those of `(Y − A G) ∘ Δ`. Their total is the fall in the loss.
    pub decrease: Block<'static>,
}

/// What a device can do at best.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Limits {
    /// Bytes through its memory.
    pub bytes_per_second: f64,
    /// Floating-point operations, two per fused multiply-add.
    pub operations_per_second: f64,
}

/// The shortest time in seconds of one call, after a warm-up and over about `budget` seconds.
pub(crate) fn best_time(budget: f64, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let begun = std::time::Instant::now();
    let (mut best, mut calls) = (f64::INFINITY, 0);
    while calls < 2 || begun.elapsed().as_secs_f64() < budget {
        let clock = std::time::Instant::now();
        call()?;
        best = best.min(clock.elapsed().as_secs_f64());
        calls += 1;
    }
    Ok(best)
}
