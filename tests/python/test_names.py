import multiway as mw
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def labelled(data):
    coords = {"sample": [f"s{i}" for i in range(14)], "nm": np.linspace(250, 290.5, 9)}
    return xr.DataArray(data, dims=("sample", "nm", "day"), coords=coords)


def test_xarray_names_reach_every_result(labelled, tmp_path):
    modes = "partition:3,components:2,full"
    mw.fit(labelled, modes=modes, center="sample", scale=["nm"], output=tmp_path / "model.npz")
    model = mw.load(tmp_path / "model.npz")
    assert model.mode_names == ["sample", "nm", "day"]
    assert model.element_names == [list(labelled["sample"]), list(labelled["nm"]), None]
    assert model.loss == mw.fit(labelled.values, modes=modes, center=0, scale=1).loss
    assert model.to_pandas("sample")["s3"] == model.labels[0][3]
    assert_array_equal(model.to_pandas("nm").loc[290.5], model.factors[1][-1])
    results = model.to_xarray(reconstruction=True)
    assert results["core"].dims == ("sample_cluster", "nm_component", "day")
    assert (results["reconstruction"] - labelled).shape == labelled.shape
    assert "mode 0 (sample)" in repr(model)


def test_new_data_is_matched_by_name(labelled):
    model = mw.fit(labelled, "cp", 2)
    shuffled = labelled[:3, ::-1].transpose("day", "sample", "nm")
    assert_allclose(model.transform(shuffled, "sample"), model.transform(labelled.values[:3]))
    with pytest.raises(ValueError, match=r"mode 1 of the array lacks 250\.0"):
        model.transform(labelled.assign_coords(nm=labelled["nm"] + 1))


def test_data_frames(data):
    frame = pd.DataFrame(data[:, :3, 0], pd.date_range("2020-01-01", periods=14), ["a", "b", "c"])
    frame["d"] = pd.array(range(14), dtype="Int64")
    model = mw.fit(frame, "pca", 2)
    assert model.element_names[1] == ["a", "b", "c", "d"]
    assert model.element_names[0][1].startswith("2020-01-02")
    assert_allclose(model.transform(frame[["d", "c", "b", "a"]]), model.factors[0], atol=1e-9)
    with pytest.raises(ValueError, match="column 'town'"):
        mw.fit(frame.assign(town="Oslo"), "pca", 2)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=14),
        pd.date_range("2020-03-25", periods=14, tz="Europe/Oslo"),
        pd.timedelta_range(0, periods=14, freq="90min"),
    ],
)
def test_times_come_back_as_times(data, index, tmp_path):
    mw.fit(pd.DataFrame(data[:, :3, 0], index), "pca", 2, output=tmp_path / "model.npz")
    model = mw.load(tmp_path / "model.npz")
    assert model.to_pandas().index.equals(index)
    assert model.to_xarray().indexes["mode_0"].equals(index)
