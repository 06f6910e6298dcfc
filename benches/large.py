"""Measures fits of arrays that are larger than memory, than a GPU and than one worker.

Bytes are counted by Linux, by the GPU back end and at Dask's client. Each figure per sweep is the
difference between a longer and a shorter fit, so that it leaves out their start and their end.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import multiway as mw
import numpy as np
from compare import in_new_process, peak_bytes

from report import markdown

FILE_SHAPE, CAP = (800, 790, 810), "256MiB"
WORKER_SHAPE, CHUNK_ROWS = (640, 630, 620), 40
GPU_SHAPE = (256, 250, 260)
SWEEPS = (2, 8)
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


def forget(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_so_far() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def timed(call: Callable[[], Any], path: Path, cold: bool) -> tuple[Any, float, int]:
    """A call's result, seconds and bytes read. If `cold`, the system keeps none of the file."""
    from concurrent.futures import ThreadPoolExecutor, wait

    if cold:
        forget(path)
    before, begun = read_so_far(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        # Dropping the file each time that it has been read costs no read-ahead.
        dropped = 0
        while cold and not wait([running], 0.01).done:
            done = (read_so_far() - before) // (path.stat().st_size // 8)
            if done > dropped + 2:
                with path.open("rb") as file:
                    part = path.stat().st_size // 8
                    os.posix_fadvise(
                        file.fileno(), dropped % 8 * part, part, os.POSIX_FADV_DONTNEED
                    )
                dropped += 1
        return running.result(), time.perf_counter() - begun, read_so_far() - before


def plain_rate(path: Path, cold: bool) -> float:
    def read() -> None:
        with path.open("rb", buffering=0) as file:
            room = bytearray(1 << 20)
            while file.readinto(room) and file.readable():
                pass

    _, seconds, count = timed(read, path, cold)
    return count / seconds


def streamed(path: Path, options: dict[str, Any], cold: bool) -> tuple[float, float, int, int]:
    """The loss, the seconds, the bytes read and the peak of resident memory."""
    model, seconds, count = timed(lambda: mw.fit(path, memory=CAP, **options), path, cold)
    return model.loss, seconds, count, peak_bytes()


def flags(options: dict[str, Any]) -> str:
    return "`" + " ".join(f"--{key} {value}" for key, value in options.items()) + "`"


def from_disk(folder: Path) -> str:
    path = folder / "data.npy"
    if not path.exists():
        write_file(path)
    size = path.stat().st_size
    rows = [["Fit", "Passes per sweep", "Peak, MB", "Loss ratio"]]
    rows[0] += [f"{state}: GB/s, and share of a plain read" for state in ("Cached", "From disk")]
    for model in FILE_FITS:
        short, long = ({**model, **BRIEF, "max_iter": sweeps} for sweeps in SWEEPS)
        loss, _, count, peak = in_new_process(streamed, path, long, False)
        passes = (count - in_new_process(streamed, path, short, False)[2]) / size
        ratio = loss / mw.fit(path, **long, precision="f64").loss
        rows.append([flags(model), f"{passes / np.ptp(SWEEPS):.2f}", f"{peak / 1e6:.0f}"])
        rows[-1].append(f"{ratio:.9f}")
        for cold in (False, True):
            plain = max(plain_rate(path, cold) for _ in range(3))
            _, seconds, count, _ = in_new_process(streamed, path, long, cold)
            rows[-1].append(f"{count / seconds / 1e9:.1f}, {count / seconds / plain:.0%}")
    defaults = {"model": "cp", "rank": 8, "quiet": True}
    loss, seconds, count, peak = in_new_process(streamed, path, defaults, False)
    whole = mw.fit(path, **defaults)
    return markdown(rows) + (
        f"\nCP of rank 8 with the defaults: {count / size:.0f} passes in {seconds:.1f} s, a peak of "
        f"{peak / 1e6:.0f} MB and {loss / whole.loss:.9f} of the loss that took {whole.seconds:.1f} s "
        "in memory.\n"
    )


def on_a_gpu() -> str:
    x = planted(GPU_SHAPE, range(GPU_SHAPE[0])).astype(np.float32)
    rows = [["Fit", "Streamed", "Peak over the cap", "Loss ratio"]]
    for model in FILE_FITS[1:3]:
        options = {**model, **BRIEF, "max_iter": 4, "device": "gpu", "precision": "f32"}
        whole, capped = mw.fit(x, **options), mw.fit(x, **options, memory=x.nbytes // 4)
        peak = (capped.device_peak_bytes or 0) / (x.nbytes // 4)
        ratio = capped.loss / whole.loss
        rows.append([flags(model), f"{capped.streamed:.0%}", f"{peak:.2f}", f"{ratio:.7f}"])
    return markdown(rows)


def on_workers(count: int, fits: list[dict[str, Any]]) -> list[tuple[float, float, float]]:
    """For each fit: its seconds, its loss, and the bytes per sweep to and from the client."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait
    from multiway._dask import Opened

    moved, ask = [0], Opened.ask

    def counted(self: Opened, requests: list[tuple[int, bytes]]) -> list[bytes]:
        answers = ask(self, requests)
        moved[0] += sum(len(request) for _, request in requests) + sum(map(len, answers))
        return answers

    def chunk(block_id: tuple[int, ...]) -> Any:
        return planted(
            WORKER_SHAPE, range(block_id[0] * CHUNK_ROWS, (block_id[0] + 1) * CHUNK_ROWS)
        )

    def fit(options: dict[str, Any], sweeps: int) -> tuple[float, float, int]:
        moved[0], begun = 0, time.perf_counter()
        loss = mw.fit(x, **options, **BRIEF, max_iter=sweeps, precision="f64").loss
        return time.perf_counter() - begun, loss, moved[0]

    Opened.ask = counted  # type: ignore[method-assign]
    sizes = ((CHUNK_ROWS,) * (WORKER_SHAPE[0] // CHUNK_ROWS), *((n,) for n in WORKER_SHAPE[1:]))
    with LocalCluster(n_workers=count, threads_per_worker=1) as cluster, Client(cluster):
        x = da.map_blocks(chunk, chunks=sizes, meta=np.empty((0, 0, 0))).persist()
        wait(x)
        results = []
        for options in fits:
            seconds, loss, long = min(fit(options, 10) for _ in range(3))
            results.append((seconds, loss, (long - fit(options, 2)[2]) / 8))
        return results


def with_dask() -> str:
    fits = FILE_FITS[:3]
    rows = [["Fit", "One worker, s", "Two, s", "Speed-up", "Loss ratio", "MB per sweep"]]
    for model, one, two in zip(fits, on_workers(1, fits), on_workers(2, fits), strict=True):
        times = [f"{value:.2f}" for value in (one[0], two[0], one[0] / two[0])]
        rows.append([flags(model), *times, f"{two[1] / one[1]:.9f}", f"{two[2] / 1e6:.2f}"])
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["disk", "gpu", "dask"])
    parser.add_argument("--folder", type=Path, help="where the 4 GB file goes, and stays")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        disk = arguments.folder or Path(folder)
        parts = {"disk": lambda: from_disk(disk), "gpu": on_a_gpu, "dask": with_dask}
        for part in arguments.parts:
            print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
