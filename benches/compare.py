"""Times whole Python calls of multiway and of the peers that are installed, in one run.

Each timing has a process of its own, so that no library's threads disturb another's.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import cases
import numpy as np
from cases import Array, Case
from tools import tools_for

import report
from report import Timing

# These would hold OpenBLAS to an older kernel. The timed processes start without them.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
os.environ.setdefault("OMP_PROC_BIND", "false")

Result = TypeVar("Result")


def peak_bytes() -> int:
    """The most memory that this process has held, where Linux tells it."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def loss_of(result: Any, x: Array) -> float:
    """A call's loss, over the observed cells."""
    if not isinstance(result, tuple):
        return float(result)
    residual = cases.rebuild(*result)
    residual -= x
    parts = np.array_split(residual, 64)
    return float(sum(np.nansum(np.square(part, dtype=np.float64)) for part in parts))


def lowest_loss(case: Case, path: Path) -> float:
    import multiway as mw

    name = "cp" if case.kind == "missing" else "nmf"
    return mw.fit(path, name, case.rank, starts=3, quiet=True).loss


def sweeps_to_goal(case: Case, name: str, path: Path, goal: float) -> int:
    """Within a quarter, the fewest that reach the goal. A tool is stopped past 10 s a call."""
    tool, x, sweeps = tools_for(case, "cpu")[name], np.load(path), 2
    while True:
        call, begun = tool(replace(case, length=sweeps), x), time.perf_counter()
        result = call()
        if time.perf_counter() - begun > 10 or loss_of(result, x) <= goal or sweeps > 10**5:
            return sweeps
        sweeps += max(sweeps // 4, 1)


def measure(case: Case, name: str, device: str, path: Path) -> Timing | None:
    """The best of the calls that fit in a second, or None if the tool is not installed."""
    tool = tools_for(case, device)[name]
    # GenTen prints from C++, whatever it is told.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        # A first call loads libraries and starts threads.
        small = replace(case, kind=case.kind.replace("starts", "cp"), rank=2, length=2)
        tool(
            small,
            np.random.default_rng(0)
            .random([5] * len(case.shape))
            .astype(cases.TYPES[case.precision]),
        )()
    except ImportError:
        return None
    idle = peak_bytes()
    x = np.load(path)
    call, times = tool(case, x), list[float]()
    # On a GPU, the first call also compiles.
    while sum(times) < 1 or len(times) < (1 if device == "cpu" else 3):
        begun = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - begun)
    memory = (peak_bytes() - idle) / x.nbytes
    return Timing(min(times), loss_of(result, x), memory)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(case: Case, arguments: argparse.Namespace) -> dict[str, Timing]:
    """Every tool's best timing. Rounds take the tools in turn, so that noise hits all alike."""
    best: dict[str, Timing] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npy")
        np.save(path, case.data(arguments.data))
        wanted = ("multiway", *arguments.tool)
        names = [n for n in tools_for(case, arguments.device) if not arguments.tool or n in wanted]
        runs = dict.fromkeys(names, case)
        if case.race:
            goal = (1 + cases.GOAL) * in_new_process(lowest_loss, case, path)
            for name in names:
                sweeps = in_new_process(sweeps_to_goal, case, name, path, goal)
                runs[name] = replace(case, length=sweeps)
        for name in names * arguments.rounds:
            # A slow peer's time is steady enough after one round.
            if name not in best or best[name].seconds < 3:
                timing = in_new_process(measure, runs[name], name, arguments.device, path)
                if timing is not None:
                    best[name] = min(timing, best.get(name, timing))
    times = ", ".join(f"{name} {1e3 * timing.seconds:.4g}" for name, timing in best.items())
    print(f"{case.kind} {case}: {times} ms", file=sys.stderr)
    return best


def pytorch_upload(device: str) -> float:
    """Bytes per second from pageable memory, as `multiway bench` uploads."""
    import torch

    cells, times = torch.ones(1 << 26), []
    for _ in range(5):
        begun = time.perf_counter()
        cells.to(device, copy=True)[-1].item()
        times.append(time.perf_counter() - begun)
    return float(cells.nbytes / min(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", default="cpu", help="cpu, or PyTorch's name for the GPU: cuda, mps"
    )
    parser.add_argument("--only", default="", help="only the cases whose line contains this")
    parser.add_argument("--tool", action="append", default=[], help="only this peer")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--shrink", type=int, default=1, help="divide the synthetic sizes by this")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the real arrays")
    parser.add_argument(
        "--write", type=Path, metavar="PAGE", help="rewrite the tables of this page"
    )
    arguments = parser.parse_args()

    results = {}
    for case in cases.CPU if arguments.device == "cpu" else cases.GPU:
        if not case.file:
            shape = tuple(
                max(size // arguments.shrink, min(size, case.rank)) for size in case.shape
            )
            case = replace(case, shape=shape)
        if case.file and not (arguments.data / case.file).exists():
            print(f"skipped {case}: it is not under {arguments.data}", file=sys.stderr)
        elif arguments.only in f"{case.kind} {case}":
            results[case] = compare(case, arguments)
    text = in_new_process(report.setting) + "\n" + report.tables(results)
    if arguments.device != "cpu":
        import multiway as mw

        kernels = vars(mw.bench(device="gpu", shape=max(1000 // arguments.shrink, 64), rank=16))
        text += report.kernels(kernels, pytorch_upload(arguments.device))
    print(text)
    if arguments.write:
        section = "cpu" if arguments.device == "cpu" else "gpu"
        report.replace_section(arguments.write, section, text)
        report.chart(results, arguments.write.with_name(f"speed-{section}.svg"))


if __name__ == "__main__":
    main()
