"""Keywords as the program's flags, which the library parses and checks."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arrays import Reals, as_array
from ._names import UNNAMED, ModeNames, align, as_index, names_of

Names: TypeAlias = list[ModeNames] | None


def is_list(value: object) -> bool:
    scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not scalar


def flags(**keywords: Any) -> list[str]:
    """None and empty lists leave the default."""
    found = []
    for keyword, value in keywords.items():
        items = list(value) if is_list(value) else [value]
        if value is not None and items:
            found.append(f"--{keyword.replace('_', '-')}={','.join(map(str, items))}")
    return found


def by_mode(keyword: str, value: Any) -> list[tuple[str, Any]]:
    """A dict's items, or the flag's text, once or in a list, cut at its equals sign."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [(str(mode), item) for mode, item in value.items()]
    texts = list(value) if is_list(value) else [value]
    if not all(isinstance(text, str) and "=" in text for text in texts):
        raise ValueError(
            f"`{keyword}` takes a dict by mode, such as {{0: ...}}, or text as '0=...'"
        )
    return [(text.partition("=")[0], text.partition("=")[2]) for text in texts]


def _names_at(names: Names, mode: str) -> ModeNames:
    """Those of a mode, if it is known and has any."""
    found = [own for n, own in enumerate(names or []) if mode in (own["name"], str(n))]
    return found[0] if found else UNNAMED


def _elements(keyword: str, item: Any, names: ModeNames) -> list[str]:
    if isinstance(item, slice) and item.step not in (None, 1):
        raise ValueError(f"`{keyword}` takes no slice with a step; list the elements")
    if names["time_type"] and not isinstance(item, (int, np.integer)):
        import pandas as pd

        index = as_index(names, 0)
        try:
            return [str(n) for n in np.atleast_1d(pd.Series(range(len(index)), index).loc[item])]
        except KeyError:
            pass  # The library reads the text, or says what is wrong with it.
    if isinstance(item, slice):
        return [":".join("" if end is None else str(end) for end in (item.start, item.stop))]
    return [str(item)]


def element_flags(keyword: str, given: Any, names: Names) -> list[str]:
    found = []
    for mode, value in by_mode(keyword, given):
        items = list(value) if is_list(value) else [value]
        if any(isinstance(item, (bool, np.bool_)) for item in items):
            raise ValueError(f"`{keyword}` takes no mask; give the elements that it picks")
        texts = [
            text for item in items for text in _elements(keyword, item, _names_at(names, mode))
        ]
        # A name that holds a comma is recognised when it stands alone.
        lists = [text for text in texts if "," in text]
        lists.append(",".join(text for text in texts if "," not in text))
        found += [f"--{keyword}={mode}={text}" for text in lists if text]
    return found


def axis_flags(axis: Any) -> list[str]:
    lists = [(m, list(v) if is_list(v) else [v]) for m, v in by_mode("axis", axis)]
    return [f"--axis={m}={(':' if len(v) == 2 else ',').join(map(str, v))}" for m, v in lists]


def weighting_flags(min_count: Any, max_share: Any, log: bool, idf: Any, cosine: Any) -> list[str]:
    if bool in (type(idf), type(cosine)):
        raise ValueError("`idf` takes the mode of the terms, and `cosine` that of the documents")
    found = flags(idf=idf, cosine=cosine) + ["--log"] * bool(log)
    found += [f"--min-count={mode}={own}" for mode, own in by_mode("min_count", min_count)]
    return found + [f"--max-share={mode}={own}" for mode, own in by_mode("max_share", max_share)]


def scatter_flags(scatter: Any) -> list[str]:
    if isinstance(scatter, Mapping):
        scatter = [f"{key}={value}" for key, value in scatter.items()] or True
    if isinstance(scatter, (bool, np.bool_)):
        scatter = "auto" if scatter else None
    return flags(scatter=scatter)


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def weights(given: Any, names: Names) -> tuple[list[str], NDArray[Any] | None]:
    """The flag for a file of weights, or else the array in the order of the data's `names`."""
    if given is None or is_path(given):
        return flags(weights=given and os.fspath(given)), None
    own, array = names_of(given), as_array(given)
    return [], align(array, own, names, None) if own and names else array


def _in_order(matrix: Any, names: ModeNames) -> Reals:
    """A matrix whose rows, if they have the elements' names, are in the elements' order."""
    array, own = np.array(as_array(matrix), dtype=np.float64), names_of(matrix)
    places = {name: place for place, name in enumerate(own[0]["elements"] or [])} if own else {}
    order = [places[name] for name in names["elements"] or [] if name in places]
    return array[order] if order else array


def matrices(
    fixed: Any, span: Any, core_pattern: Any, names: Names
) -> tuple[list[str], list[tuple[str, str, Reals]]]:
    """Flags for the arrays that are in files, and each other one with its keyword and mode."""
    given = [("fixed", *item) for item in by_mode("fixed", fixed)]
    given += [("span", *item) for item in by_mode("span", span)]
    given += [] if core_pattern is None else [("core-pattern", "", core_pattern)]
    in_files = [
        f"--{keyword}={mode and mode + '='}{os.fspath(value)}"
        for keyword, mode, value in given
        if is_path(value)
    ]
    in_memory = [
        (keyword, mode, _in_order(value, _names_at(names, mode)))
        for keyword, mode, value in given
        if not is_path(value)
    ]
    return in_files, in_memory
