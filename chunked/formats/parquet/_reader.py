"""Parquet files, streamed a few pages at a time."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import (
    computed,
    forget_types,
    index_columns,
    is_text,
    only_count_rows,
    range_index,
    to_numpy,
    with_index_column,
)
from ...display import show_size
from ...errors import InputError
from .._conversion import Conversion
from .._packed_list import PackedList
from .._parts import Keys, folder_fields
from .._stream import Stream, past_rows
from ._file import column_chunks, is_ordered, lost_orders, opened, schema_of
from ._int96 import int96_columns, int96_unit
from ._part_schemas import reconciled

_PAGE_BYTES = 1 << 20  # the usual writers' limit for a page, and for a dictionary
_LARGE_FOOTER = 16 << 20
_FIELD_BYTES, _CHUNK_BYTES = 4 << 10, 1 << 10  # a footer, parsed: a column, and it in a row group


@dataclass(frozen=True, kw_only=True)
class ParquetFiles(Stream):
    """One or more Parquet files as a stream."""

    row_bytes: int
    page_bytes: Mapping[str, int]  # each column's largest
    footer_bytes: int  # the largest, parsed
    group_rows: Sequence[tuple[int, ...]]  # of each part's row groups
    group_bytes: int  # the most in one row group, decoded
    keys: Sequence[Keys]
    labels: Sequence[range] = ()  # each part's, where pandas saved its index as no column
    lost_orders: frozenset[str] = frozenset()  # ordered categories that a part has as plain values
    int96_unit: str = "ns"
    conversion: Conversion | None = None

    @classmethod
    def open(cls, paths: Sequence[Path], keys: Sequence[Keys]) -> "ParquetFiles":
        """Read the parts' footers, and settle on one schema.

        Parts with no rows are passed over, since their writers could only guess the types.
        """
        first, schema, rows, row_bytes, page_bytes = None, None, 0, 1, dict[str, int]()
        footer_bytes, notices, ordered, lost = 0, [], set[str](), set[str]()
        kept, kept_keys = PackedList[Path](), PackedList[Keys]()
        group_rows, ranges = PackedList[tuple[int, ...]](), PackedList[Any]()
        empty, int96 = PackedList[tuple[int, Path, Keys]](), PackedList[tuple[Path, list[str]]]()
        for path, own in zip(paths, keys, strict=True):
            with opened(path) as file:
                if len(paths) > 1 and not file.metadata.num_rows:
                    empty.append((len(file.schema), path, own))
                    continue
                kept.append(path)
                kept_keys.append(own)
                first, found = first or path, schema_of(file)
                if len(set(found.names)) < len(found) or not len(found):
                    raise InputError(f"{path} needs columns with distinct names. Save it again.")
                schema = found if schema is None else reconciled(schema, first, found, path)
                ranges.append(range_index(found, file.metadata.num_rows))
                ordered.update(field.name for field in found if is_ordered(field.type))
                lost |= lost_orders(file, found)
                if times := int96_columns(file):
                    int96.append((path, times))
                rows += file.metadata.num_rows
                row_bytes = max(row_bytes, _sampled_row_bytes(file))
                groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
                group_rows.append(tuple(group.num_rows for group in groups))
                footer_bytes = max(footer_bytes, parsed_footer_bytes(file))
                notices = notices or [*_doubts_of_footer(path, parsed_footer_bytes(file), groups)]
                for group in groups:
                    row_bytes = max(row_bytes, group.total_byte_size // max(1, group.num_rows))
                    for column in map(group.column, range(group.num_columns)):
                        name, size = column.path_in_schema, column.total_uncompressed_size
                        page_bytes[name] = max(page_bytes.get(name, 0), min(size, _PAGE_BYTES))
        if schema is None:
            _, path, own = max(empty, key=lambda each: each[0])
            return cls.open([path], [own])
        lost.update(name for name in ordered if not is_ordered(schema.field(name).type))
        unit = int96_unit(int96)
        schema = _as_read(schema, {name for _, each in int96 for name in each}, unit, lost)
        stored = set(schema.names)
        keys = PackedList({k: v for k, v in each.items() if k not in stored} for each in kept_keys)
        schema, labels = _with_folder_columns(schema, keys), ()
        if None not in ranges and not only_count_rows(ranges):
            schema = with_index_column(schema, ranges[0].name)
            labels = PackedList(each.labels for each in ranges)
        largest_group = max(chain.from_iterable(group_rows), default=0)
        return cls(
            paths=kept,
            schema=schema,
            rows=rows,
            index=index_columns(schema),
            notices=tuple(notices),
            row_bytes=row_bytes,
            page_bytes=page_bytes,
            footer_bytes=footer_bytes,
            group_rows=group_rows,
            group_bytes=largest_group * max(row_bytes, 8 * len(schema)),
            keys=keys,
            labels=labels,
            lost_orders=frozenset(lost),
            int96_unit=unit,
        )

    def converted(self, conversion: Conversion) -> "ParquetFiles":
        schema, lost = conversion.after(self.schema), self.lost_orders - conversion.retyped
        return replace(self, schema=schema, conversion=conversion, lost_orders=lost)

    @property
    def overhead(self) -> int:
        return self.footer_bytes + sum(self.column_bytes)

    @property
    def column_bytes(self) -> list[int]:
        """The memory that reading each column takes.

        Each column's reader keeps a dictionary and a page, stored and decoded.
        """
        return [5 * self.page_bytes.get(name, 0) + (12 << 10) for name in self.schema.names]

    @property
    def part_count(self) -> int:
        return len(self.paths)

    def only(self, parts: slice) -> "ParquetFiles":
        blank = dict.fromkeys(self.in_folders)
        keys = PackedList(blank | dict(each) for each in self.keys[parts])
        paths, group_rows = self.paths[parts], self.group_rows[parts]
        own = {"keys": keys, "group_rows": group_rows, "labels": self.labels[parts]}
        return replace(self, paths=paths, rows=None, **own)

    @property
    def in_folders(self) -> set[str]:
        """The columns that the parts' folders name."""
        return {name for each in self.keys for name in each}

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self.marked(nbytes))

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """As `Stream.marked`. A mark is a part's number, and a row within it."""
        rows, outside = max(1, nbytes // max(self.row_bytes, 8 * len(self.schema))), self.in_folders
        schema, (first, skip) = self.schema.remove_metadata(), mark or (0, 0)
        stored = self._stored(schema, outside)
        rest = zip(self.paths[first:], self.keys[first:], strict=True)
        for part, (path, keys) in enumerate(rest, first):
            wanted = path, skip if part == first else 0, stored, rows, nbytes
            named = {name: keys.get(name) for name in outside}
            for row, batch in self._batches_of(*wanted):
                yield (part, row), self._completed(batch, schema, named, part, row)

    def by_columns(
        self, bands: Iterable[range], groups: range, rows: int
    ) -> Iterator[tuple[range, int, pa.RecordBatch]]:
        """Each band of columns in turn, down these row groups of the only part, with its row."""
        (path,), (keys,), above = self.paths, self.keys, sum(self.group_rows[0][: groups.start])
        with opened(path, int96_unit=self.int96_unit) as file:
            for band in bands:
                schema = pa.schema(map(self.schema.field, band))
                stored = self._stored(schema, keys).names
                batches = file.iter_batches(rows, groups, stored, use_threads=False)
                for row, batch in past_rows(batches, 0):
                    yield band, row, self._completed(batch, schema, keys, 0, above + row)

    def _stored(self, schema: pa.Schema, in_folders: Collection[str]) -> pa.Schema:
        """Those of these columns that the files hold, with their types there."""
        outside = {*in_folders, *(self.index if self.labels else ())}
        schema = self.conversion.before(schema) if self.conversion else schema
        return pa.schema([field for field in schema if field.name not in outside])

    def _completed(
        self, batch: pa.RecordBatch, schema: pa.Schema, keys: Keys, part: int, row: int
    ) -> pa.RecordBatch:
        """The batch with the columns that the file lacks, in the types that suit every part."""
        columns = []
        for name in schema.names:
            if name in keys:
                columns.append(pa.repeat(pa.scalar(keys[name], pa.string()), len(batch)))
            elif self.labels and name in self.index:
                labels = self.labels[part][row : row + len(batch)]
                columns.append(pa.array(np.arange(labels.start, labels.stop, labels.step)))
            else:
                columns.append(batch[name])
        batch = pa.record_batch(columns, schema.names)
        common = self.conversion.before(schema) if self.conversion else schema
        batch = batch if batch.schema.types == common.types else batch.cast(common)
        return self.conversion.apply(batch, schema) if self.conversion else batch

    def _batches_of(
        self, path: Path, skip: int, schema: pa.Schema, rows: int, nbytes: int
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        with opened(path) as file:
            footer, repeated = file.metadata, _repeated_text(file, schema)
        groups = range(footer.num_row_groups)
        if self.reader == "cudf":
            from ..cudf_reader import can_decode, row_groups

            if can_decode(path, footer, schema):
                yield from past_rows(row_groups(path, len(groups), schema, rows), skip)
                return
        starts = list(accumulate((footer.row_group(n).num_rows for n in groups), initial=0))
        first = bisect_right(starts, skip) - 1
        with opened(path, footer, repeated, self.int96_unit) as file:
            batches = file.iter_batches(rows, groups[first:], schema.names, use_threads=False)
            pieces = (piece for batch in batches for piece in _cut_by_text(batch, nbytes))
            for row, piece in past_rows(pieces, skip - starts[first]):
                yield starts[first] + row, piece


def parsed_footer_bytes(file: pq.ParquetFile) -> int:
    return len(file.schema) * (_FIELD_BYTES + _CHUNK_BYTES * file.num_row_groups)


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


def _with_folder_columns(schema: pa.Schema, keys: Sequence[Keys]) -> pa.Schema:
    fields = folder_fields(keys)
    return forget_types(pa.schema([*schema, *fields], schema.metadata), [f.name for f in fields])


def _repeated_text(file: pq.ParquetFile, schema: pa.Schema) -> list[str]:
    """The text columns that are mostly a dictionary, and so may decode to any size."""
    names = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    for rows, column in column_chunks(file) if names else ():
        delta = any(encoding.startswith("DELTA") for encoding in column.encodings)
        if delta or column.total_uncompressed_size > 2 * _PAGE_BYTES + 3 * rows:
            names.discard(column.path_in_schema)  # PyArrow cannot make a dictionary of deltas
    return sorted(names)


def _cut_by_text(batch: pa.RecordBatch, nbytes: int) -> Iterator[pa.RecordBatch]:
    """Slices whose dictionaries decode to about `nbytes`."""
    sizes = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        if pa.types.is_dictionary(column.type) and is_text(column.type) and len(column.dictionary):
            sizes += to_numpy(computed("binary_length", column.dictionary)).take(
                to_numpy(column.indices), mode="clip"
            )
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // nbytes)) + 1
    return (batch[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(batch)]))


def _sampled_row_bytes(file: pq.ParquetFile) -> int:
    """Estimate the decoded bytes of a row.

    Stored sizes say nothing of text that a dictionary repeats, so look at each such column.
    """
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    total = 8 * (len(file.schema) - len(texts)) if texts else 0
    for name in texts:
        for head in islice(file.iter_batches(64, columns=[name], use_threads=False), 1):
            for column in head.columns:
                coded = pa.types.is_dictionary(column.type)
                total += (column.dictionary_decode() if coded else column).nbytes // len(head)
    return total
