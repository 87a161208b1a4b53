"""Writing Parquet, with the encodings and compression that pay for each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import is_number, is_text, leaves_of, recast, to_numpy, without_views
from .._file_format import EncodedBlock, FileFormat, Placed
from ._completion import completed
from ._footers import MAGIC, block_of, trailer_of
from ._plain_numbers import plain_file

_GROUP_ROWS = 1 << 20
_PAGE_ROWS = 1 << 17  # a MiB of float64. The usual 20,000 take half as long again to write
_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class ParquetFormat(FileFormat):
    """Each block is a row group, or a few."""

    schema: pa.Schema
    compression: str | None = None  # by default Snappy, for the columns that it shrinks
    sorted_by: tuple[tuple[str, bool], ...] = ()  # columns, and whether each descends

    def header(self) -> bytes:
        return MAGIC

    def encode(self, table: pa.Table) -> EncodedBlock:
        return block_of(self.file_of(table))

    def trailer(self, blocks: Sequence[Placed]) -> bytes:
        return trailer_of(self._empty, blocks)

    def file_of(self, table: pa.Table) -> pa.Buffer:
        """A whole file that holds the table."""
        if not table.schema.equals(self._stored):
            columns = (column.combine_chunks() for column in table.columns)
            table = pa.table(list(map(recast, columns, self._stored.types)), schema=self._stored)
        coded, codecs = self.choices(table)
        order = [(name, "descending" if down else "ascending") for name, down in self.sorted_by]
        settings: dict[str, Any] = {
            "use_dictionary": coded,
            "compression": self.compression or codecs,
            "sorting_columns": pq.SortingColumn.from_ordering(self._stored, order)
            if order
            else None,
            "max_rows_per_page": _PAGE_ROWS,
            "write_page_checksum": True,
            "write_page_index": False,
        }

        def write(rows: pa.Table, group_rows: int) -> pa.Buffer:
            sink = pa.BufferOutputStream()
            with pq.ParquetWriter(sink, self._stored, **settings) as writer:
                writer.write_table(rows, row_group_size=group_rows)
            return sink.getvalue()

        uncompressed = self.compression == "none" or set(codecs.values()) == {"none"}
        plain = plain_file(table, _GROUP_ROWS, _PAGE_ROWS, write) if uncompressed else None
        return write(table, _GROUP_ROWS) if plain is None else plain

    def choices(self, table: pa.Table) -> tuple[list[str], dict[str, str]]:
        """For rows like these: the paths that get a dictionary, and by default each one's codec."""
        samples = [column.chunk(0) for column in table.slice(0, _SAMPLE_ROWS).columns if column]
        leaves, codecs = list(zip(self._leaves, samples, strict=False)), {}
        for paths, sample in () if self.compression else leaves:
            codecs |= dict.fromkeys(paths, "snappy" if _shrinks(sample) else "none")
        return [path for own in leaves for path in _worth_a_dictionary(*own)], codecs

    def completed(self, file: np.ndarray) -> pa.Buffer:
        """cuDF's file of some rows, with the checksums and the order that ours have."""
        firsts = dict(
            zip(self.schema.names, accumulate(map(len, self._leaves), initial=0), strict=False)
        )
        return completed(file, [(firsts[name], descending) for name, descending in self.sorted_by])

    @cached_property
    def _stored(self) -> pa.Schema:
        return without_views(self.schema)

    @cached_property
    def _empty(self) -> bytes:
        pq.ParquetWriter(sink := pa.BufferOutputStream(), self._stored).close()
        return sink.getvalue().to_pybytes()

    @cached_property
    def _leaves(self) -> list[list[str]]:
        """For each column, the paths by which Parquet knows what it nests."""
        paths = (leaf.path for leaf in pq.read_metadata(pa.BufferReader(self._empty)).schema)
        return [[next(paths) for _ in leaves_of(kind)] for kind in self._stored.types]


def _worth_a_dictionary(paths: list[str], sample: pa.Array) -> Iterator[str]:
    """Text is, unless hardly any of a sample repeats: a dictionary that fills up is wasted."""
    if sample.type in (pa.string(), pa.large_string()) and len(sample) == _SAMPLE_ROWS:
        yield from paths if len(sample.unique()) < 0.97 * _SAMPLE_ROWS else ()
    else:
        leaves = zip(paths, leaves_of(sample.type), strict=True)
        yield from (path for path, kind in leaves if is_text(kind))


def _shrinks(sample: pa.Array) -> bool:
    """Whether a column is worth compressing.

    Snappy can triple the time to write numbers, so it must save a third of a sample's size.
    """
    if not is_number(sample.type):
        return True
    values = to_numpy(sample)
    return 3 * len(pa.compress(values, "snappy")) <= 2 * values.nbytes
