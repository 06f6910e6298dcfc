"""What is compared, and on which data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TYPES: dict[str, Any] = {"f32": np.float32, "f64": np.float64}
SWEEPS = {"cp": 10, "tucker": 10, "kmeans": 25, "nonnegative": 10, "missing": 10, "nmf": 10}
STARTS = 10
# A race ends within this share of the lowest loss.
GOAL = 1e-4


@dataclass(frozen=True)
class Case:
    kind: str
    """`starts` runs CP to convergence, and the kinds of `SWEEPS` run a fixed number of sweeps."""
    shape: tuple[int, ...]
    rank: int
    precision: str = "f64"
    file: str = ""
    """A real array under the data folder."""
    length: int = 0
    """Another number of sweeps than the usual."""
    missing: float = 0
    """The share of cells that are NaN."""
    race: bool = False
    """Whether each tool takes as many sweeps as it needs to reach the goal."""

    @property
    def sweeps(self) -> int:
        return self.length or SWEEPS[self.kind]

    @property
    def init(self) -> str:
        """On the real array with missing cells, a random start may end in a local optimum."""
        return "svd" if self.file and self.kind == "missing" else "random"

    def __str__(self) -> str:
        name = f"{Path(self.file).stem} " if self.file else ""
        longer = f", {self.sweeps} sweeps" if self.length else ""
        longer += f", {self.missing:.0%} missing" if self.missing else ""
        longer += ", to equal loss" if self.race else ""
        return f"{name}{'×'.join(map(str, self.shape))}, {self.precision}, rank {self.rank}{longer}"

    def data(self, folder: Path) -> Array:
        if self.file:
            return np.asarray(np.load(folder / self.file), dtype=TYPES[self.precision])
        # Twice as many components or clusters as are fitted, in noise, so that no sweep is idle.
        random, planted = np.random.default_rng(0), self.rank * (1 if self.race else 2)
        cells: Array = random.standard_normal(self.shape, dtype=np.float32)
        if self.kind == "kmeans":
            centres = random.standard_normal((planted, self.shape[1]), dtype=np.float32)
            cells += centres[random.integers(planted, size=len(cells))] * 2 / self.shape[1] ** 0.5
        else:
            factors = [random.standard_normal((size, planted), np.float32) for size in self.shape]
            core = np.linspace(2, 1, planted, dtype=np.float32)
            if self.kind == "tucker":
                factors = [factor * core**2 / 2 for factor in factors]
                core = random.standard_normal([planted] * cells.ndim, np.float32)
            if self.kind in ("nonnegative", "nmf"):
                factors, cells = [np.maximum(factor, 0) for factor in factors], np.abs(cells) / 10
            cells += rebuild(core / core.size**0.5, factors)
        if self.missing:
            cells[random.random(self.shape, dtype=np.float32) < self.missing] = np.nan
        return cells.astype(TYPES[self.precision], copy=False)


def khatri_rao(factors: list[Any]) -> Any:
    product = factors[0]
    for factor in factors[1:]:
        product = (product[:, None] * factor).reshape(-1, factor.shape[1])
    return product


def balanced_split(shape: tuple[int, ...]) -> int:
    """Where to fold an array into the squarest matrix."""
    return min(range(1, len(shape)), key=lambda n: int(np.prod(shape[:n]) + np.prod(shape[n:])))


def rebuild(core: Array, factors: list[Array]) -> Array:
    """The cells of a CP model, or of a Tucker model if the core has more than one mode."""
    shape = tuple(len(factor) for factor in factors)
    if core.ndim == 1:
        split = balanced_split(shape)
        matrix = (khatri_rao(factors[:split]) * core) @ khatri_rao(factors[split:]).T
        return np.asarray(matrix).reshape(shape)
    for factor in factors:
        core = np.tensordot(core, factor, (0, 1))
    return core


CPU = [
    Case("cp", (100, 100, 100), 3),
    Case("cp", (100, 100, 100), 16),
    Case("cp", (200, 200, 200), 64),
    Case("cp", (400, 400, 400), 4),
    Case("cp", (400, 400, 400), 16),
    Case("cp", (400, 400, 400), 16, "f32"),
    Case("cp", (400, 400, 400), 64),
    Case("cp", (20000, 500, 10), 8),
    Case("cp", (12, 1500, 1700), 5),
    Case("cp", (60, 70, 80, 90), 10),
    Case("cp", (60, 70, 80, 90), 32),
    Case("cp", (30, 30, 30, 30, 30), 12),
    Case("tucker", (100, 100, 100), 5),
    Case("tucker", (400, 400, 400), 16),
    Case("tucker", (400, 400, 400), 16, "f32"),
    Case("tucker", (300, 300, 300), 64),
    Case("tucker", (20000, 200, 10), 8),
    Case("tucker", (60, 70, 80, 90), 10),
    Case("tucker", (30, 30, 30, 30, 30), 3),
    Case("kmeans", (1_000_000, 4), 10),
    Case("kmeans", (20_000, 50), 3),
    Case("kmeans", (1_000_000, 64), 16),
    Case("kmeans", (1_000_000, 64), 16, "f32"),
    Case("kmeans", (200_000, 100), 64),
    Case("kmeans", (60_000, 784), 10, "f32"),
    Case("nonnegative", (100, 100, 100), 5),
    Case("nonnegative", (400, 400, 400), 16),
    Case("nonnegative", (20000, 200, 10), 8),
    Case("nonnegative", (60, 70, 80, 90), 10),
    Case("nonnegative", (200, 200, 200), 10, race=True),
    Case("nonnegative", (5, 201, 61), 3, file="amino-acids/amino.npy", race=True),
    Case("missing", (100, 100, 100), 5, missing=0.3),
    Case("missing", (300, 300, 300), 4, missing=0.5),
    Case("missing", (300, 300, 300), 16, missing=0.1),
    Case("missing", (60, 70, 80, 90), 8, missing=0.9),
    Case("missing", (150, 150, 150), 5, missing=0.7, race=True),
    Case("missing", (268, 53, 7), 3, file="sugar/sugar.npy", race=True),
    Case("nmf", (1000, 500), 5, race=True),
    Case("nmf", (20000, 1000), 20, race=True),
    Case("nmf", (200_000, 50), 10, race=True),
    Case("nmf", (2000, 2000), 50, "f32", race=True),
    Case("starts", (5, 201, 61), 3, file="amino-acids/amino.npy"),
    Case("starts", (10, 11, 8), 2, file="bread/bread.npy"),
    Case("starts", (438, 6, 11), 2, file="covid-serology/covid.npy"),
    Case("starts", (23, 432, 18), 4, file="dorrit/dorrit-included.npy"),
    Case("starts", (1797, 8, 8), 5, file="digits/digits.npy"),
    Case("starts", (270, 2, 12, 7, 24), 3, file="oslo-bike/oslo-bike.npy"),
]

GPU = [
    Case("cp", (1000, 1000, 1000), 16, "f32"),
    # Here the sweeps outweigh the upload.
    Case("cp", (1000, 1000, 1000), 16, "f32", length=500),
    Case("cp", (1000, 1000, 1000), 64, "f32", length=500),
    Case("tucker", (1000, 1000, 1000), 16, "f32"),
    Case("kmeans", (10_000_000, 100), 32, "f32"),
]
