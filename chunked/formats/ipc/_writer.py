"""Writing an Arrow IPC file, whose footer lists where each record batch lies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ...columns import Categories, no_rows, recast, value_type, with_leaves
from .._file_format import EncodedBlock, FileFormat, Placed

_END_OF_STREAM = 8  # bytes, between the last batch and the footer
_TAIL = 10  # bytes after the footer: its length, and the magic number
_BATCHES_SLOT = 10  # where the vtable of File.fbs's Footer has `recordBatches`
_ENTRY = np.dtype([("offset", "<i8"), ("metadata", "<i4"), ("padding", "<i4"), ("body", "<i8")])


@dataclass(frozen=True)
class ArrowFormat(FileFormat):
    """A file has one dictionary for a column. Without known `categories`, it gets plain values."""

    schema: pa.Schema
    compression: str | None = None
    categories: Mapping[str, Categories | None] = field(default_factory=dict)

    def header(self) -> bytes:
        """The schema and the dictionaries."""
        file = self._file_of([self._no_rows])
        return file[: _entries(file)[0]["offset"][0]].to_pybytes()

    def encode(self, table: pa.Table) -> EncodedBlock:
        columns = (column.combine_chunks() for column in table.columns)
        file = self._file_of([self._conformed(list(columns))])
        ((start, metadata, _, body),) = _entries(file)[0].tolist()
        return EncodedBlock(file[start : start + metadata + body], (metadata, body))

    def trailer(self, blocks: Sequence[Placed]) -> bytes:
        """That of a file of as many empty batches, with our own in their place."""
        if not blocks:  # one empty batch brings the dictionaries
            return self._file_of([self._no_rows])[len(self.header()) :].to_pybytes()
        file = bytearray(self._file_of([self._no_rows] * len(blocks)))
        entries, footer = _entries(file)
        entries[:] = [(offset, metadata, 0, body) for offset, (metadata, body) in blocks]
        return bytes(file[footer - _END_OF_STREAM :])

    @cached_property
    def _stored(self) -> pa.Schema:
        fields = (
            each if self._known(each) else each.with_type(with_leaves(each.type, value_type))
            for each in self.schema
        )
        return pa.schema(fields, self.schema.metadata)

    def _known(self, column: pa.Field) -> Categories | None:
        return self.categories.get(column.name) if pa.types.is_dictionary(column.type) else None

    @cached_property
    def _no_rows(self) -> pa.RecordBatch:
        return self._conformed([column.chunk(0) for column in no_rows(self.schema).columns])

    def _conformed(self, columns: list[pa.Array]) -> pa.RecordBatch:
        for place, each in enumerate(self._stored):
            if known := self._known(each):
                columns[place] = known.encode(columns[place], each.type)
            columns[place] = recast(columns[place], each.type)
        return pa.record_batch(columns, schema=self._stored)

    def _file_of(self, batches: Sequence[pa.RecordBatch]) -> pa.Buffer:
        codec = None if self.compression == "none" else self.compression
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, self._stored, options=options) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return sink.getvalue()


def _entries(file: Any) -> tuple[np.ndarray, int]:
    """A file's list of its record batches, shared with it, and where its footer starts."""

    def number(dtype: str, place: int) -> int:
        return int(np.frombuffer(file, dtype, 1, place)[0])

    footer = len(file) - _TAIL - number("<i4", len(file) - _TAIL)
    table = footer + number("<u4", footer)
    pointer = table + number("<u2", table - number("<i4", table) + _BATCHES_SLOT)
    vector = pointer + number("<u4", pointer)
    return np.frombuffer(file, _ENTRY, number("<u4", vector), vector + 4), footer
