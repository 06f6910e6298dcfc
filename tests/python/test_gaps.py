"""Missing cells, cleaning and constraints, as Python's own values."""

import pickle

import multiway as mw
import numpy as np
import pandas as pd
import pytest
import xarray as xr


@pytest.fixture(scope="module")
def eem():
    data = mw.simulate((6, 21, 7), "nmf", 1, missing=0.1).data + 1
    coords = {
        "sample": ["a", "b, diluted", "c", "d", "e", "f"],
        "Emission": np.arange(250, 451, 10),
        "excitation": np.arange(240, 301, 10),
    }
    return xr.DataArray(data, coords)


def fit(data, **options):
    return mw.fit(data, "cp", 2, starts=1, **options)


def test_a_mask_a_nan_and_a_weight_of_zero_are_one(eem):
    missing = np.isnan(eem.values)
    filled = np.where(missing, 1e6, eem.values)
    expected = fit(eem.values)
    assert expected.missing_cells == missing.sum()
    for model in (fit(np.ma.array(filled, mask=missing)), fit(filled, weights=~missing)):
        assert model.loss == pytest.approx(expected.loss, rel=1e-9)


def test_named_weights_are_aligned(eem, tmp_path):
    weights = eem.copy(data=np.random.default_rng(0).random(eem.shape))
    np.save(tmp_path / "weights.npy", weights.values)
    shuffled = weights.isel(sample=slice(None, None, -1)).transpose()
    assert fit(eem, weights=shuffled).loss == fit(eem, weights=tmp_path / "weights.npy").loss


@pytest.mark.parametrize(
    "exclude",
    [
        {"sample": ["b, diluted", "e"], "Emission": slice(None, 260)},
        {0: np.array([1, 4]), 1: [250, 260]},
        ["0=1,4", "Emission=:265"],
    ],
)
def test_exclusions_take_names_values_and_text(eem, exclude):
    model = fit(eem, exclude=exclude)
    assert model.excluded == [[1, 4], [0, 1], []]
    assert list(model.to_pandas("sample").index) == ["a", "c", "d", "f"]


def test_the_cleaning_is_applied_to_new_data(eem, tmp_path):
    model = fit(eem, scatter={"raman": 0}, exclude={"Emission": 450}, nonnegative=True)
    model = pickle.loads(pickle.dumps(model))
    assert model.blanked.shape == (1, 20, 7)
    spoilt = eem.where(abs(eem.Emission - eem.excitation) > 10, 1e6).transpose()
    assert np.allclose(model.predict(spoilt), model.factors[0], atol=1e-4)

    filled = model.impute(spoilt)
    assert filled.dims == spoilt.dims and filled.max() < 100
    assert filled.isnull().sum() == eem.sel(Emission=450).isnull().sum()
    draws = mw.impute(model, spoilt, draws=2, output=tmp_path / "draws.npy")
    assert np.array_equal(np.load(tmp_path / "draws.npy"), draws, equal_nan=True)
    assert draws.unfilled == filled.isnull().sum() and draws.data.shape == (2, 7, 21, 6)


def test_an_element_in_no_cluster_has_the_label_minus_one(tmp_path):
    planted = mw.simulate((30, 5), modes="partition:2+partial,full")
    table = pd.DataFrame(planted.data, index=[f"row {i}" for i in range(30)])
    table.iloc[3] = np.nan
    with pytest.warns(mw.FitWarning, match="no observed cell, which get no scores: row 3"):
        model = mw.fit(table, modes="partition:2+partial,full", output=tmp_path / "model.npz")
    expected = np.where(np.arange(30) == 3, -1, planted.labels[0])
    assert np.array_equal(np.load(tmp_path / "model.npz")["labels_0"] < 0, expected < 0)
    assert np.array_equal(mw.predict(tmp_path / "model.npz", table).labels, model.labels[0])
    assert model.unobserved == [[3], []] and model.impute(table).loc["row 3"].isna().all()
    assert not model.to_tensorly().to_tensor()[expected < 0].any()


def test_matrices_come_from_memory_or_from_files(eem, tmp_path):
    spectra, design = fit(eem).factors[1], np.vander(np.arange(6), 3)
    np.save(tmp_path / "design.npy", design)
    model = fit(eem, fixed={"Emission": spectra}, span={0: tmp_path / "design.npy"})
    assert np.array_equal(model.factors[1], spectra)
    assert np.allclose(np.diff(model.factors[0], 3, axis=0), 0)
    core = mw.fit(eem, "tucker", 2, core_pattern=np.eye(2)[:, :, None] * [1, 1], starts=1).core
    assert not core[0, 1].any() and not core[1, 0].any()
    with pytest.raises(ValueError, match="`fixed` takes a dict by mode"):
        fit(eem, fixed=spectra)


def test_names_that_contradict_positions_are_followed_or_refused(eem):
    spectra = fit(eem).to_pandas("Emission")
    assert fit(eem, fixed={1: spectra.iloc[::-1]}).loss == fit(eem, fixed={1: spectra}).loss
    links = pd.DataFrame(np.eye(3), list("abc"), list("acb"))
    with pytest.raises(ValueError, match='have "c" in different places'):
        mw.fit(links, "dedicom", 2)


def test_dates_and_uneven_axes_can_be_excluded():
    days = pd.date_range("2020-01-01", periods=6)
    table = pd.DataFrame(np.random.default_rng(0).random((6, 4)), days)
    exclude = {0: ["2020-01-01", slice(days[3], days[4])], 1: slice(3, 5)}
    model = mw.fit(table, "pca", 1, axis={1: [1, 2, 4, 8]}, exclude=exclude)
    assert model.excluded == [[0, 3, 4], [2]]
    assert mw.fit(table, "pca", 1, exclude={0: 0}, init=mw.fit(table, "pca", 1)).shape == (5, 4)
    for wrong in (slice(0, 4, 2), slice(-2, None), [True, False]):
        with pytest.raises(ValueError, match="`exclude`"):
            mw.fit(table.values, "pca", 1, exclude={0: wrong})


def test_new_data_take_weights(eem):
    spoilt, weights = eem.copy(), xr.ones_like(eem)
    spoilt[2, :4], weights[2, :4] = 50, 0
    model = fit(spoilt, weights=weights)
    assert np.allclose(model.predict(spoilt.T, weights=weights), model.factors[0], atol=1e-3)
    assert model.impute(spoilt, weights=weights)[2].max() < 10
