"""The models as scikit-learn estimators. Mode 0 holds the samples, and X may have up to 8 modes.

NaN in X is a missing cell.

>>> from sklearn.datasets import load_digits
>>> from multiway.sklearn import Tucker
>>> Tucker(rank=(12, 4, 4)).fit_transform(load_digits().images).shape
(1797, 12)
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from ._arrays import Reals
from ._commands import Modes, fit

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["CP", "NMF", "PCA", "KMeans", "Partition", "ReducedKMeans", "Tucker"]

_CHECKS = {
    "dtype": [np.float64, np.float32],
    "allow_nd": True,
    "ensure_all_finite": "allow-nan",
    "accept_sparse": ["csr", "csc", "coo"],
}


@dataclass(repr=False, eq=False)
class _Estimator(BaseEstimator):
    """The parameters that all share. They are `multiway.fit`'s, with `random_state` for `seed`."""

    _: KW_ONLY
    center: Modes | None = None
    scale: Modes | None = None
    starts: int | None = None
    init: Any = "auto"
    max_iter: int | None = None
    tol: float | None = None
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    random_state: Any = 0

    def _named(self, modes: int) -> tuple[str, list[int]]:
        """The model's name and its ranks, for data of so many `modes`."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: object = None) -> "Self":
        """Fits the model, and keeps it as `model_`."""
        X = validate_data(self, X, **_CHECKS)
        options = {name: getattr(self, name) for name in _Estimator._get_param_names()}
        options["nonnegative"] = getattr(self, "nonnegative", False)
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        try:
            self.model_ = fit(X, *self._named(X.ndim), seed=seed, quiet=True, **options)
        except ValueError as error:
            raise ValueError(f"{error} (n_samples={X.shape[0]}, n_features={X.shape[1]})") from None
        self.n_iter_ = self.model_.iterations
        return self

    def _place(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self.model_.transform(validate_data(self, X, reset=False, **_CHECKS))

    def _profiles(self) -> Reals:
        """A sample's cells for each component or cluster of mode 0, before undoing the scaling."""
        core, matrices = self.model_.core, self.model_._matrices(first=1)
        if core.ndim == 1:
            terms: list[Any] = [core, [0]]
            terms += [term for mode, a in enumerate(matrices, 1) for term in (a, [mode, 0])]
            return np.asarray(np.einsum(*terms, list(range(len(matrices) + 1))))
        for matrix in matrices:
            core = np.tensordot(core, matrix, (1, 1))
        return core

    def _in_units(self, samples: Reals) -> Reals:
        """Undoes the preprocessing that all samples share."""
        offsets, scales = self.model_.offsets, self.model_.scales
        if scales[0] is not None or any(offset is not None for offset in offsets[1:]):
            raise AttributeError(
                "each sample was centred or scaled on its own, which cannot be undone"
            )
        for mode, scale in enumerate(scales):
            if scale is not None:
                samples = samples * scale.reshape(-1, *[1] * (samples.ndim - mode - 1))
        return samples if offsets[0] is None else samples + offsets[0]


class _Components(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """Scores carry the components' sizes, as in scikit-learn's PCA."""

    @property
    def components_(self) -> Reals:
        """Each component's pattern over a sample's cells, with unit length."""
        return self._profiles() / self._sizes().reshape(-1, *[1] * (len(self.model_.shape) - 1))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.core)

    def _sizes(self) -> Reals:
        profiles = self._profiles()
        sizes = np.linalg.norm(profiles.reshape(len(profiles), -1), axis=1)
        return np.where(sizes > 0, sizes, 1.0)

    def transform(self, X: Any) -> Reals:
        """The samples' scores."""
        return np.asarray(self._place(X) * self._sizes())

    def inverse_transform(self, X: Any) -> Reals:
        """The samples that these scores stand for."""
        check_is_fitted(self)
        return self._in_units(np.tensordot(check_array(X), self.components_, 1))


class _Clusters(ClusterMixin, _Estimator):
    @property
    def labels_(self) -> NDArray[np.int64]:
        """Each sample's cluster."""
        return np.array(self.model_.labels[0])

    @property
    def cluster_centers_(self) -> Reals:
        """Each cluster's fitted sample, in the data's units."""
        return self._in_units(self._profiles())

    @property
    def inertia_(self) -> float:
        """The loss."""
        return self.model_.loss

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The samples' clusters."""
        return self._place(X)

    def score(self, X: Any, y: object = None) -> float:
        """Minus the sum of squared distances from the samples to their clusters' centres."""
        labels, centres = self.predict(X), self.cluster_centers_
        if not issparse(X):
            return -float(np.nansum(np.square(np.asarray(X) - centres[labels])))
        listed = X.tocsr().tocoo()
        fitted = centres[labels[listed.row], listed.col]
        of_zeros = np.square(centres).sum(axis=1)[labels].sum() - np.square(fitted).sum()
        return -float(of_zeros + np.nansum(np.square(listed.data - fitted)))


def _listed(sizes: int | Sequence[int]) -> list[int]:
    return list(np.atleast_1d(sizes))


@dataclass(repr=False, eq=False)
class CP(_Components):
    """CP, also called PARAFAC, with `rank` components."""

    rank: int = 2
    nonnegative: bool = False

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "cp", [self.rank]


@dataclass(repr=False, eq=False)
class Tucker(_Components):
    """The Tucker model, with one `rank` for all modes or one for each."""

    rank: int | Sequence[int] = 2
    nonnegative: bool = False

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "tucker", _listed(self.rank)


@dataclass(repr=False, eq=False)
class PCA(_Components):
    """Principal components of the centred samples."""

    n_components: int = 2

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "pca", [self.n_components]


@dataclass(repr=False, eq=False)
class NMF(_Components):
    """Nonnegative matrix factorisation; with more modes, nonnegative CP."""

    n_components: int = 2

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "nmf", [self.n_components]


@dataclass(repr=False, eq=False)
class KMeans(_Clusters):
    """k-means, finished by single moves and cluster swaps."""

    n_clusters: int = 8

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "kmeans", [self.n_clusters]


@dataclass(repr=False, eq=False)
class ReducedKMeans(_Clusters):
    """k-means whose centres lie in a subspace of `n_components` in each other mode."""

    n_clusters: int = 8
    n_components: int | Sequence[int] = 2

    def _named(self, modes: int) -> tuple[str, list[int]]:
        return "reduced-kmeans", [self.n_clusters, *_listed(self.n_components)]


@dataclass(repr=False, eq=False)
class Partition(_Clusters):
    """Clusters of the samples and, at once, `n_other_clusters` in each other mode."""

    n_clusters: int = 3
    n_other_clusters: int | Sequence[int] = 2

    def _named(self, modes: int) -> tuple[str, list[int]]:
        others = _listed(self.n_other_clusters)
        return "partition", [self.n_clusters, *others * (modes - 1 if len(others) == 1 else 1)]
