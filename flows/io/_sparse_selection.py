"""Some of a sparse matrix's columns and rows, and those rows by class, in one pass over it.

Each band of rows is copied to scratch with its classes in order. A class's arrays are then a range
of each band's files, and read like any others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numba
import numpy as np

from ...chunked.arrays import (
    ChunkedArray,
    CsrArray,
    Ones,
    Source,
    ceil_div,
    pooled,
    save_array,
    staging_bytes,
)
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage, unit_count
from ..core import Context, OneStage

_ENTRY_BYTES = 24  # as it is read, and as it is written
_ROW_ENTRIES = 6  # a row's class, offsets and label take as much memory as so many entries


@dataclass(frozen=True)
class Selection:
    counts: Sequence[int]  # the most rows in each class
    classify: Callable[[int, int], np.ndarray] | None = None  # a range's classes; -1 is none
    columns: Sequence[int] | None = None
    checked: np.ndarray | None = None  # the columns in which a NaN leaves its row out
    carried: Source | None = None  # a float64 for each row, which goes with it


@dataclass(frozen=True)
class _SelectionPlan(OneStage):
    most: int  # entries in a band


def select_entries(
    context: Context, source: CsrArray, selection: Selection
) -> list[tuple[Source, Source | None]]:
    """A `CsrArray` for each class, with its own part of what is carried."""
    rows, classes = source.shape[0], len(selection.counts)
    width = source.width if selection.columns is None else len(selection.columns)

    def planner(budget: Budget) -> _SelectionPlan | None:
        ring = budget.on_cpu().ring(source.nbytes + 1, lambda n: source.overhead(n) + 2 * n)
        most = _band_entries(source, ring.size)
        each = _ENTRY_BYTES * most + source.overhead(ring.size) + 48 * classes
        units = max(1, min(unit_count(source.nbytes, budget.on_cpu()), rows))
        count = units + 3 * ceil_div(source.entries + _ROW_ENTRIES * rows, most)
        loose = (ring.slots + 1) * each + 48 * (classes + 2) * count + 8 * source.width
        buffers = Buffers(inbound=Ring(ring.slots, 1), loose=loose)
        stage = Stage("select entries", units, buffers, source.nbytes, source.nbytes)
        return _SelectionPlan(stage, most) if budget.holds(buffers) else None

    plan = context.admit(planner)
    folder = context.scratch / context.journal.next_name("selected")
    if context.planning:  # each class is taken to be as dense as the whole
        sizes = [(count, int(source.density * count * width)) for count in selection.counts]
        matrices = (_stand_in(source, folder, *each, width) for each in sizes)
        return [(each, selection.carried and Ones(each.shape[:1])) for each in matrices]

    copy = partial(_copy_bands, source, selection, plan.most, folder)
    cuts = [rows * unit // plan.stage.units for unit in range(plan.stage.units + 1)]
    units = [partial(copy, range(*span)) for span in pairwise(cuts)]
    found = np.concatenate(context.run(plan.stage, units))  # bands x 2 x (classes + 2)
    row_table, entry_table = (
        replace(save_array(folder / name, np.ascontiguousarray(found[:, side].T)), verify=False)
        for side, name in enumerate(("row table", "entry table"))
    )
    kinds = {"ends": np.dtype("int64"), "indices": np.dtype("int32"), "values": source.dtype}
    if selection.carried:
        kinds["carried"] = selection.carried.dtype
    files = [
        _band_file(folder / name, band[0, -1], band[int(name in ("indices", "values")), -2], dtype)
        for band in (found if context.disturbed else ())
        for name, dtype in kinds.items()
    ]
    context.check_built(folder, lambda: files)

    matrices = []
    sizes = np.diff(found[:, :, :-1], axis=2).sum(axis=0).T.tolist()
    for index, (own_rows, entries) in enumerate(sizes):
        ends = _ClassPart(folder / "ends", kinds["ends"], row_table, index, (own_rows,))
        indices, values = (
            _ClassPart(folder / name, kinds[name], entry_table, index, (entries,))
            for name in ("indices", "values")
        )
        matrix = CsrArray(source.name, _ClassOffsets(ends, indices), indices, values, width)
        carried = selection.carried and replace(
            ends, folder=folder / "carried", dtype=kinds["carried"]
        )
        matrices.append((matrix, carried))
    return matrices


def _band_entries(source: CsrArray, nbytes: int) -> int:
    return max(source.width + _ROW_ENTRIES, 2 * nbytes // _ENTRY_BYTES)


def _stand_in(source: CsrArray, folder: Path, rows: int, entries: int, width: int) -> CsrArray:
    arrays = (rows + 1, np.dtype("int64")), (entries, np.dtype("int32")), (entries, source.dtype)
    offsets, indices, values = (_band_file(folder, 0, size, dtype) for size, dtype in arrays)
    return CsrArray(source.name, offsets, indices, values, width)


def _band_file(folder: Path, band: int, size: int, dtype: np.dtype) -> ChunkedArray:
    """Checking the whole file for each class's few rows would read the input once a class."""
    array = ChunkedArray.new(folder / str(band), (int(size),), (int(size),), dtype)
    return replace(array, verify=False)


def _copy_bands(
    source: CsrArray, selection: Selection, most: int, folder: Path, rows: range, space: Workspace
) -> np.ndarray:
    """For each band, and for its rows and its entries: where each class starts in its files, where
    the last ends, and the band's name, which is its first row.
    """
    classes, places = len(selection.counts), np.arange(source.width, dtype="int32")
    if selection.columns is not None:
        places.fill(-1)
        places[list(selection.columns)] = np.arange(len(selection.columns))

    def copy(band: range, _: np.ndarray) -> np.ndarray:
        offsets, indices, values = source.read_band(band, source.dtype)
        codes = np.zeros(len(band), "int64")
        if selection.classify:
            codes[:] = selection.classify(band.start, band.stop)
        if selection.checked is not None:
            missing = np.flatnonzero(np.isnan(values))
            missing = missing[selection.checked[indices[missing]]]
            codes[np.searchsorted(offsets, missing, "right") - 1] = -1
        order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        room = (pooled(each.shape, each.dtype) for each in (indices, values))
        kept = np.zeros(len(order) + 1, "int64"), *room
        _gather(offsets, indices, values, order, places, *kept)

        row_starts = np.searchsorted(codes[order], np.arange(classes + 1))
        entry_starts, count = kept[0][row_starts], kept[0][-1]
        ends = kept[0][1:] - entry_starts[codes[order]]  # within their class
        arrays = {"ends": ends, "indices": kept[1][:count], "values": kept[2][:count]}
        if selection.carried:
            numbers = np.empty(len(band), selection.carried.dtype)
            selection.carried.read(numbers, band.start)
            arrays["carried"] = numbers[order]
        for name, array in arrays.items():
            if len(array):
                _band_file(folder / name, band.start, len(array), array.dtype).write(array, 0)
        space.gauges.count("read", indices.nbytes + values.nbytes)
        return np.array([[*starts, band.start] for starts in (row_starts, entry_starts)], "int64")

    found = []
    for table in space.pipeline.map(copy, source.bands(rows, most, _ROW_ENTRIES)):
        found.append(table)
        space.progress((table[0, -1] - rows.start) / len(rows))
    return np.array(found, "int64").reshape(-1, 2, classes + 2)


@numba.njit(nogil=True, cache=True)
def _gather(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    new_offsets: np.ndarray,
    new_indices: np.ndarray,
    new_values: np.ndarray,
) -> None:
    """Copy these rows, with each column at its place. One whose place is -1 is left out."""
    count = 0
    for number, row in enumerate(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            place = places[indices[entry]]
            new_indices[count], new_values[count] = place, values[entry]
            count += place >= 0
        new_offsets[number + 1] = count


@dataclass(frozen=True)
class _ClassPart:
    """One class's range of each band's file, as a 1-D source."""

    folder: Path
    dtype: np.dtype
    table: Source  # a column for each band, as `_copy_bands` gives them
    index: int
    shape: tuple[int, ...]
    grain = (1, 1)

    @cached_property
    def ranges(self) -> np.ndarray:
        """For each band: the start in the file and in the class, and the file's size and name."""
        rows = np.empty((4, self.table.shape[1]), "int64")
        self.table.read(rows[:2], self.index)
        self.table.read(rows[2:], self.table.shape[0] - 2)
        sizes = rows[1] - rows[0]
        rows[1] = np.cumsum(sizes) - sizes
        return rows

    def overhead(self, nbytes: int) -> int:
        return staging_bytes(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        firsts = self.ranges[1]
        while len(out):
            band = int(np.searchsorted(firsts, row, "right")) - 1
            start, first, size, name = self.ranges[:, band].tolist()
            stop = int(firsts[band + 1]) if band + 1 < len(firsts) else self.shape[0]
            own = out[: stop - row]
            _band_file(self.folder, name, size, self.dtype).read(own, start + row - first)
            out, row = out[len(own) :], row + len(own)


@dataclass(frozen=True)
class _ClassOffsets:
    """A class's offsets, from its rows' `ends`, which count from the start of each band's range."""

    ends: _ClassPart
    entries: _ClassPart
    dtype = np.dtype("int64")
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.ends.shape[0] + 1,)

    def overhead(self, nbytes: int) -> int:
        return 2 * min(nbytes, 8 * self.shape[0]) + self.ends.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        if row == 0:
            out[:1], out, row = 0, out[1:], 1
        if len(out):
            self.ends.read(out, row - 1)
            rows = np.arange(row - 1, row - 1 + len(out))
            out += self.entries.ranges[1][np.searchsorted(self.ends.ranges[1], rows, "right") - 1]
