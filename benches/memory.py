"""Prints the peak memory of whole fits as a multiple of the data, which it includes.

On the CPU that is the growth of the process, which only Linux tells. On a GPU it is the most that
the device's buffers held, which is the same on a software adapter.
"""

import argparse
import warnings
from typing import Any

import multiway as mw
import numpy as np
from cases import TYPES
from compare import in_new_process, peak_bytes

from report import markdown

FITS: list[tuple[tuple[int, ...], dict[str, Any]]] = [
    ((400, 400, 400), {"model": "cp", "rank": 16}),
    ((400, 400, 400), {"model": "tucker", "rank": 16}),
    ((400, 400, 400), {"modes": "partition:8,components:4,full", "center": 0}),
    ((1_000_000, 64), {"model": "kmeans", "rank": 16}),
    ((400, 400, 400), {"model": "nmf", "rank": 8, "missing": 0.1}),
    ((1_000_000, 64), {"model": "kmeans", "rank": 4, "missing": 0.1}),
]
# The device, the precision and the data's type.
COLUMNS = [
    ("cpu", "f64", "f64"),
    ("cpu", "f32", "f32"),
    ("cpu", "auto", "f64"),
    ("gpu", "f32", "f32"),
]


def peak(shape: tuple[int, ...], options: dict[str, Any], column: tuple[str, str, str]) -> float:
    device, precision, stored = column
    warnings.simplefilter("ignore", mw.FitWarning)
    idle, x = peak_bytes(), np.random.default_rng(0).random(shape, dtype=TYPES[stored])
    options = dict(options)
    if share := options.pop("missing", 0):
        for part in np.array_split(x, 100):
            part[part < share] = np.nan
    sweeps = 3 if device == "gpu" else 20
    model = mw.fit(x, **options, starts=2, max_iter=sweeps, device=device, precision=precision)
    return float((model.device_peak_bytes or peak_bytes() - idle) / x.nbytes)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    columns = COLUMNS if mw.devices().adapters else COLUMNS[:-1]
    rows = [["Array", "Options", *(f"{device}, {precision}" for device, precision, _ in columns)]]
    for shape, options in FITS:
        flags = " ".join(f"--{key} {value}" for key, value in options.items() if key != "missing")
        gaps = f", {options['missing']:.0%} missing" if "missing" in options else ""
        rows.append(["×".join(map(str, shape)) + gaps, f"`{flags}`"])
        for column in columns:
            rows[-1].append(f"{in_new_process(peak, shape, options, column):.2f}")
    print(markdown(rows))


if __name__ == "__main__":
    main()
