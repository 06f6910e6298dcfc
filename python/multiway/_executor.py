"""Hands a fit's starts to a `concurrent.futures` executor, or to anything that submits like one."""

import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from . import _native
from ._arrays import is_a
from ._dask import seats, worker_threads

POLL = 0.005


def run_errand(
    data: Any, flags: list[str], extras: dict[str, Any], sharers: int, errand: bytes
) -> bytes:
    threads = worker_threads()
    if threads and not any(flag.startswith("--threads=") for flag in flags):
        flags = [*flags, f"--threads={threads}"]
    return _native.run_errand(data, flags, extras, sharers, errand)


def _count_workers(executor: Any) -> int:
    if is_a(executor, "distributed", "Client"):
        return len(executor.nthreads())
    # mpi4py's name, and the standard library's.
    counts = (getattr(executor, name, None) for name in ("num_workers", "_max_workers"))
    return next((count for count in counts if count), os.cpu_count() or 1)


class Starts:
    """The errands of one fit."""

    def __init__(self, executor: Any, data: Any, flags: list[str], extras: dict[str, Any]) -> None:
        if not hasattr(executor, "submit"):
            raise ValueError("`executor` must have a method `submit`, as a ProcessPoolExecutor has")
        self.executor, self.workers = executor, max(_count_workers(executor), 1)
        self.futures: list[Any] = []
        local = isinstance(executor, (ProcessPoolExecutor, ThreadPoolExecutor))
        self.sharers = self.workers + 1 if local else 1
        if local and not any(flag.startswith("--threads=") for flag in flags):
            flags = [*flags, f"--threads={max((os.cpu_count() or 1) // self.workers, 1)}"]
        if is_a(executor, "distributed", "Client"):
            self.sharers = max(seats(executor).values(), default=0) + 1
        if isinstance(data, (str, os.PathLike)):
            data = os.path.abspath(data)
        elif is_a(executor, "distributed", "Client"):
            [data] = executor.scatter([data], broadcast=True, hash=False)
        self.arguments = (data, flags, extras, self.sharers)
        # A pool that forks does so now, and not from one of the library's threads.
        executor.submit(os.getpid)

    def submit(self, errand: bytes) -> None:
        self.futures.append(self.executor.submit(run_errand, *self.arguments, errand))

    def next_report(self) -> bytes | None:
        for future in self.futures:
            if future.done():
                self.futures.remove(future)
                return bytes(future.result())
        time.sleep(POLL)
        return None

    def close(self) -> None:
        for future in self.futures:
            future.cancel()
