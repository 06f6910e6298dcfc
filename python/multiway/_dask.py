"""A Dask array whose chunks stay on their workers. Dask carries the library's messages to them.

A task depends only on its chunks and its arguments, so Dask can run it again elsewhere when a worker
is lost. Once a task has found a group of chunks its worker, later requests go straight there.
"""

import asyncio
import math
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from . import _native
from ._arrays import as_array, cells, is_a

# A Dask worker writes data to disk past the first share of its memory, and stops past the second.
DATA_SHARE = 0.6
WORKING_SHARE = 0.75
# A task costs Dask milliseconds, so chunks share one. When their worker is lost, a group must
# find room on another.
GROUP_BYTES = 1 << 30
# So long a fit waits for a cluster that has no worker.
PATIENCE = 120


def is_dask(data: object) -> bool:
    return is_a(data, "dask.array", "Array")


def unwrapped(data: Any) -> Any:
    """The Dask array within a DataArray, or else the data as they are."""
    return data.data if is_a(data, "xarray", "DataArray") and is_dask(data.data) else data


def client_or_none() -> Any:
    try:
        return sys.modules["distributed"].get_client()
    except (KeyError, ValueError):
        return None


def worker_threads() -> int | None:
    """Those of the Dask worker that runs this code, if one does."""
    try:
        return int(sys.modules["distributed"].get_worker().state.nthreads)
    except (KeyError, ValueError):
        return None


class Prepared:
    """What a worker has made of a group of chunks. Only the recipes travel if Dask moves it."""

    def __init__(self, recipes: list[bytes], threads: int | None, seats: dict[str, int]) -> None:
        self.recipes, self.threads, self.seats = recipes, threads, seats
        self.made: list[_native.Chunk] = []

    def __reduce__(self) -> Any:
        return Prepared, (self.recipes, self.threads, self.seats)

    def make(self, worker: Any, chunks: list[Any], weights: list[Any]) -> None:
        threads, seat = self.threads or worker.state.nthreads, self.seats.get(worker.address, 0)
        self.made = [
            _native.Chunk(
                (cells(chunk), None if own is None else cells(own)), recipe, threads, seat
            )
            for chunk, own, recipe in zip(chunks, weights, self.recipes, strict=True)
        ]

    def ask(self, requests: dict[int, bytes]) -> list[bytes]:
        return [self.made[place].ask(request) for place, request in requests.items()]


def readable(chunk: Any) -> Any:
    return np.ascontiguousarray(as_array(chunk))


def is_readable(chunk: Any) -> bool:
    return type(chunk) is np.ndarray and chunk.flags.c_contiguous and as_array(chunk) is chunk


def prepare(_chunks: list[Any], arguments: tuple[Any, ...]) -> Prepared:
    """Takes the chunks so as to run where they are."""
    return Prepared(*arguments)


def multiway(
    prepared: Prepared, chunks: list[Any], weights: list[Any], requests: dict[int, bytes]
) -> tuple[str, list[bytes]]:
    """A group's answers, and its worker. It is named for Dask's dashboard."""
    worker = sys.modules["distributed"].get_worker()
    prepared.make(worker, chunks, weights)
    return worker.address, prepared.ask(requests)


async def ask_again(key: Any, requests: dict[int, bytes], dask_worker: Any) -> list[bytes]:
    prepared: Prepared = dask_worker.data[key]
    return await asyncio.to_thread(prepared.ask, requests)


def seats(client: Any) -> dict[str, int]:
    """Each worker's number on its machine."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    hosts = [worker["host"] for worker in workers.values()]
    return {address: hosts[:n].count(hosts[n]) for n, address in enumerate(workers)}


def _spare_bytes(limits: list[int | None], needed: int) -> int | None:
    """What each worker has beside its chunks, if its memory has a limit."""
    known = [limit for limit in limits if limit]
    if len(known) < len(limits):
        return None
    if needed > DATA_SHARE * sum(known):
        raise MemoryError(
            f"the workers need {needed / DATA_SHARE / 2**30:.2f} GiB in all to hold this array, "
            f"and have {sum(known) / 2**30:.2f} GiB; add workers, or fit it from a .npy file"
        )
    return max(int(WORKING_SHARE * min(known) - needed / len(known)), 0)


class Held:
    """An array, and any weights, in the memory of a cluster."""

    def __init__(self, client: Any, data: Any, weights: Any, threads: int | None) -> None:
        import dask.array

        if np.isnan(data.shape).any():
            data = data.copy().compute_chunk_sizes()
        self.client, self.threads = client, threads
        self.sizes, self.cell_bytes = data.chunks, data.dtype.itemsize
        self.chunk_bytes = max(math.prod(data.chunksize) * self.cell_bytes, 1)
        self.weighted = weights is not None
        arrays = [data]
        if weights is not None:
            if weights.shape != data.shape:
                raise ValueError(
                    f"the weights have the shape {weights.shape}, but the data {data.shape}; "
                    "give a weight for each cell"
                )
            arrays.append(dask.array.asarray(weights).rechunk(data.chunks))
        client.wait_for_workers(1, timeout=PATIENCE)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self.workers, self.seats = len(workers), seats(client)
        limits = [worker["memory_limit"] for worker in workers.values()]
        self.spare_bytes = _spare_bytes(limits, sum(array.nbytes for array in arrays))
        self.futures = [self._readable(array) for array in client.persist(arrays)]

    def _readable(self, array: Any) -> list[Any]:
        """A future for each chunk in C order, as the library can read it in place."""
        from distributed import futures_of

        by_key = {future.key: future for future in futures_of(array)}
        chunks = [by_key[(array.name, *index)] for index in np.ndindex(array.numblocks)]
        # Dask would count even an unchanged chunk twice.
        while not all(self.gather(self.submit(is_readable, chunks))):
            chunks = self.submit(readable, chunks)
        return chunks

    def groups(self, chunks: list[Any]) -> list[list[int]]:
        """The places of chunks that lie on one worker, and can share a task."""
        holders, by_worker = self.client.who_has(chunks), defaultdict(list)
        for place, chunk in enumerate(chunks):
            by_worker[min(holders.get(chunk.key) or [f"unknown {place}"])].append(place)
        size = max(int(GROUP_BYTES / self.chunk_bytes), 1)
        return [own[n : n + size] for own in by_worker.values() for n in range(0, len(own), size)]

    def open(self, recipes: list[tuple[int, bytes]]) -> "Opened":
        return Opened(self, recipes)

    def submit(self, function: Any, *columns: Sequence[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Factors may be large, and scattered ones would not survive a lost worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self.client.map(function, *map(list, columns), pure=False))

    def gather(self, futures: list[Any]) -> list[Any]:
        from distributed import TimeoutError, wait

        seen = time.monotonic()
        while time.monotonic() - seen < PATIENCE:
            try:
                wait(futures, timeout=PATIENCE / 10)
                return list(self.client.gather(futures))
            except TimeoutError:
                seen = time.monotonic() if self.client.nthreads() else seen
        raise RuntimeError(f"the cluster has had no worker for {PATIENCE} s; start one")


class Opened:
    """Some chunks, each prepared by its recipe for as long as this lives."""

    def __init__(self, held: Held, recipes: list[tuple[int, bytes]]) -> None:
        self.held = held
        picked = [[futures[number] for number, _ in recipes] for futures in held.futures]
        self.groups = held.groups(picked[0])
        chunks, weights, own = (
            [[column[n] for n in group] for group in self.groups]
            for column in (
                picked[0],
                picked[1] if held.weighted else [None] * len(recipes),
                [recipe for _, recipe in recipes],
            )
        )
        arguments = [(group, held.threads, held.seats) for group in own]
        self.rows = list(zip(held.submit(prepare, chunks, arguments), chunks, weights, strict=True))
        # By the key of each Prepared, the worker on which it last answered a task.
        self.homes: dict[Any, str] = {}

    def ask(self, requests: list[tuple[int, bytes]]) -> list[bytes]:
        wanted, calls, asked = dict(requests), [], list[int]()
        for group, row in zip(self.groups, self.rows, strict=True):
            if own := {place: wanted[n] for place, n in enumerate(group) if n in wanted}:
                calls.append((*row, own))
                asked += [group[place] for place in own]
        results = self.held.client.sync(self._call_all, calls)
        if left := [n for n, result in enumerate(results) if result is None]:
            tasks = self.held.submit(multiway, *zip(*(calls[n] for n in left), strict=True))
            for n, (home, result) in zip(left, self.held.gather(tasks), strict=True):
                self.homes[calls[n][0].key], results[n] = home, result
        answers = dict(zip(asked, chain.from_iterable(results), strict=True))
        return [answers[number] for number in wanted]

    async def _call_all(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        return await asyncio.gather(*(self._call(*call) for call in calls))

    async def _call(self, prepared: Any, _chunks: Any, _weights: Any, requests: Any) -> Any:
        """Asks a group's worker at once, where a task would wait for several of Dask's batched
        messages. None if that fails in any way: a task then mends it, or says what is wrong."""
        home = self.homes.get(prepared.key)
        if home is None or prepared.status != "finished":
            return None
        options = {"workers": [home], "on_error": "ignore"}
        return (await self.held.client.run(ask_again, prepared.key, requests, **options)).get(home)
