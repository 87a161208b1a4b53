"""Parquet's columns of numbers as sources that any thread can read, a row group at a time."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import Column, storage_of, to_numpy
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
    """Where each row group of some Parquet files is, and its columns' counts of nulls."""

    schema: pa.Schema
    places: Sequence[tuple[Path, int]]  # each one's file, and its number there
    starts: tuple[int, ...]  # each one's first row, and the end
    nulls: Mapping[str, int]  # of the columns whose every row group has counted them
    footers: int  # bytes
    _parsed: _Footers = field(default_factory=_Footers, compare=False)

    @classmethod
    def of(cls, files: ParquetFiles) -> "RowGroups":
        """Index the files' row groups.

        Nulls are counted only here, since statistics are the slowest part of a footer.
        """
        converted = files.conversion.changes if files.conversion else ()
        nulls = {
            name: 0 for name in files.schema.names if name not in converted and not files.where
        }
        places, starts, footers = PackedList[tuple[Path, int]](), [0], 0
        for path, _, group_rows, *_ in files.parts:
            for number, rows in enumerate(group_rows):
                if rows:
                    places.append((path, number))
                    starts.append(starts[-1] + rows)
            with opened(path) as file:
                footers += parsed_footer_bytes(file)
                own = _nulls_in(file, files.schema)
            nulls = {name: count + own[name] for name, count in nulls.items() if name in own}
        return cls(files.schema.remove_metadata(), places, tuple(starts), nulls, footers)

    @property
    def largest(self) -> int:
        return int(np.diff(self.starts).max(initial=1))

    def column(self, name: str) -> Column | None:
        """A column to read in place. None for text, or if the footers do not count its nulls."""
        kind, dtype = storage_of(own := self.schema.field(name))
        if (
            kind != own.type
            or kind in (pa.large_string(), pa.large_binary())
            or name not in self.nulls
        ):
            return None
        validity = (
            _ValuesOrValidity(self, name, np.dtype("bool"), True) if self.nulls[name] else None
        )
        return Column(
            name,
            kind,
            _ValuesOrValidity(self, name, dtype, False),
            validity,
            nullable=own.nullable,
            metadata=own.metadata or {},
        )

    def read(self, index: int, name: str) -> list[pa.Array]:
        path, number = self.places[index]
        with opened(path, self._parsed.get(path)) as file:
            self._parsed[path] = file.metadata
            column = file.read_row_group(number, [name], use_threads=False)[name]
        if column.null_count and not self.nulls[name]:
            raise InputError(f"{path} has nulls in {name!r} that its footer denies. Save it again.")
        return column.chunks


def _nulls_in(file: pq.ParquetFile, schema: pa.Schema) -> dict[str, int]:
    """The number of nulls in each column that has the schema's type, if every group counts them."""
    kinds = dict(zip(schema.names, schema.types, strict=True))
    nulls = {each.name: 0 for each in file.schema_arrow if kinds.get(each.name) == each.type}
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for column in map(group.column, range(group.num_columns if group.num_rows else 0)):
            name, counted = column.path_in_schema, column.statistics
            if name in nulls and counted is not None and counted.has_null_count:
                nulls[name] += counted.null_count
            else:
                nulls.pop(name, None)
    return nulls


@dataclass(frozen=True)
class _ValuesOrValidity:
    """A column's values, with 0 for null, or else its validity."""

    groups: RowGroups
    name: str
    dtype: np.dtype
    validity: bool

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
                own[:] = to_numpy(part.is_valid() if self.validity else part)
                if part.null_count and not self.validity:
                    own[to_numpy(part.is_null())] = 0
