"""Models to and from other packages, and the scikit-learn estimators."""

import multiway as mw
import numpy as np
import pytest
import sklearn.cluster
import sklearn.decomposition
from multiway import sklearn as estimators
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks
from tensorly.decomposition import parafac

MODELS = [
    {"model": "cp", "rank": 2},
    {"model": "tucker", "rank": (3, 2, 2)},
    {"modes": "partition:3,components:2,full"},
    {"modes": "components:2,partition:2,components:2", "core": "diagonal"},
]


@pytest.mark.parametrize("options", MODELS)
def test_conversions_keep_every_cell(data, options, tmp_path):
    model = mw.fit(data, **options)
    cells, theirs, toolbox = model.reconstruct(), model.to_tensorly(), model.to_pyttb()
    assert_allclose(theirs.to_tensor(), cells, atol=1e-12)
    assert_allclose(toolbox.full().data, cells, atol=1e-12)
    for back in (mw.from_tensorly(theirs), mw.from_pyttb(toolbox)):
        back.save(tmp_path / "model.npz")
        assert mw.load(tmp_path / "model.npz").loss is None
        assert_allclose(back.reconstruct(), cells, atol=1e-12)


def test_a_peers_model_starts_a_fit(data):
    start = parafac(data, 2, n_iter_max=500, tol=1e-12)
    model = mw.fit(data, "cp", 2, init=start)
    assert model.iterations <= 3
    assert_allclose(model.reconstruct(), start.to_tensor(), atol=1e-4)


@pytest.mark.filterwarnings("ignore::multiway.FitWarning")
@parametrize_with_checks([getattr(estimators, name)(starts=2) for name in estimators.__all__])
def test_estimators(estimator, check):
    check(estimator)


def test_pca_and_kmeans_agree_with_scikit_learn():
    x = load_iris().data
    ours, theirs = estimators.PCA(2).fit(x), sklearn.decomposition.PCA(2).fit(x)
    assert_allclose(np.abs(ours.transform(x)), np.abs(theirs.transform(x)), atol=1e-9)
    assert_allclose(np.abs(ours.components_), np.abs(theirs.components_), atol=1e-9)
    ours, theirs = (
        estimators.KMeans(3).fit(x),
        sklearn.cluster.KMeans(3, n_init=20, random_state=0).fit(x),
    )
    assert ours.inertia_ == pytest.approx(theirs.inertia_) == pytest.approx(-ours.score(x))
    assert_allclose(np.sort(ours.cluster_centers_, 0), np.sort(theirs.cluster_centers_, 0))


@pytest.mark.parametrize("kind", [estimators.CP, estimators.Tucker, estimators.PCA])
def test_scores_stand_for_the_fitted_samples(data, kind):
    estimator = kind(2, center=0, scale=2, tol=1e-14)
    rebuilt = estimator.fit(data).inverse_transform(estimator.transform(data))
    assert_allclose(rebuilt, estimator.model_.reconstruct(), atol=1e-5)
