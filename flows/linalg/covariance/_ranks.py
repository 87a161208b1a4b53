"""Each column's ranks, as a copy in scratch: Spearman's correlation is Pearson's of those.

Equal values get their mean rank, and a column with a NaN is all NaN. Strips of whole columns are
ranked on the device, so the input is read once and the ranks written once. A column too long for
that goes through the external sort twice: by value, and back by row.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked.arrays import (
    ChunkedArray,
    ColumnOf,
    RowNumbers,
    Source,
    View,
    ceil_div,
    spans,
    whole_grains,
)
from ....clusters.device import Load
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, shares, unit_count
from ...core import Context
from ...sorting import Records, sort_records, work_bytes
from ._kernels import rank_kernels
from ._views import Beside

_WIDEST = 2048  # columns in a strip
_BATCH = {"cpu": 1 << 16, "gpu": 1 << 24}  # values that one call sorts, unless a column has more
_MOST_ROWS = 1 << 30  # of a column that is sorted on the device


@dataclass(frozen=True)
class RankPlan:
    longest: int  # the rows of the longest column that is ranked in a strip
    width: int  # of a strip
    batch: int
    threads: int
    stages: tuple[Stage, ...]


def rank_columns(context: Context, sources: Sequence[Source]) -> list[Source]:
    """The ranks within each source, from 1 up."""
    longest = max(source.shape[0] for source in sources)
    dtype = np.dtype("float32" if longest <= 1 << 23 else "float64")  # either holds them exactly
    plan, folder = context.admit(partial(_plan, sources, dtype)), context.scratch / "ranks"
    arrays: dict[int, ChunkedArray] = {}
    for index, source in enumerate(sources):
        if source.shape[0] <= plan.longest:
            slot = plan.stages[0].buffers.outbound.size if plan.stages else 0
            chunks = max(1, slot // (plan.width * dtype.itemsize)), plan.width
            arrays[index] = ChunkedArray.new(folder / str(index), source.shape, chunks, dtype)
    if plan.stages and not context.planning:
        strips = [
            (sources[index], array, range(*span))
            for index, array in arrays.items()
            for span in spans(0, array.shape[1] if array.shape[0] else 0, plan.width)
        ]
        dealt = shares(strips, plan.stages[0].units)
        context.run(plan.stages[0], [partial(_rank_strips, plan, share) for share in dealt])
        context.check_built(folder, arrays.values)
    return [
        arrays.get(index) or _rank_by_sorting(context, source, dtype, folder / str(index))
        for index, source in enumerate(sources)
    ]


def _sortable(dtype: np.dtype) -> np.dtype:
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name))


def _plan(sources: Sequence[Source], dtype: np.dtype, budget: Budget) -> RankPlan | None:
    """Half of the device holds a strip and its ranks, and up to a quarter is for sorting."""
    source, gpu = sources[0], budget.device == "gpu"
    columns, raw = source.shape[1], _sortable(source.dtype)
    each, sorting = raw.itemsize + dtype.itemsize, 26 + raw.itemsize if gpu else 16
    most = min(budget.device_room // (4 * sorting), _MOST_ROWS)
    counts = [each.shape[0] for each in sources if 0 < each.shape[0] <= most]
    if not counts:
        return RankPlan(0, 1, 0, 0, ())
    rows = max(counts)
    width = min(columns, _WIDEST, budget.device_room // (2 * each * rows))
    inbound = budget.ring(rows * width * 8, source.overhead)
    width = min(width, inbound.size // 8)
    width = width if width == columns else whole_grains(width, source.grain[1])
    batch = rows * max(1, min(min(_BATCH[budget.device], most) // rows, width))
    threads = 1 if gpu else max(1, min(budget.threads, most // batch))
    arrays = (
        Buffer("values", (width * rows,), raw.name),
        Buffer("ranks", (width * rows,), dtype.name),
        Buffer("sorted", (batch if gpu else 0,), raw.name),
        Buffer("columns", (batch if gpu else 0,), "uint16"),
        Buffer("work", (work_bytes("gpu", batch, False) if gpu else 0,), "uint8"),
    )
    loose = inbound.slots * source.overhead(inbound.size) + 1024 * len(sources)
    loose += 0 if gpu else threads * batch * sorting
    buffers = Buffers(
        budget.device, inbound, Ring(inbound.slots, inbound.size), arrays, loose=loose
    )
    values, strips = sum(counts) * columns, len(counts) * ceil_div(columns, width)
    units = min(strips, unit_count(values * each * (1 if gpu else 4), budget))
    stage = Stage("rank columns", units, buffers, values * raw.itemsize, values * dtype.itemsize)
    return RankPlan(rows, width, batch, threads, (stage,)) if budget.holds(buffers) else None


def _rank_strips(
    plan: RankPlan, strips: Sequence[tuple[Source, ChunkedArray, range]], space: Workspace
) -> None:
    """On the device a strip is turned, so that each of its columns is a row."""
    arrays, kernels = space.arrays, rank_kernels(space.device)
    raw = arrays["values"].dtype

    def bands_of(source: Source) -> list[tuple[int, int]]:
        height = space.buffers.inbound.size // (plan.width * raw.itemsize)
        return list(spans(0, source.shape[0], whole_grains(height, source.grain[0])))

    pieces = space.pipeline.feed(
        Load.of(source, (stop - start, len(columns)), start, columns.start, raw)
        for source, _, columns in strips
        for start, stop in bands_of(source)
    )
    for done, (source, out, columns) in enumerate(strips):
        shape = len(columns), source.shape[0]
        values, ranks = (
            arrays[name][: shape[0] * shape[1]].reshape(shape) for name in ("values", "ranks")
        )
        for start, stop in bands_of(source):
            kernels.transpose(next(pieces), values[:, start:stop])
        kernels.rank_rows(values, ranks, plan.batch, plan.threads, arrays)
        for start, stop in spans(0, shape[1], out.grain[0]):
            write = partial(out.write, row=start, column=columns.start)
            with space.pipeline.emit((stop - start, shape[0]), out.dtype, write) as chunk:
                kernels.transpose(ranks[:, start:stop], chunk)
        space.progress((done + 1) / len(strips))
    next(pieces, None)  # ends the feed
    space.pipeline.drain()


def _rank_by_sorting(context: Context, source: Source, dtype: np.dtype, folder: Path) -> Source:
    columns = []
    for index in range(source.shape[1]):
        column = _Sortable(ColumnOf(source, index))
        by_value, by_row = folder / f"{index}-values", folder / f"{index}-rows"
        values, rows = sort_records(
            context, Records((column, RowNumbers(column.shape))), by_value, 2
        )
        _, ranks = sort_records(context, Records((rows, _MeanRanks(values, dtype))), by_row, 2)
        context.sweeper.discard([by_value])
        columns.append(ranks)
    return Beside(tuple(columns))


@dataclass(frozen=True)
class _Sortable(View):
    @property
    def dtype(self) -> np.dtype:
        return _sortable(self.source.dtype)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, row)


@dataclass(frozen=True)
class _MeanRanks(View):
    """Those of a column that is in order, with any NaN last."""

    stored: np.dtype

    @property
    def dtype(self) -> np.dtype:
        return self.stored

    def overhead(self, nbytes: int) -> int:
        return 8 * nbytes + self.source.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        rows = range(self.shape[0])
        if not len(out) or np.isnan(self._at(rows[-1])):
            out.fill(np.nan)
            return
        self.source.read(values := np.empty(len(out), self.source.dtype), row)
        starts = row + np.searchsorted(values, values, "left")
        stops = row + np.searchsorted(values, values, "right")
        # The first and last runs of equal values may reach beyond these rows.
        starts[values == values[0]] = bisect_left(rows, values[0], hi=row, key=self._at)
        stops[values == values[-1]] = bisect_right(rows, values[-1], lo=row, key=self._at)
        out[:] = (starts + stops + 1) / 2

    def _at(self, row: int) -> np.number:
        self.source.read(value := np.empty(1, self.source.dtype), row)
        return value[0]
