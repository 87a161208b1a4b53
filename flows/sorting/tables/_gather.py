"""Taking a batch's rows in a new order, and measuring them.

PyArrow gathers every type. Text is gathered here instead, several times as fast, since a loop that
knows the rows to come can fetch them early.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from ....chunked.columns import computed
from ._intrinsics import STRIDE, copy_stride, prefetch

_OFFSETS = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
_AHEAD = 24  # rows


class Bytes(NamedTuple):
    """A column of text or binary: row `i` is `data[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, array: pa.Array) -> "Bytes":
        _, offsets, data = array.buffers()
        offsets = _view(offsets, _OFFSETS[array.type.id])
        return cls(offsets[array.offset : array.offset + len(array) + 1], _view(data, np.uint8))

    @classmethod
    def listed(cls, values: Sequence[bytes]) -> "Bytes":
        """As a binary column would have them."""
        offsets = np.array(list(accumulate(map(len, values), initial=0)), np.int32).tobytes()
        return cls(np.frombuffer(offsets, np.int32), np.frombuffer(b"".join(values), np.uint8))


def has_bytes(kind: pa.DataType) -> bool:
    """Whether `Bytes` can view a column of this type."""
    return kind.id in _OFFSETS


def allocate(count: int, dtype: type) -> tuple[pa.Buffer, np.ndarray]:
    """A buffer from PyArrow's pool, and a view to fill it by."""
    buffer = pa.allocate_buffer(count * np.dtype(dtype).itemsize)
    return buffer, np.frombuffer(buffer, dtype)


def pooled(values: np.ndarray, dtype: type) -> np.ndarray:
    """A copy in PyArrow's pool, which reuses its pages where NumPy would touch new ones."""
    copy = allocate(len(values), dtype)[1]
    np.copyto(copy, values, "unsafe")
    return copy


def multiples(step: int, count: int, dtype: type) -> np.ndarray:
    """0, `step`, twice that and so on, in PyArrow's pool."""
    values = allocate(count, dtype)[1]
    values[0], values[1:] = 0, step
    return np.cumsum(values, out=values)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Contiguous numbers as an Arrow array. `pa.array` would import pandas."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def take_rows(columns: list[pa.Array], rows: np.ndarray) -> list[pa.Array]:
    """Each column's values in these uint32 rows, none of which is repeated."""
    others = [column for column in columns if not has_bytes(column.type)]
    if others:  # in one call, since there may be thousands
        others = pa.record_batch(others, [""] * len(others)).take(from_numpy(rows)).columns
    taken = iter(others)
    return [take_bytes(each, rows) if has_bytes(each.type) else next(taken) for each in columns]


def take_bytes(array: pa.Array, rows: np.ndarray) -> pa.Array:
    if not len(rows):
        return pa.nulls(0, array.type)
    offsets, data = Bytes.of(array)
    ends_buffer, ends = allocate(len(rows) + 1, offsets.dtype.type)
    _, starts = allocate(len(rows) + _AHEAD, offsets.dtype.type)  # the last are only prefetched
    _gather_offsets(offsets, rows, starts, ends)
    data_buffer, out = allocate(int(ends[-1]) + STRIDE, np.uint8)
    _gather_data(data, starts, ends, out)
    validity = None
    if array.null_count:
        validity = computed("is_valid", array).take(from_numpy(rows)).buffers()[1]
    buffers = [validity, ends_buffer, data_buffer[: int(ends[-1])]]
    return pa.Array.from_buffers(array.type, len(rows), buffers)


def bytes_before(array: pa.Array, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, about how many bytes the column holds before it."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return bytes_before(array.storage, rows)
    if has_bytes(kind):
        offsets = Bytes.of(array).offsets
        return offsets.itemsize * rows + (offsets[rows] - offsets[0])
    if pa.types.is_struct(kind):
        fields = (bytes_before(array.field(place), rows) for place in range(kind.num_fields))
        return sum(fields, np.zeros_like(rows))
    if pa.types.is_fixed_size_list(kind):
        values = array.values[array.offset * kind.list_size :]
        return bytes_before(values, rows * kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        width = np.int64 if pa.types.is_large_list(kind) else np.int32
        offsets = _view(array.buffers()[1], width)[array.offset :]
        if len(array.values):
            first = int(offsets[0])
            inner = bytes_before(array.values[first:], offsets[rows].astype(np.int64) - first)
            return offsets.itemsize * rows + inner
    return rows * array.nbytes // max(1, len(array))


def _view(buffer: pa.Buffer | None, dtype: type) -> np.ndarray:
    """Always read-only, or Numba would compile each kernel twice."""
    content = memoryview(buffer or bytes(8)).toreadonly()
    return np.frombuffer(content, dtype, content.nbytes // np.dtype(dtype).itemsize)


@numba.njit(nogil=True, cache=True)
def _gather_offsets(
    offsets: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> None:
    total = ends[0] = 0
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        starts[place] = offsets[row]
        total += offsets[row + np.uint64(1)] - offsets[row]
        ends[place + 1] = total


@numba.njit(nogil=True, cache=True)
def _gather_data(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    """Each row is copied in whole strides, and the next one overwrites what was too much."""
    for place in range(len(ends) - 1):
        prefetch(data, starts[place + _AHEAD])
        prefetch(data, starts[place + _AHEAD] + STRIDE)
        start, to, length = starts[place], ends[place], ends[place + 1] - ends[place]
        if start + length + STRIDE <= len(data):
            for done in range(0, length, STRIDE):
                copy_stride(data, start + done, out, to + done)
        else:
            for done in range(length):
                out[to + done] = data[start + done]
