"""How one column's values are spread. The table is read in batches, and only counts are held."""

from collections.abc import Iterator
from heapq import nlargest
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.columns import computed, is_number, to_numpy, value_type
from ...chunked.display import rows_of
from ..results import TableResult, VertexResult
from ._axes import TOP, axes_or_new, named_bars, plain, whole_ticks

BINS = 60
_LARGEST = 1e300  # beyond it, an axis overflows
_DAYS = -719_000, 2_932_000  # from 1970: the years that Matplotlib can name
_TICKS_IN_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def has_numbers(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_decimal(kind)


def has_histogram(kind: pa.DataType) -> bool:
    return has_numbers(kind) or hasattr(kind, "unit") or pa.types.is_date(kind)


def histogram(result: TableResult, ax: Any, column: str, weights: str | None = None) -> Any:
    """Of numbers or times. With `weights`, each row stands for that many."""
    if not has_histogram(kind := result.schema.field(column).type):
        raise InputError(f"column {column!r} holds {kind}, and a histogram needs numbers or times.")
    dated = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    least, most = _DAYS if dated else (-_LARGEST, _LARGEST)

    def bands() -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        for batch in result.batches():
            values = _along_an_axis(batch[column])
            known = to_numpy(batch[column].is_valid()) & (least < values) & (values < most)
            if known.any():
                yield values[known], to_numpy(batch[weights])[known] if weights else None

    seen = [(each.min(), each.max(), (each % 1).any(), len(each)) for each, _ in bands()]
    lows, highs, fractions, lengths = np.array(seen or [(0, 0, 0, 0)]).T
    low, high = lows.min(), highs.max()
    if whole := not fractions.any() and max(-low, high) < 2**50:  # as many integers in each bin
        step = np.ceil((high - low + 1) / BINS)
        edges = np.arange(low - 0.5, high + step, step)
    else:
        margin = max(abs(low) * 1e-9, 1e-300) if high - low <= abs(low) * 1e-9 else 0.0
        edges = np.linspace(low - margin, high + margin, BINS + 1)
    parts = (np.histogram(values, edges, weights=counts)[0] for values, counts in bands())
    (ax,) = axes_or_new(ax)
    ax.stairs(sum(parts, np.zeros(len(edges) - 1, int)), edges, fill=True)
    rows = "vertices" if isinstance(result, VertexResult) else "rows"
    ax.set(xlabel=plain(column) + _unit_of(kind), ylabel=rows)
    if left_out := result.rows - int(lengths.sum()):
        ax.set_title(f"without {left_out:,} that are null or out of range")
    if dated:
        _date_ticks(ax)
    elif whole:
        whole_ticks(ax.xaxis)
    return ax


def _along_an_axis(values: pa.Array) -> np.ndarray:
    """Numbers as they are, dates in days from 1970, times of day in hours, durations in seconds."""
    kind = values.type
    if has_numbers(kind):
        return to_numpy(values.cast(pa.float64(), safe=False))
    ticks = to_numpy(values.view(f"int{kind.bit_width}")).astype(float)
    if pa.types.is_date(kind):
        return ticks if kind == pa.date32() else ticks / 86_400_000
    seconds = ticks / _TICKS_IN_A_SECOND[kind.unit]
    if pa.types.is_timestamp(kind):
        return seconds / 86_400
    return seconds / 3600 if pa.types.is_time(kind) else seconds


def _unit_of(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind) and kind.tz:
        return " (UTC)"
    if pa.types.is_duration(kind):
        return " (seconds)"
    return " (hour of the day)" if pa.types.is_time(kind) else ""


def _date_ticks(ax: Any) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(tz="UTC", maxticks=8)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
    ax.set_xlim(np.clip(ax.get_xlim(), *_DAYS))


def commonest(result: TableResult, ax: Any, key: str, weights: str | None = None) -> Any:
    """The values of a sorted column that most rows have. Equal ones are neighbours there."""
    best: list[tuple[Any, int]] = []
    last: tuple[Any, int] | None = None  # the run that the next batch may go on with
    for batch in filter(len, result.batches()):
        values = batch[key].cast(value_type(batch[key].type))
        values = getattr(values, "storage", values)
        starts = np.append(0, to_numpy(computed("run_end_encode", values).run_ends)[:-1])
        rows = to_numpy(batch[weights]) if weights else np.ones(len(batch), np.int64)
        counts = np.add.reduceat(rows, starts)
        kept = np.union1d(np.argsort(-counts, kind="stable")[:TOP], [0, len(starts) - 1])
        names = (name for (name,) in rows_of(batch.select([key]).take(starts[kept])))
        runs = list(zip(names, counts[kept].tolist(), strict=True))
        if last and last[0] == runs[0][0]:
            runs[0] = last[0], last[1] + runs[0][1]
        elif last:
            runs.insert(0, last)
        last = runs.pop()
        best = nlargest(TOP, best + runs, key=lambda run: run[1])
    best = nlargest(TOP, [*best, last] if last else best, key=lambda run: run[1])
    (ax,) = axes_or_new(ax)
    named_bars(ax, [("(null)" if name is None else name, count) for name, count in best])
    ax.set(title=f"commonest values of {plain(key)}", xlabel="rows")
    return ax
