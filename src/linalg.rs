//! Small matrices in f64 on the host. The decompositions are faer's.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatMut, MatRef, Side};
use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, s};

use crate::data::vectorised;
use crate::{Error, Result, memory};

fn to_faer(matrix: &Array2<f64>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[[i, j]])
}

fn from_faer(matrix: MatRef<'_, f64>) -> Array2<f64> {
    let mut cells = memory::zeros(matrix.nrows() * matrix.ncols());
    MatMut::from_row_major_slice_mut(&mut cells, matrix.nrows(), matrix.ncols()).copy_from(matrix);
    Array2::from_shape_vec(matrix.shape(), cells).expect("the count is the same")
}

/// The eigenvalues of a symmetric matrix, largest first, and its eigenvectors as columns.
pub fn eigen(symmetric: &Array2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let largest = symmetric.fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let solved = to_faer(&(symmetric / largest))
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::overflow())?;
    let values = solved.S().column_vector().iter().rev().map(|value| value * largest).collect();
    Ok((values, from_faer(solved.U().reverse_cols())))
}

/// D G D with a unit diagonal, and D. Without it, a short column would pass for a dependent one.
fn equilibrate(gram: &Array2<f64>) -> (Mat<f64>, Array1<f64>) {
    let scales = gram.diag().mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
    (Mat::from_fn(scales.len(), scales.len(), |i, j| gram[[i, j]] * scales[i] * scales[j]), scales)
}

/// T such that Tᵀ G T = I, for G = AᵀA, so that A T has orthonormal columns.
///
/// Directions whose eigenvalue in the equilibrated G is at most `cutoff` are left out.
pub fn whitener(gram: &Array2<f64>, cutoff: f64) -> Result<Array2<f64>> {
    let (balanced, scales) = equilibrate(gram);
    let (values, vectors) = eigen(&from_faer(balanced.as_ref()))?;
    let kept = values.iter().take_while(|&&value| value > cutoff).count();
    let roots = values.slice(s![..kept]).mapv(f64::sqrt);
    Ok(&vectors.slice(s![.., ..kept]) / &roots * scales.insert_axis(Axis(1)))
}

/// `count` orthonormal columns whose span holds those of `matrix`, however dependent they are.
pub fn orthonormal_basis(matrix: ArrayView2<'_, f64>, count: usize) -> Array2<f64> {
    let cell = |i, j| matrix.get((i, j)).copied().unwrap_or(0.0);
    let basis = Mat::from_fn(matrix.nrows(), count, cell).qr().compute_thin_Q();
    from_faer(basis.as_ref())
}

/// The matrix with orthonormal columns that is nearest to a tall one: U Vᵀ of its SVD.
pub fn polar(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    let largest = matrix.fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let svd = to_faer(&(matrix / largest)).thin_svd().map_err(|_| Error::overflow())?;
    Ok(from_faer(svd.U()).dot(&from_faer(svd.V()).t()))
}

/// `array ×ₙ matrix`: the matrix times the unfolding in `mode`.
pub fn mode_times(array: &ArrayD<f64>, mode: usize, matrix: ArrayView2<'_, f64>) -> ArrayD<f64> {
    folded(matrix.dot(&unfolded(array, mode)), array.shape(), mode)
}

/// ‖a − b‖², in several running sums that the compiler turns into vectors.
pub fn squared_distance(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    let (a, b) = (a.as_standard_layout(), b.as_standard_layout());
    let [(a, a_rest), (b, b_rest)] =
        [&a, &b].map(|cells| cells.as_slice().expect("it is contiguous").as_chunks::<16>());
    vectorised(
        pulp::Arch::new(),
        #[inline(always)]
        || {
            let mut sums = [0.0; 16];
            for (a, b) in a.iter().zip(b) {
                (0..16).for_each(|lane| sums[lane] += (a[lane] - b[lane]).powi(2));
            }
            let rest = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b).powi(2));
            sums.into_iter().chain(rest).sum()
        },
    )
}

/// The unfolding of a small array: one row per element of `mode`.
pub fn unfolded(array: &ArrayD<f64>, mode: usize) -> Array2<f64> {
    let mut order: Vec<usize> = (0..array.ndim()).collect();
    order[..=mode].rotate_right(1);
    let (rows, cells) = (array.shape()[mode], array.view().permuted_axes(order));
    let cells = cells.as_standard_layout().into_owned();
    cells.into_shape_with_order((rows, array.len() / rows)).expect("the count is unchanged")
}

/// The inverse of [`unfolded`]. The size of `mode` in `shape` is ignored.
pub fn folded(rows: Array2<f64>, shape: &[usize], mode: usize) -> ArrayD<f64> {
    let (mut sizes, mut order) = (shape.to_vec(), (0..shape.len()).collect::<Vec<_>>());
    sizes[mode] = rows.nrows();
    sizes[..=mode].rotate_right(1);
    order[..=mode].rotate_left(1);
    let rows =
        if rows.is_standard_layout() { rows } else { rows.as_standard_layout().into_owned() };
    rows.into_shape_with_order(sizes).expect("the count is unchanged").permuted_axes(order)
}

/// The inverse of a Gram matrix, or a generalised inverse where it has none.
pub struct Inverse {
    pub matrix: Array2<f64>,
    pub singular: bool,
    /// Within a factor of the size, the condition number once the diagonal is 1.
    pub condition: f64,
}

/// Inverts a Gram matrix whose entries carry a relative error of `epsilon`.
pub fn invert(gram: &Array2<f64>, epsilon: f64) -> Result<Inverse> {
    let cutoff = 4.0 * epsilon * gram.nrows() as f64;
    let (balanced, scales) = equilibrate(gram);
    if let Ok(cholesky) = balanced.llt(Side::Lower) {
        let inverse = cholesky.inverse();
        // The trace of the inverse bounds the smallest eigenvalue; the pivots do not.
        let condition = inverse.diagonal().column_vector().sum();
        if condition * cutoff < 1.0 {
            let matrix =
                Array2::from_shape_fn(gram.dim(), |(i, j)| inverse[(j, i)] * scales[i] * scales[j]);
            return Ok(Inverse { matrix, singular: false, condition });
        }
    }
    let root = whitener(gram, cutoff)?;
    Ok(Inverse {
        matrix: root.dot(&root.t()),
        singular: root.ncols() < gram.nrows(),
        condition: cutoff.recip(),
    })
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    fn assert_close(actual: &Array2<f64>, expected: &Array2<f64>) {
        assert!((actual - expected).iter().all(|x| x.abs() < 1e-12), "{actual} != {expected}");
    }

    #[test]
    fn eigenvalues_come_largest_first() {
        let (values, vectors) = eigen(&array![[2.0, 1.0], [1.0, 2.0]]).unwrap();
        assert_close(&Array2::from_diag(&values), &array![[3.0, 0.0], [0.0, 1.0]]);
        assert!(vectors[[0, 0]] * vectors[[1, 0]] > 0.0);
    }

    #[test]
    fn a_short_column_is_not_taken_for_a_dependent_one() {
        let gram = array![[1.0, 0.0], [0.0, 1e-40]];
        let inverse = invert(&gram, f64::EPSILON).unwrap();
        assert!(!inverse.singular);
        assert_close(&inverse.matrix.dot(&gram), &Array2::eye(2));
    }

    #[test]
    fn a_singular_matrix_gets_a_generalised_inverse() {
        let gram = array![[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [0.0, 0.0, 0.0]];
        let inverse = invert(&gram, f64::EPSILON).unwrap();
        assert!(inverse.singular);
        assert_close(&gram.dot(&inverse.matrix).dot(&gram), &gram);
    }
}
