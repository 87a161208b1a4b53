"""An edge list as pieces that threads decode side by side, into batches of ids and weights."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ....chunked import InputError, Matrix, Table
from ....chunked.arrays import Source, ceil_div, spans
from ....chunked.columns import Column, storage_of, to_numpy, value_type
from ....chunked.formats import Stream
from ....chunked.stores import matrix_source, table_columns
from ..ids import as_ids, describe_ids, is_bytes

T = TypeVar("T")


class NeedsUnsigned(Exception):
    """An id is too large for int64."""


@dataclass(frozen=True)
class Piece:
    """Rows that one thread can read alone: all of a stream, or some `rows` of other data."""

    data: Stream | Table | Matrix
    rows: range | None
    ids: tuple[str, ...]  # its columns of them
    weight: str | None = None

    def batches(self, nbytes: int, threads: int) -> Iterator[pa.RecordBatch]:
        if isinstance(self.data, Stream):
            return replace(self.data, threads=threads).batches(threads * nbytes)
        return self.data.batches(nbytes, self.rows)


@dataclass(frozen=True)
class EdgeList:
    """The columns to read, and the type that their ids are to have."""

    name: str
    data: Stream | Table | Matrix
    ends: tuple[str, ...]
    weight: str | None
    declared: Column | None
    kind: pa.DataType

    @property
    def tables(self) -> list[Table | Matrix]:
        own = [] if isinstance(self.data, Stream) else [self.data]
        return [*own, Table((self.declared,))] if self.declared else own

    @property
    def nbytes(self) -> int:
        """Once decoded. It may be an estimate."""
        own = self.data.nbytes if isinstance(self.data, Stream) else 0
        return own + sum(map(_nbytes, self.tables))

    @property
    def most_ids(self) -> int:
        """With repeats. It is a generous guess where the rows are not known."""
        ends = self.nbytes // 2 if self.data.rows is None else 2 * self.data.rows
        return ends + (self.declared.rows if self.declared else 0)

    @property
    def weight_dtype(self) -> np.dtype:
        field = self.data.schema.field(self.weight)
        decimal = pa.types.is_decimal(value_type(field.type))
        return np.dtype("float64") if decimal else storage_of(field)[1]

    def overhead(self, nbytes: int) -> int:
        """The memory that a thread takes to read batches of `nbytes`, beside them."""
        own = self.data.overhead if isinstance(self.data, Stream) else 0
        return max([own, *(a.overhead(nbytes) for each in self.tables for a in _arrays(each))])

    def pieces(self, nbytes: int) -> list[Piece]:
        """In order. Those of the declared vertices, which have one column of ids, come last."""
        if isinstance(self.data, Stream):
            pieces = [
                Piece(each, None, self.ends, self.weight) for each in self.data.pieces(nbytes)
            ]
        else:
            pieces = [
                Piece(self.data, rows, self.ends, self.weight) for rows in _cut(self.data, nbytes)
            ]
        if self.declared:
            table = Table((self.declared,))
            pieces += [Piece(table, rows, (self.declared.name,)) for rows in _cut(table, nbytes)]
        return pieces


def _arrays(data: Table | Matrix) -> list[Source]:
    if isinstance(data, Matrix):
        return [matrix_source(data)]
    return [array for column in table_columns(data) for array in column.arrays.values()]


def _nbytes(data: Table | Matrix) -> int:
    return sum(int(np.prod(array.shape)) * array.dtype.itemsize for array in _arrays(data))


def _cut(data: Table | Matrix, nbytes: int) -> list[range]:
    step = ceil_div(data.rows * nbytes, max(1, _nbytes(data)))
    return [range(*span) for span in spans(0, data.rows, step)]


def checked_ids(name: str, values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Values that have no nulls, as ids of this type."""
    ids = as_ids(values, kind)
    if not ids.null_count:
        return ids
    if kind == pa.int64() and values.type == pa.uint64():
        raise NeedsUnsigned
    odd = values[int(to_numpy(ids.is_valid()).argmin())].as_py()
    rule = f"this graph's ids are {describe_ids(kind)}"
    if pa.types.is_floating(values.type):
        exact = 2 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        rule = f"ids in float{values.type.bit_width} must be whole numbers below {exact:,}"
    raise InputError(f"{name} has the id {odd!r:.60}, and {rule}.")


def weights_of(values: pa.Array) -> np.ndarray:
    if pa.types.is_decimal(values.type):  # Arrow's own cast is not always the nearest float
        values = values.cast(pa.string()).cast(pa.float64())
    return to_numpy(values)


def id_offsets(ids: pa.Array) -> np.ndarray:
    """Where each id starts among the array's bytes, and where the last ends. Integers have none."""
    if not is_bytes(ids.type):
        return np.empty(0, np.int32)
    dtype = np.dtype("int32" if ids.type in (pa.string(), pa.binary()) else "int64")
    return np.frombuffer(ids.buffers()[1], dtype, len(ids) + 1, dtype.itemsize * ids.offset)


def id_bytes(ids: pa.Array) -> np.ndarray:
    if not is_bytes(ids.type):
        return to_numpy(ids).view(np.uint8)
    offsets = id_offsets(ids)
    return np.frombuffer(ids.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def side_by_side(iterators: Iterable[Iterator[T]], threads: int) -> Generator[T, None, None]:
    """All their items, as they come. Each thread takes one iterator to its end."""
    if threads == 1:  # a new thread would keep memory of its own
        yield from chain.from_iterable(iterators)
        return
    waiting, running = iter(iterators), dict[Future[list[T]], Iterator[T]]()

    def advance(iterator: Iterator[T]) -> None:
        running[pool.submit(list, islice(iterator, 1))] = iterator

    with ThreadPoolExecutor(threads, "outcore") as pool:
        for iterator in islice(waiting, threads):
            advance(iterator)
        while running:
            ready = []
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                iterator, items = running.pop(done), done.result()
                for following in [iterator] if items else islice(waiting, 1):
                    advance(following)
                ready += items
            while ready:
                yield ready.pop()
