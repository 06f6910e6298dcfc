"""Each program at its best settings. A tool prepares the data, and returns the call to time.

That call returns either the loss, or a core and factors from which it is worked out afterwards.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from cases import STARTS, Array, Case, balanced_split, khatri_rao

Call = Callable[[], Any]
Tool = Callable[[Case, Array], Call]


def multiway(case: Case, x: Array, device: str = "cpu") -> Call:
    import multiway as mw

    warnings.simplefilter("ignore", mw.FitWarning)
    if case.kind == "starts":
        return lambda: mw.fit(x, "cp", case.rank, starts=STARTS).loss

    def sweeps() -> float:
        options: dict[str, Any] = {"device": device, "precision": case.precision, "tol": 0}
        count = case.sweeps
        name = {"nonnegative": "nmf", "missing": "cp"}.get(case.kind, case.kind)
        model = mw.fit(x, name, case.rank, starts=1, init=case.init, max_iter=count, **options)
        if model.iterations < count and x.shape == case.shape and not case.race:
            print(f"{case}: multiway settled after {model.iterations} sweeps", file=sys.stderr)
        return model.loss

    return sweeps


def tensorly(case: Case, x: Array, line_search: bool = False, device: str | None = None) -> Call:
    import tensorly as tl
    from tensorly.decomposition import parafac, tucker

    def starts() -> float:
        options = {"n_iter_max": 5000, "linesearch": line_search, "return_errors": True}
        fits = [
            parafac(x, case.rank, init="random", random_state=s, **options) for s in range(STARTS)
        ]
        return float(min(errors[-1] for _, errors in fits) ** 2 * np.vdot(x, x))

    def sweeps() -> Any:
        fit, rank = (parafac, case.rank) if case.kind == "cp" else (tucker, [case.rank] * x.ndim)
        cells = x if device is None else tl.tensor(x, device=device)
        core, factors = fit(
            cells, rank, n_iter_max=case.sweeps, init="random", tol=0, random_state=0
        )
        return tl.to_numpy(core), [tl.to_numpy(factor) for factor in factors]

    tl.set_backend("numpy" if device is None else "pytorch")
    return starts if case.kind == "starts" else sweeps


def tensorly_variant(case: Case, x: Array, function: str) -> Call:
    """One of TensorLy's functions for nonnegative CP, or its `parafac` with a mask."""
    from tensorly import decomposition

    options: dict[str, Any] = {"n_iter_max": case.sweeps, "init": case.init, "random_state": 0}
    if case.kind == "missing":
        x, options["mask"] = np.nan_to_num(x), np.isfinite(x).astype(x.dtype)
    return lambda: tuple(getattr(decomposition, function)(x, case.rank, tol=0, **options))


def scikit_learn_nmf(case: Case, x: Array, init: str) -> Call:
    from sklearn.decomposition import non_negative_factorization

    options = {"init": init, "max_iter": case.sweeps, "tol": 0, "random_state": 0}

    def call() -> Any:
        scores, parts, _ = non_negative_factorization(x, n_components=case.rank, **options)
        return np.ones(case.rank), [scores, parts.T]

    return call


def pyttb(case: Case, x: Array) -> Call:
    import pyttb as ttb

    tensor = ttb.tensor(np.asfortranarray(x), copy=False)
    options = {"maxiters": case.sweeps, "stoptol": 0, "printitn": 0}

    def call() -> Any:
        np.random.seed(0)
        if case.kind == "cp":
            model = ttb.cp_als(tensor, case.rank, **options)[0]
            return model.weights, model.factor_matrices
        model = ttb.tucker_als(tensor, case.rank, **options)[0]
        return model.core.data, model.factor_matrices

    return call


def genten(case: Case, x: Array) -> Call:
    import pygenten

    tensor = pygenten.Tensor(np.asfortranarray(x))
    options = {"maxiters": case.sweeps, "tol": 0, "mttkrp_method": pygenten.MttkrpPhan}

    def call() -> Any:
        model = pygenten.cp_als(tensor, rank=case.rank, printitn=0, seed=1, **options)[0]
        return np.array(model.weights), [np.array(model[mode]) for mode in range(x.ndim)]

    return call


def scikit_learn(case: Case, x: Array, algorithm: str) -> Call:
    from sklearn.cluster import KMeans

    options = {"n_init": 1, "max_iter": case.sweeps, "tol": 0, "copy_x": False}
    kmeans = KMeans(case.rank, init="random", algorithm=algorithm, random_state=0, **options)
    return lambda: kmeans.fit(x).inertia_


def numpy_tree(case: Case, x: Array) -> Call:
    """CP-ALS in two passes per sweep: each half of the modes against the other's product."""
    split = balanced_split(x.shape)
    matrix = x.reshape(int(np.prod(x.shape[:split])), -1)
    left, right = list(range(split)), list(range(split, x.ndim))

    def call() -> Any:
        random, column = np.random.default_rng(0), x.ndim
        factors = [random.standard_normal((size, case.rank)).astype(x.dtype) for size in x.shape]
        grams = [factor.T @ factor for factor in factors]
        for _ in range(case.sweeps):
            for own, others, data in ((left, right, matrix.T), (right, left, matrix)):
                product = khatri_rao([factors[mode] for mode in others]).T @ data
                product = product.reshape(case.rank, *(x.shape[mode] for mode in own))
                for mode in own:
                    terms = [t for m in own if m != mode for t in (factors[m].T, [column, m])]
                    targets = np.einsum(
                        product, [column, *own], *terms, [column, mode], optimize=len(own) > 2
                    )
                    gram = reduce(np.multiply, grams[:mode] + grams[mode + 1 :])
                    factors[mode] = targets.T @ np.linalg.inv(gram)
                    grams[mode] = factors[mode].T @ factors[mode]
        return np.ones(case.rank), factors

    return call


def pytorch(case: Case, x: Array, device: str) -> Call:
    """Lloyd's algorithm and HOOI as a user of PyTorch would write them."""
    import torch

    def kmeans() -> float:
        points = torch.from_numpy(x).to(device)
        centres = points[: case.rank].clone()
        for _ in range(case.sweeps):
            scores, labels = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(
                1
            )
            counts = torch.bincount(labels, minlength=case.rank).clamp(min=1)
            centres = torch.zeros_like(centres).index_add_(0, labels, points) / counts[:, None]
        return float(
            scores.double().sum() + torch.linalg.vector_norm(points, dim=1).double().square().sum()
        )

    def tucker() -> Any:
        cells = torch.from_numpy(x).to(device)
        bases = [torch.linalg.qr(torch.randn(n, case.rank).to(cells))[0] for n in x.shape]
        for mode in list(range(x.ndim)) * case.sweeps:
            product = cells
            for other in sorted(set(range(x.ndim)) - {mode}, reverse=True):
                shape = product.shape
                if other == x.ndim - 1:
                    product = product @ bases[other]
                else:
                    product = bases[other].T @ product.reshape(
                        -1, shape[other], shape[other + 1 :].numel()
                    )
                    product = product.reshape(*shape[:other], case.rank, *shape[other + 1 :])
            rows = product.movedim(mode, 0).reshape(x.shape[mode], -1)
            bases[mode] = torch.linalg.svd(rows, full_matrices=False)[0][:, : case.rank]
        return (product @ bases[-1]).cpu().numpy(), [basis.cpu().numpy() for basis in bases]

    return kmeans if case.kind == "kmeans" else tucker


def tools_for(case: Case, device: str) -> dict[str, Tool]:
    """multiway and its peers. `device` is `cpu`, or where PyTorch should run, such as `cuda`."""
    if device != "cpu":
        peer = partial(tensorly if case.kind == "cp" else pytorch, device=device)
        name = "TensorLy on PyTorch" if case.kind == "cp" else "PyTorch"
        return {"multiway": partial(multiway, device="gpu"), name: peer}
    tools: dict[str, Tool] = {"multiway": multiway}
    if case.kind == "kmeans":
        tools["scikit-learn, Lloyd"] = partial(scikit_learn, algorithm="lloyd")
        tools["scikit-learn, Elkan"] = partial(scikit_learn, algorithm="elkan")
        return tools
    if case.kind == "nmf":
        starts = ("random", "nndsvda")
        return tools | {f"scikit-learn, {s}": partial(scikit_learn_nmf, init=s) for s in starts}
    if case.kind == "missing":
        return tools | {"TensorLy": partial(tensorly_variant, function="parafac")}
    if case.kind == "nonnegative":
        names = {"multiplicative": "non_negative_parafac", "HALS": "non_negative_parafac_hals"}
        return tools | {
            f"TensorLy, {name}": partial(tensorly_variant, function=function)
            for name, function in names.items()
        }
    tools["TensorLy"] = tensorly
    if case.kind == "starts":
        return tools | {"TensorLy, line search": partial(tensorly, line_search=True)}
    # pyttb and GenTen compute in f64 only.
    if case.precision == "f64":
        tools |= {"pyttb": pyttb, "GenTen": genten} if case.kind == "cp" else {"pyttb": pyttb}
    return tools | ({"NumPy tree": numpy_tree} if case.kind == "cp" else {})
