"""Named columns of equal length."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ._columns import Column, ColumnWriter, describe_type, parse_type
from ._network import Network
from ._sources import Source
from ._store import opening, write_group, write_root
from ._zarr import ChunkedArray


@dataclass(frozen=True)
class Table:
    """A Table store, or any other columns seen as one. Opening it reads no values."""

    _columns: tuple[Column, ...]
    facts: Mapping[str, Any] = field(default_factory=dict)
    path: Path | None = None  # None unless it is a store
    _network: Network | None = None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Table":
        path = Path(path).absolute()
        with opening(path, "table") as root:
            columns = []
            for entry in root["columns"]:
                folder = path / entry["group"]
                arrays = {name: ChunkedArray.open(folder / name) for name in entry["arrays"]}
                columns.append(Column(entry["name"], parse_type(entry), **arrays))
            return cls(tuple(columns), root["facts"], path, Network.parse(root["network"]))

    @property
    def rows(self) -> int:
        return self._columns[0].rows

    @property
    def schema(self) -> pa.Schema:
        schema = pa.schema([(column.name, column.type) for column in self._columns])
        return self._network.attach(schema) if self._network else schema

    def batches(self, nbytes: int, rows: range | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time."""
        schema, step = self.schema, max(1, nbytes // (8 * len(self._columns)))
        start, end = (0, self.rows) if rows is None else (rows.start, rows.stop)
        while start < end:
            stop = min(end, start + step)
            while stop > start + 1 and self._text_bytes(start, stop) > nbytes:
                stop = (start + stop) // 2
            arrays = [column.read(start, stop) for column in self._columns]
            yield pa.record_batch(arrays, schema=schema)
            start = stop

    def _text_bytes(self, start: int, stop: int) -> int:
        return sum(column.text_bytes(start, stop) for column in self._columns)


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
) -> None:
    """Make a store of columns whose arrays have been written under their `column_groups`."""
    entries = []
    for column, group in zip(columns, column_groups([c.name for c in columns]), strict=True):
        write_group(path / group)
        entry = {"name": column.name, "group": group, "arrays": list(column.arrays)}
        entries.append(entry | describe_type(column.type))
    write_root(
        path, "table", columns=entries, facts=dict(facts or {}), network=network and asdict(network)
    )


def write_table(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    facts: Mapping[str, Any] | None = None,
) -> None:
    groups = column_groups(schema.names)
    writers = [ColumnWriter(path / group, f) for group, f in zip(groups, schema, strict=True)]
    for batch in batches:
        for writer, array in zip(writers, batch.columns, strict=True):
            writer.append(array)
    finish_table(path, [writer.close() for writer in writers], facts, Network.of(schema))
