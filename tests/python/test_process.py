"""Threads, signals, forks and progress."""

import _thread
import multiprocessing
import signal
import sys
import threading
import types
from concurrent.futures import ProcessPoolExecutor

import multiway as mw
import numpy as np
import pytest

ENDLESS = {"model": "cp", "rank": 6, "starts": 1_000_000}
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupted_fit(seconds, **options):
    # The timer's thread can run only if the fit has released the GIL.
    threading.Timer(seconds, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        mw.fit(np.random.default_rng(0).random((20, 20, 20)), **ENDLESS, **options)
    return caught.value.model


def test_ctrl_c_keeps_the_best_model(tmp_path):
    model = interrupted_fit(0.3, output=tmp_path / "model.npz")
    assert model.interrupted and model.explained > 0.7
    assert mw.load(tmp_path / "model.npz").loss == model.loss


@pytest.mark.parametrize(
    ("notebook", "quiet", "shown"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_progress(monkeypatch, capsys, notebook, quiet, shown):
    monkeypatch.setattr("multiway._progress.DELAY", 0)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    interrupted_fit(1, quiet=quiet)
    assert ("/1000000" in capsys.readouterr().err) == shown


def loss_on(data, device):
    return mw.fit(data, "cp", 2, starts=1, device=device).loss


@forks
def test_a_forked_child_fits(data):
    expected = loss_on(data, "cpu")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(loss_on, (data, "cpu")).get(60) == expected


@forks
def test_a_forked_child_is_refused_its_parents_gpu(data, gpu):
    mw.kernels.unfold(data, 0, device=gpu)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(RuntimeError, match="spawn"),
    ):
        pool.apply_async(loss_on, (data, gpu)).get(60)


@forks
def test_a_forking_executor_takes_weights(data):
    options = {"model": "cp", "rank": 2, "starts": 3, "weights": np.ones((14, 9, 60))}
    x = np.tile(data, 10)
    expected = mw.fit(x, **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert mw.fit(x, **options, executor=pool).start_losses == expected.start_losses


def test_ctrl_c_leaves_a_checkpoint_to_go_on_from(tmp_path):
    path = tmp_path / "fit.checkpoint"
    assert not interrupted_fit(0.3, checkpoint=path).resumed
    assert interrupted_fit(0.3, checkpoint=path).resumed and path.exists()


def test_a_checkpoint_goes_once_the_model_is_saved(data, tmp_path):
    mw.fit(data, "cp", 2, output=tmp_path / "model.npz", checkpoint_every=0)
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]
    with pytest.raises(MemoryError, match="needs at least .* but `memory` is 1.00 KiB"):
        mw.fit(data, "cp", 2, memory=1024)
