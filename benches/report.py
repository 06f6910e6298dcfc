"""The timings as Markdown tables and a chart."""

import math
import os
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from cases import STARTS, SWEEPS, Case

BASELINE = "NumPy tree"
TITLES = {
    "cp": f"CP, {SWEEPS['cp']} sweeps",
    "tucker": f"Tucker, {SWEEPS['tucker']} sweeps",
    "kmeans": f"k-means, {SWEEPS['kmeans']} sweeps",
    "nonnegative": f"Nonnegative CP, {SWEEPS['nonnegative']} sweeps unless stated",
    "missing": f"CP with missing cells, {SWEEPS['missing']} sweeps unless stated",
    "nmf": "NMF",
    "starts": f"{STARTS} CP starts to convergence, defaults",
}


class Timing(NamedTuple):
    seconds: float
    loss: float
    memory: float
    """The peak, as a multiple of the data."""


Results = dict[Case, dict[str, Timing]]


def setting() -> str:
    import multiway as mw
    from threadpoolctl import threadpool_info

    wanted = {"numpy", "tensorly", "pyttb", "pygenten", "scikit-learn", "torch"}
    versions = {f"{d.name} {d.version}" for d in metadata.distributions() if d.name in wanted}
    kernels = {f"{blas.get('architecture')} kernels" for blas in threadpool_info()}
    return f"{os.cpu_count()} cores ({mw.devices().cpu}); {', '.join(sorted(versions))}; OpenBLAS on {', '.join(kernels)}.\n"


def fastest_peer(timings: dict[str, Timing]) -> str | None:
    peers = [name for name in timings if name not in ("multiway", BASELINE)]
    return min(peers, key=timings.__getitem__, default=None)


def milliseconds(timing: Timing) -> str:
    return f"{float(f'{1e3 * timing.seconds:.3g}'):,g}"


def markdown(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |\n" for row in rows]
    return lines[0] + "|---" * len(rows[0]) + "|\n" + "".join(lines[1:])


def tables(results: Results) -> str:
    sections = []
    for kind, title in TITLES.items():
        own = {case: timings for case, timings in results.items() if case.kind == kind}
        names = list({name: None for timings in own.values() for name in timings})
        over_tree = ["Over the tree"] if BASELINE in names else []
        rows = [["Array", *names, "Speed-up", *over_tree, "Loss ratio", "Memory"]]
        for case, timings in own.items():
            ours, peer = timings["multiway"], timings.get(fastest_peer(timings) or "")
            rivals = [peer, timings.get(BASELINE)] if over_tree else [peer]
            rows.append(
                [
                    str(case),
                    *(milliseconds(timings[name]) if name in timings else "" for name in names),
                    *(f"**{r.seconds / ours.seconds:.1f}**" if r else "" for r in rivals),
                    f"{ours.loss / peer.loss:.6f}" if peer else "",
                    # Beside a small array, a process's own growth would be most of the figure.
                    f"{ours.memory:.2f}" if ours.memory and math.prod(case.shape) >= 2e7 else "",
                ]
            )
        sections += [f"**{title}**, in ms\n\n{markdown(rows)}"] if own else []
    return "\n".join(sections)


def kernels(bench: dict[str, Any], peer_upload: float) -> str:
    """The large array's rows of `multiway bench` on a GPU."""
    device = bench["devices"][0]
    rows = [["Kernel", "ms", "GB/s", "Share of the limit"]]
    for row in bench["rows"]:
        if row["shape"] == bench["rows"][-1]["shape"]:
            timing = row["timings"][0]
            rates = [f"{1e3 * timing['seconds']:.2f}", f"{timing['gb_per_second']:.0f}"]
            rows.append([row["name"], *rates, f"{timing['fraction_of_limit']:.0%}"])
    return (
        f"\n{device['name']} copies at {device['limits']['bytes_per_second'] / 1e9:.0f} GB/s. "
        f"Uploads run at {device['upload_bytes_per_second'] / 1e9:.1f} GB/s, "
        f"and PyTorch's at {peer_upload / 1e9:.1f}.\n\n{markdown(rows)}"
    )


def replace_section(page: Path, name: str, text: str) -> None:
    """Puts `text` between the page's two comments of that name."""
    marker = f"<!-- {name} -->"
    before, _, after = page.read_text(encoding="utf-8").split(marker)
    page.write_text(f"{before}{marker}\n{text}{marker}{after}", encoding="utf-8")


def chart(results: Results, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    for kind, title in TITLES.items():
        ratios = {
            f"{case}{' ' * list(TITLES).index(kind)}": timings[peer].seconds
            / timings["multiway"].seconds
            for case, timings in results.items()
            if case.kind == kind and (peer := fastest_peer(timings))
        }
        bars = axes.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, label=title)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "multiway"}):
        figure.savefig(path, metadata={"Date": None})
