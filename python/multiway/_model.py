"""A fitted model, its file, and its forms in other packages."""

import json
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _flags, _native
from ._arrays import Cells, Path, Reals, as_array, cells, is_a
from ._names import UNNAMED, ModeNames, Name, align, as_index, mode_number, names_of, numbered
from ._sparse import Sparse, as_sparse


class FitWarning(UserWarning):
    """Something to know before trusting a model, such as that it has not converged."""


class Model:
    """A fitted model. It pickles, and prints as a summary.

    Lists have an entry for each mode, which is None where that mode has nothing of the kind.
    The arrays are read-only. Besides the attributes below, every key that `multiway fit --json`
    prints is one.
    """

    shape: tuple[int, ...]
    """The shape of the data."""
    factors: list[Reals | None]
    """Elements x rank, for each `components` or `overlap` mode. NaN for an unobserved element."""
    labels: list[NDArray[np.int64] | None]
    """Each element's cluster, for each `partition` mode; -1 for none."""
    core: Reals
    """The core. A diagonal one is the vector of its diagonal: the weights."""
    mode_names: list[str | None]
    """What the data called its modes."""
    element_names: list[list[Name] | None]
    """What the data called each mode's elements."""
    excluded: list[list[int]]
    """The numbers of the elements that were left out. Every other size is of those that remain."""
    blanked: NDArray[np.bool_] | None
    """True in the scatter bands, with size 1 in the other modes."""
    unobserved: list[list[int]]
    """The elements that had no observed cell."""
    offsets: list[Reals | None]
    """The means that were subtracted, for each mode centred across."""
    scales: list[Reals | None]
    """What each element was then divided by, for each scaled mode."""
    loss: float
    """The weighted sum of squared residuals over the observed cells of the preprocessed data."""
    explained: float
    """1 - loss / the sum of squares."""
    explained_centered: float
    """The same about the mean that one cluster, or a constant, would fit."""
    objective: float
    """The loss plus any penalties, or the criterion of factorial k-means."""
    root_mean_square: float
    missing_cells: int
    entries: int | None
    repeated_entries: int
    unlisted: str | None
    unlisted_cells: float
    mean_weight: float | None
    iterations: int
    finishing_iterations: int
    converged: bool
    interrupted: bool
    start_losses: list[float]
    starts_at_best: int
    device: str
    device_name: str
    device_reason: str | None
    device_peak_bytes: int | None
    precision: str
    streamed: float
    resumed: bool
    seconds: float
    repairs: dict[str, int]
    warnings: list[str]
    spec: dict[str, Any]
    options: dict[str, Any] | None

    def __init__(self, handle: _native.Handle) -> None:
        """Models come from `fit`, `load`, `simulate`, `from_tensorly` and `from_pyttb`."""
        self._handle = handle
        summary, names, self.options, excluded = json.loads(handle.describe())
        vars(self).update(summary)
        self.shape = tuple(self.shape)
        self.excluded, self.unobserved = (
            [lists.get(str(mode), []) for mode in range(len(self.shape))]
            for lists in (excluded, summary["unobserved"])
        )
        self.blanked = handle.blanked()
        self.warnings = [_native.in_keywords(warning) for warning in self.warnings]
        self._names: list[ModeNames] = names or [UNNAMED] * len(self.shape)
        self.mode_names = [mode["name"] for mode in self._names]
        self.element_names = [mode["elements"] for mode in self._names]
        self.core, reduced = handle.arrays()
        self.factors = [part if part is not None and part.ndim == 2 else None for part in reduced]
        self.labels = [part if part is not None and part.ndim == 1 else None for part in reduced]
        self.offsets, self.scales = handle.preprocessing()
        # They are copies: changing one would not change what is saved or rebuilt.
        for array in (self.core, self.blanked, *reduced, *self.offsets, *self.scales):
            if array is not None:
                array.flags.writeable = False

    def __reduce__(self) -> tuple[type["Model"], tuple[_native.Handle]]:
        return Model, (self._handle,)

    def __repr__(self) -> str:
        return _native.in_keywords(str(self._handle))

    def save(self, path: Path) -> None:
        """Writes the model file. An existing file is replaced in one step, or else left whole."""
        self._handle.save(path)

    def reconstruct(self, at: Any = None) -> Reals:
        """The model's value of every cell, in the data's own units; NaN where it has none.

        With `at`, only of those cells: a row for each, with its name or number in every mode.
        """
        if at is None:
            return self._handle.reconstruct()
        return self._handle.reconstruct_at(numbered(at, self._names))

    def transform(self, new: Any, mode: int | str = 0, weights: Any = None) -> NDArray[Any]:
        """The scores or clusters of new elements of `mode`, with everything else held fixed.

        `new` has the data's shape but for that mode, with or without the excluded elements, and
        the data's own units. It may have missing cells and `weights`. Where both have names, the
        modes and the other modes' elements are matched by name.
        """
        return self._place(new, mode, weights)[0]

    def _place(
        self, new: Any, mode: int | str, weights: Any
    ) -> tuple[NDArray[Any], list[Name] | None]:
        placed, names, notes = self._handle.predict(*self._operands(as_sparse(new), mode, weights))
        for note in notes:
            warnings.warn(note, FitWarning, stacklevel=3)
        return placed, json.loads(names)

    predict = transform

    def impute(self, data: Any, mode: int | str = 0, weights: Any = None) -> Any:
        """A copy of `data` with the model's values in its missing and its blanked cells.

        The elements of `mode` get their scores as in `transform`, so they may be the fitted ones
        or new ones. A DataArray or a DataFrame keeps its type. What the model can say nothing
        about is NaN.
        """
        data = as_sparse(data)
        filled = self._fill(data, mode, weights, [])[0]
        if is_a(data, "pandas", "DataFrame"):
            return type(data)(filled, data.index, data.columns)
        return data.copy(data=filled) if is_a(data, "xarray", "DataArray") else filled

    def _operands(
        self, data: Any, mode: int | str, weights: Any
    ) -> tuple[Cells | Path | Sparse, Cells | None, list[str]]:
        """The data and their weights in the fitted order, and the flags."""
        number, names = mode_number(mode, self.mode_names), names_of(data)

        def ordered(array: NDArray[Any]) -> Cells:
            return cells(array if names is None else align(array, names, self._names, number))

        if _flags.is_path(weights) and names is not None:
            weights = np.load(weights)
        flags, array = _flags.weights(weights, names)
        source = (
            data if _flags.is_path(data) or isinstance(data, Sparse) else ordered(as_array(data))
        )
        return source, None if array is None else ordered(array), [*flags, f"--mode={number}"]

    def _fill(
        self, data: Any, mode: int | str, weights: Any, more_flags: list[str]
    ) -> tuple[Reals, dict[str, int]]:
        source, weighing, flags = self._operands(data, mode, weights)
        filled, counts = self._handle.impute(source, weighing, flags + more_flags)
        number, names = mode_number(mode, self.mode_names), names_of(data)
        if names is None:
            return filled, json.loads(counts)
        array = as_array(data)
        places = align(np.arange(array.size).reshape(array.shape), names, self._names, number)
        draws = filled.shape[: filled.ndim - array.ndim]
        whole = np.tile(array.astype(np.float64).ravel(), (*draws, 1))
        whole[..., places] = filled
        unfilled = int(np.isnan(whole).sum() // np.prod(draws))
        return whole.reshape(*draws, *array.shape), json.loads(counts) | {"unfilled": unfilled}

    def to_pandas(self, mode: int | str = 0) -> Any:
        """A mode's scores as a DataFrame, or its clusters as a Series, indexed by name."""
        import pandas as pd

        number = mode_number(mode, self.mode_names)
        if number >= len(self.shape) or self.spec["modes"][number] == "full":
            raise ValueError(
                f"the model reduces no mode {mode!r}; its modes are {self.spec['modes']}"
            )
        index = as_index(self._names[number], self.shape[number])
        if self.labels[number] is not None:
            return pd.Series(self.labels[number], index, name="cluster", copy=True)
        return pd.DataFrame(self.factors[number], index, copy=True).rename_axis(columns="component")

    def to_xarray(self, reconstruction: bool = False) -> Any:
        """A Dataset of `core`, `factor_N` and `labels_N`, with the data's names.

        With `reconstruction`, it also holds the model's value of every cell.
        """
        import xarray as xr

        dims = [name or f"mode_{mode}" for mode, name in enumerate(self.mode_names)]
        variables: dict[str, Any] = {}
        core_dims = list(dims)
        for mode, (dim, factor, labels) in enumerate(
            zip(dims, self.factors, self.labels, strict=True)
        ):
            if factor is not None:
                core_dims[mode] = "component" if self.core.ndim == 1 else f"{dim}_component"
                variables[f"factor_{mode}"] = ((dim, core_dims[mode]), factor)
            elif labels is not None:
                core_dims[mode] = f"{dim}_cluster"
                variables[f"labels_{mode}"] = (dim, labels)
        variables["core"] = (["component"] if self.core.ndim == 1 else core_dims, self.core)
        if reconstruction:
            variables["reconstruction"] = (dims, self.reconstruct())
        named = zip(dims, self._names, self.shape, strict=True)
        coords = {
            dim: as_index(names, size).rename(dim)
            for dim, names, size in named
            if names["elements"]
        }
        return xr.Dataset(variables, coords)

    def to_tensorly(self) -> Any:
        """A CPTensor or a TuckerTensor of the preprocessed data, in TensorLy's back end."""
        import tensorly as tl

        kind = tl.cp_tensor.CPTensor if self.core.ndim == 1 else tl.tucker_tensor.TuckerTensor
        return kind((tl.tensor(self.core.copy()), [tl.tensor(a) for a in self._matrices()]))

    def to_pyttb(self) -> Any:
        """A ktensor or a ttensor of the preprocessed data."""
        import pyttb

        if self.core.ndim == 1:
            return pyttb.ktensor(self._matrices(), self.core.copy())
        return pyttb.ttensor(pyttb.tensor(self.core.copy()), self._matrices())

    def _matrices(self, first: int = 0) -> list[Reals]:
        """Every mode as a matrix: of memberships for clusters, and the identity where it is full."""
        matrices = []
        for mode in range(first, len(self.shape)):
            factor, labels = self.factors[mode], self.labels[mode]
            if factor is None:
                columns = np.arange(self.core.shape[mode % self.core.ndim])
                factor = np.equal.outer(columns if labels is None else labels, columns) * 1.0
            matrices.append(factor.copy())
        return matrices


def load(path: Path) -> Model:
    """Reads a model file."""
    return Model(_native.Handle.load(path))


def _from_factors(core: Any, factors: Any) -> Model:
    matrices = [np.array(factor, dtype=np.float64) for factor in factors]
    return Model(_native.Handle.from_factors(np.array(core, dtype=np.float64), matrices))


def from_tensorly(decomposition: Any) -> Model:
    """The model of a CPTensor or a TuckerTensor, with its factors as they are.

    It can start a fit, transform and be saved. Its `loss` and `explained` are None.
    """
    import tensorly as tl

    core, factors = decomposition
    factors = [tl.to_numpy(factor) for factor in factors]
    return _from_factors(
        np.ones(factors[0].shape[1]) if core is None else tl.to_numpy(core), factors
    )


def from_pyttb(decomposition: Any) -> Model:
    """The model of a ktensor or a ttensor. See `from_tensorly`."""
    diagonal = hasattr(decomposition, "weights")
    core = decomposition.weights if diagonal else decomposition.core.double()
    return _from_factors(core, decomposition.factor_matrices)
