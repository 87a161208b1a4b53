"""Parquet files, streamed a few pages at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ._errors import InputError, first_line
from ._network import Network

_PAGE_BYTES = 1 << 20  # the usual writers' limit for a page, and for a dictionary
_GROUP_ROWS = 1 << 20


@dataclass(frozen=True)
class ParquetFiles:
    """One file, or the ordered parts of one table."""

    paths: tuple[Path, ...]
    schema: pa.Schema
    rows: int
    _row_bytes: int
    _page_bytes: int
    index: tuple[str, ...]  # the columns that pandas saved as its index

    @classmethod
    def open(cls, paths: Sequence[Path]) -> "ParquetFiles":
        schema, rows, row_bytes, page_bytes = None, 0, 1, 0
        index = ()
        for path in paths:
            with opened(path) as file:
                found = file.schema_arrow.remove_metadata()
                if network := Network.of(file.schema_arrow):
                    found = network.attach(found)
                saved = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
                index = tuple(name for name in saved if isinstance(name, str))
                if schema is not None and not found.equals(schema):
                    raise InputError(f"{path} and {paths[0]} have different columns.")
                if len(set(found.names)) < len(found) or not len(found):
                    raise InputError(f"{path} needs columns with distinct names. Save it again.")
                schema, rows = found, rows + file.metadata.num_rows
                if any(column.physical_type == "BYTE_ARRAY" for column in file.schema):
                    # Stored sizes say nothing of text that a dictionary repeats, so take a look.
                    for head in islice(file.iter_batches(64, use_threads=False), 1):
                        row_bytes = max(row_bytes, _decoded_bytes(head) // len(head))
                for group in map(file.metadata.row_group, range(file.num_row_groups)):
                    row_bytes = max(row_bytes, group.total_byte_size // max(1, group.num_rows))
                    page_bytes = max(page_bytes, group.total_byte_size // len(found))
        return cls(tuple(paths), schema, rows, row_bytes, min(page_bytes, _PAGE_BYTES), index)

    @property
    def overhead(self) -> int:
        """Each column's reader keeps a dictionary and a page, stored and decoded."""
        return len(self.schema) * (5 * self._page_bytes + (16 << 10))

    def select(self, names: Sequence[str], kind: pa.DataType | None = None) -> "ParquetFiles":
        """Read only these columns. They have their own types, so `kind` is not needed."""
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        rows = max(1, nbytes // max(self._row_bytes, 8 * len(self.schema)))
        names = self.schema.names
        for path in self.paths:
            with opened(path) as file:
                for batch in file.iter_batches(rows, columns=names, use_threads=False):
                    yield batch.select(names)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    return sum(
        (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).nbytes
        for column in batch.columns
    )


@contextmanager
def opened(path: Path, metadata: Any = None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path,
            metadata=metadata,
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {first_line(error)}") from None


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Each batch ends a row group."""
    text: Any = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    with pq.ParquetWriter(path, schema, use_dictionary=text, write_page_checksum=True) as writer:
        for batch in batches:
            writer.write_batch(batch, row_group_size=_GROUP_ROWS)
