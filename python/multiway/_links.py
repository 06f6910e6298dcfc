"""Link analysis: topics, similar items and fingerprints, and links made from links."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _flags, _native
from ._arrays import Path, Reals, as_array
from ._model import FitWarning, Model, load
from ._names import Name, names_of
from ._sparse import Columns, Sparse, _restore, as_sparse, native


def _handle(model: Model | Path) -> _native.Handle:
    return model._handle if isinstance(model, Model) else _native.Handle.load(model)


def _links(data: Any, **table: Any) -> Any:
    """Links as the library takes them. A dense array keeps its names."""
    data = as_sparse(data, True, **table)
    if names_of(data) is None:
        return native(data)
    array = as_array(data)
    return _restore(np.nonzero(array), array[np.nonzero(array)], array.shape, names_of(data))


def _check(output: Path | None, inputs: Iterable[Any]) -> None:
    if output is not None:
        _native.check_target(output, [path for path in inputs if _flags.is_path(path)])


def _warn(result: dict[str, Any]) -> dict[str, Any]:
    result["warnings"] = [_native.in_keywords(warning) for warning in result["warnings"]]
    for warning in result["warnings"]:
        warnings.warn(warning, FitWarning, stacklevel=3)
    return result


@dataclass(frozen=True)
class Ranking:
    """Some `elements` of one `mode` with their `names` and `scores`, the best first."""

    mode: int | str
    elements: list[int]
    names: list[Name]
    scores: list[float]

    def to_pandas(self) -> Any:
        """The scores as a Series, indexed by name."""
        import pandas as pd

        return pd.Series(self.scores, pd.Index(self.names, name=self.mode), name="score")


@dataclass(frozen=True)
class Topic:
    """One `component`, with its `weight` and its leading elements in each of the `modes`."""

    component: int
    weight: float | None
    modes: list[Ranking]


@dataclass(frozen=True, repr=False)
class Topics:
    """The `topics`, one for each component. It prints as a table."""

    topics: list[Topic]
    _text: str

    def __repr__(self) -> str:
        return self._text

    def __getitem__(self, component: int) -> Topic:
        return self.topics[component]

    def __len__(self) -> int:
        return len(self.topics)


def topics(model: Model | Path, *, top: int | str | None = None) -> Topics:
    """Each component's leading names in every mode: for links, its hubs, authorities and labels.

    Args:
        model: A Model, or its file.
        top: The names to give in each mode; by default 10.
    """
    result, text = _native.topics(_handle(model), _flags.flags(top=top))
    found = [
        Topic(topic["component"], topic["weight"], [Ranking(**own) for own in topic["modes"]])
        for topic in json.loads(result)["topics"]
    ]
    return Topics(found, text)


@dataclass(frozen=True, repr=False)
class Similarity(Ranking):
    """A ranking by the `measure` of the fingerprints in the modes that were `compared`."""

    measure: str
    compared: list[int | str]
    warnings: list[str]
    _text: str

    def __repr__(self) -> str:
        return self._text


def similar(
    model: Model | Path,
    to: Any = None,
    among: int | str | None = None,
    *,
    query: Any = None,
    versus: Any = None,
    groups: Any = None,
    measure: str | None = None,
    alone: bool = False,
    top: int | str | None = None,
) -> Similarity:
    """The elements that are most like some others, or how alike two sets are.

    Args:
        model: A Model, or its file.
        to: One element, or several for their centroid, as in {"source": ["JFK", "LGA"]}.
        among: The mode whose elements are ranked; by default that of `to`.
        query: Instead of `to`, a text whose words are terms, as in {"term": "sparse arrays"}.
        versus: Instead of a ranking, compare with the centroid of this second set.
        groups: Links between one mode's elements and groups, such as documents and their authors.
            The groups' centroids are then one more mode.
        measure: "product" or "cosine"; by default the cosine for `query`, `versus` and `groups`.
        alone: Where two modes hold the same elements, as sources and targets do, use only the one
            named.
        top: The names to give; by default 10.
    """
    fitted = model if isinstance(model, Model) else load(model)
    flags = _flags.flags(among=among, measure=measure, top=top) + ["--alone"] * bool(alone)
    for keyword, value in [("to", to), ("versus", versus)]:
        flags += _flags.element_flags(keyword, value, fitted._names)
    for mode, text in _flags.by_mode("query", query):
        flags.append(f"--query={mode}={' '.join(text) if _flags.is_list(text) else text}")
    members = None if groups is None else _links(groups)
    result, text = _native.similar(fitted._handle, flags, members)
    return Similarity(**_warn(json.loads(result)), _text=text)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The `fingerprints` of one `mode`'s elements, which it is as an array, and their `names`."""

    mode: int | str
    names: list[Name] = field(repr=False)
    fingerprints: Reals
    weights: list[float] | None
    warnings: list[str]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.fingerprints, dtype)

    def to_pandas(self) -> Any:
        """A DataFrame of elements x components, indexed by name."""
        import pandas as pd

        frame = pd.DataFrame(self.fingerprints, pd.Index(self.names, name=self.mode), copy=True)
        return frame.rename_axis(columns="component")


def fingerprints(
    model: Model | Path,
    mode: int | str | None = None,
    *,
    groups: Any = None,
    output: Path | None = None,
) -> Fingerprints:
    """The elements of one mode as features, in the space that the modes share.

    Args:
        model: A Model, or its file.
        mode: By default the `groups`, or else mode 0.
        groups: As in `similar`.
        output: Also write them to this .csv, .tsv or .npy file.
    """
    _check(output, [model, groups])
    members = None if groups is None else _links(groups)
    matrix, rest = _native.fingerprints(_handle(model), _flags.flags(mode=mode), members, output)
    return Fingerprints(**_warn(json.loads(rest) | {"fingerprints": matrix}))


def _saved(handle: _native.Entries, output: Path | None) -> Sparse:
    if output is not None:
        handle.save(output)
    return Sparse._of(handle)


def relate(
    *tables: Any,
    threshold: float | str | Iterable[float] | None = None,
    log: bool = False,
    idf: bool = False,
    links: Any = None,
    output: Path | None = None,
) -> Sparse:
    """Documents x documents x slices, with a slice of cosines from each table.

    Args:
        tables: Links between documents and their features, such as terms or authors: files,
            DataFrames or sparse matrices. Documents are matched by name.
        threshold: Keep the pairs whose cosine is at least this, by default 0.2: one number, or one
            for each table.
        log: First replace each count x by ln(1 + x).
        idf: Multiply each feature by its inverse document frequency.
        links: Links between documents, such as citations, that are one more slice as they are; or
            a list of such.
        output: Also write the result to this .csv, .tsv or .tns file.
    """
    given = [own for table in tables for own in (table if isinstance(table, list) else [table])]
    ready = links if isinstance(links, list) else [] if links is None else [links]
    _check(output, [*given, *ready])
    flags = _flags.flags(threshold=threshold) + ["--log"] * bool(log) + ["--idf"] * bool(idf)
    return _saved(_native.relate([*map(_links, given)], [*map(_links, ready)], flags), output)


def weigh(
    data: Any,
    *,
    min_count: Any = None,
    max_share: Any = None,
    log: bool = False,
    idf: int | str | None = None,
    cosine: Columns | None = None,
    output: Path | None = None,
    **table: Any,
) -> Sparse:
    """The counts in `data` as `fit` would weight them under these keywords.

    Args:
        output: Also write the result to this .csv, .tsv or .tns file.
        table: The keywords of `Sparse.read`.
    """
    _check(output, [data])
    flags = _flags.weighting_flags(min_count, max_share, log, idf, cosine)
    return _saved(_native.weigh(_links(data, **table), flags), output)
