"""Keywords as the program's flags, which the library parses and checks."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._arrays import Reals, as_array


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


def _element(item: object) -> str:
    if isinstance(item, slice):
        return ":".join("" if end is None else str(end) for end in (item.start, item.stop))
    return str(item)


def exclude_flags(exclude: Any) -> list[str]:
    found = []
    for mode, value in by_mode("exclude", exclude):
        items = [_element(item) for item in (value if is_list(value) else [value])]
        # A name that holds a comma is recognised when it stands alone.
        lists = [item for item in items if "," in item]
        lists.append(",".join(item for item in items if "," not in item))
        found += [f"--exclude={mode}={text}" for text in lists if text]
    return found


def axis_flags(axis: Any) -> list[str]:
    ends = ((mode, value if is_list(value) else [value]) for mode, value in by_mode("axis", axis))
    return [f"--axis={mode}={':'.join(map(str, values))}" for mode, values in ends]


def scatter_flags(scatter: Any) -> list[str]:
    if isinstance(scatter, Mapping):
        scatter = [f"{key}={value}" for key, value in scatter.items()] or True
    if isinstance(scatter, (bool, np.bool_)):
        scatter = "auto" if scatter else None
    return flags(scatter=scatter)


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def matrices(
    fixed: Any, span: Any, core_pattern: Any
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
        (keyword, mode, np.array(as_array(value), dtype=np.float64))
        for keyword, mode, value in given
        if not is_path(value)
    ]
    return in_files, in_memory
