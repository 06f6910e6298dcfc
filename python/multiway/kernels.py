"""The engine's kernels on NumPy arrays, for callers who want only a compute back end.

`X(n)` is the unfolding of `x` in `mode`: one row per element of that mode, with the other modes'
indices along the columns, the last varying fastest.

Each kernel takes `device` ("cpu", "gpu" or "reference") and `precision` ("f64", "f32", or "f16"
for the storage of `x`). "auto" is f32 for float32 data and on a GPU, and f64 otherwise. On a GPU,
every call uploads its operands. The cells are not checked: NaN in gives NaN out.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Cells, as_array, cells, in_memory_order

Floats = NDArray[np.floating[Any]]
_Operand = Cells | tuple[NDArray[Any], int] | None


def _reals(operand: ArrayLike) -> Cells:
    array = np.asarray(as_array(operand), order="C")
    if array.size == 0 or not 1 <= array.ndim <= 8:
        raise ValueError(f"a kernel takes 1 to 8 modes, none empty, not the shape {array.shape}")
    return cells(array)


def _labels(labels: ArrayLike, clusters: int | None = None) -> _Operand:
    array = np.asarray(labels)
    whole = array.ndim == 1 and array.size > 0 and array.dtype.kind in "iu"
    if not whole or array.min() < 0 or array.max() >= 2**32:
        raise ValueError("labels must be a list of whole numbers from 0")
    return array.astype(np.uint32), int(array.max()) + 1 if clusters is None else clusters


def _factor(factor: ArrayLike | None) -> _Operand:
    if factor is None:
        return None
    return _labels(factor) if np.ndim(factor) == 1 else _reals(factor)


class _Data:
    """An array in memory order, so that no layout is copied, and the hardware to use."""

    def __init__(self, x: ArrayLike, mode: int, device: str, precision: str) -> None:
        self.array, self.modes = in_memory_order(as_array(x))
        if not 0 <= operator.index(mode) < self.array.ndim:
            raise ValueError(f"an array of {self.array.ndim} modes has no mode {mode}")
        self.axis = self.modes.index(mode)
        self.flags = [f"--device={device}", f"--precision={precision}"]

    def run(self, name: str, operands: Sequence[_Operand]) -> Floats:
        return _native.kernel(name, _reals(self.array), self.axis, operands, self.flags)

    def by_axis(self, items: Sequence[Any]) -> list[Any]:
        if len(items) != len(self.modes):
            raise ValueError(f"{len(items)} factors do not match {len(self.modes)} modes")
        return [items[mode] for mode in self.modes]

    def like(self, y: ArrayLike) -> Cells:
        """An operand with the data's modes."""
        array = as_array(y)
        if array.ndim != len(self.modes):
            raise ValueError(f"an operand has {array.ndim} modes, and the data {len(self.modes)}")
        return _reals(array.transpose(self.modes))

    def by_mode(self, result: Floats) -> Floats:
        return result.transpose(np.argsort(self.modes))


def khatri_rao(
    factors: Sequence[ArrayLike], *, device: str = "cpu", precision: str = "auto"
) -> Floats:
    """`K[(i, j, ...), r] = A[i, r] B[j, r] ...`, the last factor's row varying fastest."""
    operands = [_reals(factor) for factor in factors]
    return _Data(factors[0] if operands else [0], 0, device, precision).run("khatri_rao", operands)


def unfold(x: ArrayLike, mode: int, *, device: str = "cpu", precision: str = "auto") -> Floats:
    """The matrix `X(n)`."""
    return _Data(np.asarray(as_array(x), order="C"), mode, device, precision).run("unfold", [])


def mode_product(
    x: ArrayLike, mode: int, matrix: ArrayLike, *, device: str = "cpu", precision: str = "auto"
) -> Floats:
    """`Y(n) = A' X(n)`, for a `matrix` A with one row per element of `mode`."""
    data = _Data(x, mode, device, precision)
    return data.by_mode(data.run("mode_product", [_reals(matrix)]))


def mttkrp(
    x: ArrayLike,
    mode: int,
    factors: Sequence[ArrayLike | None],
    *,
    device: str = "cpu",
    precision: str = "auto",
) -> Floats:
    """`X(n) K`, where K is the Khatri-Rao product of the other modes' `factors`.

    There is one factor per mode, and that of `mode` is ignored.
    """
    data = _Data(x, mode, device, precision)
    others = data.by_axis(factors)
    del others[data.axis]
    return data.run("mttkrp", [_reals(factor) for factor in others])


def gram(
    x: ArrayLike,
    mode: int,
    y: ArrayLike | None = None,
    *,
    device: str = "cpu",
    precision: str = "auto",
) -> Floats:
    """`X(n) Y(n)'` for a `y` that differs at most in the size of `mode`, or `X(n) X(n)'`."""
    data = _Data(x, mode, device, precision)
    return data.run("gram", [] if y is None else [data.like(y)])


def row_solve(
    targets: ArrayLike, gram: ArrayLike, *, device: str = "cpu", precision: str = "auto"
) -> Floats:
    """The rows `a` that minimise `a'Ga - 2a'y`, one for each row `y` of `targets`."""
    matrix = as_array(gram)
    if matrix.shape != np.shape(targets)[1:] * 2 or not np.isfinite(matrix).all():
        raise ValueError(
            "`gram` must be finite and square, with a row for each column of `targets`"
        )
    rows = np.asarray(as_array(targets), order="C")
    return _Data(rows, 0, device, precision).run("row_solve", [_reals(matrix)])


def cluster_sums(
    x: ArrayLike,
    mode: int,
    labels: ArrayLike,
    clusters: int | None = None,
    *,
    device: str = "cpu",
    precision: str = "auto",
) -> Floats:
    """The array with the elements of `mode` summed within each cluster."""
    data = _Data(x, mode, device, precision)
    return data.by_mode(data.run("cluster_sums", [_labels(labels, clusters)]))


def nearest_centre(
    x: ArrayLike, mode: int, centres: ArrayLike, *, device: str = "cpu", precision: str = "auto"
) -> NDArray[np.int64]:
    """For each element of `mode`, the nearest element of that mode of `centres`."""
    data = _Data(x, mode, device, precision)
    points = np.asarray(as_array(centres), dtype=np.float64)
    data.like(points)
    # Relative to their mean, so that a common offset stays out of the products.
    origin = points.mean(axis=mode, keepdims=True)
    terms = np.moveaxis((points - origin) * (points + origin), mode, 0)
    biases = terms.reshape(len(terms), -1).sum(axis=1)
    current = np.zeros(data.array.shape[data.axis], np.uint32), len(biases)
    operands: list[_Operand] = [data.like(points - origin), _reals(biases), current]
    return data.run("nearest_centre", operands).astype(np.int64)


def core_regression(
    x: ArrayLike,
    factors: Sequence[ArrayLike | None],
    *,
    device: str = "cpu",
    precision: str = "auto",
) -> Floats:
    """The least-squares core. Each mode's factor is a matrix, a list of labels, or None."""
    data = _Data(x, 0, device, precision)
    return data.by_mode(data.run("core_regression", [_factor(a) for a in data.by_axis(factors)]))


def residual(
    x: ArrayLike,
    mode: int,
    factors: Sequence[ArrayLike | None],
    core: ArrayLike | None = None,
    *,
    device: str = "cpu",
    precision: str = "auto",
) -> Floats:
    """The sum of squared residuals of each element of `mode`, which must have a factor.

    With a `core`, the `factors` are as for `core_regression`. Without, they are a CP model's.
    """
    data = _Data(x, mode, device, precision)
    if core is None:
        return data.run("residual", [_reals(a) for a in data.by_axis(factors)])
    operands = [data.like(core), *map(_factor, data.by_axis(factors))]
    return data.run("residual_of_core", operands)
