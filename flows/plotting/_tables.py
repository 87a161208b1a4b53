"""The plot that suits each flow's table. Each reads the table in batches, and holds only counts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...chunked import InputError
from ...chunked.columns import to_numpy
from ...chunked.errors import listing
from ..results import TableResult, VertexResult, order_of, tally
from ._axes import TOP, axes_or_new, named_bars, plain, whole_ticks
from ._histograms import BINS, commonest, has_histogram, has_numbers, histogram

_RANKINGS = ["pagerank"], ["harmonic"], ["betweenness"], ["eigenvector"], ["hub", "authority"]


def plot_table(result: TableResult, ax: Any, column: str | None) -> Any:
    """Only Zarr keeps a result's facts, so the names of its columns must be enough to go by."""
    names, facts = result.schema.names, result.facts
    if column is not None and str(column) not in names:
        raise InputError(f"this result has no column {column!r}. It has {listing(names)}.")
    if isinstance(result, VertexResult):
        if facts.get("flow") in ("pagerank", "centrality") or names[1:] in _RANKINGS:
            return _top_vertices(result, ax, result._column(column))
        if column is None and (own := _OF_VERTICES.get(tuple(names[1:]))):
            return own(result, ax)
    if column is None and names == ["degree", "in_count", "out_count"]:
        degrees, *counts = (to_numpy(each.combine_chunks()) for each in result.to_arrow().columns)
        return _degrees({"in": (degrees, counts[0]), "out": (degrees, counts[1])}, ax)
    key = next((name for name, _ in order_of(result)[:1]), None)
    if key and column in (None, key):
        counted = names == [*dict(order_of(result)), "count"]  # each stands for so many rows
        plot = histogram if has_histogram(result.schema.field(key).type) else commonest
        return plot(result, ax, key, "count" if counted else None)
    if column is None:
        numbers = [field.name for field in result.schema if has_numbers(field.type)]
        numbers = numbers or [field.name for field in result.schema if has_histogram(field.type)]
        values = [name for name in numbers if name not in ("vertex", "source", "target")]
        if not numbers:
            raise InputError("this result has no numbers or times, so there is nothing to plot.")
        column = (values or numbers)[0]
        if names == [column, "count"] == numbers:  # each key stands for so many rows
            return histogram(result, ax, names[0], "count")
    return histogram(result, ax, str(column))


def _top_vertices(result: VertexResult, ax: Any, column: str) -> Any:
    residuals = result.facts.get("residuals")
    ax, *beside = axes_or_new(ax, 2 if residuals else 1)
    named_bars(ax, result.top(TOP, column))
    ax.set(title="top vertices", xlabel=plain(column))
    for other in beside:
        other.plot(np.arange(len(residuals or ())) + 1, residuals, marker=".")
        other.set(title="convergence", xlabel="iteration", ylabel="L1 change")
        other.set_yscale("log" if any(residuals or ()) else "linear")
        whole_ticks(other.xaxis)
    return ax


def _degrees(sides: Mapping[str, tuple[np.ndarray, np.ndarray]], ax: Any) -> Any:
    (ax,) = axes_or_new(ax)
    for (side, (degrees, counts)), marker in zip(sides.items(), "o+", strict=True):
        shown, none = (degrees > 0) & (counts > 0), counts[degrees == 0].sum()
        label = f"{side} ({none:,} of degree 0)" if none else side
        ax.plot(degrees[shown], counts[shown], marker, markersize=4, label=label)
    ax.set(title="degree distribution", xlabel="degree", ylabel="vertices")
    _log_axes(ax)
    ax.legend()
    return ax


def _vertex_degrees(result: VertexResult, ax: Any) -> Any:
    return _degrees({side: tally(result._values(f"{side}_degree")) for side in ("in", "out")}, ax)


def _hops(result: VertexResult, ax: Any) -> Any:
    if "pairs" not in result.facts:
        return histogram(result, ax, "radius")
    (ax,), effective = axes_or_new(ax), result.facts["effective_diameter"]
    ax.plot(result.facts["pairs"], marker="o")
    ax.axvline(effective, color="gray", linestyle=":", label=f"effective diameter {effective:.2f}")
    ax.set(title="hop plot", xlabel="hops", ylabel="pairs within reach", yscale="log")
    whole_ticks(ax.xaxis)
    ax.legend()
    return ax


def _group_sizes(column: str, plural: str, result: VertexResult, ax: Any) -> Any:
    (ax,), (_, sizes) = axes_or_new(ax), tally(result._values(column))
    ax.plot(*np.unique(sizes, return_counts=True), "o", markersize=5)
    ax.set(title=f"{column} sizes", xlabel="vertices", ylabel=plural)
    _log_axes(ax)
    return ax


def _log_axes(ax: Any) -> None:
    if any(len(line.get_xdata()) for line in ax.lines):  # Matplotlib cannot scale nothing
        ax.set(xscale="log", yscale="log")


def _colors(result: VertexResult, ax: Any) -> Any:
    (ax,), (colors, sizes) = axes_or_new(ax), tally(result._values("color"))
    if len(colors) > BINS:
        ax.stairs(sizes, np.append(colors, colors[-1] + 1) - 0.5, fill=True)
    else:
        ax.bar(colors, sizes)
    skewed = len(sizes) and sizes.max() > 100 * sizes.min()
    ax.set(title="color classes", xlabel="color", ylabel="vertices")
    ax.set_yscale("log" if skewed else "linear")
    whole_ticks(ax.xaxis)
    return ax


_OF_VERTICES: dict[tuple[str, ...], Callable[[VertexResult, Any], Any]] = {
    ("in_degree", "out_degree"): _vertex_degrees,
    ("radius",): _hops,
    ("component",): partial(_group_sizes, "component", "components"),
    ("community",): partial(_group_sizes, "community", "communities"),
    ("in_degree", "out_degree", "in_weight", "out_weight"): _vertex_degrees,
    ("color",): _colors,
}
