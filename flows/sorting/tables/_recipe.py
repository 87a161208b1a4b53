"""What a sort does to a batch: its keys, the columns that it keeps, and the rows that it drops.

On its way, a row is *keyed*: its batch has the result's columns and then the encoded key. Where
only the leading keys decide which rows are one, a last column has those alone. Rows are always cut
apart by the last column, so that those which must meet are never parted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from ....chunked.arrays import Source
from ....chunked.columns import Categories, computed, to_numpy
from ._gather import Bytes, bytes_before, from_numpy, has_bytes, take_bytes, take_rows
from ._keys import encode_keys
from ._types import carried_type, from_carried, to_carried

ROW_BYTES = 16  # that a row is taken to weigh beside its values, for the arrays that sort it

OrderKeys = Callable[[Bytes], np.ndarray]


@dataclass(frozen=True)
class Key:
    name: str
    descending: bool
    values: Callable[[pa.Array], pa.Array] | None = None  # what it sorts by, if not by its own
    order: Literal["own", "rank", "reading"] = "own"  # rank is among ordered categories


@dataclass(frozen=True)
class Recipe:
    keys: tuple[Key, ...]
    schema: pa.Schema  # the result's
    categories: Mapping[str, Categories | None] = field(default_factory=dict)
    numbered: bool = False  # the result is the input's row numbers
    counted: bool = False  # equal keys become one row, and the last column counts them
    distinct: int = 0  # how many leading keys keep only their first row for each value
    limit: int | None = None
    places: Source | None = None  # where each row goes, in place of any keys

    @property
    def collapses(self) -> bool:
        return self.counted or self.distinct > 0

    @cached_property
    def keyed_schema(self) -> pa.Schema:
        kinds = [*map(carried_type, self.schema.types), pa.binary()]
        if 0 < self.distinct < len(self.keys):
            kinds.append(pa.binary())
        return pa.schema((str(place), kind) for place, kind in enumerate(kinds))

    def keyed(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Rows of the input, which start at that row of it."""
        if self.numbered:
            columns = [from_numpy(np.arange(first_row, first_row + len(batch)))]
        else:
            names = self.schema.names[: -1 if self.counted else None]
            columns = batch.select(names).columns
        if self.counted:
            columns.append(from_numpy(np.ones(len(batch), np.int64)))

        if self.places:
            self.places.read(places := np.empty(len(batch), np.int64), first_row)
            values, descending = [from_numpy(places)], [False]
        else:
            values = [(key.values or _as_it_is)(batch[key.name]) for key in self.keys]
            descending = [key.descending for key in self.keys]
        columns.append(encode_keys(values, descending))
        if len(columns) < len(self.keyed_schema):
            columns.append(encode_keys(values[: self.distinct], descending[: self.distinct]))
        return self.batch_of(columns)

    def sorted(self, batch: pa.RecordBatch, order_keys: OrderKeys) -> pa.RecordBatch:
        """Keyed rows in order, without those that the result will not have."""
        return self.batch_of(self._taken(batch, order_keys, batch.num_columns))

    def merged(self, slices: Sequence[pa.RecordBatch], order_keys: OrderKeys) -> pa.RecordBatch:
        """Slices of runs, in the runs' order, as rows of a longer run."""
        return slices[0] if len(slices) == 1 else self.sorted(pa.concat_batches(slices), order_keys)

    def finished(self, slices: Sequence[pa.RecordBatch], order_keys: OrderKeys) -> pa.RecordBatch:
        """Slices of runs, in the runs' order, as rows of the result."""
        if len(slices) == 1:
            columns = slices[0].columns[: len(self.schema)]
        else:
            columns = self._taken(pa.concat_batches(slices), order_keys, len(self.schema))
        return self.restored(columns)

    def restored(self, columns: Sequence[pa.Array]) -> pa.RecordBatch:
        """The result's columns, from the types in which they have travelled."""
        columns = [
            from_carried(column, each.type, self.categories.get(each.name))
            for column, each in zip(columns, self.schema, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def batch_of(self, columns: Sequence[pa.Array]) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(columns, schema=self.keyed_schema)

    def _taken(self, batch: pa.RecordBatch, order_keys: OrderKeys, width: int) -> list[pa.Array]:
        """The first `width` columns, in order."""
        columns, last = batch.columns, len(self.schema) - 1
        order = order_keys(Bytes.of(columns[last + 1]))
        if not self.collapses:
            return take_rows(columns[:width], order[: self.limit])
        groups = take_bytes(columns[-1], order)
        changes = to_numpy(computed("not_equal", groups[1:], groups[:-1]))
        firsts = np.flatnonzero(np.concatenate([[True], changes]))
        taken = take_rows(columns[:width], order[firsts[: self.limit]])
        if self.counted:
            counts = np.add.reduceat(to_numpy(columns[last])[order], firsts)
            taken[last] = from_numpy(counts[: self.limit])
        return taken


def carried(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch of the input in the types in which it travels."""
    kinds = list(map(carried_type, batch.schema.types))
    if kinds == batch.schema.types:
        return batch
    return pa.record_batch(list(map(to_carried, batch.columns, kinds)), batch.schema.names)


class Scale:
    """Weighs the rows of batches that have one schema."""

    def __init__(self, schema: pa.Schema) -> None:
        fixed = {n: kind for n, kind in enumerate(schema.types) if _has_one_width(kind)}
        self._row_bytes = ROW_BYTES + sum(kind.bit_width for kind in fixed.values()) // 8
        self._others = [place for place in range(len(schema)) if place not in fixed]

    def of_rows(self, batch: pa.RecordBatch) -> Callable[[np.ndarray], np.ndarray]:
        """A function that gives the batch's weight before each of some rows, less a constant."""
        columns = [batch.column(place) for place in self._others]
        texts = [Bytes.of(column).offsets for column in columns if has_bytes(column.type)]
        others = [column for column in columns if not has_bytes(column.type)]
        row_bytes = self._row_bytes + sum(offsets.itemsize for offsets in texts)

        def before(rows: np.ndarray) -> np.ndarray:
            weights = row_bytes * rows
            for offsets in texts:
                weights += offsets[rows]
            for column in others:
                weights += bytes_before(column, rows)
            return weights

        return before

    def of(self, batch: pa.RecordBatch) -> int:
        return int(np.diff(self.of_rows(batch)(np.array([0, len(batch)])))[0])

    def split(self, batch: pa.RecordBatch, nbytes: int) -> list[tuple[pa.RecordBatch, int]]:
        """Slices that weigh at most `nbytes` or are single rows, each with its weight."""
        weight = self.of(batch)
        if weight <= nbytes or len(batch) < 2:
            return [(batch, weight)]
        count = min(len(batch), 1 + (weight + weight // 16) // nbytes)
        cuts = np.arange(count + 1) * len(batch) // count
        weights, slices = np.diff(self.of_rows(batch)(cuts)).tolist(), []
        for start, stop, own in zip(cuts[:-1].tolist(), cuts[1:].tolist(), weights, strict=True):
            part = batch[start:stop]
            slices += [(part, own)] if own <= nbytes else self.split(part, nbytes)
        return slices


def _has_one_width(kind: pa.DataType) -> bool:
    return pa.types.is_primitive(kind) and kind != pa.null()


def _as_it_is(array: pa.Array) -> pa.Array:
    return array
