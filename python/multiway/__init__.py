"""Clusters and components of multiway arrays: CP, Tucker, k-means and their hybrids.

>>> import multiway as mw
>>> data = mw.simulate(shape=(30, 20, 10), model="cp", rank=3).data
>>> model = mw.fit(data, model="cp", rank=3)
>>> model.factors[0].shape, round(model.explained, 2)
((30, 3), 0.99)
"""

from . import _native, kernels
from ._apply import Imputation, Prediction, impute, predict
from ._commands import Simulation, bench, devices, fit, models, simulate
from ._links import (
    Fingerprints,
    Ranking,
    Similarity,
    Topic,
    Topics,
    fingerprints,
    relate,
    similar,
    topics,
    weigh,
)
from ._model import FitWarning, Model, from_pyttb, from_tensorly, load
from ._sparse import Sparse

__version__ = _native.VERSION
__all__ = [
    "Fingerprints",
    "FitWarning",
    "Imputation",
    "Model",
    "Prediction",
    "Ranking",
    "Similarity",
    "Simulation",
    "Sparse",
    "Topic",
    "Topics",
    "bench",
    "devices",
    "fingerprints",
    "fit",
    "from_pyttb",
    "from_tensorly",
    "impute",
    "kernels",
    "load",
    "models",
    "predict",
    "relate",
    "similar",
    "simulate",
    "topics",
    "weigh",
]
