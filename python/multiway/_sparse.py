"""Sparse arrays: our own, other packages', and tables of links."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _flags, _native
from ._arrays import Cells, Path, Reals, as_array, cells, is_a
from ._names import UNNAMED, ModeNames, Name, describe, names_of

Columns: TypeAlias = int | str | Iterable[int | str]


class Sparse:
    """An array of which only some cells are listed. It holds its own sorted copy of them.

    >>> links = Sparse([[0, 1], [2, 0], [0, 1]], [1.0, 5.0, 2.0], (3, 2))
    >>> links.coords.tolist(), links.values.tolist(), links.repeats
    ([[0, 1], [2, 0]], [3.0, 5.0], 1)
    """

    shape: tuple[int, ...]
    entries: int
    """The number of cells that are listed."""
    repeats: int
    """How many entries were added to an earlier one at the same place."""
    unlisted: str | None
    """What the other cells mean: "zero" or "missing". None for a table that does not say."""
    mode_names: list[str | None]

    def __init__(
        self,
        coords: ArrayLike,
        values: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
        *,
        names: Any = None,
        unlisted: str = "zero",
    ) -> None:
        """Values at one place are added up.

        Args:
            coords: Entries x modes, counted from 0.
            values: One for each entry; by default all 1.
            shape: By default just large enough.
            names: Each mode's elements, in a list or in a dict by the modes' own names.
            unlisted: "zero", or "missing" for completion.
        """
        places = np.asarray(coords)
        if places.size == 0 and shape is not None:
            places = places.reshape(0, len(shape))
        if places.ndim != 2:
            raise ValueError("`coords` must have a row for each entry and a column for each mode")
        named = names.items() if hasattr(names, "items") else [(None, own) for own in names or []]
        described = [describe(name, elements) for name, elements in named] or None
        self._adopt(_entries(list(places.T), values, shape, described, unlisted))

    def _adopt(self, handle: _native.Entries) -> "Sparse":
        self._handle = handle
        described = json.loads(handle.describe())
        shape, self.entries, self.repeats, self.unlisted, self.mode_names = described
        self.shape = tuple(shape)
        return self

    @classmethod
    def _of(cls, handle: _native.Entries) -> "Sparse":
        return cls.__new__(cls)._adopt(handle)

    @classmethod
    def read(
        cls,
        table: Any,
        *,
        columns: Columns | None = None,
        ignore: Columns | None = None,
        value: int | str | None = None,
        header: bool | str | None = None,
        decimal: str | None = None,
    ) -> "Sparse":
        """Reads a .tns or .mtx file, or a table of links: a .csv or .tsv file, or a DataFrame.

        Args:
            columns: Read only these, in this order: one for each mode, then any value.
            ignore: Leave these out.
            value: The column of values, or "none" if each row counts 1. By default it is the last
                of three or more, if that holds numbers.
            header: Whether a file's first row names the columns.
            decimal: The decimal mark of a file's values.
        """
        if not _flags.is_path(table):
            return cls._of(_from_frame(table, columns, ignore, value))
        flags = _flags.flags(
            columns=columns, ignore=ignore, value=value, header=header, decimal=decimal
        )
        return cls._of(_native.Entries.read(table, flags))

    @property
    def coords(self) -> NDArray[np.int64]:
        """Entries x modes, in C order."""
        columns = [self._handle.indices(mode) for mode in range(len(self.shape))]
        return np.stack(columns, axis=1, dtype=np.int64)

    @property
    def values(self) -> Reals:
        """One for each row of `coords`."""
        return self._handle.values()

    @cached_property
    def _names(self) -> list[ModeNames] | None:
        names: list[ModeNames] | None = json.loads(self._handle.names())
        return names

    @property
    def element_names(self) -> list[list[Name] | None]:
        """What each mode's elements are called."""
        return [mode["elements"] for mode in self._names or [UNNAMED] * len(self.shape)]

    def save(self, path: Path) -> None:
        """Writes a table with the names (.csv, .tsv) or a .tns file, which may end in .gz."""
        self._handle.save(path)

    def to_numpy(self) -> Reals:
        """Every cell, with NaN for those that are missing."""
        return self._handle.dense()

    def to_scipy(self) -> Any:
        """A `coo_array`."""
        from scipy.sparse import coo_array

        return coo_array((self.values, tuple(self.coords.T)), shape=self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (list(self.coords.T), self.values, self.shape, self._names, self.unlisted)

    def __repr__(self) -> str:
        return f"<Sparse array of {' x '.join(map(str, self.shape))} with {self.entries} entries>"


def _restore(*parts: Any) -> Sparse:
    return Sparse._of(_entries(*parts))


def _entries(
    indices: Sequence[NDArray[Any]],
    values: ArrayLike | None,
    shape: Sequence[int] | None,
    names: list[ModeNames] | None = None,
    unlisted: str | None = "zero",
) -> _native.Entries:
    if not indices or any(column.dtype.kind not in "iuf" for column in indices):
        raise ValueError("the coordinates must be whole numbers; for names, use Sparse.read")
    common = np.result_type(*indices, np.int32)
    indices = [np.require(column, common, "A") for column in indices]
    numbers = np.broadcast_to(1.0, len(indices[0])) if values is None else as_array(values)
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"the values must be real numbers, not {numbers.dtype}")
    if shape is None and names and all(mode["elements"] for mode in names):
        shape = [len(mode["elements"] or []) for mode in names]
    elif shape is None:
        shape = [int(column.max(initial=0)) + 1 for column in indices]
    if not all(size == int(size) and 0 <= size < 2**63 for size in shape):
        raise ValueError(f"the shape {shape} must be sizes, which are whole and not negative")
    return _native.Entries(
        indices,
        np.require(numbers.reshape(-1), np.float64, "A"),
        [int(size) for size in shape],
        None if names is None else json.dumps(names),
        unlisted,
    )


def _from_frame(
    frame: Any, columns: Columns | None, ignore: Columns | None, value: int | str | None
) -> _native.Entries:
    if not is_a(frame, "pandas", "DataFrame"):
        raise ValueError("a table of links must be a DataFrame or the path of a file")
    known = list(frame.columns)

    def find(keyword: str, wanted: Any) -> list[int]:
        if isinstance(wanted, str) and wanted not in known:
            wanted = wanted.split(",")
        found = []
        for name in [] if wanted is None else wanted if _flags.is_list(wanted) else [wanted]:
            if name not in known and not (str(name).isdecimal() and int(name) < len(known)):
                raise ValueError(f"`{keyword}` names no column with {name!r}; choose from {known}")
            found.append(known.index(name) if name in known else int(name))
        return found

    modes = find("columns", columns) or list(range(len(known)))
    modes = [column for column in modes if column not in find("ignore", ignore)]
    numeric = len(modes) > 2 and frame.dtypes.iloc[modes[-1]].kind in "biuf"
    valued = [] if value == "none" else find("value", value) or modes[-1:] * numeric
    reals = [known[column] for column in modes if frame.dtypes.iloc[column].kind == "f"]
    if reals and len(modes) > 2 and not valued and value is None:
        raise ValueError(
            f"column {reals[0]!r} holds numbers but is not the last; name it with `value`, or use "
            'value="none" if those are names'
        )
    indices, names = [], []
    for column in (column for column in modes if column not in valued):
        series = frame.iloc[:, column]
        codes, elements = series.factorize(sort=series.dtype.kind in "iufmM")
        if codes.min(initial=0) < 0:
            raise ValueError(
                f"column {known[column]!r} has no name in row {frame.index[codes.argmin()]!r}; if it "
                "is NA or NAN, read the table with keep_default_na=False, or pass its path"
            )
        indices.append(codes)
        names.append(describe(known[column], list(elements)))
    values = as_array(frame.iloc[:, valued[:1]]) if valued else None
    return _entries(indices, values, None, names, None if valued else "zero")


def _is_links(data: Any, expected: bool) -> bool:
    """Whether it is a DataFrame that begins with two columns of names. Where links are `expected`,
    those may be whole numbers in a narrow table whose rows have no names."""
    if not is_a(data, "pandas", "DataFrame"):
        return False
    numbered = expected and data.shape[1] <= 4 and data.index.dtype.kind in "iu"
    kinds = "OUiu" if numbered and data.index.name is None else "OU"
    return [dtype.kind in kinds for dtype in data.dtypes.iloc[:2]] == [True, True]


def as_sparse(data: Any, expected: bool = False, /, **table: Any) -> Any:
    """The data as a Sparse if they are sparse or a `table`'s keywords apply, or else as they are."""
    if any(value is not None for value in table.values()) or _is_links(data, expected):
        return Sparse.read(data, **table)
    if is_a(data, "scipy.sparse", "sparray") or is_a(data, "scipy.sparse", "spmatrix"):
        listed = data.tocoo()
        indices = getattr(listed, "coords", None) or (listed.row, listed.col)
        return _restore(indices, listed.data, data.shape)
    if is_a(data, "pyttb", "sptensor"):
        return _restore(list(data.subs.reshape(-1, data.ndims).T), data.vals, data.shape)
    stored = data.data if is_a(data, "xarray", "DataArray") else data
    if not is_a(stored, "sparse", "SparseArray"):
        return data
    listed = stored.asformat("coo")
    if listed.fill_value != 0 and not np.isnan(listed.fill_value):
        raise ValueError(f"the unlisted cells are {listed.fill_value}; make them 0, or NaN")
    unlisted = "missing" if np.isnan(listed.fill_value) else "zero"
    return _restore(list(listed.coords), listed.data, data.shape, names_of(data), unlisted)


def native(data: Any) -> "Sparse | Cells | Path":
    """Data that `as_sparse` has seen, as the library takes them."""
    return data if isinstance(data, Sparse) or _flags.is_path(data) else cells(as_array(data))
