"""The plot that suits each flow's table. Each reads the table in batches, and holds only counts."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.columns import is_number, to_numpy
from ...chunked.errors import listing
from ..results import TableResult, VertexResult, tally
from ._axes import axes_or_new, name_ticks, plain, whole_ticks

_TOP, _BINS = 15, 60
_RANKINGS = ["pagerank"], ["harmonic"], ["betweenness"], ["eigenvector"], ["hub", "authority"]
_LARGEST = 1e300  # beyond it, an axis overflows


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
    if column is None:
        numbers = [field.name for field in result.schema if _has_numbers(field.type)]
        values = [name for name in numbers if name not in ("vertex", "source", "target")]
        if not numbers:
            raise InputError("this result has no column of numbers, so there is nothing to plot.")
        column = (values or numbers)[0]
        if names == [column, "count"] == numbers:  # each key stands for so many rows
            return _histogram(result, ax, names[0], "count")
    return _histogram(result, ax, str(column))


def _top_vertices(result: VertexResult, ax: Any, column: str) -> Any:
    residuals = result.facts.get("residuals")
    ax, *beside = axes_or_new(ax, 2 if residuals else 1)
    top = result.top(_TOP, column)
    ax.barh(range(len(top)), [value for _, value in top])
    name_ticks(ax.yaxis, (vertex for vertex, _ in top))
    ax.invert_yaxis()
    ax.locator_params(axis="x", nbins=5)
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
        return _histogram(result, ax, "radius")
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
    if len(colors) > _BINS:
        ax.stairs(sizes, np.append(colors, colors[-1] + 1) - 0.5, fill=True)
    else:
        ax.bar(colors, sizes)
    skewed = len(sizes) and sizes.max() > 100 * sizes.min()
    ax.set(title="color classes", xlabel="color", ylabel="vertices")
    ax.set_yscale("log" if skewed else "linear")
    whole_ticks(ax.xaxis)
    return ax


def _histogram(result: TableResult, ax: Any, column: str, weights: str | None = None) -> Any:
    if not _has_numbers(kind := result.schema.field(column).type):
        raise InputError(f"column {column!r} holds {kind}, and a histogram needs numbers.")

    def bands() -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        for batch in result.batches():
            values = to_numpy(batch[column].cast(pa.float64(), safe=False))
            known = to_numpy(batch[column].is_valid()) & (np.abs(values) < _LARGEST)
            if known.any():
                yield values[known], to_numpy(batch[weights])[known] if weights else None

    seen = [(each.min(), each.max(), (each % 1).any(), len(each)) for each, _ in bands()]
    lows, highs, fractions, lengths = np.array(seen or [(0, 0, 0, 0)]).T
    low, high = lows.min(), highs.max()
    if whole := not fractions.any() and max(-low, high) < 2**50:  # as many integers in each bin
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5, high + step, step)
    else:
        margin = max(abs(low) * 1e-9, 1e-300) if high - low <= abs(low) * 1e-9 else 0.0
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
    parts = (np.histogram(values, edges, weights=counts)[0] for values, counts in bands())
    (ax,) = axes_or_new(ax)
    ax.stairs(sum(parts, np.zeros(len(edges) - 1, int)), edges, fill=True)
    ax.set(xlabel=plain(column), ylabel="vertices" if isinstance(result, VertexResult) else "rows")
    if left_out := result.rows - int(lengths.sum()):
        ax.set_title(f"without {left_out:,} that are null or out of range")
    if whole:
        whole_ticks(ax.xaxis)
    return ax


def _has_numbers(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_decimal(kind)


_OF_VERTICES: dict[tuple[str, ...], Callable[[VertexResult, Any], Any]] = {
    ("in_degree", "out_degree"): _vertex_degrees,
    ("radius",): _hops,
    ("component",): partial(_group_sizes, "component", "components"),
    ("community",): partial(_group_sizes, "community", "communities"),
    ("in_degree", "out_degree", "in_weight", "out_weight"): _vertex_degrees,
    ("color",): _colors,
}
