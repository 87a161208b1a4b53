"""cuDF's share of a sort. Importing this imports `pylibcudf`.

The card decodes pieces of Parquet and sorts them, so that only finished runs cross to the host. In
the merge it sorts and encodes some ranges, while the cores do the others. Whatever turns out too
large for its memory is left to the cores.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Semaphore
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked.formats import Stream
from ....chunked.formats.cudf_reader import Card, plc
from ....chunked.formats.parquet import ParquetFormat
from ._plan import CardPlan
from ._recipe import Recipe


class CardSorter:
    """Several threads use the card at once, each in a lane."""

    def __init__(self, card: Card, recipe: Recipe, plan: CardPlan, pinned: np.ndarray) -> None:
        self._card, self._recipe, self._plan = card, recipe, plan
        self._stagings: SimpleQueue[np.ndarray] = SimpleQueue()
        for staging in np.array_split(pinned, plan.decoders) if plan.decoders else ():
            self._stagings.put(staging)
        self._encoders = Semaphore(plan.encoders)

    def sorted_batches(self, piece: Stream) -> Iterator[pa.RecordBatch]:
        """The piece's rows, each batch in order. It ends early if the card has no room for one."""
        staging, schema = self._stagings.get(), piece.schema.remove_metadata()
        try:
            for table in self._card.tables(piece, self._plan.batch_bytes):
                nbytes = sum(column.device_buffer_size() for column in table.columns())
                if nbytes > self._plan.most_bytes:
                    return
                if table.num_rows():
                    table = self._sorted(table, *self._keys_of(table, schema))
                    batch = self._card.to_arrow(table, schema, staging)
                    del table
                    yield batch
                    del batch
        except MemoryError:
            return
        finally:
            self._stagings.put(staging)

    def take_encoder(self) -> int:
        """Take a lane until `encoded` is called. Returns its ranges, or 0 if none is free."""
        return self._plan.ranges if self._encoders.acquire(blocking=False) else 0

    def encoded(self, slices: Sequence[pa.RecordBatch], format: ParquetFormat) -> pa.Buffer | None:
        """Slices of runs in order, as a Parquet file. None if the card has no room for them."""
        try:
            *columns, keys = pa.concat_batches(slices).columns
            columns.append(keys.view(pa.string()))  # cuDF compares text as bytes, and has no binary
            *columns, keys = self._card.from_arrow(
                pa.record_batch(columns, slices[0].schema.names)
            ).columns()
            table = self._sorted(plc.Table(columns), [keys], [False])
            del columns, keys
            sample = pa.Table.from_batches(slices).drop_columns(slices[0].schema.names[-1])
            return self._card.to_parquet(table, format, _first_rows(sample))
        except MemoryError:
            return None
        finally:
            self._encoders.release()

    def _keys_of(self, table: Any, schema: pa.Schema) -> tuple[list[Any], list[bool]]:
        """cuDF takes NaN for the largest number, and here it goes last in either direction."""
        columns, directions, card = [], [], self._card
        for key in self._recipe.keys:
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
        order, nulls, card = plc.types.Order, plc.types.NullOrder, self._card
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


def _first_rows(table: pa.Table) -> pa.Table:
    """Enough to choose encodings by, in one chunk."""
    return table[:4096].combine_chunks()


@contextmanager
def card_sorter(recipe: Recipe, plan: CardPlan, pinned: np.ndarray) -> Iterator[CardSorter]:
    with Card(plan.pool_bytes) as card:
        yield CardSorter(card, recipe, plan, pinned)
