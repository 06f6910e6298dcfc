//! The regression for the core.
//!
//! Cells that differ in a full mode or in a partition meet no common data. So the core is a matrix
//! whose rows are solved apart: a row for each combination of those modes, and a column for each
//! combination of the other modes' components.

use std::sync::Arc;

use ndarray::linalg::kron;
use ndarray::{Array2, ArrayD, Axis, Dimension, IxDyn};

use super::{Blockwise, State};
use crate::Result;
use crate::grams::{Gram, squares, weighted_core};
use crate::reduction::solve::{Equations, Own, Rules, pair};
use crate::reduction::state::factors;
use crate::reduction::{Constraints, Core, Entry, Mode, Spec};

/// The core as that matrix.
pub struct Layout {
    /// The axes of the rows, then those of the columns.
    axes: Vec<usize>,
    row_axes: usize,
    /// The core's size in each axis.
    sizes: Vec<usize>,
    /// For each pair of columns, where it lies among the squared core's.
    pairs: Vec<u32>,
}

impl Layout {
    pub fn new(spec: &Spec, sizes: &[usize]) -> Self {
        let linked =
            |&axis: &usize| spec.modes[axis].is_components() || spec.constraints[axis].partial;
        let (columns, rows): (Vec<usize>, Vec<usize>) = (0..sizes.len()).partition(linked);
        Self {
            row_axes: rows.len(),
            axes: [rows, columns].concat(),
            sizes: sizes.to_vec(),
            pairs: Vec::new(),
        }
    }

    fn column_axes(&self) -> &[usize] {
        &self.axes[self.row_axes..]
    }

    pub fn columns(&self) -> usize {
        self.column_axes().iter().fold(1, |cells, &axis| cells.saturating_mul(self.sizes[axis]))
    }

    fn rows(&self) -> usize {
        self.axes[..self.row_axes].iter().map(|&axis| self.sizes[axis]).product()
    }

    /// The cells of all rows' Gram matrices.
    pub fn pair_cells(&self) -> f64 {
        self.rows() as f64 * self.columns() as f64 * (self.columns() as f64 + 1.0) / 2.0
    }

    /// The shape of the squared core.
    pub fn pair_shape(&self) -> Vec<usize> {
        let mut shape = self.sizes.clone();
        self.column_axes().iter().for_each(|&axis| shape[axis] = pair(shape[axis], 0));
        shape
    }

    pub fn index_pairs(&mut self) {
        let ranks: Vec<usize> = self.column_axes().iter().map(|&axis| self.sizes[axis]).collect();
        let cells: Vec<IxDyn> = ndarray::indices(&ranks[..]).into_iter().collect();
        for (place, first) in cells.iter().enumerate() {
            self.pairs.extend(cells[..=place].iter().map(|second| {
                let each = ranks.iter().zip(first.slice().iter().zip(second.slice()));
                each.fold(0, |index, (&rank, (&r, &s))| index * pair(rank, 0) + pair(r, s)) as u32
            }));
        }
    }

    fn to_matrix<T: Clone>(&self, array: &ArrayD<T>) -> Array2<T> {
        let cells = array.view().permuted_axes(&self.axes[..]).as_standard_layout().into_owned();
        cells
            .into_shape_with_order((self.rows(), array.len() / self.rows()))
            .expect("the count is the same")
    }

    fn to_array(&self, matrix: &Array2<f64>, shape: &[usize]) -> ArrayD<f64> {
        let mut array = ArrayD::zeros(shape);
        array
            .view_mut()
            .permuted_axes(&self.axes[..])
            .iter_mut()
            .zip(matrix)
            .for_each(|(cell, &value)| *cell = value);
        array
    }

    /// The core of the model's square.
    pub fn squared(&self, core: &ArrayD<f64>) -> ArrayD<f64> {
        let (core, shape) = (self.to_matrix(core), self.pair_shape());
        let mut squared =
            Array2::zeros((self.rows(), shape.iter().product::<usize>() / self.rows()));
        for (row, mut out) in core.rows().into_iter().zip(squared.rows_mut()) {
            for (u, &first) in row.iter().enumerate() {
                for (v, &place) in self.pairs[pair(u, 0)..=pair(u, u)].iter().enumerate() {
                    out[place as usize] += first * row[v] * if u == v { 1.0 } else { 2.0 };
                }
            }
        }
        self.to_array(&squared, &shape)
    }

    /// Each row's Gram matrix, from the weights compressed by the square's factors.
    pub fn spread_pairs(&self, sums: &ArrayD<f64>) -> Array2<f64> {
        let sums = self.to_matrix(sums);
        Array2::from_shape_fn((self.rows(), self.pairs.len()), |(row, pair)| {
            sums[[row, self.pairs[pair] as usize]]
        })
    }

    /// The G that the rows share, but for their numbers of cells.
    fn kronecker(&self, grams: &[Gram]) -> Array2<f64> {
        let each = self.column_axes().iter().map(|&axis| grams[axis].matrix(self.sizes[axis]));
        each.fold(Array2::ones((1, 1)), |product, gram| kron(&product, &gram))
    }

    /// Those numbers, as a column.
    fn counts(&self, grams: &[Gram]) -> Array2<f64> {
        let (mut grams, mut shape) = (grams.to_vec(), self.sizes.clone());
        self.column_axes()
            .iter()
            .for_each(|&axis| (grams[axis], shape[axis]) = (Gram::Identity, 1));
        self.to_matrix(&weighted_core(&ArrayD::ones(shape), &grams, None))
            .mapv_into(|count| count.max(1.0))
    }
}

impl Blockwise<'_> {
    /// Whether one factor's update does all that the core's could.
    pub(super) fn core_is_redundant(&self) -> bool {
        if self.spec.is_diagonal() {
            return self.carrier().is_some();
        }
        let sizes = self.spec.core_sizes(self.task.data.shape());
        let cells = crate::data::cell_count(&sizes);
        self.fitted_axes().into_iter().any(|axis| {
            self.spec.is_rotatable(axis)
                && self.spec.sharing(axis).len() == 1
                && sizes[axis].pow(2) >= cells
        })
    }

    /// The constraints on a row of the core with so many cells.
    pub(super) fn core_rules(&self, cells: usize) -> Rules<'static> {
        let one_signed = self.spec.constraints.iter().any(|own| own.nonnegative)
            && !self.spec.entries().any(Entry::is_signed);
        let constraints = Constraints {
            nonnegative: self.spec.core == Core::Nonnegative
                || (self.spec.is_diagonal() && one_signed),
            overlap: self.spec.core == Core::Binary,
            ..Constraints::default()
        };
        let entry = Entry { mode: Mode::Components(cells), constraints };
        Rules::new(entry, None, self.task.backend().real().epsilon())
    }

    /// Fits the core, and returns about what a plain step would gain.
    pub(super) fn update_core(&self, state: &mut State) -> Result<f64> {
        if self.spec.is_diagonal() {
            return self.update_weights(state);
        }
        let (data, factors) = (self.task.data, factors(&state.parts));
        if !needs_core_equations(self.spec, self.weighted.is_some()) {
            let core = data.backend().read(&data.core_regression(&factors)?)?;
            let step = &core - &*state.core;
            state.core = Arc::new(core);
            return Ok(squares(&step, &state.grams));
        }
        let layout = Layout::new(self.spec, state.core.shape());
        let counts = layout.counts(&state.grams);
        let targets = layout.to_matrix(&data.backend().read(&data.compress(&factors)?)?) / &counts;
        let (mut shared, own) = match self.weighted {
            None => (layout.kronecker(&state.grams), Own::None),
            Some((_, weights)) => (
                Array2::zeros([layout.columns(); 2]),
                Own::Pairs(weights.core_grams(state)? / &counts),
            ),
        };
        self.penalised_grams(state, None).for_each(|grams| shared += &layout.kronecker(&grams));
        let allowed = self.known.pattern.as_ref().map(|pattern| layout.to_matrix(pattern));
        let (equations, current) =
            (Equations { targets, shared, own, allowed }, layout.to_matrix(&state.core));
        let rules = self.core_rules(layout.columns());
        let omega = if rules.relaxes() { state.relaxation.factor } else { 1.0 };
        let step = rules.solve(equations, current.view(), omega)?;
        state.core = Arc::new(layout.to_array(&step.rows, state.core.shape()));
        let fall: f64 = step.falls.iter().zip(&counts).map(|(fall, count)| fall * count).sum();
        Ok(fall / (omega * (2.0 - omega)))
    }

    /// A diagonal core is one row. Its equations are those of a factor, summed against that factor.
    fn update_weights(&self, state: &mut State) -> Result<f64> {
        let (shape, rank) = (self.task.data.shape(), state.core.len());
        let axis = (0..shape.len()).min_by_key(|&axis| shape[axis]).unwrap_or(0);
        let unit = State { core: Arc::new(ArrayD::ones(vec![rank])), ..state.clone() };
        let (rows, matrix) = (self.all_equations(&unit, axis)?, state.matrix(axis));
        let shared = Array2::from_shape_fn((rank, rank), |(r, s)| {
            (0..matrix.nrows()).map(|i| matrix[[i, r]] * matrix[[i, s]] * rows.gram(i, r, s)).sum()
        });
        let targets = (&rows.targets * matrix).sum_axis(Axis(0)).insert_axis(Axis(0));
        let current = Array2::from_shape_fn((1, rank), |(_, r)| state.core[r]);
        let equations = Equations { targets, shared, own: Own::None, allowed: None };
        let step = self.core_rules(rank).solve(equations, current.view(), 1.0)?;
        state.core = Arc::new(step.rows.remove_axis(Axis(0)).into_dyn());
        Ok(step.falls[0])
    }
}

/// Whether a core that is not diagonal is more than the plain regression `D ×₁ A₁⁺ ⋯`.
pub fn needs_core_equations(spec: &Spec, weighted: bool) -> bool {
    let penalised = spec.constraints.iter().copied().any(Constraints::is_penalised);
    !spec.is_diagonal() && (weighted || penalised || spec.patterned || spec.core != Core::Free)
}
