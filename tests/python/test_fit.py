import inspect
import json
import pickle
import re
import subprocess
import sys
import tracemalloc

import multiway as mw
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def program(*arguments):
    command = ["multiway", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


@pytest.mark.parametrize(
    "function", [mw.fit, mw.simulate, mw.bench, mw.devices, mw.models, mw.predict, mw.impute]
)
def test_keywords_are_the_programs_flags(function):
    flags = re.findall(r"(?m)^ +(?:-\w, )?--([\w-]+)", program(function.__name__, "-h").stdout)
    keywords = set(inspect.signature(function).parameters) - {"data", "quiet"}
    # Only Python has objects to give it.
    keywords -= {"executor"}
    keywords -= {"model"} if function in (mw.predict, mw.impute) else set()
    assert {flag.replace("-", "_") for flag in flags} - {"help", "json", "quiet"} == keywords


def test_attributes_are_the_programs_json(data, tmp_path):
    np.save(tmp_path / "data.npy", data)
    run = program("fit", tmp_path / "data.npy", "--model=cp", "--rank=2", "--json")
    printed = json.loads(run.stdout) | {"shape": data.shape, "unobserved": [[], [], []]}
    del printed["seconds"]
    for source in (data, tmp_path / "data.npy"):
        model = mw.fit(source, "cp", 2)
        assert {key: getattr(model, key) for key in printed} == printed
    assert set(printed) <= set(mw.Model.__annotations__)
    assert program("fit").returncode == 2


def test_predictions_are_saved_with_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "links.csv").write_text("from,to\na,x\na,y\nb,x\n")
    model = mw.fit("links.csv", "hits", output="hits.npz")
    assert program("predict", "hits.npz", "links.csv", "-o", "hubs.csv").returncode == 0
    hubs = np.loadtxt("hubs.csv", str, delimiter=",")
    assert hubs[:, 0].tolist() == ["from", "a", "b"]
    assert_allclose(hubs[1:, 1:].astype(float), model.factors[0])
    (tmp_path / "bare.csv").write_text("c,x\nd,y\n")
    assert "--header no" in program("predict", "hits.npz", "bare.csv").stderr
    assert ".npy" in program("impute", "hits.npz", "links.csv", "-o", "filled.csv").stderr


def test_text_and_natural_values_agree(data):
    text = mw.fit(data, model="tucker", rank="2,3,4", center="0,1", tol="1e-6", starts="2")
    natural = mw.fit(
        data, "tucker", range(2, 5), center=np.array([0, 1]), tol=1e-6, starts=np.int8(2)
    )
    listed = mw.fit(
        data, modes=[f"components:{r}" for r in (2, 3, 4)], center=(0, 1), tol=1e-6, starts=2
    )
    assert text.loss == natural.loss == listed.loss


def test_the_arrays_rebuild_the_model(data, device):
    model = mw.fit(data, modes="partition:3,components:2,full", starts=2, device=device)
    assert [part is None for part in model.labels] == [False, True, True]
    assert [part is None for part in model.factors] == [True, False, True]
    cells = np.einsum("irk,jr->ijk", model.core[model.labels[0]], model.factors[1])
    assert_allclose(model.reconstruct(), cells, atol=1e-12)
    assert model.loss == pytest.approx(np.square(data - cells).sum())
    assert model.device == device
    assert_array_equal(model.transform(data[[5, 1]]), model.labels[0][[5, 1]])


def misaligned(x):
    return np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.transpose(1, 0, 2).copy().transpose(1, 0, 2),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        misaligned,
        np.ndarray.tolist,
        lambda x: np.ma.masked_greater(x, 1000),
        *(lambda x, t=t: x.astype(t) for t in ["f2", "f4", ">f8", "i1", ">i4", "u8", "g", "O"]),
    ],
)
def test_layouts_and_types_give_one_result(data, convert):
    whole = np.abs(10 * data).round()
    expected, model = (mw.fit(x, "tucker", 2) for x in (whole, convert(whole)))
    assert_allclose(model.core, expected.core, atol=1e-4 * np.abs(expected.core).max())


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_contiguous_arrays_are_not_copied(order):
    x = np.random.default_rng(0).random((100, 100, 100), np.float32).transpose(order)
    tracemalloc.start()
    mw.fit(x, "kmeans", 1)
    mw.kernels.mode_product(x, 1, np.ones((100, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_models_survive_files_and_pickle(data, tmp_path):
    model = mw.fit(data, "reduced-kmeans", (3, 2, 2), scale=1, output=tmp_path / "model.npz")
    for copy in (mw.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.reconstruct(), model.reconstruct())
        assert (repr(copy), copy.options) == (repr(model), model.options)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as file:
        assert_array_equal(file["labels_0"], model.labels[0])
        assert_array_equal(file["factor_2"], model.factors[2])
        assert json.loads(file["model.json"])["result"]["loss"] == model.loss
    assert "partition:3,components:2,components:2 with a free core" in repr(model)
    with pytest.raises(ValueError, match="read-only"):
        model.core[0] = 1


def test_simulate_saves_what_it_returns(tmp_path):
    planted = mw.simulate("30,8", "kmeans", 3, precision="f32", output=tmp_path / "x.npy")
    assert_array_equal(np.load(tmp_path / "x.npy"), planted.data, strict=True)
    assert_array_equal(mw.load(tmp_path / "x.truth.npz").labels[0], planted.labels[0])
    assert_array_equal(mw.fit(planted.data, "kmeans", 3).labels[0], planted.truth.labels[0])
    assert pickle.loads(pickle.dumps(planted)).loss == planted.loss


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"rank": 2.5}, ValueError, "invalid value '2.5' for `rank`"),
        ({"max_iter": 0}, ValueError, "`max_iter` must be at least 1"),
        ({"device": "cuda"}, ValueError, "possible values: auto, cpu, gpu, reference"),
        ({"center": "time"}, ValueError, "there is no mode 'time'"),
        ({"init": [1, 2]}, ValueError, "`init` must be"),
        ({"data": "absent.npy"}, FileNotFoundError, "cannot read absent.npy"),
        ({"output": "absent/model.npz"}, FileNotFoundError, "cannot write absent/model.npz"),
        ({"data": np.ones((3, 3), complex)}, ValueError, "complex"),
        ({"data": [["a", "b"], ["c", "d"]]}, ValueError, "cannot be fitted"),
        ({"data": np.ones((3, 0))}, ValueError, "mode 1 of the 3 × 0 array"),
        ({"data": 5}, ValueError, "has 0 modes"),
        ({"data": [[1, 2], [np.inf, 4]]}, ValueError, r"cell \[1, 0\] is infinite"),
    ],
)
def test_errors(data, change, error, words):
    with pytest.raises(error, match=words):
        mw.fit(**{"data": data, "model": "cp", "rank": 2} | change)


def test_an_impossible_size_is_a_memory_error():
    with pytest.raises(MemoryError, match="PiB"):
        mw.simulate([100_000] * 3, "cp", 2)


def test_an_unconverged_fit_warns(data):
    with pytest.warns(mw.FitWarning, match="raise `max_iter`"):
        assert not mw.fit(data, "cp", 2, max_iter=1).converged


def test_importing_needs_only_numpy():
    others = {"pandas", "xarray", "scipy", "sklearn", "tensorly", "pyttb"}
    code = f"import sys, multiway; assert not {others} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
