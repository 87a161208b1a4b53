"""Named columns of equal length."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import BATCH_BYTES, Appender, ChunkedArray, Source, ceil_div, write_group
from ..columns import (
    Categories,
    Column,
    ColumnWriter,
    Metadata,
    describe_declared,
    describe_metadata,
    describe_type,
    parse_declared,
    parse_metadata,
    parse_type,
)
from ..display import (
    SHOWN_COLUMNS,
    SHOWN_ROWS,
    Preview,
    chunk_tiling,
    html_of,
    of_rows,
    show_size,
    shown_columns,
)
from ..errors import InputError
from ..fs import as_path
from ._agreement import check_column_lengths, check_order
from ._network import Network
from ._order import FIRST_KEYS, Order
from ._store import opening, write_root

_WORTH_A_THREAD = 1 << 20  # bytes of a column


@dataclass(frozen=True, repr=False)
class Table:
    """A Table store, or any other columns seen as one.

    `Table.open(path)` opens a store. That reads no values, and needs no cluster.

    Attributes
    ----------
    path : Path or None
        The store's folder. None unless it is a store.
    rows : int
        The number of rows.
    schema : pyarrow.Schema
        The columns' names and types.
    facts : mapping
        What the flow that wrote the store recorded in it.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> stored = flows.sort([30, 10, 20], "keys.zarr")
    >>> table = chunked.Table.open("keys.zarr")
    >>> table.rows
    3
    >>> table.between(15, 99).to_pydict()
    {'0': [20, 30]}
    """

    _columns: tuple[Column, ...]
    facts: Mapping[str, Any] = field(default_factory=dict)
    path: Path | None = None  # None unless it is a store
    _network: Network | None = None
    _order: Order | None = None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Table":
        """Open the Table store at `path`."""
        path = as_path(path)
        with opening(path, "table") as root:
            metadata = parse_metadata(root.get("metadata", {}))
            columns = [_open_column(path, entry, metadata) for entry in root["columns"]]
            check_column_lengths(columns)
            if root["version"] == 1 and root["order"]:
                check_order(root["order"], columns[0].rows, cls.open(path / FIRST_KEYS)._columns)
            described = Network.parse(root["network"]), Order.parse(root["order"])
            return cls(tuple(columns), root["facts"], path, *described)

    def __repr__(self) -> str:
        return f"<Table of {self.rows:,} rows and {len(self._columns):,} columns>"

    def _repr_html_(self) -> str:
        return html_of("Table", self.path, self._preview(), self.facts)

    @property
    def _keys(self) -> tuple[tuple[str, bool], ...]:
        return self._order.keys if self._order else ()

    def _first_rows(self, rows: int, columns: int) -> pa.RecordBatch:
        places = shown_columns([column.name for column in self._columns], self._keys, columns)
        narrow = Table(tuple(self._columns[place] for place in places))
        return narrow._batch(0, min(rows, self.rows), narrow.schema)

    def _preview(self) -> Preview:
        head, columns = self._first_rows(SHOWN_ROWS, SHOWN_COLUMNS), self._columns
        facts, _, rows = of_rows(head, self.rows, len(columns), self._keys)
        arrays = [array for column in columns for array in column.arrays.values()]
        facts["bytes"] = show_size(sum(each.shape[0] * each.dtype.itemsize for each in arrays))
        facts["chunks"] = sum(ceil_div(each.shape[0], each.grain[0]) for each in arrays)
        height = (columns[0].offsets or columns[0].values).grain[0]
        tiling = chunk_tiling((self.rows, len(columns)), (height, 1), "chunks of each column")
        return Preview(facts, tiling, rows)

    @property
    def rows(self) -> int:
        return self._columns[0].rows

    @property
    def schema(self) -> pa.Schema:
        schema = pa.schema(column.arrow_field for column in self._columns)
        if self._network:
            schema = self._network.attach(schema)
        metadata = {**_shared_metadata(self._columns), **(schema.metadata or {})}
        return schema.with_metadata(metadata) if metadata else schema

    def batches(
        self, nbytes: int = BATCH_BYTES, rows: range | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time."""
        schema, step = self.schema, max(1, nbytes // (8 * len(self._columns)))
        start, end = (0, self.rows) if rows is None else (rows.start, rows.stop)
        while start < end:
            stop = min(end, start + step)
            while stop > start + 1 and self._text_bytes(start, stop) > nbytes:
                stop = (start + stop) // 2
            yield self._batch(start, stop, schema)
            start = stop

    def searchsorted(self, keys: Any, side: str = "left") -> Any:
        """The row at which a key would go in a sorted store; for a list of keys, an array of rows.

        A key is a value of the first key column, or a tuple for the first few. It reads one chunk.
        """
        if self._order is None or self.path is None:
            raise InputError("this table records no order. Sort it into a .zarr output first.")
        if side not in ("left", "right"):
            raise InputError(f"side={side!r} is not known. Choose left or right.")
        columns = [c for name, _ in self._order.keys for c in self._columns if c.name == name]
        keys = keys[()] if isinstance(keys, np.ndarray) else keys  # one of no dimensions is a value
        many = hasattr(keys, "__iter__") and not isinstance(keys, str | bytes | tuple)
        firsts, wanted = Table.open(self.path / FIRST_KEYS)._columns, list(keys) if many else [keys]
        if any(column.ranks for column in columns):
            columns, firsts, wanted = _by_ranks(columns, firsts, wanted)
        places = self._order.search(columns, firsts, wanted, side == "right")
        return np.array(places, np.int64) if many else places[0]

    def between(self, start: Any = None, stop: Any = None) -> pa.Table:
        """A sorted store's rows from the key `start` up to but without `stop`, in its own order."""
        if start is None and stop is None:
            raise InputError("between needs a key to start or to stop at.")
        first, last = (
            end if key is None else self.searchsorted([key]).item()
            for key, end in ((start, 0), (stop, self.rows))
        )
        return pa.Table.from_batches(self.batches(64 << 20, range(first, last)), self.schema)

    def _batch(self, start: int, stop: int, schema: pa.Schema) -> pa.RecordBatch:
        typed = zip(self._columns, schema.types, strict=True)
        arrays = [column.read_as(kind, start, stop) for column, kind in typed]
        return pa.record_batch(arrays, schema=schema)

    def _text_bytes(self, start: int, stop: int) -> int:
        return sum(column.text_bytes(start, stop) for column in self._columns)


def table_order(table: Table) -> Order | None:
    """The order that a table records, if it is sorted."""
    return table._order


def table_rows(table: Table, start: int, stop: int) -> pa.RecordBatch:
    """A range of a table's rows, as one batch."""
    return table._batch(start, stop, table.schema)


def table_columns(table: Table) -> tuple[Column, ...]:
    """A table's columns, whose arrays can be read in any order."""
    return table._columns


def _open_column(path: Path, entry: dict[str, Any], table_metadata: Metadata) -> Column:
    folder = path / entry["group"]
    arrays = {name: ChunkedArray.open(folder / name) for name in entry["arrays"]}
    declared = parse_declared(entry["declared"]) if "declared" in entry else None
    listed = entry.get("categories")
    return Column(
        entry["name"],
        parse_type(entry),
        **arrays,
        declared=declared,
        categories=None if listed is None else Categories.parse(declared, listed),
        nullable=entry.get("nullable", True),
        metadata=parse_metadata(entry.get("metadata", {})),
        table_metadata=table_metadata,
    )


def _describe_column(column: Column, group: str) -> dict[str, Any]:
    entry = {"name": column.name, "group": group, "arrays": list(column.arrays)}
    entry |= describe_type(column.type)
    if column.declared is not None:
        entry["declared"] = describe_declared(column.declared)
    if column.declared and column.categories:
        entry["categories"] = column.categories.describe()
    if not column.nullable:
        entry["nullable"] = False
    if column.metadata:
        entry["metadata"] = describe_metadata(column.metadata)
    return entry


def with_table_metadata(columns: Iterable[Column], schema: pa.Schema) -> list[Column]:
    """The columns, each knowing that it comes from a table with this schema's metadata."""
    metadata = carried_metadata(schema)
    return [replace(column, table_metadata=metadata) for column in columns]


def carried_metadata(schema: pa.Schema) -> Metadata:
    """The schema's metadata without outcore's own keys."""
    items = (schema.metadata or {}).items()
    return {key: value for key, value in items if not key.startswith(b"outcore.")}


def _shared_metadata(columns: Sequence[Column]) -> Metadata:
    first = columns[0].table_metadata if columns else {}
    return first if all(column.table_metadata == first for column in columns) else {}


def _by_ranks(
    columns: Sequence[Column], firsts: Sequence[Column], wanted: Sequence[Any]
) -> tuple[list[Column], tuple[Column, ...], list[Any]]:
    """What to search where keys are ordered categories: their places in that order."""

    def rank(value: Any, column: Column) -> Any:
        if value is None or not column.categories or not column.categories.ordered:
            return value
        try:
            place = column.categories.values.index(value).as_py()
        except (pa.ArrowException, TypeError, OverflowError):
            place = -1
        if place < 0:
            raise InputError(f"{value!r} is not among the ordered categories of {column.name!r}.")
        return place

    keys = []
    for key in wanted:
        values = key if isinstance(key, tuple) else (key,)
        keys.append((*map(rank, values, columns), *values[len(columns) :]))
    paired = zip(firsts, columns, strict=True)
    firsts = [replace(first, categories=column.categories) for first, column in paired]
    return [c.ranks or c for c in columns], tuple(c.ranks or c for c in firsts), keys


@dataclass(frozen=True)
class Stacked:
    """Numeric columns side by side as a 2-D source, with NaN for null."""

    columns: tuple[Column, ...]
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns[0].rows, len(self.columns)

    @property
    def grain(self) -> tuple[int, int]:
        return self.columns[0].values.grain[0], 1

    def overhead(self, nbytes: int) -> int:
        parts: list[Source] = [part for each in self.columns for part in each.arrays.values()]
        return max(part.overhead(nbytes) for part in parts) + nbytes // 2

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for target, each in zip(out.T, self.columns[column:], strict=False):
            each.values.read(target, row)
            if each.validity:
                valid = np.empty(len(out), "bool")
                each.validity.read(valid, row)
                target[~valid] = np.nan


def column_groups(names: Sequence[str]) -> list[str]:
    """A group name for each column: its own where every file system can take it."""
    groups: dict[str, str] = {}
    for index, name in enumerate(names):
        plain = re.fullmatch(r"(?!__|(con|prn|aux|nul|com\d|lpt\d)$)\w{1,64}", name, re.A | re.I)
        group = name if plain and name.lower() not in groups else f"column-{index}"
        groups[group.lower()] = group
    return list(groups.values())


def finish_table(
    path: Path,
    columns: Sequence[Column],
    facts: Mapping[str, Any] | None = None,
    network: Network | None = None,
    order: Order | None = None,
) -> None:
    """Make a store of columns whose arrays have been written under their `column_groups`."""
    entries = []
    for column, group in zip(columns, column_groups([c.name for c in columns]), strict=True):
        write_group(path / group)
        entries.append(_describe_column(column, group))
    described = {"network": network and network.describe(), "order": order and order.describe()}
    if metadata := _shared_metadata(columns):
        described["metadata"] = describe_metadata(metadata)
    write_root(path, "table", columns=entries, facts=dict(facts or {}), **described)


class TableWriter:
    """Writes a Table store from Arrow batches that arrive in order."""

    def __init__(self, path: Path, schema: pa.Schema, compress: bool = False) -> None:
        self._path, self._network = path, Network.of(schema)
        self._metadata = carried_metadata(schema)
        groups = zip(column_groups(schema.names), schema, strict=True)
        self._columns = [ColumnWriter(path / group, field, compress) for group, field in groups]

    @property
    def appenders(self) -> list[Appender]:
        return [appender for column in self._columns for appender in column.appenders]

    def append(self, batch: pa.RecordBatch) -> None:
        with ThreadPoolExecutor(8, "outcore") as threads:
            each = threads.map if 1 < batch.num_columns <= batch.nbytes // _WORTH_A_THREAD else map
            list(each(ColumnWriter.append, self._columns, batch.columns))

    def close(self, facts: Mapping[str, Any] | None = None) -> None:
        columns = [replace(each.close(), table_metadata=self._metadata) for each in self._columns]
        finish_table(self._path, columns, facts, self._network)


def write_table(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    facts: Mapping[str, Any] | None = None,
) -> None:
    writer = TableWriter(path, schema)
    for batch in batches:
        writer.append(batch)
    writer.close(facts)
