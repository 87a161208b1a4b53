"""Entries in any order become compressed rows, in scratch.

Those that fit the budget are counted into their places. More are first dealt into files by ranges
of rows, and each file is then treated in the same way.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numba
import numpy as np

from ...chunked import InputError
from ...chunked.arrays import MOST_COLUMNS, Appender, ChunkedArray, CsrArray, ceil_div, spans
from ...chunked.formats import Entries
from ...chunked.fs import remove
from ...chunked.stores import bands
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, OneStage

_LEAST_ROOM = 256 << 10
_LARGEST_BATCH = 16 << 20
_LARGEST_RANGE = 256 << 20  # bytes of entries; counting more at once only misses the cache more
_MOST_FILES = 256


def sort_by_row(context: Context, name: str, entries: Entries, turned: bool) -> CsrArray:
    """The matrix of these entries or, if `turned`, its transpose."""
    rows, columns = entries.shape[::-1] if turned else entries.shape
    if columns > MOST_COLUMNS:
        raise InputError(f"{name} has {columns:,} variables, and the limit is {MOST_COLUMNS:,}.")
    count, dtype = entries.most_entries, entries.value_dtype
    record = np.dtype([("row", "u4"), ("column", "i4"), ("value", dtype)])
    stored = count * (4 + dtype.itemsize) + 8 * (rows + 1)

    def planner(budget: Budget) -> OneStage | None:
        wanted = min(2 * (count * record.itemsize + 8 * rows), 2 * _LARGEST_RANGE)
        room = max(_LEAST_ROOM, min(4 * wanted, budget.host_room - entries.overhead))
        buffers = Buffers(loose=room + entries.overhead)
        dealt = count * record.itemsize if 2 * wanted > room or wanted >= 2 * _LARGEST_RANGE else 0
        stage = Stage("compress rows", 1, buffers, stored + dealt, stored + dealt)
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner).stage
    folder = context.scratch / context.journal.next_name("rows")
    if context.planning:
        arrays = (rows + 1, "int64"), (count, "int32"), (count, dtype)
        offsets, indices, values = (
            ChunkedArray.new(folder, (size,), (size,), np.dtype(kind)) for size, kind in arrays
        )
    else:
        context.check_space(stored, 0)
        unit = partial(_sort, entries, turned, record, rows, folder)
        ((offsets, indices, values),) = context.run(stage, [unit])
    return CsrArray(name, offsets, indices, values, columns)


def _sort(
    entries: Entries, turned: bool, record: np.dtype, rows: int, folder: Path, space: Workspace
) -> tuple[ChunkedArray, ChunkedArray, ChunkedArray]:
    remove(folder)
    room = space.buffers.loose - entries.overhead
    batch_bytes = min(room // 32, _LARGEST_BATCH)

    def records() -> Iterator[np.ndarray]:
        seen = 0
        for down, across, values in entries.triples(batch_bytes):
            batch = np.empty(len(values), record)
            batch["row"], batch["column"] = (across, down) if turned else (down, across)
            batch["value"], seen = values, seen + len(values)
            space.progress(seen / max(1, entries.most_entries))
            yield batch

    writer = _RowWriter(folder, record, min(room // 4, _LARGEST_RANGE), batch_bytes, space)
    writer.offsets.append(np.zeros(1, "int64"))
    writer.write(records(), range(rows), entries.most_entries)
    return writer.offsets.close(), writer.indices.close(), writer.values.close()


@dataclass
class _RowWriter:
    folder: Path
    record: np.dtype
    room: int  # for the entries that are put in order at once, and their rows' counts
    batch_bytes: int
    space: Workspace

    def __post_init__(self) -> None:
        self.offsets = Appender(self.folder / "offsets", np.dtype("int64"))
        self.indices = Appender(self.folder / "indices", np.dtype("int32"))
        self.values = Appender(self.folder / "values", self.record["value"])

    def write(self, batches: Iterable[np.ndarray], rows: range, count: int) -> None:
        """Append the next `rows`, which have up to `count` entries."""
        nbytes = count * self.record.itemsize + 8 * len(rows)
        if len(rows) == 1:
            for batch in batches:
                self._append(batch)
            self.offsets.append(np.array([self.indices.rows]))
        elif nbytes <= self.room:
            self._write_held(batches, rows, count)
        else:
            files = min(_MOST_FILES, 2 * ceil_div(nbytes, self.room))
            self._write_dealt(batches, rows, ceil_div(len(rows), files))

    def _append(self, records: np.ndarray) -> None:
        for start, stop in spans(0, len(records), self.batch_bytes // 8):
            self.indices.append(np.ascontiguousarray(records["column"][start:stop]))
            self.values.append(np.ascontiguousarray(records["value"][start:stop]))

    def _write_held(self, batches: Iterable[np.ndarray], rows: range, count: int) -> None:
        held, filled = np.empty(count, self.record), 0
        for batch in batches:
            held[filled : filled + len(batch)], filled = batch, filled + len(batch)
        ordered, ends = _in_order(held[:filled], rows.start, 1, len(rows))
        ends += self.indices.rows
        self.offsets.append(ends)
        self._append(ordered)

    def _write_dealt(self, batches: Iterable[np.ndarray], rows: range, step: int) -> None:
        ranges = [rows[start:stop] for start, stop in spans(0, len(rows), step)]
        paths = [self.folder / f"{each.start}-{each.stop}" for each in ranges]
        files = [Appender(path, np.dtype("uint8")) for path in paths]
        for batch in batches:
            ordered, ends = _in_order(batch, rows.start, step, len(ranges))
            for file, part in zip(files, np.split(ordered, ends[:-1]), strict=True):
                file.append(part.view(np.uint8))
        size = self.record.itemsize
        for own, path, file in zip(ranges, paths, files, strict=True):
            self.space.progress(1)
            stored = bands(file.close(), self.batch_bytes // size * size)
            self.write((band.view(self.record) for band in stored), own, file.rows // size)
            remove(path)


def _in_order(
    records: np.ndarray, first: int, step: int, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The records by groups of `step` rows from the `first`, and where each group ends."""
    ordered, ends = np.empty_like(records), np.zeros(groups, "int64")
    words = records.itemsize // 4
    given, into = (each.view(np.uint32).reshape(-1, words) for each in (records, ordered))
    _count_into_place(given, first, step, ends, into)
    return ordered, ends


@numba.njit(nogil=True, cache=True)
def _count_into_place(
    records: np.ndarray, first: int, step: int, ends: np.ndarray, out: np.ndarray
) -> None:
    """A stable counting sort. Each record's first word is its row."""
    for index in range(len(records)):
        ends[(records[index, 0] - first) // step] += 1
    total = 0
    for group in range(len(ends)):
        ends[group], total = total, total + ends[group]
    for index in range(len(records)):
        group = (records[index, 0] - first) // step
        for word in range(records.shape[1]):
            out[ends[group], word] = records[index, word]
        ends[group] += 1
