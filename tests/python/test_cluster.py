"""Dask's workers, and executors that run starts."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.array as da
import multiway as mw
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, wait
from multiway import _dask

pytestmark = pytest.mark.filterwarnings("ignore::multiway.FitWarning")

SHAPE, CHUNKS = (40, 30, 24), (20, 16, 24)
BRIEF = {"starts": 1, "init": "random", "max_iter": 4, "tol": 0}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": "2GiB"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def x():
    return mw.simulate(SHAPE, "cp", 3, noise=0.3).data


def assert_same(model, expected, tolerance=1e-9):
    assert model.loss == pytest.approx(expected.loss, rel=tolerance)
    np.testing.assert_allclose(model.reconstruct(), expected.reconstruct(), atol=tolerance**0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "cp", "rank": 3, "starts": 3},
        {"model": "cp", "rank": 3, "nonnegative": True},
        {"model": "tucker", "rank": (3, 2, 4), "center": 0, "scale": 1},
        {"modes": "partition:3,components:2,full", "max_iter": 20},
        {"modes": "partition:3,partition:2,partition:2"},
        {"modes": "components:2,partition:2,components:2", "core": "diagonal"},
        {"model": "cp", "rank": 2, "exclude": {0: range(20, 40), 1: [3, 17]}},
    ],
    ids=str,
)
def test_workers_give_the_fit_of_one_process(client, x, options):
    options = BRIEF | options
    model = mw.fit(da.from_array(x, CHUNKS), **options)
    assert model.device_name.startswith("workers with")
    assert_same(model, mw.fit(x, **options))


def test_defaults_reach_the_same_optimum(client):
    x = mw.simulate((60, 50, 44), "cp", 2).data
    assert_same(mw.fit(da.from_array(x, (30, 50, 44)), "cp", 2), mw.fit(x, "cp", 2), 1e-7)
    table = mw.simulate((600, 9), "kmeans", 4, noise=1).data
    model = mw.fit(da.from_array(table, (200, 9)), "kmeans", 4, starts=1)
    assert_same(model, mw.fit(table, "kmeans", 4, starts=1))


@pytest.mark.parametrize("chunks", [(50, 4), (75, 2)])
def test_gram_matrices_need_no_whole_rows(client, chunks):
    table = mw.simulate((150, 4), "kmeans", 3).data
    for name, rank in [("pca", 2), ("factorial-kmeans", (3, 2))]:
        options = {"starts": 1, "max_iter": 6}
        model = mw.fit(da.from_array(table, chunks), name, rank, **options)
        assert_same(model, mw.fit(table, name, rank, **options), 1e-7)


def test_gaps_weights_and_names_stay_with_their_chunks(client, x):
    random = np.random.default_rng(0)
    gappy = np.where(random.random(SHAPE) < 0.2, np.nan, x).astype(np.float32)
    gappy[25] = np.nan
    named = xr.DataArray(gappy.T, dims=("day", "item", "person"))
    options = {"model": "cp", "rank": 2, "center": "item", "weights": random.random(SHAPE).T}
    model = mw.fit(named.chunk({"person": 15}), **options, **BRIEF)
    assert model.unobserved == mw.fit(named, **options, **BRIEF).unobserved
    assert_same(model, mw.fit(named, **options, **BRIEF))


def test_each_worker_can_use_its_gpu(client, x, gpu):
    model = mw.fit(da.from_array(x, CHUNKS), "cp", 3, device=gpu, **BRIEF)
    assert model.device == "gpu"
    assert_same(model, mw.fit(x, "cp", 3, **BRIEF), 1e-5)


def test_only_factors_and_their_updates_travel(client, monkeypatch):
    moved, ask = [], _dask.Opened.ask

    def counted(self, requests):
        answers = ask(self, requests)
        moved.append(sum(len(request) for _, request in requests) + sum(map(len, answers)))
        return answers

    monkeypatch.setattr(_dask.Opened, "ask", counted)
    x = da.random.default_rng(0).random((120, 100, 80), chunks=(60, 100, 80))
    mw.fit(x, "cp", 4, **BRIEF)
    # In each pass, a chunk gets two of its factors and returns the third.
    factors = 2 * (60 + 100 + 80) * 4 * 8
    assert len(moved) <= 3 * 4 + 2 and factors < np.median(moved) <= max(moved) < 1.1 * factors


def test_errors_name_the_place_in_the_whole_array(client, x):
    broken = x.copy()
    broken[33, 20, 5] = np.inf
    with pytest.raises(ValueError, match=r"cell \[33, 20, 5\] is infinite"):
        mw.fit(da.from_array(broken, CHUNKS), "cp", 2)
    with pytest.raises(ValueError, match=r"weight of cell \[33, 20, 5\]"):
        mw.fit(da.from_array(x, CHUNKS), "cp", 2, weights=np.abs(broken))
    with pytest.raises(ZeroDivisionError):
        mw.fit(da.from_array(x, CHUNKS).map_blocks(lambda _: 1 // 0, dtype=float), "cp", 2)
    with pytest.raises(MemoryError, match="add workers"):
        mw.fit(da.ones((2000, 2000, 2000), chunks=1000), "cp", 2)


@pytest.mark.parametrize("kind", ["threads", "processes", "client"])
def test_an_executor_runs_the_starts(client, kind):
    spawn = multiprocessing.get_context("spawn")
    pools = {
        "threads": lambda: ThreadPoolExecutor(3),
        "processes": lambda: ProcessPoolExecutor(2, spawn),
    }
    executor = pools.get(kind, lambda: client)()
    reports = []

    class Counting:
        num_workers = 2

        def submit(self, *arguments):
            reports.append(executor.submit(*arguments))
            return reports[-1]

    for shape, options in [
        ((30, 26, 24), {"model": "cp", "rank": 2}),
        ((90, 5), {"model": "kmeans", "rank": 6}),
    ]:
        x = mw.simulate(shape, **options, noise=1).data
        expected = mw.fit(x, **options, starts=7)
        for chosen in (executor, Counting()):
            model = mw.fit(x, **options, starts=7, executor=chosen)
            np.testing.assert_allclose(model.start_losses, expected.start_losses, rtol=1e-7)
            assert_same(model, expected, 1e-7)
        assert all(report.result() for report in reports[-2:])
    if executor is not client:
        executor.shutdown()


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGKILL")
def test_a_worker_may_be_killed(client, monkeypatch):
    x = da.random.default_rng(0).random((60, 50, 40), chunks=(15, 50, 40))
    options = BRIEF | {"max_iter": 12}
    expected, held = mw.fit(x.compute(), "cp", 3, **options), x.persist()
    wait(held)
    holder = next(iter(client.who_has(held).values()))[0]
    victim, passes, ask = client.run(os.getpid)[holder], iter(range(999)), _dask.Opened.ask

    def fatal(self, requests):
        if next(passes) == 14:
            threading.Timer(0.003, os.kill, (victim, signal.SIGKILL)).start()
        return ask(self, requests)

    monkeypatch.setattr(_dask.Opened, "ask", fatal)
    assert_same(mw.fit(held, "cp", 3, **options), expected)
    assert victim not in client.run(os.getpid).values()
