"""The commands that apply a fitted model to data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _flags, _native
from ._arrays import Path
from ._model import Model, load
from ._names import Name
from ._sparse import Columns, as_sparse


def _save(output: Path | None, array: NDArray[Any], inputs: list[Any]) -> None:
    if str(output).lower().endswith((".csv", ".tsv")):
        raise ValueError("`output` is written as an array; name a .npy file")
    if output is not None:
        _native.save_array(output, array, [path for path in inputs if _flags.is_path(path)])


@dataclass(frozen=True, eq=False)
class Prediction:
    """New elements' `scores` or their `labels`. As an array it is the one that is not None."""

    scores: NDArray[np.float64] | None
    labels: NDArray[np.int64] | None
    names: list[Name] | None = None
    """What a table or a sparse array calls the elements."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.labels if self.scores is None else self.scores, dtype)


def predict(
    model: Model | Path,
    data: Any,
    *,
    mode: int | str = 0,
    weights: Any = None,
    output: Path | None = None,
    columns: Columns | None = None,
    ignore: Columns | None = None,
    value: int | str | None = None,
    header: bool | str | None = None,
    decimal: str | None = None,
) -> Prediction:
    """The scores or clusters of the elements of `mode` in `data`. See `Model.transform`.

    Args:
        model: A Model, or its file.
        output: Also write the result to this .npy file.
        columns, ignore, value, header, decimal: As in `Sparse.read`.
    """
    fitted = model if isinstance(model, Model) else load(model)
    table = {"ignore": ignore, "value": value, "header": header, "decimal": decimal}
    placed, names = fitted._place(as_sparse(data, columns=columns, **table), mode, weights)
    _save(output, placed, [model, data, weights])
    return Prediction(placed, None, names) if placed.ndim == 2 else Prediction(None, placed, names)


@dataclass(frozen=True, eq=False)
class Imputation:
    """The `data` with `filled` cells from the model, and `unfilled` ones that are still NaN."""

    data: NDArray[np.float64]
    filled: int
    unfilled: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype)


def impute(
    model: Model | Path,
    data: Any,
    *,
    mode: int | str = 0,
    weights: Any = None,
    draws: int | str | None = None,
    seed: int | str | None = None,
    output: Path | None = None,
    columns: Columns | None = None,
    ignore: Columns | None = None,
    value: int | str | None = None,
    header: bool | str | None = None,
    decimal: str | None = None,
) -> Imputation:
    """Fills the missing cells of `data`. See `Model.impute`.

    Args:
        model: A Model, or its file.
        draws: Make so many copies along a new first mode, with noise of the residuals' size in
            the filled cells.
        seed: The same seed gives the same draws.
        output: Also write the result to this .npy file.
        columns, ignore, value, header, decimal: As in `Sparse.read`.
    """
    fitted = model if isinstance(model, Model) else load(model)
    table = {"ignore": ignore, "value": value, "header": header, "decimal": decimal}
    filled, counts = fitted._fill(
        as_sparse(data, columns=columns, **table),
        mode,
        weights,
        _flags.flags(draws=draws, seed=seed),
    )
    _save(output, filled, [model, data, weights])
    return Imputation(filled, **counts)
