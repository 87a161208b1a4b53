"""The input as a stream, and the pieces of it that threads decode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa

from ....chunked import Graph, Matrix, OutcoreError, Table
from ....chunked.arrays import spans
from ....chunked.formats import Dataset, Stream, TableStream
from ....chunked.formats.text import NeedsWiderType
from ....chunked.stores import matrix_source
from ....clusters.resume import Checkpoints


class InputPiece(NamedTuple):
    stream: Stream
    first_row: int = 0  # in the input, where the recipe needs it
    checkpoints: Checkpoints | None = None  # for one that is too long to do again


class StartAgain(OutcoreError):
    """Text has turned out not to be what its first cells suggested.

    With a `schema`, a column needs a wider type. With none, a key needs another reading.
    """

    def __init__(self, schema: pa.Schema | None = None, notices: tuple[str, ...] = ()) -> None:
        super().__init__(schema, notices)
        self.schema, self.notices = schema, notices


@contextmanager
def starting_again() -> Iterator[None]:
    """Pass a column's need of a wider type on to the driver."""
    try:
        yield
    except NeedsWiderType as wider:
        raise StartAgain(wider.file.schema, wider.file.notices) from None


def as_stream(data: Dataset) -> Stream:
    assert not isinstance(data, Graph)
    if isinstance(data, Matrix):
        return _MatrixRows(paths=(), schema=data.schema, rows=data.rows, matrix=data)
    return TableStream.of(data) if isinstance(data, Table) else data


@dataclass(frozen=True, kw_only=True)
class _MatrixRows(Stream):
    matrix: Matrix
    rows: int  # pyright: ignore
    first: int = 0

    @property
    def _row_bytes(self) -> int:
        return self.matrix.shape[1] * self.matrix.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.rows * len(self.schema) * self.matrix.dtype.itemsize

    @property
    def overhead(self) -> int:
        return matrix_source(self.matrix).overhead(0) + 2 * self._row_bytes

    def pieces(self, nbytes: int) -> list[Self]:
        cuts = spans(self.first, self.first + self.rows, max(1, nbytes // self._row_bytes))
        return [replace(self, first=start, rows=stop - start) for start, stop in cuts] or [self]

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        for batch in self.matrix.batches(nbytes, range(self.first, self.first + self.rows)):
            yield batch.select(self.schema.names)
