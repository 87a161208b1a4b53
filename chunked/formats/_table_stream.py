"""A table that can be read in any order, seen as a stream."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from ..arrays import spans
from ..columns import index_columns
from ..stores import Table, table_columns
from ._stream import past_rows
from ._threads import read_ahead
from ._typed import TypedStream


@dataclass(frozen=True, kw_only=True)
class TableStream(TypedStream):
    """Some rows of a table, which can then be converted, filtered and cut like any file's."""

    table: Table
    span: range

    @classmethod
    def of(cls, table: Table) -> "TableStream":
        schema, rows = table.schema, table.rows
        index = index_columns(schema)
        return cls(paths=(), schema=schema, rows=rows, index=index, table=table, span=range(rows))

    @property
    def _source(self) -> Table:
        by_name = {column.name: column for column in table_columns(self.table)}
        return Table(tuple(by_name[name] for name in self.stored.names))

    @property
    def _arrays(self) -> list[Any]:
        return [array for each in table_columns(self._source) for array in each.arrays.values()]

    @property
    def nbytes(self) -> int:
        whole = sum(array.shape[0] * array.dtype.itemsize for array in self._arrays)
        return whole * len(self.span) // max(1, self.table.rows)

    @property
    def overhead(self) -> int:
        return max(array.overhead(0) for array in self._arrays)

    def pieces(self, nbytes: int) -> list["TableStream"]:
        return [
            replace(self, span=span, rows=None if self.where else len(span))
            for span in self._spans(self.span.start, nbytes)
        ] or [self]

    def _spans(self, first: int, nbytes: int) -> Iterator[range]:
        step = max(1, nbytes * len(self.span) // max(1, self.nbytes))
        cuts = spans(0, self.span.stop - first, step)
        return (range(first + start, first + stop) for start, stop in cuts)

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """As `Stream.marked`. A mark is a row of the table."""
        source = self._source

        def read(span: range, nbytes: int) -> Iterator[tuple[int, pa.RecordBatch]]:
            for row, batch in past_rows(source.batches(nbytes, span), 0):
                yield span.start + row, self.finished(batch, "the table", {})

        shares = self._spans(mark or self.span.start, nbytes // self.threads)
        return read_ahead((partial(read, span) for span in shares), self.threads, nbytes)
