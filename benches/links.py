"""Times sparse fits, readers and link analysis beside their peers, and measures their memory.

Each call runs in a process of its own, and includes whatever sorting its program needs. SPLATT is
taken from the PATH, and a peer that is not installed is left out.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import multiway as mw
import numpy as np
from compare import in_new_process, peak_bytes

from report import markdown

RANK, SWEEPS = 25, 20
BRIEF: dict[str, Any] = {"starts": 1, "init": "random", "tol": 0, "quiet": True}
SPLATT_SETTINGS = [[], ["--tile"], ["--csf=all"], ["--csf=all", "--tile"]]
warnings.simplefilter("ignore")


class Entries(NamedTuple):
    coords: Any
    values: Any
    shape: tuple[int, ...]

    def sparse(self) -> mw.Sparse:
        return mw.Sparse(*self)

    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, tuple(self.coords.T)), shape=self.shape)

    def __str__(self) -> str:
        return f"{'×'.join(map(str, self.shape))}, {len(self.values) / 1e6:g}M"


# Prepares a call, which returns its loss or another figure to compare.
Tool = Callable[[Entries], Callable[[], float]]


def power_law(shape: tuple[int, ...], count: int, topics: int = 0) -> Entries:
    """Different cells in random order. In each mode, the element of rank k has about 1/k^0.8 of
    the entries. With `topics`, half of the entries rank the elements as one of those does."""
    random = np.random.default_rng(count)
    cells = np.empty(0, np.int64)
    while len(cells) < count:
        drawn = count - len(cells) + count // 8
        topic = random.integers(1, topics + 2, drawn) * random.integers(0, 1 + bool(topics), drawn)
        ranks = [(size * random.random(drawn) ** 5).astype(np.int64) for size in shape]
        places = [(own + 7919 * topic) % size for own, size in zip(ranks, shape, strict=True)]
        cells = np.sort(np.concatenate([cells, np.ravel_multi_index(places, shape)]))
        cells = cells[np.diff(cells, prepend=-1) > 0]
    columns = zip(np.unravel_index(random.permutation(cells)[:count], shape), shape, strict=True)
    coords = [random.permutation(size).astype(np.int32)[own] for own, size in columns]
    return Entries(np.stack(coords, axis=1), 1 + 4 * random.random(count), shape)


def measure(tool: Tool, folder: Path, shape: tuple[int, ...], repeats: int) -> list[float]:
    """The best seconds, the result, and the bytes that the first call added to the process."""
    call = tool(Entries(np.load(folder / "coords.npy"), np.load(folder / "values.npy"), shape))
    idle, peaks = peak_bytes(), []
    times: list[float] = []
    while len(times) < repeats and sum(times) < 10:
        begun, result = time.perf_counter(), call()
        times.append(time.perf_counter() - begun)
        peaks.append(peak_bytes())
    return [min(times), result, peaks[0] - idle, peaks[0]]


def run(tools: dict[str, Tool], entries: Entries, repeats: int = 3) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "coords.npy"), entries.coords)
        np.save(Path(folder, "values.npy"), entries.values)
        arguments = (Path(folder), entries.shape, repeats)
        return {name: in_new_process(measure, tool, *arguments) for name, tool in tools.items()}


def ours(entries: Entries, /, **options: Any) -> Callable[[], float]:
    return lambda: mw.fit(entries.sparse(), **options).explained


def our_cp(**options: Any) -> Tool:
    return partial(ours, **{"model": "cp", "rank": RANK, "max_iter": SWEEPS} | BRIEF | options)


def genten(entries: Entries, method: str) -> Callable[[], float]:
    os.environ["OMP_PROC_BIND"] = "true"
    import pygenten

    options = {"maxiters": SWEEPS, "tol": 0, "mttkrp_method": getattr(pygenten, method)}

    def call() -> float:
        tensor = pygenten.Sptensor(entries.shape, entries.coords, entries.values)
        history = pygenten.cp_als(tensor, rank=RANK, printitn=0, seed=1, **options)[2]
        return float(1 - (1 - history.lastEntry().fit) ** 2)

    return call


def splatt(entries: Entries, setting: list[str], path: Path) -> list[float]:
    """Its own account of the time, less that of reading the file."""
    flags = ["-v", "--nowrite", "--tol=0", "--seed=1", f"--rank={RANK}", f"--iters={SWEEPS}"]
    # OpenBLAS's threads would fight with SPLATT's.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    log = subprocess.check_output(["splatt", "cpd", *flags, *setting, path], env=environment)
    total, reading, fit = (
        float(re.findall(rf"{name}\s+([\d.]+)", log.decode())[-1])
        for name in ("TOTAL", "IO", "Final fit:")
    )
    return [total - reading, 1 - (1 - fit) ** 2]


def write_tns(entries: Entries, path: Path, value: str = "%.6f") -> None:
    rows = np.column_stack([entries.coords + 1, entries.values])
    np.savetxt(path, rows, " ".join(["%d"] * len(entries.shape) + [value]))


def torch_cp(entries: Entries) -> Callable[[], float]:
    """Plain CP-ALS in f32, whose MTTKRP gathers rows and adds them up by index."""
    import torch

    def call() -> float:
        coords = torch.from_numpy(entries.coords).cuda().T.contiguous()
        values = torch.from_numpy(entries.values).cuda().float()[:, None]
        factors = [torch.randn(size, RANK, device="cuda") for size in entries.shape]
        for mode in list(range(len(factors))) * SWEEPS:
            terms, gram = values, torch.ones(RANK, RANK, device="cuda")
            for other, factor in enumerate(factors):
                if other != mode:
                    terms, gram = terms * factor[coords[other]], gram * (factor.T @ factor)
            targets = torch.zeros_like(factors[mode]).index_add_(0, coords[mode], terms)
            factors[mode] = targets @ torch.linalg.inv(gram)
        return float((factors[-1] * targets).sum() / (values**2).sum())

    return call


def row(title: str, results: dict[str, list[float]]) -> list[str]:
    (seconds, own, *_), name = results.pop("multiway"), min(results, key=lambda n: results[n][0])
    return [title, f"{seconds:.3g}", name, f"{results[name][0]:.3g}"] + [
        f"**{results[name][0] / seconds:.1f}**",
        f"{own:.6g}, {results[name][1]:.6g}",
    ]


HEADER = ["multiway, s", "Fastest peer", "Its s", "Speed-up", "Results"]
CP_SHAPES = [(40_000, 30_000, 5_000), (20_000, 15_000, 2_000, 300), (123_457, 9_001, 811)]


def cp() -> str:
    rows = [["Array", *HEADER]]
    for entries in (power_law(shape, 5_000_000) for shape in CP_SHAPES):
        results = run({"multiway": our_cp(device="cpu", precision="f64")}, entries)
        own = results["multiway"]
        if shutil.which("splatt"):
            with tempfile.NamedTemporaryFile(suffix=".tns") as file:
                write_tns(entries, path := Path(file.name))
                timed = {
                    " ".join(["SPLATT", *s]): splatt(entries, s, path) for s in SPLATT_SETTINGS
                }
            rows.append(row(str(entries), timed | {"multiway": own}))
        if importlib.util.find_spec("pygenten"):
            methods = ["MttkrpPerm", "MttkrpDuplicated"]
            tools: dict[str, Tool] = {f"GenTen {m}": partial(genten, method=m) for m in methods}
            rows.append(row(str(entries), run(tools, entries) | {"multiway": own}))
    return markdown(rows)


def cuda() -> str:
    rows = [["Array", *HEADER]]
    for shape, count in [(s, 5_000_000) for s in CP_SHAPES] + [(CP_SHAPES[0], 30_000_000)]:
        tools = {"multiway": our_cp(device="gpu", precision="f32"), "PyTorch": torch_cp}
        rows.append(row(str(entries := power_law(shape, count)), run(tools, entries)))
    return markdown(rows)


def growth() -> str:
    """A mode past 65,536 makes every copy of an entry as large as it can be."""
    rows = [["Array", "Seconds", "ns per entry and sweep", "Bytes per entry", "Beside the factors"]]
    counts = [(CP_SHAPES[0], count) for count in (1_000_000, 5_000_000, 20_000_000, 50_000_000)]
    for shape, count in [*counts, ((100_000, 80_000, 70_000), 20_000_000)]:
        entries, tool = power_law(shape, count), our_cp(device="cpu", precision="f64")
        seconds, _, added, _ = run({"": tool}, entries, 1)[""]
        alone = run({"": tool}, Entries(entries.coords[:9999], entries.values[:9999], shape), 1)
        figures = [1e9 * seconds / count / SWEEPS, added / count, (added - alone[""][2]) / count]
        rows.append([str(entries), f"{seconds:.3g}", *(f"{figure:.1f}" for figure in figures)])
    return markdown(rows)


def tucker() -> str:
    entries = power_law((15_000, 15_000, 10_000), 1_500_000)
    rows = [["Array", "Options", "Seconds", "Explained", "Peak of the process, MB"]]
    for title, options in {"ten sweeps": BRIEF | {"max_iter": 10}, "defaults": {}}.items():
        tool = partial(ours, model="tucker", rank=16, device="cpu", **options)
        seconds, explained, _, peak = run({"": tool}, entries, 1)[""]
        rows.append(
            [str(entries), title, f"{seconds:.3g}", f"{explained:.6f}", f"{peak / 1e6:.0f}"]
        )
    return markdown(rows)


def read(entries: Entries, path: Path, by_pandas: bool) -> Callable[[], float]:
    if not by_pandas:
        return lambda: mw.Sparse.read(path).entries
    import pandas as pd

    if path.suffix == ".tns":
        return lambda: len(pd.read_csv(path, sep=" ", header=None))
    return lambda: len(pd.read_csv(path, dtype="category", na_filter=False))


def reading() -> str:
    entries, rows = power_law(CP_SHAPES[0], 5_000_000), [["File", *HEADER, "MB/s"]]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("counts.tns", "reals.tns", "links.csv")]
        write_tns(entries, paths[0], "%d")
        write_tns(entries, paths[1], "%.17g")
        np.savetxt(paths[2], entries.coords, "page%d,page%d,word%d", header="a,b,c", comments="")
        for path in paths:
            sides = {"multiway": False, "pandas": True}
            results = run(
                {n: partial(read, path=path, by_pandas=p) for n, p in sides.items()}, entries
            )
            size, seconds = path.stat().st_size / 1e6, results["multiway"][0]
            rows.append([*row(f"{path.name}, {size:.0f} MB", results), f"{size / seconds:.0f}"])
    return markdown(rows)


def svds(entries: Entries, rank: int, solver: str) -> Callable[[], float]:
    from scipy.sparse.linalg import svds

    def call() -> float:
        values = svds(entries.matrix(), rank, tol=1e-7, solver=solver, rng=0)[1]
        return float(values @ values / (entries.values @ entries.values))

    return call


def networkx_hits(entries: Entries) -> Callable[[], float]:
    import networkx as nx

    graph = nx.from_scipy_sparse_array(entries.matrix(), create_using=nx.DiGraph)
    return lambda: float(max(nx.hits(graph)[0].values()))


def our_hits(entries: Entries) -> Callable[[], float]:
    def call() -> float:
        hubs: Any = mw.fit(entries.sparse(), "hits", quiet=True).factors[0]
        return float(hubs.max() / hubs.sum())

    return call


def scikit_learn(entries: Entries, name: str, rank: int) -> Callable[[], float]:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import NMF

    options = {"max_iter": SWEEPS, "tol": 0, "random_state": 0}
    squares = float(entries.values @ entries.values)
    if name == "kmeans":
        return lambda: 1 - KMeans(rank, **options).fit(entries.matrix()).inertia_ / squares
    model = NMF(rank, init="random", **options)
    return lambda: 1 - model.fit(entries.matrix()).reconstruction_err_ ** 2 / squares


def cosines(entries: Entries, by_scipy: bool) -> Callable[[], float]:
    if not by_scipy:
        return lambda: mw.relate(entries.sparse(), idf=True, threshold=0.2).entries
    from sklearn.preprocessing import normalize

    def call() -> float:
        counts = np.maximum(np.bincount(entries.coords[:, 1], minlength=entries.shape[1]), 1)
        rows = normalize((entries.matrix() * np.log(entries.shape[0] / counts)).tocsr())
        columns, bands = rows.T.tocsr(), range(0, entries.shape[0], 1000)
        found = sum(int(((rows[i : i + 1000] @ columns).data >= 0.2).sum()) for i in bands)
        return float(found - np.count_nonzero(rows.power(2).sum(axis=1)))

    return call


def matrices() -> str:
    terms, graph = power_law((100_000, 30_000), 3_000_000, 40), power_law((200_000,) * 2, 1_000_000)
    few, rows = power_law((20_000, 30_000), 600_000, 40), [["Task", *HEADER]]
    sweeps = BRIEF | {"max_iter": SWEEPS, "precision": "f64"}
    cases: list[tuple[str, Entries, dict[str, Tool]]] = []
    for entries, rank in [(few, 10), (terms, 30), (terms, 100)]:
        tools: dict[str, Tool] = {"multiway": partial(ours, model="lsi", rank=rank)}
        tools |= {f"svds, {s}": partial(svds, rank=rank, solver=s) for s in ("arpack", "propack")}
        cases.append((f"LSI, rank {rank}", entries, tools))
    cases.append(("HITS", graph, {"multiway": our_hits, "NetworkX": networkx_hits}))
    for name in ("kmeans", "nmf"):
        peer = partial(scikit_learn, name=name, rank=RANK)
        own = partial(ours, model=name, rank=RANK, **sweeps)
        cases.append((f"{name}, rank {RANK}", terms, {"multiway": own, "scikit-learn": peer}))
    sides = {"multiway": False, "SciPy": True}
    cases.append(("relate", few, {n: partial(cosines, by_scipy=p) for n, p in sides.items()}))
    for title, entries, tools in cases:
        rows.append(row(f"{title}: {entries}", run(tools, entries)))
    return markdown(rows)


def main() -> None:
    parts = {part.__name__: part for part in (cp, growth, tucker, reading, matrices, cuda)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
