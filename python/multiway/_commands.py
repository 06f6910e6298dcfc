"""The program's commands as functions. The library defines and checks every option."""

import json
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dask, _flags, _native
from ._arrays import Path, cells, is_a
from ._executor import Starts
from ._model import FitWarning, Model, from_pyttb, from_tensorly
from ._names import mode_number, names_of
from ._progress import Progress
from ._sparse import Columns, Sparse, as_sparse, native

Sizes: TypeAlias = int | str | Iterable[int]
Modes: TypeAlias = int | str | Iterable[int | str]


def _mode_numbers(modes: Modes | None, names: list[str | None]) -> list[int]:
    if isinstance(modes, str) and modes not in names:
        modes = modes.split(",")
    if modes is None:
        return []
    listed = modes if isinstance(modes, Iterable) and not isinstance(modes, str) else [modes]
    return [mode_number(mode, names) for mode in listed]


def _start(init: Any) -> Model | None:
    if init is None or isinstance(init, (str, os.PathLike)):
        return None
    if isinstance(init, Model):
        return init
    if is_a(init, "pyttb", "ktensor") or is_a(init, "pyttb", "ttensor"):
        return from_pyttb(init)
    if type(init).__module__.startswith("tensorly"):
        return from_tensorly(init)
    raise ValueError("`init` must be 'auto', 'random', 'svd', a model or the path of one")


def _held(
    data: Any, weights: Any, names: _flags.Names, executor: Any, threads: int | str | None
) -> _dask.Held | None:
    """The data on their workers, if they are a Dask array and there is a cluster."""
    if not _dask.is_dask(data := _dask.unwrapped(data)):
        return None
    client = _dask.client_or_none()
    if client is None:
        # It is computed here: its chunks, and then the array that they make.
        free = _native.available_memory()
        if free is not None and 2 * data.nbytes > free:
            raise MemoryError(
                f"computing this Dask array takes {2 * data.nbytes / 2**30:.2f} GiB, and "
                f"{free / 2**30:.2f} GiB are free; start a Client, or fit it from a .npy file"
            )
        return None
    if executor is not None:
        raise ValueError(
            "a Dask array stays on its workers, which share each start; drop `executor`"
        )
    if _flags.is_path(weights):
        raise ValueError("beside a Dask array, `weights` must be an array and not a file")
    if _dask.is_dask(_dask.unwrapped(weights)):
        if names_of(weights) not in (None, names):
            raise ValueError("the weights have other names than the data; align them first")
        weights = _dask.unwrapped(weights)
    else:
        weights = _flags.weights(weights, names)[1]
    return _dask.Held(client, data, weights, int(threads or 0) or None)


def fit(
    data: Any,
    model: str | None = None,
    rank: Sizes | None = None,
    *,
    modes: str | Iterable[str] | None = None,
    core: str | None = None,
    nonnegative: bool = False,
    fixed: Any = None,
    span: Any = None,
    core_pattern: Any = None,
    link: str | None = None,
    loss: str | None = None,
    compress: Sizes | None = None,
    unlisted: str | None = None,
    weights: Any = None,
    axis: Any = None,
    exclude: Any = None,
    scatter: Any = None,
    center: Modes | None = None,
    scale: Modes | None = None,
    min_count: Any = None,
    max_share: Any = None,
    log: bool = False,
    idf: int | str | None = None,
    cosine: Modes | None = None,
    columns: Columns | None = None,
    ignore: Columns | None = None,
    value: int | str | None = None,
    header: bool | str | None = None,
    decimal: str | None = None,
    starts: int | str | None = None,
    seed: int | str | None = None,
    init: Any = None,
    max_iter: int | str | None = None,
    tol: float | str | None = None,
    device: str | None = None,
    gpus: Sizes | None = None,
    precision: str | None = None,
    threads: int | str | None = None,
    memory: int | str | None = None,
    executor: Any = None,
    checkpoint: Path | None = None,
    checkpoint_every: float | str | None = None,
    output: Path | None = None,
    quiet: bool = False,
) -> Model:
    """Fits a model to an array of 2 to 8 modes.

    Each keyword is the flag of `multiway fit` of that name. It takes the flag's text or the
    natural Python value, and None leaves the default.

    Args:
        data: A NumPy array of any real type and layout, a DataArray, a DataFrame, or the path of
            a .npy file. It is read in place where it is contiguous, so do not change it meanwhile.
            A cell that is NaN or masked is missing. A Dask array stays on the workers of the
            current Client. Sparse data are a Sparse, an array of SciPy, pydata or pyttb, a .tns or
            .mtx file, or a table of links as `Sparse.read` takes it.
        model: "cp", "tucker", "pca", "nmf", "kmeans" or another that `models` lists.
        rank: Its numbers of components or clusters.
        modes: Any other model, as in "partition:4,components:2+nonnegative,full".
        core: How the `modes` are linked: "free", "diagonal", "nonnegative" or "binary".
        nonnegative: Short for "+nonnegative" on every components mode.
        fixed: Factors to hold as they are, as in {1: spectra}.
        span: Covariates whose span a factor must lie in, as in {0: design}.
        core_pattern: An array of the core's shape. The core is 0 wherever it is.
        link: "product".
        loss: "l2".
        compress: Fit CP to the core of a Tucker model of these ranks, and expand it.
        unlisted: What a cell means that sparse data leave out: "zero" or "missing".
        weights: An array of the data's shape, or its file, with a weight for each cell.
        axis: Values for a mode's elements: all, or the first and last, as in {1: (250, 450)}.
        exclude: Elements to leave out, by name, axis value or else number, as in
            {0: [2, 7], "emission": slice(None, 260)}. A slice includes both of its ends.
        scatter: Blank the Rayleigh and Raman bands: True, a width in nm, or a dict of
            "rayleigh", "raman", "second", "shift", "emission" and "excitation".
        center: Subtract the means across these modes, by number or name.
        scale: Then scale each element of these modes to a root mean square of 1.
        min_count: Leave out the elements that occur in fewer documents, as in {"term": 3}. The
            documents are the elements of the first other mode.
        max_share: Leave out those that occur in more than this share of them.
        log: Replace each value x by ln(1 + x).
        idf: Multiply each element of this mode by its inverse document frequency.
        cosine: Then scale each element of these modes, such as a document or a slice, to unit
            length.
        columns, ignore, value, header, decimal: How to read a table. See `Sparse.read`.
        starts: The number of starts; by default chosen from the model and the data's size.
        seed: The same seed on the same device gives the same bits.
        init: "auto", "random", "svd", or a first start: a Model, its file, or a model of
            TensorLy or pyttb.
        max_iter: The most sweeps of one start.
        tol: Stop when a sweep lowers the loss by less than this fraction.
        device: "auto", "cpu", "gpu" or "reference".
        gpus: The numbers of the GPUs that share the array, as `devices` lists them.
        precision: "auto", "f64", "f32" or "f16".
        threads: The number of CPU threads; by default one per core.
        memory: The most that the fit holds, on the host and on each GPU: bytes, or as "2GiB". A
            file or an array that is larger is streamed. By default the limit is what is free.
        executor: Runs the starts: a `concurrent.futures` executor, or a Dask Client.
        checkpoint: Keep the fit's progress in this file, and go on from it if it is there. By
            default it is `output` with ".checkpoint" added.
        checkpoint_every: The seconds between two checkpoints; by default 60.
        output: Also write the model file here.
        quiet: Show no progress.

    Raises:
        ValueError: For data or options that cannot be fitted.
        OSError: For a file that cannot be read or written.
        MemoryError: For a fit that needs more memory than there is.
        RuntimeError: For a GPU that is missing or fails.
        KeyboardInterrupt: On Ctrl-C. Its attribute `model` is the best model so far, as is that
            of an error in writing `output`.
    """
    if output is not None and _flags.is_path(data):
        _native.check_target(output, [data])
    table = {"ignore": ignore, "value": value, "header": header, "decimal": decimal}
    of_links = unlisted is not None or str(model).lower() in ("lsi", "hits", "tophits")
    data = as_sparse(data, of_links, columns=columns, **table)
    names, start = names_of(data), _start(init)
    mode_names = data.mode_names if isinstance(data, Sparse) else [n["name"] for n in names or []]
    flags = _flags.flags(
        model=model,
        rank=rank,
        modes=modes,
        core=core,
        link=link,
        loss=loss,
        compress=compress,
        unlisted=unlisted,
        center=_mode_numbers(center, mode_names),
        scale=_mode_numbers(scale, mode_names),
        starts=starts,
        seed=seed,
        init=os.fspath(init) if start is None and init is not None else None,
        max_iter=max_iter,
        tol=tol,
        device=device,
        gpus=gpus,
        precision=precision,
        threads=threads,
        memory=memory,
        checkpoint=checkpoint and os.fspath(checkpoint),
        checkpoint_every=checkpoint_every,
    )
    in_files, matrices = _flags.matrices(fixed, span, core_pattern, names)
    flags += in_files + _flags.axis_flags(axis) + _flags.element_flags("exclude", exclude, names)
    flags += _flags.scatter_flags(scatter) + ["--nonnegative"] * bool(nonnegative)
    flags += _flags.weighting_flags(min_count, max_share, log, idf, cosine)
    source: Any = _held(data, weights, names, executor, threads)
    if source is None:
        source = native(data)
        weights_flags, weights = _flags.weights(weights, names)
        flags += weights_flags
    else:
        weights = None
    extras = {
        "start": None if start is None else start._handle,
        "names": None if names is None else json.dumps(names),
        "weights": None if weights is None else cells(weights),
        "matrices": matrices,
    }
    errands = None if executor is None else Starts(executor, source, flags, extras)
    progress = Progress(quiet)
    try:
        handle, interruption, spent = _native.fit(source, flags, extras, output, errands, progress)
    finally:
        progress.clear()
        if errands is not None:
            errands.close()
    fitted = Model(handle)
    try:
        if output is not None:
            fitted.save(output)
        if spent is not None:
            with suppress(OSError):
                os.remove(spent)
        if interruption is not None:
            raise interruption
    except BaseException as error:
        vars(error)["model"] = fitted
        raise
    for warning in fitted.warnings:
        warnings.warn(warning, FitWarning, stacklevel=2)
    return fitted


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated `data`, and the `truth` that it was made from, whose attributes it shares."""

    data: NDArray[np.floating[Any]]
    truth: Model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "truth":
            raise AttributeError(name)
        return getattr(self.truth, name)

    def __repr__(self) -> str:
        return f"Simulated from\n{self.truth}"


def simulate(
    shape: Sizes,
    model: str | None = None,
    rank: Sizes | None = None,
    *,
    modes: str | Iterable[str] | None = None,
    core: str | None = None,
    nonnegative: bool = False,
    link: str | None = None,
    noise: float | str | None = None,
    missing: float | str | None = None,
    seed: int | str | None = None,
    precision: str = "f64",
    output: Path | None = None,
    truth: Path | None = None,
) -> Simulation:
    """Makes an array of `shape` from a random model, which is given as for `fit`.

    Args:
        noise: The root mean square of the noise, relative to that of the signal.
        missing: The share of cells to replace by NaN.
        seed: The same seed gives the same data.
        precision: The type of the data: "f64" or "f32".
        output: Also write the data to this .npy file, and the truth beside it.
        truth: Write the planted model to this file.
    """
    flags = _flags.flags(
        shape=shape,
        model=model,
        rank=rank,
        modes=modes,
        core=core,
        link=link,
        noise=noise,
        missing=missing,
        seed=seed,
    )
    flags += ["--nonnegative"] * bool(nonnegative)
    data, handle = _native.simulate(flags, output, truth, precision)
    dtype = np.float32 if precision.lower() == "f32" else np.float64
    return Simulation(data.astype(dtype, copy=False), Model(handle))


def models() -> SimpleNamespace:
    """The named models, as `models`: what each stands for, and where it was proposed."""
    return SimpleNamespace(**json.loads(_native.models()))


def devices(*, verify: bool = False) -> SimpleNamespace:
    """The `cpu` and the GPU `adapters`.

    With `verify`, also checks every kernel against the reference, and raises RuntimeError if a
    device disagrees.
    """
    return SimpleNamespace(**json.loads(_native.devices(verify)))


def bench(
    *,
    shape: Sizes | None = None,
    rank: Sizes | None = None,
    only: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    threads: int | str | None = None,
) -> SimpleNamespace:
    """Times the kernels and whole fits, as `rows`, beside the limits of the `devices`."""
    flags = _flags.flags(
        shape=shape, rank=rank, only=only, device=device, precision=precision, threads=threads
    )
    return SimpleNamespace(**json.loads(_native.bench(flags)))
