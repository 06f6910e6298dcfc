"""Times multiway's CPU contractions beside NumPy's matrix product, in one run.

    python benches/contraction.py target/release/multiway

Prints a Markdown table. Both sides use every core and report their best time.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import Any

# These would hold OpenBLAS to an older kernel. It reads them when NumPy is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import numpy as np
from threadpoolctl import threadpool_info

TYPES = {"f32": np.float32, "f64": np.float64}


def best_time(call: Callable[[], object], seconds: float = 0.3) -> float:
    """The shortest of at least three calls."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        begun = time.perf_counter()
        call()
        times.append(time.perf_counter() - begun)
    return min(times)


def numpy_times(shape: list[int], rank: int, precision: str) -> list[float]:
    """The contraction of the first mode and of the last, each in NumPy's better layout."""
    random = np.random.default_rng(0)
    cells = random.random(shape).astype(TYPES[precision])
    times = []
    for matrix in (cells.reshape(shape[0], -1).T, cells.reshape(-1, shape[-1])):
        factor = random.random((matrix.shape[1], rank)).astype(cells.dtype)
        layouts = [(matrix, factor), (factor.T.copy(), matrix.T)]
        times.append(min(best_time(partial(np.matmul, *pair)) for pair in layouts))
    return times


def our_timings(program: str, shape: list[int], rank: int, precision: str) -> list[Any]:
    """The same two contractions, from `multiway bench`."""
    flags = f"--device cpu --only mode_product --precision {precision} --rank {rank} --json"
    command = [program, "bench", "--shape", ",".join(map(str, shape)), *flags.split()]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["rows"]
    return [rows[place]["timings"][0] for place in (-3, -1)]


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the multiway program, built with --release")
    parser.add_argument("--shape", type=numbers, default=[400, 400, 400], metavar="I,J,K")
    parser.add_argument("--rank", type=numbers, default=[4, 16, 64], metavar="R[,R…]")
    arguments = parser.parse_args()

    blas = threadpool_info()[0]
    print(
        f"NumPy {np.__version__}, {blas['internal_api']} {blas['version']},",
        f"{blas.get('architecture')} kernels, {blas['num_threads']} threads.",
        "Each cell gives the first mode, then the last.\n",
    )
    print("| Precision | Rank | multiway, ms | NumPy, ms | Speed-up | Share of the limit |")
    print("|---|---|---|---|---|---|")
    for precision in TYPES:
        for rank in arguments.rank:
            ours = our_timings(arguments.program, arguments.shape, rank, precision)
            theirs = numpy_times(arguments.shape, rank, precision)
            cells = [
                [f"{1e3 * timing['seconds']:.1f}" for timing in ours],
                [f"{1e3 * seconds:.1f}" for seconds in theirs],
                [f"{t / timing['seconds']:.1f}" for t, timing in zip(theirs, ours, strict=True)],
                [f"{timing['fraction_of_limit']:.0%}" for timing in ours],
            ]
            print(f"| {precision} | {rank} |", " | ".join(map(", ".join, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
