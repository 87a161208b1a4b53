"""Rows by class, with or without those that have a missing value.

One pass copies the input to scratch with each chunk's rows in order of class. A class is then a
list of short ranges, one in each row of chunks, and reads like any other matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked.arrays import (
    ChunkedArray,
    CsrArray,
    Source,
    View,
    ceil_div,
    chunks_for,
    coding_of,
    save_array,
    spans,
)
from ...chunked.columns import Column, places_in
from ...clusters.device import view
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares, unit_count
from ..core import Context, OneStage
from ..io import Selection, select_entries
from ._missing import columns_with_values

_Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ClassRows(View):
    starts: Source  # for each class, and past the last: where it starts in each row of chunks
    index: int
    count: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self.source.shape[1:]

    @property
    def grain(self) -> tuple[int, int]:
        return 1, self.source.grain[1]

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each range's first row in the source, and in the class."""
        bounds = np.empty((2, self.starts.shape[1]), np.int64)
        self.starts.read(bounds, self.index)
        return bounds[0], np.concatenate([[0], np.cumsum(bounds[1] - bounds[0])])

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        starts, firsts = self._ranges
        while len(out):
            band = int(np.searchsorted(firsts, row, side="right")) - 1
            rows = min(len(out), int(firsts[band + 1]) - row)
            self.source.read(out[:rows], int(starts[band] + row - firsts[band]), column)
            out, row = out[rows:], row + rows


def plain_labels(labels: pa.Array) -> pa.Array:
    """As a type that JSON holds: times become text, and the two zeros one."""
    if pa.types.is_dictionary(labels.type):
        labels = labels.dictionary_decode()
    if pa.types.is_floating(labels.type):
        return pa.array(labels.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0)
    if pa.types.is_duration(labels.type):  # as text, they would sort wrongly
        return labels.cast(pa.int64())
    exact = pa.types.is_integer(labels.type) or pa.types.is_boolean(labels.type)
    return labels if exact else labels.cast(pa.large_string())


def group_rows(
    context: Context,
    source: Source,
    labels: Column | None,
    counts: dict[Any, int],
    drop: bool,
    carried: Source | None = None,
) -> list[tuple[Source, Source | None]]:
    """The rows of each class in `counts`. Rows with another label, or none, are left out.

    So are those with a missing value, if `drop`; but a column that has no values does not count.
    `carried` has a float for each row, such as its weight, and each class comes with its own.
    """
    checked = columns_with_values(context, source) if drop else None
    if checked is not None and not checked.any():
        checked = ~checked
    classify = labels and partial(_classes_of, labels, list(counts))
    selection = Selection(list(counts.values()), classify, None, checked, carried)
    if isinstance(source, CsrArray):
        return select_entries(context, source, selection)
    if (coding := coding_of(source)) and coding.size == 256:  # they stay an eighth of the size
        gaps = np.isnan(coding.table(source.dtype))
        groups = _group_dense(context, coding.codes, selection, partial(_is_gap, gaps))
        return [(coding.decode(codes), own) for codes, own in groups]
    return _group_dense(context, source, selection, np.isnan)


def _classes_of(labels: Column, classes: Sequence[Any], start: int, stop: int) -> np.ndarray:
    found = plain_labels(labels.read(start, stop))
    return places_in(found, pa.array(classes, found.type))


def _is_gap(gaps: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return gaps[codes.view(np.uint8)]


def _group_dense(
    context: Context, source: Source, selection: Selection, is_missing: _Test
) -> list[tuple[Source, Source | None]]:
    (rows, columns), size = source.shape, source.dtype.itemsize
    counts, carried = selection.counts, selection.carried

    def planner(budget: Budget) -> OneStage | None:
        ring = budget.on_cpu().ring(rows * columns * size, lambda n: source.overhead(n) + 2 * n)
        height, width = chunks_for((columns,), source.dtype, ring.size)
        each = source.overhead(ring.size) + 2 * ring.size + 96 * min(height, 1 << 16)
        if carried:
            each += 16 * min(height, 1 << 16) + carried.overhead(8 * min(height, 1 << 16))
        table = 24 * (len(counts) + 1) * ceil_div(rows, min(height, 1 << 16))
        buffers = Buffers(inbound=ring, loose=ring.slots * each + table + 200 * len(counts))
        nbytes = rows * columns * size
        units = max(1, min(unit_count(nbytes, budget.on_cpu()), rows // height))
        stage = Stage("group rows", units, buffers, nbytes, nbytes)
        return OneStage(stage) if width * size <= ring.size and budget.holds(buffers) else None

    stage, folder = context.admit(planner).stage, context.scratch / "classes"
    height, width = chunks_for((columns,), source.dtype, stage.buffers.inbound.size)
    chunks = min(height, 1 << 16), width
    grouped = ChunkedArray.new(folder / "rows", source.shape, chunks, source.dtype)
    moved = None
    if carried:
        moved = ChunkedArray.new(folder / "carried", (rows,), chunks[:1], carried.dtype)
    if context.planning:  # the rows that will be dropped are not known yet
        return _classes(grouped, moved, grouped, counts)

    bands = shares(list(spans(0, rows, grouped.grain[0])), stage.units)
    copy = partial(_group_bands, source, selection, is_missing, grouped, moved)
    starts = np.concatenate(context.run(stage, [partial(copy, share) for share in bands])).T
    context.check_built(folder, lambda: [grouped, moved] if moved else [grouped])
    table = save_array(folder / "starts", np.ascontiguousarray(starts))
    # Checking a whole chunk for each class's few rows of it would read the input once a class.
    grouped, table = replace(grouped, verify=False), replace(table, verify=False)
    sizes = np.diff(starts, axis=0).sum(axis=1).tolist()
    return _classes(grouped, moved and replace(moved, verify=False), table, sizes)


def _classes(
    grouped: Source, moved: Source | None, starts: Source, sizes: Sequence[int]
) -> list[tuple[Source, Source | None]]:
    return [
        (ClassRows(grouped, starts, index, size), moved and ClassRows(moved, starts, index, size))
        for index, size in enumerate(sizes)
    ]


def _group_bands(
    source: Source,
    selection: Selection,
    is_missing: _Test,
    grouped: ChunkedArray,
    moved: ChunkedArray | None,
    bands: Sequence[tuple[int, int]],
    space: Workspace,
) -> np.ndarray:
    """For each band, the row where each class starts, and where the last ends."""
    strips = list(spans(0, source.shape[1], grouped.grain[1]))
    classes, checked, carried = selection.counts, selection.checked, selection.carried

    def copy(band: tuple[int, int], slot: np.ndarray) -> np.ndarray:
        start, stop = band

        def read(left: int, right: int) -> np.ndarray:
            values = view(slot, (stop - start, right - left), source.dtype)
            source.read(values, start, left)
            return values

        codes = np.zeros(stop - start, np.int32)
        if selection.classify:
            codes[:] = selection.classify(start, stop)
        values = read(*strips[0])
        if checked is not None:
            for left, right in strips:
                missing = is_missing(values if len(strips) == 1 else read(left, right))
                codes[(missing & checked[left:right]).any(axis=1)] = -1
        order = np.argsort(codes, kind="stable")
        for strip in strips:
            values = values if len(strips) == 1 else read(*strip)
            grouped.write(values[order], start, strip[0])
        if carried and moved:
            carried.read(numbers := np.empty(stop - start, carried.dtype), start)
            moved.write(numbers[order], start)
        return start + np.searchsorted(codes[order], np.arange(len(classes) + 1))

    starts = np.empty((len(bands), len(classes) + 1), np.int64)
    for done, found in enumerate(space.pipeline.map(copy, bands)):
        starts[done] = found
        space.progress(done / len(bands))
    return starts
