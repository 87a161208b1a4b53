"""Edges that cuDF decodes on the card, where the table of ids takes them with no copy.

Importing this imports CuPy and `pylibcudf`.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np

from ....chunked.columns import storage_of
from ....chunked.formats import Stream
from ....chunked.formats.cudf_reader import Card, plc
from ....clusters.device import Array
from ..ids import Ids
from ._pieces import Piece


def decoded_edges(
    card: Card, piece: Piece, nbytes: int
) -> Iterator[tuple[list[Ids], Array | None]]:
    """The ends and the weights of a piece's first rows: up to a null, or until the pool is full."""
    assert isinstance(piece.data, Stream)
    schema = piece.data.schema
    with suppress(MemoryError):
        for table in card.tables(piece.data, nbytes):
            columns = dict(zip(schema.names, table.columns(), strict=True))
            if not all(map(_is_plain, columns.values())):
                return
            weights = None
            if piece.weight:
                weights = _values(columns[piece.weight], storage_of(schema.field(piece.weight))[1])
                weights = weights[: table.num_rows()]
            yield [_ids(card, columns[name]) for name in piece.ids], weights


def _is_plain(column: Any) -> bool:
    narrow = all(offsets.type().id() == plc.TypeId.INT32 for offsets in column.children())
    return narrow and column.size() > 0 and not column.null_count() and not column.offset()


def _ids(card: Card, column: Any) -> Ids:
    if column.type().id() == plc.TypeId.STRING:
        offsets = _values(column.child(0), np.int32)[: column.size() + 1]
        return Ids(_values(column, np.uint8), offsets)
    if column.type().id() != plc.TypeId.INT64:
        column = plc.unary.cast(column, plc.DataType(plc.TypeId.INT64), card.stream, card.memory)
        card.stream.synchronize()
    values = _values(column, np.uint8)[: 8 * column.size()]
    return Ids(values, values[:0].view(np.int32))


def _values(column: Any, dtype: Any) -> Array:
    """A view that keeps the column alive."""
    data = column.data()
    address, nbytes = (0, 0) if data is None else (data.ptr, data.size)
    memory = cupy.cuda.UnownedMemory(address, nbytes, column, cupy.cuda.runtime.getDevice())
    shape = (nbytes // np.dtype(dtype).itemsize,)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))
