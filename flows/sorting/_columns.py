"""An input's columns as the arrays of records, and sorted arrays as columns again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked._columns import Column
from ...chunked._matrix import bands
from ...chunked._open import Dataset
from ...chunked._parquet import ParquetFiles
from ...chunked._row_groups import RowGroups
from ...chunked._sources import Source
from ...chunked._table import column_groups
from ...chunked._views import ColumnOf
from ...clusters._budget import Budget, Buffers
from ...clusters._plan import Stage
from ...clusters._workspace import Workspace
from .._job import Job, OneStage
from .._reading import as_table
from ._records import Key, Records, Text

_LARGEST_GROUP = 1 << 21  # rows: a transfer's worth


def check_rows(name: str, data: Dataset) -> None:
    if isinstance(data, Graph):
        raise InputError(f"{name} is a graph. Export its edges to sort them.")
    if isinstance(data, Matrix) and len(data.shape) == 3:
        raise InputError(f"{name} is a matrix for each class. Export it to sort its rows.")
    if isinstance(data, Matrix) and data.dtype.kind == "c":
        raise InputError(f"{name} holds {data.dtype}, which has no order.")


def open_columns(
    job: Job, data: Dataset, names: Sequence[str], scratch: str = "input"
) -> tuple[list[Column], int]:
    """The columns, copied to scratch where they must be, and the memory that reading them keeps."""
    assert not isinstance(data, Graph)
    found: dict[str, Column] = {}
    held, into = 0, job.folders.scratch / scratch
    if (
        isinstance(data, Matrix) and len(names) <= 2
    ):  # with more, each one's read would take them all
        place = data.schema.names.index
        found = {name: Column.of(name, ColumnOf(data._values, place(name))) for name in names}
    elif isinstance(data, ParquetFiles):
        groups, memory = RowGroups.of(data), job.budget.memory
        if groups.largest <= min(_LARGEST_GROUP, memory >> 9) and groups.footers <= memory // 16:
            found = {name: column for name in names if (column := groups.column(name))}
            held = groups.footers * bool(found)
    if rest := [name for name in names if name not in found]:
        stream = data if isinstance(data, Table | Matrix) else data.select(rest)
        table = stream if isinstance(stream, Table) else as_table(job, stream, into)
        found |= {column.name: column for column in table._columns}
    return [found[name] for name in names], held


@dataclass(frozen=True)
class Layout:
    """Which of the records' arrays each column has: its values or text, and then any validity."""

    columns: tuple[Column, ...]

    @property
    def arrays(self) -> tuple[Source | Text, ...]:
        return tuple(
            array
            for each in self.columns
            for array in (
                Text(each.offsets, each.values) if each.offsets else each.values,
                each.validity,
            )
            if array is not None
        )

    def first_of(self, column: int) -> int:
        return sum(1 + bool(each.validity) for each in self.columns[:column])

    def keys(self, directions: Mapping[int, bool]) -> Iterator[Key]:
        """By the columns' places. Validity comes first, so that nulls go last either way."""
        for column, descending in directions.items():
            if self.columns[column].validity:
                yield Key(self.first_of(column) + 1, descending=True)
            yield Key(self.first_of(column), descending)

    def paths(self, wanted: Sequence[int], store: Path) -> dict[int, Path]:
        paths, groups = {}, column_groups([self.columns[column].name for column in wanted])
        for column, group in zip(wanted, groups, strict=True):
            paths[first := self.first_of(column)] = store / group / "values"
            if self.columns[column].validity:
                paths[first + 1] = store / group / "validity"
        return paths

    def written(self, column: int, arrays: Mapping[int, Any]) -> Column:
        own, first = self.columns[column], self.first_of(column)
        own = replace(own, validity=own.validity and arrays[first + 1])
        if isinstance(values := arrays[first], Text):
            return replace(own, values=values.values, offsets=values.offsets)
        return replace(own, values=values)


def measured(job: Job, records: Records, columns: Sequence[Column]) -> Records:
    """With the lengths of its rows' text, which the plan needs. That is one pass over offsets."""
    if all(column.type != pa.large_string() for column in columns):
        return records

    def planner(budget: Budget) -> OneStage | None:
        reading = records.overhead(0) + (8 << 10) * (len(records.texts) + 4)
        buffers = Buffers(loose=max(reading, min(budget.host_room, 32 << 20)))
        stage = Stage("measure text", 1, buffers, 8 * records.rows * len(records.texts))
        return OneStage(stage) if budget.holds(buffers) else None

    stage = job.admit(planner).stage
    job.remarks.append("The later stages depend on the lengths of the text, which these find.")
    return replace(records, lengths=job.run(stage, [partial(_measure, records)])[0])


def _measure(records: Records, space: Workspace) -> tuple[int, ...]:
    nbytes = (space.buffers.loose - records.overhead(0)) // (len(records.texts) + 6)
    counts, before, done = np.zeros(64, np.int64), 0, 0
    for offsets in zip(*(bands(t.offsets, nbytes) for t in records.texts.values()), strict=True):
        ends = np.sum(offsets, axis=0)
        counts += np.bincount(np.frexp(np.diff(ends, prepend=before))[1], minlength=64)
        before, done = ends[-1], done + len(ends)
        space.progress(done / (records.rows + 1))
    return tuple(np.trim_zeros(counts, "b").tolist())
