"""A 2-D array of numbers with names for its columns."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ._append import Appender
from ._errors import InputError
from ._records import to_array
from ._sources import Source, spans
from ._store import opening, write_root
from ._zarr import ChunkedArray

_STATISTICS = ("means", "variances", "counts")


@dataclass(frozen=True)
class Matrix:
    """A Matrix store, or any other 2-D array seen as one. Opening it reads no values."""

    _values: Source
    names: tuple[str, ...] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    _statistics: Mapping[str, Source] = field(default_factory=dict)
    path: Path | None = None  # None unless it is a store

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Matrix":
        path = Path(path).absolute()
        with opening(path, "matrix") as root:
            names = None if root["names"] is None else tuple(root["names"])
            statistics = {name: ChunkedArray.open(path / name) for name in root["statistics"]}
            return cls(ChunkedArray.open(path / "values"), names, root["facts"], statistics, path)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def rows(self) -> int:
        return self.shape[0]

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    @property
    def schema(self) -> pa.Schema:
        if self.dtype.kind == "c":
            raise InputError("complex numbers have no column type. Use .zarr or .npy.")
        kind = pa.from_numpy_dtype(self.dtype)
        return pa.schema([(str(name), kind) for name in self.names or range(self.shape[1])])

    def batches(self, nbytes: int, rows: range | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time."""
        schema = self.schema
        for band in bands(self._values, nbytes, rows):
            yield pa.record_batch(list(np.ascontiguousarray(band.T)), schema=schema)


def bands(source: Source, nbytes: int, rows: range | None = None) -> Iterator[np.ndarray]:
    """The rows of a source in order, about `nbytes` at a time."""
    rows, rest = range(source.shape[0]) if rows is None else rows, source.shape[1:]
    step = max(1, nbytes // max(1, source.dtype.itemsize * int(np.prod(rest))))
    for start, stop in spans(rows.start, rows.stop, step):
        band = np.empty((stop - start, *rest), source.dtype)
        source.read(band, start)
        yield band


def finish_matrix(
    path: Path, names: Sequence[str] | None, facts: Mapping[str, Any] | None = None
) -> None:
    """Make a store of the arrays that have been written under `path`."""
    statistics = [name for name in _STATISTICS if (path / name / "zarr.json").is_file()]
    write_root(path, "matrix", names=names, statistics=statistics, facts=dict(facts or {}))


def common_dtype(schema: pa.Schema) -> np.dtype:
    """The dtype of a matrix of these columns. Any may hold nulls, so integers become float64."""
    return np.dtype("float32" if set(schema.types) == {pa.float32()} else "float64")


def write_matrix(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    dtype = common_dtype(schema)
    values = Appender(path / "values", dtype, (len(schema),))
    for batch in batches:
        values.append(to_array(batch, (len(schema),), dtype))
    values.close()
    unnamed = schema.names == [str(index) for index in range(len(schema))]
    finish_matrix(path, None if unnamed else schema.names)
