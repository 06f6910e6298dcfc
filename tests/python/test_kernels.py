import numpy as np
import pytest
from multiway import kernels
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_kernels_follow_their_formulas(device, order):
    random = np.random.default_rng(0)
    x = np.ascontiguousarray(random.random((7, 9, 5)).transpose(order)).transpose(np.argsort(order))
    a, b, c = factors = [random.standard_normal((size, 3)) for size in x.shape]
    labels, y = np.arange(9) % 4, random.random((7, 4, 5))
    rows, members = x.transpose(1, 0, 2).reshape(9, -1), np.eye(4)[labels]
    core = np.einsum("ijk,ri,sj->rsk", x, np.linalg.pinv(a), np.linalg.pinv(members))
    for kernel, operands, expected in [
        (kernels.khatri_rao, ([a, c],), np.einsum("ir,kr->ikr", a, c).reshape(-1, 3)),
        (kernels.unfold, (x, 1), rows),
        (kernels.mode_product, (x, 1, b), np.einsum("ijk,jr->irk", x, b)),
        (kernels.mttkrp, (x, 1, [a, None, c]), np.einsum("ijk,ir,kr->jr", x, a, c)),
        (kernels.gram, (x, 1), rows @ rows.T),
        (kernels.gram, (x, 1, y), np.einsum("ijk,isk->js", x, y)),
        (kernels.row_solve, (b, a.T @ a), np.linalg.solve(a.T @ a, b.T).T),
        (kernels.cluster_sums, (x, 1, labels), np.einsum("ijk,js->isk", x, members)),
        (kernels.core_regression, (x, [a, labels, None]), core),
        (
            kernels.residual,
            (x, 2, factors),
            np.square(x - np.einsum("ir,jr,kr", a, b, c)).sum((0, 1)),
        ),
        (
            kernels.residual,
            (x, 1, [a, labels, None], core),
            np.square(x - np.einsum("rjk,ir->ijk", core[:, labels], a)).sum((0, 2)),
        ),
    ]:
        tolerance = 1e-5 if device == "gpu" else 1e-13
        assert_allclose(
            kernel(*operands, device=device),
            expected,
            atol=tolerance * np.abs(expected).max(),
            rtol=0,
        )
    distances = np.square(x[:, :, None] - y[:, None]).sum((0, 3))
    assert_array_equal(kernels.nearest_centre(x, 1, y, device=device), distances.argmin(1))


def test_results_keep_the_datas_precision():
    x = np.ones((4, 5), np.float32)
    assert kernels.gram(x, 0).dtype == np.float32
    assert kernels.gram(x, 0, precision="f64").dtype == np.float64


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: kernels.unfold(x, 2), "has no mode 2"),
        (lambda x: kernels.unfold(x[:0], 0), "none empty"),
        (lambda x: kernels.mode_product(x, 0, x.T), "the kernel needs 4 × 4"),
        (lambda x: kernels.mttkrp(x, 0, [x]), "1 factors do not match 2 modes"),
        (lambda x: kernels.cluster_sums(x, 0, [0, -1, 0, 0]), "whole numbers from 0"),
        (lambda x: kernels.cluster_sums(x, 0, [0, 2, 0, 0], 2), "index 2 at place 1"),
        (lambda x: kernels.khatri_rao([]), "takes 1 to 7 factors"),
    ],
)
def test_mismatches_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(np.ones((4, 5)))
