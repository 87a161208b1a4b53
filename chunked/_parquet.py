"""Parquet files, streamed a few pages at a time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ._arrow import computed, to_numpy
from ._errors import InputError, first_line, is_outage
from ._files import open_native
from ._ids import plain_integers
from ._network import Network
from ._part_schemas import reconciled
from ._showing import show_size
from ._stream import Stream, past_rows
from ._types import is_number, is_text

_PAGE_BYTES = 1 << 20  # the usual writers' limit for a page, and for a dictionary
_GROUP_ROWS = 1 << 20
_LARGE_FOOTER = 16 << 20
_FIELD_BYTES, _CHUNK_BYTES = 4 << 10, 1 << 10  # a footer, parsed: a column, and it in a row group


Keys = Mapping[str, str | None]  # the columns that a part's folders name


@dataclass(frozen=True, kw_only=True)
class ParquetFiles(Stream):
    row_bytes: int
    page_bytes: Mapping[str, int]  # each column's largest
    footer_bytes: int  # the largest, parsed
    group_rows: tuple[tuple[int, ...], ...]  # of each part's row groups
    group_bytes: int  # the most in one row group, decoded
    range_index: bool  # whether pandas saved a telling index as a range, and so as no column
    keys: tuple[Keys, ...]
    lost_orders: frozenset[str] = frozenset()  # ordered categories that a part has as plain values

    @classmethod
    def open(cls, paths: Sequence[Path], keys: Sequence[Keys]) -> "ParquetFiles":
        """Parts with no rows are passed over, since their writers could only guess the types."""
        schema, rows, row_bytes, page_bytes = None, 0, 1, dict[str, int]()
        index, counted, footer_bytes, group_rows, notices = (), False, 0, [], []
        kept, empty = dict[Path, Keys](), []
        for path, own in zip(paths, keys, strict=True):
            with opened(path) as file:
                if len(paths) > 1 and not file.metadata.num_rows:
                    empty.append((len(file.schema), path, own))
                    continue
                kept[path] = own
                found = file.schema_arrow.remove_metadata()
                if network := Network.of(file.schema_arrow):
                    found = network.attach(found)
                saved = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
                index = tuple(name for name in saved if isinstance(name, str))
                ranges = [each for each in saved if isinstance(each, dict)]
                counted = counted or any(each["name"] or each["start"] for each in ranges)
                if len(set(found.names)) < len(found) or not len(found):
                    raise InputError(f"{path} needs columns with distinct names. Save it again.")
                schema = (
                    found if schema is None else reconciled(schema, next(iter(kept)), found, path)
                )
                rows += file.metadata.num_rows
                row_bytes = max(row_bytes, _sampled_row_bytes(file))
                groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
                group_rows.append(tuple(group.num_rows for group in groups))
                footer_bytes = max(footer_bytes, parsed_footer_bytes(file))
                notices += _doubts_of_footer(path, parsed_footer_bytes(file), groups)
                for group in groups:
                    row_bytes = max(row_bytes, group.total_byte_size // max(1, group.num_rows))
                    for column in map(group.column, range(group.num_columns)):
                        name, size = column.path_in_schema, column.total_uncompressed_size
                        page_bytes[name] = max(page_bytes.get(name, 0), min(size, _PAGE_BYTES))
        if schema is None:
            _, path, own = max(empty, key=lambda each: each[0])
            return cls.open([path], [own])
        keys = [{k: v for k, v in each.items() if k not in schema.names} for each in kept.values()]
        for name in dict.fromkeys(name for each in keys for name in each):
            cells = pa.array([each.get(name) for each in keys], pa.string())
            kind = pa.string() if plain_integers(cells) is None else pa.int64()
            schema = schema.append(pa.field(name, kind))
        return cls(
            paths=tuple(kept),
            schema=schema,
            rows=rows,
            index=index,
            notices=tuple(notices[:1]),
            row_bytes=row_bytes,
            page_bytes=page_bytes,
            footer_bytes=footer_bytes,
            group_rows=tuple(group_rows),
            group_bytes=max(chain([0], *group_rows)) * max(row_bytes, 8 * len(schema)),
            range_index=counted,
            keys=tuple(keys),
        )

    @property
    def overhead(self) -> int:
        return self.footer_bytes + sum(self.column_bytes)

    @property
    def column_bytes(self) -> list[int]:
        """Each column's reader keeps a dictionary and a page, stored and decoded."""
        return [5 * self.page_bytes.get(name, 0) + (12 << 10) for name in self.schema.names]

    @property
    def part_count(self) -> int:
        return len(self.paths)

    def only(self, parts: slice) -> "ParquetFiles":
        keys = tuple(dict.fromkeys(self.in_folders) | dict(each) for each in self.keys[parts])
        paths, group_rows = self.paths[parts], self.group_rows[parts]
        return replace(self, paths=paths, keys=keys, group_rows=group_rows, rows=None)

    @property
    def in_folders(self) -> set[str]:
        """The columns that the files themselves do not hold."""
        return {name for each in self.keys for name in each}

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self.marked(nbytes))

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """A mark is a part's number, and a row of it."""
        rows, outside = max(1, nbytes // max(self.row_bytes, 8 * len(self.schema))), self.in_folders
        schema, (first, skip) = self.schema.remove_metadata(), mark or (0, 0)
        stored = pa.schema([field for field in schema if field.name not in outside])
        for part, keys in enumerate(self.keys[first:], first):
            wanted = self.paths[part], skip * (part == first), stored, rows, nbytes
            named = {name: keys.get(name) for name in outside}
            for row, batch in self._batches_of(*wanted):
                yield (part, row), _completed(batch, schema, named)

    def by_columns(
        self, bands: Iterable[range], groups: range, rows: int
    ) -> Iterator[tuple[range, int, pa.RecordBatch]]:
        """Each band of columns in turn, down these row groups of the only part, with its row."""
        (path,), (keys,) = self.paths, self.keys
        with opened(path) as file:
            for band in bands:
                schema = pa.schema(map(self.schema.field, band))
                stored = [name for name in schema.names if name not in keys]
                batches = file.iter_batches(rows, groups, stored, use_threads=False)
                for row, batch in past_rows(batches, 0):
                    yield band, row, _completed(batch, schema, keys)

    def _batches_of(
        self, path: Path, skip: int, schema: pa.Schema, rows: int, nbytes: int
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        with opened(path) as file:
            footer, repeated = file.metadata, _repeated_text(file, schema)
        groups = range(footer.num_row_groups)
        if self.reader == "cudf" and len(schema):
            from ._cudf import row_groups

            yield from past_rows(row_groups(path, len(groups), schema, rows), skip)
            return
        starts = list(accumulate((footer.row_group(n).num_rows for n in groups), initial=0))
        first = bisect_right(starts, skip) - 1
        with opened(path, footer, repeated) as file:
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


def _completed(batch: pa.RecordBatch, schema: pa.Schema, keys: Keys) -> pa.RecordBatch:
    """With the columns that its folders name, and the types that suit every part."""
    columns = [
        pa.repeat(pa.scalar(keys[name], pa.string()), len(batch)) if name in keys else batch[name]
        for name in schema.names
    ]
    batch = pa.record_batch(columns, schema.names)
    return batch if batch.schema.types == schema.types else batch.cast(schema)


def _repeated_text(file: pq.ParquetFile, schema: pa.Schema) -> list[str]:
    """Text that is little more than a dictionary in each row group, and may decode to any size."""
    names = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    for group in map(file.metadata.row_group, range(file.num_row_groups if names else 0)):
        for column in map(group.column, range(group.num_columns)):
            if column.total_uncompressed_size > 2 * _PAGE_BYTES + 3 * group.num_rows:
                names.discard(column.path_in_schema)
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
    """Stored sizes say nothing of text that a dictionary repeats, so look at each such column."""
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    total = 8 * (len(file.schema) - len(texts)) if texts else 0
    for name in texts:
        for head in islice(file.iter_batches(64, columns=[name], use_threads=False), 1):
            for column in head.columns:
                coded = pa.types.is_dictionary(column.type)
                total += (column.dictionary_decode() if coded else column).nbytes // len(head)
    return total


@contextmanager
def opened(
    path: Path, metadata: Any = None, dictionaries: Sequence[str] = ()
) -> Iterator[pq.ParquetFile]:
    try:
        with (
            open_native(path) as source,
            pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=dictionaries or None,
                buffer_size=1 << 16,
                pre_buffer=False,
                page_checksum_verification=True,
            ) as file,
        ):
            yield file
    except (pa.ArrowException, OSError) as error:
        if is_outage(error):
            raise
        raise InputError(f"{path} cannot be read as Parquet: {first_line(error)}") from None


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Each batch ends a row group."""
    batches = iter(batches)
    first = list(islice(batches, 1))
    settings: dict[str, Any] = {
        "use_dictionary": [field.name for field in schema if is_text(field.type)],
        "compression": {
            field.name: "snappy" if first and _shrinks(first[0][place]) else "none"
            for place, field in enumerate(schema)
        },
        "max_rows_per_page": _PAGE_BYTES // 8,  # the usual 20,000 take half as long again to write
    }
    with pq.ParquetWriter(path, schema, write_page_checksum=True, **settings) as writer:
        while first:
            writer.write_batch(first.pop(), row_group_size=_GROUP_ROWS)
        for batch in batches:
            writer.write_batch(batch, row_group_size=_GROUP_ROWS)


def _shrinks(column: pa.Array) -> bool:
    """Snappy can triple the time to write numbers, so it must save a third of a sample's size."""
    if not is_number(column.type):
        return True
    sample = to_numpy(column.slice(0, 4096))
    return 3 * len(pa.compress(sample, "snappy")) <= 2 * sample.nbytes
