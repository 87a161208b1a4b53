"""Draw `docs/benchmarks.svg` from the ratios in the tables of `docs/benchmarks.md`."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

PAGE = Path(__file__).resolve().parents[2] / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")

# Each bar's label, and words that only its row of the page has.
ROWS = {
    "GPU": {
        "triangles / NetworKit": "clustering, R-MAT scale 24",
        "Leiden / NetworKit": "498 M edges",
        "greedy coloring, whole call / serial greedy": "`greedy` beside serial largest first",
        "sort in 4 GB / DuckDB": "2^30 uint64, Zarr to Zarr",
        "covariance / dask.array with CuPy": "32,768 float32, Zarr to Zarr",
        "PCA / svd_compressed with CuPy": "`svd_compressed` with CuPy",
        "sort of Parquet / DuckDB": "the same keys, Parquet to parts",
        "sort of events / DuckDB": "67 million events, Parquet",
        "the same with cuDF / DuckDB": "those events with cuDF",
        "sort of a table / DuckDB": "three more columns",
        "PageRank in 1 GiB / CuPy in blocks": "of the edges streamed",
        "PageRank on the card / cuSPARSE": "scale 26, all on the card",
        "the same / cuSPARSE on ids by degree": "cuSPARSE on ids ordered by degree, ",
        "BFS of a grid / SciPy": "BFS on a 1000 x 1000 grid",
    },
    "CPU": {
        "sort in 400 MB / DuckDB": "on the CPU: 2^27",
        "sort of events in 512 MiB / DuckDB": "6.3 million events, Parquet",
        "PageRank / SciPy on both cores": "row blocks on both cores",
        "covariance, float32 / NumPy": "a result four times",
        "covariance, float64 / NumPy": "`cov-numpy` | the same in float64",
        "BFS of a grid / SciPy": "`graph-grid` | BFS |",
    },
}


def bars(device):
    """Each bar's label, speed-up and caption. A figure in brackets is the whole call's."""
    rows = [line for line in PAGE.read_text("utf-8").splitlines() if line.startswith("|")]
    for label, words in ROWS[device].items():
        (ratio,) = [row.split("|")[-2] for row in rows if words in row]
        found = re.search(r"(?<=\()([\d.]+)x", ratio) or re.search(
            r"([\d.]+)(x| times as long)", ratio
        )
        yield label, float(found[1]) ** (1 if found[0].endswith("x") else -1), found[0]


def draw():
    figure = Figure(figsize=(8.5, 6), layout="constrained")
    panels = figure.subplots(len(ROWS), sharex=True, height_ratios=[*map(len, ROWS.values())])
    for axes, device in zip(panels, ROWS, strict=True):
        labels, ratios, captions = zip(*bars(device), strict=True)
        colors = ["#2a6f97" if ratio > 1 else "#c8553d" for ratio in ratios]
        drawn = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colors)
        axes.bar_label(drawn, captions, padding=4)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlim=(0.06, 200))
        axes.set_title(device, loc="left", fontweight="bold")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    panels[-1].set_xlabel("outcore's speed over its peer's")
    return figure


if __name__ == "__main__":
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "outcore"}):
        draw().savefig(CHART, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
