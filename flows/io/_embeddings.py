"""A table with columns of lists, made a matrix in scratch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.arrays import Appender, markers_in, spans
from ...chunked.formats import Stream
from ...chunked.stores import (
    MatrixWriter,
    as_floats,
    common_dtype,
    item_type,
    list_lengths,
    list_values,
)
from ._ingest import NewWriter


class Embeddings:
    """The variables of a stream: a list gives `name[0]`, `name[1]` and so on."""

    def __init__(self, name: str, stream: Stream, na_values: Sequence[str]) -> None:
        self._lengths = {
            field.name: _first_length(name, stream, field.name)
            for field in stream.schema
            if item_type(field.type)
        }
        kinds = [item_type(kind) or kind for kind in stream.schema.types]
        self.dtype = common_dtype(pa.schema(("", kind) for kind in kinds))
        if all(map(pa.types.is_float16, kinds)):
            self.dtype = np.dtype("float16")
        self._markers = {
            column: list(markers_in(pa.array([], kind).to_numpy(False).dtype, na_values))
            for column, kind in zip(stream.schema.names, kinds, strict=True)
        }
        names: list[str] = []
        for column in stream.schema.names:
            length = self._lengths.get(column)
            names += [f"{column}[{place}]" for place in range(length)] if length else [column]
        if len(set(names)) < len(names):
            raise InputError(f"{name} has a column named as an item of a list is. Rename it.")
        self.width = len(names)
        self.names = tuple(names) if len(stream.schema) > 1 else None  # alone, it is like an array

    @property
    def new_writer(self) -> NewWriter:
        return partial(_Writer, self)

    def values(self, batch: pa.RecordBatch) -> np.ndarray:
        parts = [
            self._items(name, batch[name])
            if name in self._lengths
            else as_floats(batch.select([name]), self.dtype)
            for name in batch.schema.names
        ]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def _items(self, name: str, column: pa.Array) -> np.ndarray:
        """The stream has applied `na_values` to its other columns, but not inside lists."""
        values, markers = (
            list_values(name, column, self._lengths[name], self.dtype),
            self._markers[name],
        )
        return np.where(np.isin(values, markers), np.nan, values) if markers else values


class _Writer(MatrixWriter):
    def __init__(self, embeddings: Embeddings, path: Path, schema: pa.Schema) -> None:
        self._embeddings, self._names, self._path = embeddings, embeddings.names, path
        self.appenders = [Appender(path / "values", embeddings.dtype, (embeddings.width,))]

    def append(self, batch: pa.RecordBatch) -> None:
        """It goes in parts, since small integers and nulls take more room as floats."""
        row_bytes = self._embeddings.width * self._embeddings.dtype.itemsize
        for start, stop in spans(0, len(batch), max(1, batch.nbytes // row_bytes)):
            self.appenders[0].append(self._embeddings.values(batch[start:stop]))


def _first_length(name: str, stream: Stream, column: str) -> int:
    for batch in replace(stream.select([column]), threads=1).batches(1 << 16):
        if (lengths := list_lengths(batch[column])).any():
            return int(lengths.max())
    raise InputError(
        f"{name} has no numbers in the lists of {column!r}. Leave it out with --columns."
    )
