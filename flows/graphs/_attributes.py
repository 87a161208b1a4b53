"""`--attributes`: a table joined on to a result that has a row for each vertex.

The result's ids ascend. So the table is dealt out by ranges of them, and a range again if need be,
until a range's rows fit in a thread's share of the memory. Each range is then joined there.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError, Table
from ...chunked.arrays import ceil_div, spans, staging_bytes
from ...chunked.columns import Column, ColumnWriter, computed, is_number, places_in
from ...chunked.formats import Dataset
from ...chunked.formats.text import CsvStyle, TextFile
from ...chunked.stores import TableWriter, column_groups, table_columns
from ...chunked.stores.graph import ADDED_BYTES, id_type_of, vertex_index
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage, shares
from ..core import Context, Input
from ..io import as_table, carry, extent_of
from .build import keyed_by_index, listed_ids, open_listing
from .ids import stored_type

_OPTION = "--attributes"
_COPIES = 10  # of a range, with the hash table that joins it
_LEAST_RANGE, _GOOD_RANGE, _MOST_RANGE = 8 << 10, 1 << 20, 16 << 20
_COLUMN_BYTES = 2 << 10  # a writer's objects
_FAN_OUT = 64


class AttributeFile(NamedTuple):
    name: str
    data: Dataset
    key: str
    columns: list[str]  # the others
    style: CsvStyle


@dataclass(frozen=True)
class _JoinPlan:
    range_bytes: int
    fan_out: int
    stages: tuple[Stage]


@dataclass(frozen=True)
class Attributes:
    """The table, where it can be read in any order, and the plan to join it."""

    name: str
    key: Column
    columns: tuple[Column, ...]
    kind: pa.DataType  # of the graph's ids
    style: CsvStyle
    plan: _JoinPlan

    @property
    def nbytes(self) -> int:
        return extent_of(Table(self.columns)).nbytes

    def check_names(self, taken: Sequence[str]) -> None:
        for column in self.columns:
            if column.name in taken:
                raise InputError(
                    f"{_OPTION}: {self.name} has a column {column.name!r}, and so has the result. "
                    "Rename it."
                )


def open_attributes(context: Context, input: Input, given: object) -> AttributeFile:
    """This reads only the table's first rows, so that a mistake is found before any work."""
    listing = open_listing(context, given, _OPTION, input.text, spaces=False)
    data, name, key, columns = keyed_by_index(listing, _OPTION)
    if not columns:
        raise InputError(f"{_OPTION}: {name} has no column beside its ids, which are in {key!r}.")
    style = input.csv_style
    if isinstance(data, TextFile):
        carried = carry(replace(input, data=data, name=name), context.format, named=True)
        data = cast(TextFile, carried.data)
        fields = [each.with_type(pa.string()) if each.name == key else each for each in data.schema]
        unsure = {column: why for column, why in data.unsure.items() if column != key}
        own = {"plain": data.plain - {key}, "pointed": data.pointed - {key}, "unsure": unsure}
        data, style = replace(data, schema=pa.schema(fields), **own), carried.csv_style
        style = replace(style, numerals=tuple(each for each in style.numerals if each != key))
    for field in map(data.schema.field, columns):
        if context.format == ".npy" and not is_number(field.type):
            raise InputError(
                f"{_OPTION}: {name} has {field.type} in {field.name!r}, which .npy cannot hold. "
                "Use another format."
            )
    return AttributeFile(name, data, key, columns, style)


def admit_attributes(context: Context, file: AttributeFile, graph: Graph) -> Attributes:
    table = file.data
    assert not isinstance(table, Graph)
    if not isinstance(table, Table):
        table = as_table(context, table, context.scratch / "attributes" / "input")
    found = {column.name: column for column in table_columns(table)}
    key, columns = found[file.key], tuple(found[name] for name in file.columns)
    plan = context.admit(partial(_plan_join, Table((key, *columns)), graph))
    return Attributes(file.name, key, columns, id_type_of(graph), file.style, plan)


def join_attributes(
    context: Context, attributes: Attributes, result: Sequence[Column]
) -> list[Column]:
    """The attributes' columns, written in the context's store to follow those of the `result`."""
    attributes.check_names([column.name for column in result])
    groups = column_groups([column.name for column in (*result, *attributes.columns)])
    folders = [context.store / group for group in groups[len(result) :]]
    work = partial(_join, attributes, result[0], folders, context.scratch / "attributes" / "ranges")
    return context.run(attributes.plan.stages[0], [work])[0]


def _plan_join(table: Table, graph: Graph, budget: Budget) -> _JoinPlan | None:
    extent, held = extent_of(table), ADDED_BYTES * vertex_index(graph).added
    ids = vertex_index(graph).column
    whole = (
        extent.nbytes + 8 * ids.rows * extent.columns + (ids.values.shape[0] if ids.offsets else 0)
    )
    room = budget.host_room - held
    writers = _COLUMN_BYTES * extent.columns
    fan_out = max(2, min(_FAN_OUT, room // (8 * writers)))
    room -= fan_out * writers
    threads = max(1, min(budget.threads, 16, room // ((_COPIES + 2) * _GOOD_RANGE) - 1))
    size = min(room // ((_COPIES + 2) * (threads + 1)), whole, _MOST_RANGE)
    size = max(size, _LEAST_RANGE, 64 * extent.columns)
    each = _COPIES * size + max(extent.overhead(size), staging_bytes(size))
    buffers = Buffers(inbound=Ring(threads), loose=held + fan_out * writers + (threads + 1) * each)
    stage = Stage("join attributes", 1, buffers, 2 * extent.nbytes, 2 * extent.nbytes)
    return _JoinPlan(size, fan_out, (stage,)) if budget.holds(buffers) else None


def _join(
    attributes: Attributes, ids: Column, folders: Sequence[Path], scratch: Path, space: Workspace
) -> list[Column]:
    # Values move as they are stored, and get their own types back at the end.
    columns = [
        Column(str(place), each.type, each.values, each.validity, each.offsets)
        for place, each in enumerate(attributes.columns)
    ]
    table = Table((replace(attributes.key, name="key"), *columns))
    writers = [
        ColumnWriter(folder, column.arrow_field)
        for folder, column in zip(folders, columns, strict=True)
    ]
    join, matched = _Join(attributes, ids, space), 0
    ranges = list(join.ranges(table, range(ids.rows), scratch))
    for done, (found, joined) in enumerate(space.pipeline.map(join.one, ranges)):
        space.progress((1 + done / len(ranges)) / 2)
        matched += found
        for writer, values in zip(writers, joined, strict=True):
            writer.append(values)
    if ids.rows and not matched:
        raise InputError(
            f"{_OPTION}: none of the ids in {attributes.name} is a vertex of this result. They "
            f"must be in its first column, which is {attributes.key.name!r}."
        )
    written = (writer.close() for writer in writers)
    return [
        replace(given, values=own.values, validity=own.validity, offsets=own.offsets)
        for given, own in zip(attributes.columns, written, strict=True)
    ]


class _Join:
    """A table's first column is its keys. A range is some rows of the result."""

    def __init__(self, attributes: Attributes, ids: Column, space: Workspace) -> None:
        self._attributes, self._ids, self._space = attributes, ids, space
        self._size = attributes.plan.range_bytes

    def ranges(
        self, table: Table, rows: range, folder: Path, was_dealt: bool = False
    ) -> Iterator[tuple[Table, range]]:
        """Ranges in order, each with a table that has all its rows and is small enough."""
        nbytes = extent_of(table).nbytes + self._ids.text_bytes(rows.start, rows.stop)
        nbytes += 8 * len(rows) * len(table.schema)
        alone = len(rows) == 1 and was_dealt  # so all its keys are that one id
        if alone and table.rows > 1:
            raise self._repeated(self._id_at(rows.start))
        if alone or nbytes <= self._size:
            yield table, rows
            return
        count = min(len(rows), self._attributes.plan.fan_out, ceil_div(5 * nbytes, 4 * self._size))
        parts = [range(part[0], part[-1] + 1) for part in shares(rows, count) if part]
        for number, own in enumerate(self._deal(table, parts, folder)):
            yield from self.ranges(own, parts[number], folder / str(number), was_dealt=True)

    def one(self, work: tuple[Table, range], _: np.ndarray) -> tuple[int, list[pa.Array]]:
        """How many of a range's vertices have a row, and their values."""
        table, rows = work
        columns, ids = table_columns(table), self._ids.read(rows.start, rows.stop)
        keys = self._keys(columns[0].read_as(table.schema[0].type, 0, table.rows))
        places = places_in(keys, ids)
        known, sources = np.flatnonzero(places >= 0), np.full(len(ids), -1)
        sources[places[known]] = known
        if len(lost := known[sources[places[known]] != known]):
            raise self._repeated(keys[int(lost[0])].as_py())
        order = pa.array(sources, mask=sources < 0)
        return len(known), [column.read(0, table.rows).take(order) for column in columns[1:]]

    def _deal(self, table: Table, parts: Sequence[range], folder: Path) -> list[Table]:
        """For each range, the rows whose keys lie between its first id and its last."""
        ends = [(self._id_at(part[0]), self._id_at(part[-1])) for part in parts]
        schema = table.schema.set(0, pa.field("key", stored_type(self._attributes.kind)))
        paths = [folder / str(number) / "rows" for number in range(len(parts))]
        writers = [TableWriter(path, schema) for path in paths]

        def cut(span: tuple[int, int], _: np.ndarray) -> list[tuple[int, pa.RecordBatch]]:
            dealt = []
            for batch in table.batches(self._size, range(*span)):
                batch = pa.record_batch([self._keys(batch[0]), *batch.columns[1:]], schema=schema)
                known = len(batch) - batch[0].null_count
                batch = batch.take(computed("sort_indices", batch[0])[:known])
                for number, (first, last) in enumerate(ends):
                    start = bisect_left(batch[0], first, key=_value)
                    if (stop := bisect_right(batch[0], last, start, key=_value)) > start:
                        dealt.append((number, batch[start:stop]))
            return dealt

        pieces = list(_pieces(table, self._size))
        for dealt in self._space.pipeline.map(cut, pieces):
            self._space.progress(0)
            for number, batch in dealt:
                writers[number].append(batch)
        for writer in writers:
            writer.close()
        return list(map(Table.open, paths))

    def _keys(self, values: pa.Array) -> pa.Array:
        return listed_ids(f"{_OPTION}: {self._attributes.name}", values, self._attributes.kind)

    def _id_at(self, row: int) -> Any:
        return self._ids.read(row, row + 1)[0].as_py()

    def _repeated(self, id: Any) -> InputError:
        return InputError(
            f"{_OPTION}: {self._attributes.name} lists vertex {id!r} twice. Give it one row."
        )


def _pieces(table: Table, nbytes: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows with no more than about `nbytes` of numbers, and as much of text."""
    columns = table_columns(table)
    left = list(spans(0, table.rows, max(1, nbytes // (8 * len(columns)))))[::-1]
    while left:
        start, stop = left.pop()
        if stop - start > 1 and sum(each.text_bytes(start, stop) for each in columns) > nbytes:
            left += ((start + stop) // 2, stop), (start, (start + stop) // 2)
        else:
            yield start, stop


def _value(id: pa.Scalar) -> Any:
    return id.as_py()
