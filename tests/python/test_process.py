"""Threads, signals, forks and progress."""

import _thread
import multiprocessing
import signal
import sys
import threading
import types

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
