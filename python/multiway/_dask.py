"""A Dask array whose chunks stay on their workers. Dask carries the library's messages to them.

Every task depends only on its chunk and on its arguments, so Dask can run it again elsewhere when
a worker is lost.
"""

import sys
import time
import warnings
from typing import Any

import numpy as np

from . import _native
from ._arrays import as_array, cells, is_a

# A Dask worker writes data to disk past the first share of its memory, and stops past the second.
DATA_SHARE = 0.6
WORKING_SHARE = 0.75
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
    """What a worker has made of one chunk. Only the recipe travels if Dask moves it."""

    def __init__(self, recipe: bytes, threads: int | None, seats: dict[str, int]) -> None:
        self.recipe, self.threads, self.seats = recipe, threads, seats
        self.chunk: _native.Chunk | None = None

    def __reduce__(self) -> Any:
        return Prepared, (self.recipe, self.threads, self.seats)


def prepare(_chunk: Any, arguments: tuple[Any, ...]) -> Prepared:
    """Takes the chunk so as to run where that is."""
    return Prepared(*arguments)


def multiway(prepared: Prepared, chunk: Any, weights: Any, request: bytes) -> bytes:
    """Named for Dask's dashboard."""
    if prepared.chunk is None:
        arrays = tuple(
            None if array is None else cells(np.ascontiguousarray(as_array(array)))
            for array in (chunk, weights)
        )
        worker = sys.modules["distributed"].get_worker()
        threads, seat = (
            prepared.threads or worker.state.nthreads,
            prepared.seats.get(worker.address, 0),
        )
        prepared.chunk = _native.Chunk(arrays, prepared.recipe, threads, seat)
    return prepared.chunk.ask(request)


def _seats(workers: dict[str, Any]) -> dict[str, int]:
    """Each worker's number on its machine."""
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
        self.workers, self.seats = len(workers), _seats(workers)
        limits = [worker["memory_limit"] for worker in workers.values()]
        self.spare_bytes = _spare_bytes(limits, sum(array.nbytes for array in arrays))
        self.futures = [self._blocks(array) for array in client.persist(arrays)]

    @staticmethod
    def _blocks(array: Any) -> list[Any]:
        """A future for each chunk, in C order."""
        from distributed import futures_of

        by_key = {future.key: future for future in futures_of(array)}
        return [by_key[(array.name, *index)] for index in np.ndindex(array.numblocks)]

    def open(self, recipes: list[tuple[int, bytes]]) -> "Opened":
        return Opened(self, recipes)

    def submit(self, function: Any, *columns: list[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Factors may be large, and scattered ones would not survive a lost worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self.client.map(function, *columns, pure=False))

    def gather(self, futures: list[Any]) -> list[bytes]:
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
        chunks, weights = picked[0], picked[1] if held.weighted else [None] * len(recipes)
        arguments = [(recipe, held.threads, held.seats) for _, recipe in recipes]
        prepared = held.submit(prepare, chunks, arguments)
        self.columns = (prepared, chunks, weights)

    def ask(self, requests: list[tuple[int, bytes]]) -> list[bytes]:
        columns = [[column[number] for number, _ in requests] for column in self.columns]
        return self.held.gather(self.held.submit(multiway, *columns, [r for _, r in requests]))
