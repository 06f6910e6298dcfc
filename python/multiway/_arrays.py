"""Arrays as users bring them, in the form that the library reads in place."""

import os
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Path: TypeAlias = str | os.PathLike[str]
Reals: TypeAlias = NDArray[np.float64]
# An array's bytes, its type, its shape, and its modes in memory order.
Cells: TypeAlias = tuple[NDArray[np.uint8], str, tuple[int, ...], list[int]]


def is_a(value: object, module: str, name: str) -> bool:
    """Tests for another package's class without importing that package."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_array(data: Any) -> NDArray[Any]:
    """The data as real numbers, without a copy where they are that already."""
    if is_a(data, "pyttb", "tensor"):
        data = data.data
    elif is_a(data, "pandas", "DataFrame"):
        data = _from_frame(data)
    elif is_a(data, "scipy.sparse", "sparray") or is_a(data, "scipy.sparse", "spmatrix"):
        raise ValueError("a dense array is needed here, and this one is sparse; use .toarray()")
    elif is_a(data, "numpy.ma", "MaskedArray") and data.mask.any():
        # What lies under a mask is not data.
        data = data.astype(np.result_type(data.dtype, np.float32)).filled(np.nan)
    array = np.asarray(data)
    if array.dtype.kind == "O" or (array.dtype.kind == "f" and array.itemsize > 8):
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the data must be an array of real numbers: {error}") from None
    return array


def _from_frame(frame: Any) -> Any:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(
                f"column {name!r} holds {dtype}, not real numbers; "
                "drop it, convert it, or make it the index; or for links, use Sparse.read"
            )
    array = frame.to_numpy()
    return frame.to_numpy(dtype=float, na_value=np.nan) if array.dtype.kind == "O" else array


def in_memory_order(array: NDArray[Any]) -> tuple[NDArray[Any], list[int]]:
    """The array transposed to C order, and its modes in that order. Gaps cost a copy."""
    modes = list(range(array.ndim))
    if not array.flags.c_contiguous:
        modes.sort(key=lambda mode: -abs(array.strides[mode]))
    return np.asarray(array.transpose(modes), order="C"), modes


def cells(array: NDArray[Any]) -> Cells:
    stored, modes = in_memory_order(array)
    return stored.reshape(-1).view(np.uint8), array.dtype.str, array.shape, modes
