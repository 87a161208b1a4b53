"""Parquet's columns of numbers as sources that any thread can read, a row group at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import Column, is_number, storage_of, to_numpy
from ...errors import InputError
from .._packed_list import PackedList
from ._file import opened
from ._reader import ParquetFiles
from ._sizes import parsed_footer_bytes


class _Footers(dict[Path, Any]):
    """A cache of parsed footers, so that each process parses a file's only once."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Footers, ()


@dataclass(frozen=True)
class RowGroups:
    """Where each row group of some Parquet files is."""

    places: Sequence[tuple[Path, int]]  # each one's file, and its number there
    starts: tuple[int, ...]  # each one's first row, and the end
    largest: int  # rows
    footers: int  # bytes
    _parsed: _Footers = field(default_factory=_Footers, compare=False)

    @classmethod
    def of(cls, files: ParquetFiles) -> "RowGroups | None":
        """None unless every part stores each column as plain numbers or times, with no null.

        Nulls are counted only here, since statistics are the slowest part of a footer.
        """
        changed = {*files.int96, *(files.conversion.changes if files.conversion else ())}
        if files.where or changed & set(files.schema.names):
            return None
        if not all(map(_is_plain, files.schema)):
            return None
        places, starts, footers = PackedList[tuple[Path, int]](), [0], 0
        for path, _, group_rows, *_ in files.parts:
            for number, rows in enumerate(group_rows):
                if rows:
                    places.append((path, number))
                    starts.append(starts[-1] + rows)
            with opened(path) as file:
                footers += parsed_footer_bytes(file)
                if not _has_every_value(file, files.schema):
                    return None
        return cls(places, tuple(starts), max(1, files.largest_group), footers)

    def column(self, own: pa.Field) -> Column:
        values = _Values(self, own.name, storage_of(own)[1])
        return Column(
            own.name, own.type, values, nullable=own.nullable, metadata=own.metadata or {}
        )

    def read(self, index: int, name: str) -> list[pa.Array]:
        path, number = self.places[index]
        with opened(path, self._parsed.get(path)) as file:
            self._parsed[path] = file.metadata
            column = file.read_row_group(number, [name], use_threads=False)[name]
        if column.null_count:
            raise InputError(f"{path} has nulls in {name!r} that its footer denies. Save it again.")
        return column.chunks


def _is_plain(own: pa.Field) -> bool:
    plain = is_number(own.type) or pa.types.is_temporal(own.type)
    return plain and storage_of(own)[0] == own.type


def _has_every_value(file: pq.ParquetFile, schema: pa.Schema) -> bool:
    """Whether the file has these columns in these types, and says that none has a null."""
    kinds = {each.name: each.type for each in file.schema_arrow}
    if any(kinds.get(each.name) != each.type for each in schema):
        return False
    leaves = [leaf for leaf, each in enumerate(file.schema) if each.path in schema.names]
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for leaf in leaves if group.num_rows else ():
            counted = group.column(leaf).statistics
            if counted is None or not counted.has_null_count or counted.null_count:
                return False
    return True


@dataclass(frozen=True)
class _Values:
    """A column as a source."""

    groups: RowGroups
    name: str
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.groups.starts[-1],)

    @property
    def grain(self) -> tuple[int, int]:
        return max(1, self.groups.starts[:2][-1]), 1

    def overhead(self, nbytes: int) -> int:
        return 24 * self.groups.largest + (128 << 10)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        while len(out):
            index = bisect_right(self.groups.starts, row) - 1
            skip = row - self.groups.starts[index]
            for chunk in self.groups.read(index, self.name):
                part, skip = chunk.slice(min(skip, len(chunk)), len(out)), max(0, skip - len(chunk))
                own, out, row = out[: len(part)], out[len(part) :], row + len(part)
                own[:] = to_numpy(part)
