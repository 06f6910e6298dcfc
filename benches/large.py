"""Measures fits of arrays that are larger than memory, than a GPU and than one worker.

Bytes are counted by Linux and at Dask's client. Each figure per sweep is the
difference between a longer and a shorter fit, so that it leaves out their start and their end.
The part `disk` is for a container with less memory than the file, which then cannot be cached.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import multiway as mw
import numpy as np
from compare import in_new_process, peak_bytes

from report import markdown

FILE_SHAPE, CAP = (800, 790, 810), "256MiB"
WORKER_SHAPE, CHUNK_ROWS = (640, 630, 620), (40, 320)
GPU_SHAPE = (256, 250, 260)
BRIEF: dict[str, Any] = {"starts": 1, "init": "random", "tol": 0, "quiet": True}
FILE_FITS: list[dict[str, Any]] = [
    {"model": "cp", "rank": 4},
    {"model": "cp", "rank": 16},
    {"model": "tucker", "rank": 8},
    {"model": "nmf", "rank": 8},
]
warnings.simplefilter("ignore", mw.FitWarning)


def planted(shape: tuple[int, ...], rows: range) -> Any:
    """Some slices of eight components in noise."""
    a, b, c = (np.random.default_rng(size).random((size, 8)) ** 3 for size in shape)
    noise = np.random.default_rng(rows.start).random((len(rows), *shape[1:]))
    return (a[rows, None] * b) @ c.T + noise - 0.5


def write_file(path: Path) -> None:
    header = {"descr": "<f8", "fortran_order": False, "shape": FILE_SHAPE}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for row in range(FILE_SHAPE[0]):
            file.write(planted(FILE_SHAPE, range(row, row + 1)).tobytes())
        os.fsync(file.fileno())


def timed(call: Callable[[], Any]) -> tuple[Any, float, int]:
    """A call's result, its seconds, and its bytes: from the disk, or else from the system's cache."""

    def counts() -> Any:
        lines = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return np.array([int(lines["rchar"]), int(lines["read_bytes"])])

    before, begun = counts(), time.perf_counter()
    result = call()
    seconds, (asked, fetched) = time.perf_counter() - begun, counts() - before
    return result, seconds, int(fetched if fetched > asked / 4 else asked)


def plain_rate(path: Path) -> float:
    def read() -> None:
        room = bytearray(1 << 20)
        with path.open("rb", buffering=0) as file:
            while file.readinto(room):
                pass

    return path.stat().st_size / timed(read)[1]


class Streamed(NamedTuple):
    loss: float
    sweeps: int
    seconds: float
    bytes: int
    peak: int


def streamed(path: Path, options: dict[str, Any]) -> Streamed:
    model, seconds, count = timed(lambda: mw.fit(path, memory=CAP, **options))
    return Streamed(model.loss, model.iterations, seconds, count, peak_bytes())


def flags(options: dict[str, Any]) -> str:
    return "`" + " ".join(f"--{key} {value}" for key, value in options.items()) + "`"


def rate_and_share(path: Path, options: dict[str, Any]) -> tuple[Streamed, list[str]]:
    """A fit between two plain reads of its file, of which the faster counts."""
    before, run, after = plain_rate(path), in_new_process(streamed, path, options), plain_rate(path)
    rate, plain = run.bytes / run.seconds, max(before, after)
    return run, [f"{rate / 1e9:.1f}", f"{plain / 1e9:.1f}", f"{rate / plain:.0%}"]


def from_disk(path: Path) -> str:
    rows = [["Fit", "GB/s", "Plain read", "Share"]]
    for model in FILE_FITS:
        rows.append([flags(model), *rate_and_share(path, {**model, **BRIEF, "max_iter": 3})[1]])
    return markdown(rows)


def from_the_cache(path: Path) -> str:
    size = path.stat().st_size
    rows = [["Fit", "GB/s", "Plain read", "Share", "Passes per sweep", "Peak, MB", "Loss ratio"]]
    for model in FILE_FITS:
        options = {**model, **BRIEF, "precision": "f64"}
        long, rates = rate_and_share(path, {**options, "max_iter": 5})
        short = in_new_process(streamed, path, {**options, "max_iter": 1})
        passes = (long.bytes - short.bytes) / size / (long.sweeps - short.sweeps)
        ratio = long.loss / mw.fit(path, **options, max_iter=5).loss
        rows.append(
            [flags(model), *rates, f"{passes:.2f}", f"{long.peak / 1e6:.0f}", f"{ratio:.9f}"]
        )
    defaults: dict[str, Any] = {"model": "cp", "rank": 8, "quiet": True}
    run, whole = in_new_process(streamed, path, defaults), mw.fit(path, **defaults)
    return markdown(rows) + (
        f"\nCP of rank 8 with the defaults: {run.bytes / size:.0f} passes in {run.seconds:.1f} s, a "
        f"peak of {run.peak / 1e6:.0f} MB, and {run.loss / whole.loss:.9f} of the loss that took "
        f"{whole.seconds:.1f} s in memory.\n"
    )


def on_a_gpu(path: Path) -> str:
    """The array is in a file, so that Linux counts the slabs that cross."""
    np.save(path, planted(GPU_SHAPE, range(GPU_SHAPE[0])).astype(np.float32))
    size = path.stat().st_size
    rows = [["Fit", "Streamed", "Passes per sweep", "Peak over the cap", "Loss ratio"]]
    for model in FILE_FITS[:2]:
        options = {**model, **BRIEF, "device": "gpu", "precision": "f32"}
        (_, _, short), (capped, _, long) = (
            timed(partial(mw.fit, path, **options, max_iter=sweeps, memory=size // 4))
            for sweeps in (1, 5)
        )
        passes = (long - short) / 4 / (capped.streamed * size)
        peak = (capped.device_peak_bytes or 0) / (size // 4)
        ratio = capped.loss / mw.fit(path, **options, max_iter=5).loss
        rows.append(
            [flags(model), f"{capped.streamed:.0%}", f"{passes:.2f}", f"{peak:.2f}", f"{ratio:.7f}"]
        )
    return markdown(rows)


def dealt(client: Any, workers: list[str], height: int) -> Any:
    """The array in chunks of so many slices, which are dealt to the `workers` in turn."""
    import dask.array as da
    from distributed import wait

    firsts = range(0, WORKER_SHAPE[0], height)
    chunks = [
        client.submit(
            planted, WORKER_SHAPE, range(first, first + height), workers=[worker], pure=False
        )
        for first, worker in zip(firsts, cycle(workers))
    ]
    wait(chunks)
    shape = (height, *WORKER_SHAPE[1:])
    return da.concatenate([da.from_delayed(chunk, shape, float) for chunk in chunks]).persist()


def with_dask() -> str:
    """Fits on one worker and on two take turns, so that noise hits both alike."""
    from distributed import Client, LocalCluster
    from multiway._dask import Opened

    moved, ask = [0], Opened.ask

    def counted(self: Opened, requests: list[tuple[int, bytes]]) -> list[bytes]:
        answers = ask(self, requests)
        moved[0] += sum(len(request) for _, request in requests) + sum(map(len, answers))
        return answers

    def fit(x: Any, options: dict[str, Any], sweeps: int) -> tuple[float, float, int]:
        moved[0], begun = 0, time.perf_counter()
        loss = mw.fit(x, **options, **BRIEF, max_iter=sweeps, precision="f64").loss
        return time.perf_counter() - begun, loss, moved[0]

    Opened.ask = counted  # type: ignore[method-assign]
    rows = [["Fit", "Chunks", "One worker, s", "Two, s", "Speed-up", "Loss ratio", "MB per sweep"]]
    with LocalCluster(n_workers=2, threads_per_worker=1) as cluster, Client(cluster) as client:
        for height in CHUNK_ROWS:
            arrays = [dealt(client, list(client.nthreads())[:count], height) for count in (1, 2)]
            for model in FILE_FITS[:2]:
                rounds = [[fit(x, model, 10) for x in arrays] for _ in range(3)]
                one, two = map(min, zip(*rounds, strict=True))
                sweep = (two[2] - fit(arrays[1], model, 1)[2]) / 9
                times = [f"{value:.2f}" for value in (one[0], two[0], one[0] / two[0])]
                rows.append([flags(model), str(WORKER_SHAPE[0] // height), *times])
                rows[-1] += [f"{two[1] / one[1]:.9f}", f"{sweep / 1e6:.2f}"]
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["cache", "disk", "gpu", "dask"])
    parser.add_argument("--folder", type=Path, help="where the 4 GB file goes, and stays")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(arguments.folder or folder, "data.npy")
        for part in arguments.parts:
            if part in ("gpu", "dask"):
                print(
                    on_a_gpu(Path(folder, "small.npy")) if part == "gpu" else with_dask(),
                    flush=True,
                )
                continue
            if not path.exists():
                write_file(path)
            if part == "disk":
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            print(from_disk(path) if part == "disk" else from_the_cache(path), flush=True)


if __name__ == "__main__":
    main()
