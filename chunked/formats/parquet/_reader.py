"""Parquet files, streamed a few pages at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...columns import (
    computed,
    in_one_piece,
    index_columns,
    is_text,
    only_count_rows,
    range_index,
    to_numpy,
    with_index_column,
)
from ...display import show_size
from .._conversion import Conversion
from .._filter import Filter
from .._packed_list import PackedList
from .._part_schemas import drift_notice, reconciled, with_folder_columns
from .._parts import Keys
from .._stream import gathered, past_rows
from .._threads import read_ahead
from .._typed import TypedStream
from ._file import column_chunks, is_ordered, lost_orders, opened, schema_of
from ._int96 import int96_columns, int96_unit
from ._sizes import PAGE_BYTES, Sizes, parsed_footer_bytes
from ._skipping import groups_to_read

_LARGE_FOOTER = 16 << 20
_BAND = 8  # columns


class ParquetPart(NamedTuple):
    """One file, and which of its row groups are read."""

    path: Path
    keys: Keys
    group_rows: tuple[int, ...]  # of all its row groups
    groups: Sequence[int]
    labels: range | None = None  # of its rows, where pandas saved its index as no column

    @property
    def rows(self) -> int:
        return sum(self.group_rows[group] for group in self.groups)

    def read_footer(self) -> Any:
        with opened(self.path) as file:
            return file.metadata


@dataclass(frozen=True, kw_only=True)
class ParquetFiles(TypedStream):
    """One or more Parquet files as a stream. Threads and pieces each take whole row groups."""

    parts: Sequence[ParquetPart]
    sizes: Sizes
    largest_group: int  # rows
    lost_orders: frozenset[str] = frozenset()  # ordered categories that a part has as plain values
    int96: frozenset[str] = frozenset()  # columns of times in that old form
    int96_unit: str = "ns"

    @classmethod
    def open(cls, paths: Sequence[Path], keys: Sequence[Keys]) -> "ParquetFiles":
        """Read the parts' footers, and settle on one schema.

        Parts with no rows are passed over, since their writers could only guess the types.
        """
        first, schema, sizes, notices = None, None, Sizes(), []
        ordered, lost, held = set[str](), set[str](), Counter[str]()
        parts, ranges = PackedList[ParquetPart](), PackedList[Any]()
        empty, int96 = PackedList[tuple[int, Path, Keys]](), PackedList[tuple[Path, list[str]]]()
        for path, own in zip(paths, keys, strict=True):
            with opened(path) as file:
                if len(paths) > 1 and not file.metadata.num_rows:
                    empty.append((len(file.schema), path, own))
                    continue
                first, found = first or path, schema_of(file)
                schema = reconciled(schema, first, found, path)
                held.update(found.names)
                ranges.append(range_index(found, file.metadata.num_rows))
                ordered.update(field.name for field in found if is_ordered(field.type))
                lost |= lost_orders(file, found)
                if times := int96_columns(file):
                    int96.append((path, times))
                sizes.add(file, found)
                groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
                own = {name: value for name, value in own.items() if name not in found.names}
                parts.append(
                    ParquetPart(path, own, tuple(g.num_rows for g in groups), range(len(groups)))
                )
                notices = notices or [*_doubts_of_footer(path, parsed_footer_bytes(file), groups)]
        if schema is None:
            _, path, own = max(empty, key=lambda each: each[0])
            return cls.open([path], [own])
        notices += drift_notice([name for name, count in held.items() if count < len(parts)])
        lost.update(name for name in ordered if not is_ordered(schema.field(name).type))
        unit, times = int96_unit(int96), {name for _, each in int96 for name in each}
        schema = _as_read(schema, times, unit, lost)
        schema = with_folder_columns(schema, PackedList(part.keys for part in parts))
        if None not in ranges and not only_count_rows(ranges):
            schema = with_index_column(schema, ranges[0].name)
            labelled = zip(parts, ranges, strict=True)
            parts = PackedList(part._replace(labels=each.labels) for part, each in labelled)
        return cls(
            paths=PackedList(part.path for part in parts),
            schema=schema,
            rows=sum(part.rows for part in parts),
            index=index_columns(schema),
            notices=tuple(notices),
            parts=parts,
            sizes=sizes,
            largest_group=max(chain.from_iterable(p.group_rows for p in parts), default=0),
            lost_orders=frozenset(lost),
            int96=frozenset(times),
            int96_unit=unit,
        )

    def converted(self, conversion: Conversion) -> "ParquetFiles":
        lost = self.lost_orders - conversion.retyped
        return replace(super().converted(conversion), lost_orders=lost)

    def filtered(self, where: Filter) -> "ParquetFiles":
        changed = {*self.int96, *(self.conversion.changes if self.conversion else ())}
        unchanged = set(where.schema.names) - changed

        def narrowed(part: ParquetPart) -> ParquetPart:
            kept = groups_to_read(part.path, part.keys, where, unchanged)
            return part if kept is None else part._replace(groups=sorted(kept & set(part.groups)))

        return super().filtered(where).only(map(narrowed, self.parts))

    def only(self, parts: Iterable[ParquetPart]) -> "ParquetFiles":
        parts = PackedList(parts)
        rows = None if self.where else sum(part.rows for part in parts)
        return replace(self, parts=parts, paths=PackedList(p.path for p in parts), rows=rows)

    @cached_property
    def row_bytes(self) -> int:
        return sum(self.sizes.values[name] or 8 for name in self.stored.names)

    @property
    def nbytes(self) -> int:
        return self.row_bytes * sum(part.rows for part in self.parts)

    @property
    def overhead(self) -> int:
        return self.sizes.footer + min(self._readers_bytes, self._whole_group_bytes or 1 << 62)

    @cached_property
    def _readers_bytes(self) -> int:
        return sum(self.sizes.readers[name] for name in self.stored.names)

    @cached_property
    def _whole_group_bytes(self) -> int:
        """What it takes to decode each row group whole, in bands of columns. 0 if that is no gain.

        It is a gain where many columns of numbers each have a page or two.
        """
        if len(self.stored) <= _BAND or not all(map(pa.types.is_primitive, self.stored.types)):
            return 0
        band = _BAND * max(self.sizes.readers[name] for name in self.stored.names)
        whole = self.indivisible_bytes + band
        return whole if 2 * whole < self._readers_bytes else 0

    @property
    def indivisible_bytes(self) -> int:
        return self.largest_group * max(self.row_bytes, 8 * len(self.stored))

    def pieces(self, nbytes: int) -> list["ParquetFiles"]:
        groups = ((part, group) for part in self.parts for group in part.groups)
        rows, pieces = max(1, nbytes // self.row_bytes), []
        for some in gathered(groups, lambda each: each[0].group_rows[each[1]], rows):
            by_part = (list(own) for _, own in groupby(some, lambda each: each[0].path))
            parts = (own[0][0]._replace(groups=[group for _, group in own]) for own in by_part)
            pieces.append(self.only(parts))
        return pieces or [self]

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """As `Stream.marked`. A mark is a part's number, and a row of its file."""
        first, skip = mark or (0, 0)
        share = max(1, nbytes // (self.threads * self.row_bytes))

        def read(
            number: int, part: ParquetPart, footer: Any, groups: range, nbytes: int
        ) -> Iterator[tuple[Any, pa.RecordBatch]]:
            above = sum(part.group_rows[: groups.start])
            batches = self._decoded(part, footer, groups, nbytes)
            for row, batch in past_rows(batches, max(0, skip - above) if number == first else 0):
                yield (number, above + row), self._completed(batch, part, above + row)

        def readers() -> Iterator[Any]:
            for number, part in islice(enumerate(self.parts), first, None):
                ends = list(accumulate(part.group_rows))
                left = [n for n in part.groups if ends[n] > (skip if number == first else 0)]
                if left:
                    footer = part.read_footer()
                    for groups in _stretches(left, part.group_rows, share):
                        yield partial(read, number, part, footer, groups)

        return read_ahead(readers(), self.threads, nbytes)

    def by_columns(
        self, part: ParquetPart, bands: Iterable[range], rows: int, footer: Any = None
    ) -> Iterator[tuple[range, int, pa.RecordBatch]]:
        """Each band of columns in turn, down a part's row groups, with its row among them."""
        above = sum(part.group_rows[: part.groups[0]])
        with opened(part.path, footer, int96_unit=self.int96_unit) as file:
            for band in bands:
                own = replace(self, schema=pa.schema(map(self.schema.field, band)))
                batches = file.iter_batches(rows, part.groups, own.stored.names, use_threads=False)
                for row, batch in past_rows(batches, 0):
                    yield band, row, own._completed(batch, part, above + row)

    def _decoded(
        self, part: ParquetPart, footer: Any, groups: range, nbytes: int
    ) -> Iterator[pa.RecordBatch]:
        rows = max(1, nbytes // max(self.row_bytes, 8 * len(self.stored)))
        repeated = _repeated_text(footer, groups, self.stored)
        with opened(part.path, footer, repeated, self.int96_unit) as file:
            if self._whole_group_bytes:
                for group in groups:
                    yield from _whole_group(file, group, self.stored.names, rows)
                return
            # PyArrow cannot join the dictionaries of two row groups inside a nested column.
            nested = any(kind.num_fields for kind in self.stored.types)
            for some in ([group] for group in groups) if nested else [groups]:
                for batch in file.iter_batches(rows, some, self.stored.names, use_threads=False):
                    yield from _cut_by_text(batch, nbytes)

    def _completed(self, batch: pa.RecordBatch, part: ParquetPart, row: int) -> pa.RecordBatch:
        return self.finished(batch, part.path, part.keys, part.labels and part.labels[row:])


def _whole_group(
    file: Any, group: int, names: Sequence[str], rows: int
) -> Iterator[pa.RecordBatch]:
    """Its batches, which are copies, so that none keeps the rest alive."""
    length, columns = file.metadata.row_group(group).num_rows, dict[str, pa.Array]()
    for start in range(0, len(names) if length else 0, _BAND):
        band = file.read_row_group(group, names[start : start + _BAND], use_threads=False)
        for name, column in zip(band.schema.names, band.columns, strict=True):
            columns[name] = in_one_piece(column)
    whole = (
        pa.record_batch(columns)
        if columns
        else pa.record_batch([np.arange(length)], [""]).select([])
    )
    for start in range(0, length, rows):
        yield pa.concat_batches([whole[start : start + rows]])


def _stretches(groups: Sequence[int], group_rows: Sequence[int], rows: int) -> Iterator[range]:
    """The groups as ranges of neighbours, with about so many rows in each."""
    for _, run in groupby(enumerate(groups), lambda each: each[1] - each[0]):
        for some in gathered((group for _, group in run), group_rows.__getitem__, rows):
            yield range(some[0], some[-1] + 1)


def _doubts_of_footer(path: Path, parsed: int, groups: Sequence[Any]) -> Iterator[str]:
    if len(groups) > 1 and parsed > max(_LARGE_FOOTER, sum(g.total_byte_size for g in groups)):
        yield (
            f"{path} has {len(groups):,} small row groups, so its footer takes {show_size(parsed)} "
            "of memory. Save it with larger ones."
        )


def _as_read(schema: pa.Schema, int96: set[str], unit: str, lost: set[str]) -> pa.Schema:
    """The schema with INT96 times in this unit, and no order for categories that lost theirs."""
    for name in int96 | lost:
        place = schema.get_field_index(name)
        kind = schema.field(place).type if place >= 0 else pa.null()
        if pa.types.is_timestamp(kind) and name in int96:
            kind = pa.timestamp(unit, kind.tz)
        elif is_ordered(kind):
            kind = pa.dictionary(kind.index_type, kind.value_type)
        else:
            continue
        schema = schema.set(place, schema.field(place).with_type(kind))
    return schema


def _repeated_text(footer: Any, groups: range, schema: pa.Schema) -> list[str]:
    """The text columns that are mostly a dictionary, and so may decode to any size."""
    names = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    found = set()
    for rows, column in column_chunks(footer, groups) if names else ():
        found.add(column.path_in_schema)
        delta = any(encoding.startswith("DELTA") for encoding in column.encodings)
        if delta or column.total_uncompressed_size > 2 * PAGE_BYTES + 3 * rows:
            names.discard(column.path_in_schema)  # PyArrow cannot make a dictionary of deltas
    return sorted(names & found)


def _cut_by_text(batch: pa.RecordBatch, nbytes: int) -> Iterator[pa.RecordBatch]:
    """Slices whose dictionaries decode to about `nbytes`."""
    coded = [
        (to_numpy(computed("binary_length", column.dictionary)), column.indices)
        for column in batch.columns
        if pa.types.is_dictionary(column.type) and is_text(column.type) and len(column.dictionary)
    ]
    if len(batch) * sum(int(lengths.max()) for lengths, _ in coded) <= nbytes:
        return iter([batch])
    sizes = np.zeros(len(batch), np.int64)
    for lengths, indices in coded:
        sizes += lengths.take(to_numpy(indices), mode="clip")
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // nbytes)) + 1
    return (batch[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(batch)]))
