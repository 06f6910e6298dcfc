//! One start in progress: its factors on the host, and their copies on the device.

use std::sync::Arc;

use ndarray::{Array2, ArrayD, Axis};

use super::Blockwise;
use crate::backend::{Backend, Block, Cpu};
use crate::grams::Gram;
use crate::reduction::rowwise::Relaxation;
use crate::reduction::state::{Part, Partition};
use crate::reduction::{Core, Mode, Reduced, Repairs, Spec, UNASSIGNED};
use crate::{Result, linalg};

/// Doublings or halvings of a column's length before it is scaled back.
const DRIFT: f64 = 12.0;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct State {
    /// Each axis's A, with memberships for clusters. Under a free core, a full mode's is empty.
    pub matrices: Vec<Arc<Array2<f64>>>,
    pub grams: Vec<Gram>,
    /// Labels for a whole partition under a free core, and otherwise matrices.
    pub parts: Vec<Part>,
    pub core: Arc<ArrayD<f64>>,
    pub relaxation: Relaxation,
    pub repairs: Repairs,
    /// For the draws that the search gives no generator for.
    pub seed: u64,
}

/// Each row's cluster.
pub fn labels(memberships: &Array2<f64>) -> Vec<u32> {
    let rows = memberships.rows().into_iter();
    rows.map(|row| row.iter().position(|&cell| cell > 0.0).map_or(UNASSIGNED, |k| k as u32))
        .collect()
}

impl State {
    pub fn matrix(&self, axis: usize) -> &Array2<f64> {
        &self.matrices[axis]
    }

    /// Under a diagonal core, every axis's matrix on the device.
    pub fn blocks(&self) -> Vec<&Block<'static>> {
        let blocks = self.parts.iter().map(|part| match part {
            Part::Components(block) => &**block,
            _ => unreachable!("the core is diagonal"),
        });
        blocks.collect()
    }

    pub fn reduced(&self, spec: &Spec) -> Vec<Reduced> {
        let each = spec.modes.iter().zip(&self.matrices).map(|(mode, matrix)| match mode {
            Mode::Full => Reduced::Full,
            Mode::Components(_) => Reduced::Components((**matrix).clone()),
            Mode::Partition(_) => Reduced::Partition(labels(matrix)),
        });
        each.collect()
    }
}

impl Blockwise<'_> {
    /// A state with this core, and as yet only the factors of the full modes.
    pub(super) fn blank(&self, core: ArrayD<f64>) -> Result<State> {
        let (axes, rank) = (self.spec.modes.len(), core.len());
        let mut state = State {
            matrices: vec![Arc::default(); axes],
            grams: vec![Gram::Identity; axes],
            parts: vec![Part::Full; axes],
            core: Arc::new(core),
            ..State::default()
        };
        for axis in self.task.axes(|mode| mode == Mode::Full && self.spec.is_diagonal()) {
            self.set_one(&mut state, axis, Arc::new(Array2::eye(rank)))?;
        }
        Ok(state)
    }

    /// Gives `axis`, and every axis that shares its factor, this matrix.
    pub(super) fn set(&self, state: &mut State, axis: usize, matrix: Array2<f64>) -> Result<()> {
        self.set_one(state, axis, Arc::new(matrix))?;
        for other in self.spec.sharing(axis) {
            state.matrices[other] = state.matrices[axis].clone();
            state.grams[other] = state.grams[axis].clone();
            state.parts[other] = state.parts[axis].clone();
        }
        Ok(())
    }

    pub(super) fn set_one(
        &self,
        state: &mut State,
        axis: usize,
        matrix: Arc<Array2<f64>>,
    ) -> Result<()> {
        let (backend, cpu, cells) =
            (self.task.backend(), Cpu::<f64>::new(), Block::from_ndarray(&matrix));
        state.grams[axis] = if self.spec.modes[axis].is_partition() {
            Gram::Diagonal(matrix.sum_axis(Axis(0)))
        } else {
            Gram::Matrix(cpu.gram(&cells, &cells, 1)?.to_matrix()?)
        };
        state.parts[axis] = if self.fills_every_cluster(axis) && !self.spec.is_diagonal() {
            Part::Partition(Partition::from_host(backend, labels(&matrix), matrix.ncols())?)
        } else {
            Part::Components(Arc::new(backend.upload(cells)?))
        };
        state.matrices[axis] = matrix;
        Ok(())
    }

    /// Keeps the other regressions well conditioned: a factor that may be rotated gets an
    /// orthonormal basis, and columns that have drifted far from unit length go back to it. The core
    /// follows, so the model stays the same.
    pub(super) fn balance(&self, state: &mut State, axis: usize) -> Result<()> {
        if !self.spec.is_rotatable(axis) {
            return self.rescale(state, axis);
        }
        let basis =
            linalg::orthonormal_basis(state.matrix(axis).view(), state.matrix(axis).ncols());
        let change = basis.t().dot(state.matrix(axis));
        for other in self.spec.sharing(axis) {
            state.core = Arc::new(linalg::mode_times(&state.core, other, change.view()));
        }
        self.set(state, axis, basis)
    }

    fn rescale(&self, state: &mut State, axis: usize) -> Result<()> {
        let squares = state.grams[axis].matrix(state.matrix(axis).ncols()).into_diag();
        let lengths = squares.mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
        let scalable = self.spec.entry(axis).is_scalable() && self.spec.core != Core::Binary;
        if !scalable || lengths.iter().all(|length| length.log2().abs() < DRIFT) {
            return Ok(());
        }
        let core = Arc::make_mut(&mut state.core);
        for other in self.spec.sharing(axis) {
            let along = Axis(other % core.ndim());
            core.axis_iter_mut(along)
                .zip(&lengths)
                .for_each(|(mut slice, &length)| slice *= length);
        }
        self.set(state, axis, state.matrix(axis) / &lengths)
    }
}
