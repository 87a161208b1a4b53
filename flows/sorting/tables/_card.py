"""cuDF's share of a sort. Importing this imports `pylibcudf`.

A table that fits is decoded and sorted on the card, as a `CudfTable`. Of a larger one it decodes
and sorts pieces, so that only finished runs cross to the host. Either way it encodes some ranges of
the result, while the cores do the others. What turns out too large for its memory is left to them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Semaphore
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked.formats import Stream
from ....chunked.formats.cudf_reader import Card, plc
from ....chunked.formats.parquet import ParquetFormat
from ....clusters.device import Spares
from ...io import Rows
from ._card_plan import CardPlan
from ._decoding import PieceDecoding
from ._keys import encode_keys
from ._pieces import InputPiece
from ._recipe import Recipe

_SAMPLE_ROWS = 4096  # enough to choose encodings by
_ENCODER_COPIES = 6


class CardSorter:
    """Several threads use the card at once, each in a lane."""

    def __init__(self, card: Card, recipe: Recipe, plan: CardPlan, pinned: np.ndarray) -> None:
        self.card, self.recipe, self.plan = card, recipe, plan
        self._stagings = Spares(np.array_split(pinned, plan.decoders) if plan.decoders else ())
        self._encoders = Semaphore(plan.encoders)

    def sorted_batches(self, piece: Stream) -> Iterator[pa.RecordBatch]:
        """The piece's rows, each batch in order. It ends early if the card has no room for one."""
        schema = piece.schema.remove_metadata()
        try:
            for table in self.card.tables(piece, self.plan.batch_bytes):
                if _bytes_of(table) > self.plan.most_bytes:
                    return
                if table.num_rows():
                    table = self.in_order(table, schema)
                    batch = self.to_arrow(table, schema)
                    del table
                    yield batch
                    del batch
        except MemoryError:
            return

    def with_readings(self, table: Any, schema: pa.Schema) -> Any:
        """Rows of the input, and a column more for each key of text that stands for values.

        The cores read those, as they do without cuDF.
        """
        columns = list(table.columns())
        for key in self.recipe.keys:
            if key.values:
                place = schema.get_field_index(key.name)
                text = self.to_arrow(plc.Table([columns[place]]), pa.schema([schema[place]]))
                values = key.values(text[0])
                if key.order == "reading":
                    encoded = encode_keys([values], [key.descending]).view(pa.string())
                    columns += self.card.from_arrow(pa.table({"key": encoded})).columns()
        return plc.Table(columns)

    def in_order(self, table: Any, schema: pa.Schema) -> Any:
        """Rows `with_readings`, sorted."""
        return self._sorted(table, *self._keys_of(table, schema))

    def to_arrow(self, table: Any, schema: pa.Schema) -> pa.RecordBatch:
        with self._stagings.borrow() as staging:
            return self.card.to_arrow(table, schema, staging)

    def take_encoder(self) -> int:
        """Take a lane until `free_encoder`. Returns its ranges, or 0 if none is free."""
        return self.plan.ranges if self._encoders.acquire(blocking=False) else 0

    def free_encoder(self) -> None:
        self._encoders.release()

    def encoded(self, slices: Sequence[pa.RecordBatch], format: ParquetFormat) -> pa.Buffer | None:
        """Slices of runs in order, as a Parquet file. None if the card has no room for them."""
        try:
            *columns, keys = pa.concat_batches(slices).columns
            columns.append(keys.view(pa.string()))  # cuDF compares text as bytes, and has no binary
            *columns, keys = self.card.from_arrow(
                pa.record_batch(columns, slices[0].schema.names)
            ).columns()
            table = self._sorted(plc.Table(columns), [keys], [False])
            del columns, keys
            sample = pa.Table.from_batches(slices).drop_columns(slices[0].schema.names[-1])
            return self.card.to_parquet(table, format, sample[:_SAMPLE_ROWS].combine_chunks())
        except MemoryError:
            return None
        finally:
            self.free_encoder()

    def _keys_of(self, table: Any, schema: pa.Schema) -> tuple[list[Any], list[bool]]:
        """cuDF takes NaN for the largest number, and here it goes last in either direction."""
        columns, directions, card = [], [], self.card
        readings = iter(table.columns()[len(schema) :])
        for key in self.recipe.keys:
            if key.order == "reading":
                columns.append(next(readings))
                directions.append(False)
                continue
            column = table.columns()[schema.get_field_index(key.name)]
            if pa.types.is_floating(schema.field(key.name).type):
                tests = plc.unary.is_null, plc.unary.is_nan
                columns += (test(column, card.stream, card.memory) for test in tests)
                directions += False, False
            columns.append(column)
            directions.append(key.descending)
        return columns, directions

    def _sorted(self, table: Any, keys: list[Any], descending: list[bool]) -> Any:
        """Nulls go last, which for a key that descends is to be the smallest."""
        order, nulls, card = plc.types.Order, plc.types.NullOrder, self.card
        table = plc.sorting.stable_sort_by_key(
            table,
            plc.Table(keys),
            [order.DESCENDING if down else order.ASCENDING for down in descending],
            [nulls.BEFORE if down else nulls.AFTER for down in descending],
            card.stream,
            card.memory,
        )
        card.stream.synchronize()
        return table


class CudfTable:
    """A `ResidentTable` that cuDF has decoded."""

    def __init__(self, sorter: CardSorter, range_bytes: int) -> None:
        self._sorter, self._card, self._range_bytes = sorter, sorter.card, range_bytes
        self._pieces: dict[int, list[Any]] = {}
        self._schema = pa.schema([])  # of the input

    def add(self, decoding: PieceDecoding, number: int, piece: InputPiece) -> None:
        self._schema, tables = piece.stream.schema.remove_metadata(), []
        for table in self._card.tables(piece.stream, self._sorter.plan.batch_bytes):
            decoding.count(table.num_rows(), _bytes_of(table))
            tables.append(self._sorter.with_readings(table, self._schema))
        self._pieces[number] = tables

    def sort(self) -> int:
        tables = [table for number in sorted(self._pieces) for table in self._pieces.pop(number)]
        if not tables:
            raise MemoryError("cuDF has no table without rows to join")
        try:
            table = self._joined(tables)
            del tables
            table = self._sorter.in_order(table, self._schema)
        except OverflowError:  # it counts rows, and the members of lists, in 31 bits
            raise MemoryError("too many values for one column") from None
        self._schema = pa.schema(map(self._schema.field, self._sorter.recipe.schema.names))
        self._table = plc.Table(table.columns()[: len(self._schema)])  # any other keys come last
        return table.num_rows()

    def ranges(self, format: ParquetFormat | None) -> Iterator[tuple[int, Callable[[], Rows]]]:
        rows, nbytes, start = self._table.num_rows(), _bytes_of(self._table), 0
        usual, plan = max(1, rows * self._range_bytes // max(1, nbytes)), self._sorter.plan
        # The ranges that wait for their turn must find room, whatever the encoders have taken.
        encoding = _ENCODER_COPIES * plan.encoders * plan.ranges * self._range_bytes
        format = format if 2 * nbytes + encoding <= plan.pool_bytes else None
        while start < rows:
            count = self._sorter.take_encoder() if format else 0
            table = self._rows_from(start, min(max(1, count) * usual, rows - start), max(1, count))
            start += table.num_rows()
            if format and count:
                yield start, partial(self._encoded, table, format)
            else:
                yield start, partial(self._batch, table)
            del table

    def _rows_from(self, start: int, rows: int, ranges: int) -> Any:
        """A copy of so many rows, or of fewer if they are far larger than so many ranges."""
        while True:
            table = self._copy(self._table, start, start + rows)
            if rows == 1 or _bytes_of(table) <= 3 * ranges * self._range_bytes // 2:
                return table
            rows = min(rows - 1, max(1, rows * ranges * self._range_bytes // _bytes_of(table)))
            del table

    def _batch(self, table: Any) -> pa.RecordBatch:
        return self._sorter.recipe.restored(self._sorter.to_arrow(table, self._schema).columns)

    def _encoded(self, table: Any, format: ParquetFormat) -> Rows:
        try:
            sample = self._batch(self._copy(table, 0, min(_SAMPLE_ROWS, table.num_rows())))
            return self._card.to_parquet(table, format, pa.table(sample))
        except MemoryError:
            return self._batch(table)
        finally:
            self._sorter.free_encoder()

    def _copy(self, table: Any, start: int, stop: int) -> Any:
        return self._joined(plc.copying.slice(table, [start, stop], self._card.stream))

    def _joined(self, tables: list[Any]) -> Any:
        table = plc.concatenate.concatenate(tables, self._card.stream, self._card.memory)
        self._card.stream.synchronize()
        return table


def _bytes_of(table: Any) -> int:
    return sum(column.device_buffer_size() for column in table.columns())


@contextmanager
def card_sorter(recipe: Recipe, plan: CardPlan, pinned: np.ndarray) -> Iterator[CardSorter]:
    with Card(plan.pool_bytes) as card:
        yield CardSorter(card, recipe, plan, pinned)
