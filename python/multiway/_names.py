"""The names of modes and elements, from xarray and pandas."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._arrays import is_a

Name: TypeAlias = str | int | float


class ModeNames(TypedDict):
    name: str | None
    elements: list[Name] | None
    time_type: str | None


UNNAMED = ModeNames(name=None, elements=None, time_type=None)


def names_of(data: Any) -> list[ModeNames] | None:
    if is_a(data, "xarray", "DataArray"):
        return [describe(dim, data.indexes.get(dim)) for dim in data.dims]
    if is_a(data, "pandas", "DataFrame"):
        return [describe(index.name, index) for index in data.axes]
    return None


def describe(name: object, index: Any) -> ModeNames:
    """A mode's names, from a pandas Index or any other list of its elements."""
    if index is not None and not is_a(index, "pandas", "Index"):
        listed = [_plain(item) for item in (index.tolist() if hasattr(index, "tolist") else index)]
        return {"name": None if name is None else str(name), "elements": listed, "time_type": None}
    counts = is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    if index is not None and index.dtype == np.float32:
        # 0.1 stays 0.1.
        index = index.astype(str).astype(float)
    elements = None if index is None or counts else [_plain(item) for item in index.tolist()]
    time_type = str(index.dtype) if index is not None and index.dtype.kind in "mM" else None
    return {
        "name": None if name is None else str(name),
        "elements": elements,
        "time_type": time_type,
    }


def as_index(names: ModeNames, size: int) -> Any:
    """A mode's elements as the pandas Index that they came from."""
    import pandas as pd

    return pd.Index(names["elements"] or range(size), names["time_type"], name=names["name"])


def _plain(item: object) -> Name:
    """What JSON can hold exactly. Dates and the like become text."""
    if isinstance(item, int) and abs(item) < 2**63:
        return item
    return item if isinstance(item, float) and math.isfinite(item) else str(item)


def mode_number(mode: int | str, names: Sequence[str | None]) -> int:
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    if isinstance(mode, (int, np.integer, str)) and str(mode).strip().isdecimal():
        return int(mode)
    known = "".join(f" or {name!r}" for name in names if name is not None)
    raise ValueError(f"there is no mode {mode!r}; give a number from 0{known}")


def numbered(cells: Any, names: list[ModeNames]) -> NDArray[np.float64]:
    """Cells x modes as the elements' numbers. Where the names are numbers too, they are meant."""
    given = cells if isinstance(cells, np.ndarray) else np.array(cells, dtype=object)
    if given.ndim != 2 or given.shape[1] != len(names):
        raise ValueError(f"`at` must have a row for each cell, and {len(names)} columns")
    numbers = np.empty(given.shape)
    for mode, (column, own) in enumerate(zip(given.T, names, strict=True)):
        elements = own["elements"] or []
        by_number = not elements or isinstance(elements[0], str)
        if column.dtype.kind in "iuf" and by_number:
            numbers[:, mode] = column
            continue
        places = {name: place for place, name in enumerate(elements)}
        for row, name in enumerate(column.tolist()):
            if name not in places and (isinstance(name, str) or not by_number):
                raise ValueError(f"mode {mode} has no element {name!r}; give one that was fitted")
            numbers[row, mode] = places.get(name, name)
    return numbers


def align(
    array: NDArray[Any], names: list[ModeNames], fitted: list[ModeNames], free: int | None
) -> NDArray[Any]:
    """New data with its modes, and the elements of all but the `free` one, in the fitted order."""
    if len(names) != len(fitted):
        return array
    theirs, ours = ([mode["name"] for mode in modes] for modes in (names, fitted))
    if set(theirs) == set(ours) and len(set(ours)) == len(ours):
        order = [theirs.index(name) for name in ours]
        array, names = array.transpose(order), [names[mode] for mode in order]
    for mode, (new, old) in enumerate(zip(names, fitted, strict=True)):
        found, wanted = new["elements"], old["elements"]
        if mode == free or found is None or wanted is None or found == wanted:
            continue
        places = {name: place for place, name in enumerate(found)}
        absent = [name for name in wanted if name not in places]
        if absent or len(places) < len(found):
            problem = f"lacks {absent[0]!r}" if absent else "repeats a name"
            raise ValueError(
                f"mode {mode} of the array {problem}; give the fitted elements, "
                "or a plain array to match by position"
            )
        array = array.take([places[name] for name in wanted], axis=mode)
    return array
