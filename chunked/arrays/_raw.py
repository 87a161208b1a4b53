"""Rectangles of a row-major array in a file, read without mapping the file or holding it."""

import math
from io import RawIOBase

import numpy as np
import pyarrow as pa

from ..errors import StoreError
from ._sources import spans

_WORTH_A_SEEK = 32 << 10  # bytes between two rows' wanted parts; most of its cost is Python's lock


def staging_bytes(nbytes: int) -> int:
    """The size of the buffer that a read of `nbytes` goes through when it cannot go straight."""
    return min(max(nbytes, 32 << 10), 1 << 20)


def pooled(shape: tuple[int, ...], dtype: np.dtype | type = np.uint8) -> np.ndarray:
    """An empty array for brief use, from PyArrow's pool, which reuses what was just freed.

    In a Dask worker `malloc` maps new pages for each, which are several times slower to fill.
    A small budget has the system's pool, whose aligned blocks would fragment the heap.
    """
    if pa.default_memory_pool().backend_name == "system":
        return np.empty(shape, dtype)
    memory = pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory)


def as_bytes(array: np.ndarray) -> np.ndarray:
    """The bytes of a contiguous array, shared with it."""
    return array.reshape(-1).view(np.uint8)


def read_exactly(file: RawIOBase, out: np.ndarray) -> None:
    _fill(file, as_bytes(out).data)


def _fill(file: RawIOBase, rest: memoryview) -> None:
    while len(rest):
        count = file.readinto(rest)
        if not count:
            raise StoreError(
                f"{getattr(file, 'name', 'a file')} ends early. Copy it again from its source."
            )
        rest = rest[count:]


def read_rectangle(
    file: RawIOBase,
    offset: int,
    width: int,
    dtype: np.dtype,
    out: np.ndarray,
    row: int,
    column: int,
) -> None:
    """Fill the 2-D `out` from the array of `width` columns that starts `offset` bytes in."""
    rows, columns = out.shape
    size = dtype.itemsize
    offset += row * width * size
    straight = out.dtype == dtype and out.flags.c_contiguous
    if straight and columns == width:
        file.seek(offset)
        read_exactly(file, out)
        return

    staging = pooled((max(1, staging_bytes(out.nbytes) // size),), dtype)
    if width <= len(staging) and (width - columns) * size <= _WORTH_A_SEEK:
        file.seek(offset)
        for start, stop in spans(0, rows, len(staging) // width):
            band = staging[: (stop - start) * width]
            read_exactly(file, band)
            out[start:stop] = band.reshape(-1, width)[:, column : column + columns]
        return

    if straight:
        memory, length = as_bytes(out).data, columns * size
        for index in range(rows):
            file.seek(offset + (index * width + column) * size)
            _fill(file, memory[index * length : (index + 1) * length])
        return

    for index in range(rows):
        file.seek(offset + (index * width + column) * size)
        for start, stop in spans(0, columns, len(staging)):
            read_exactly(file, staging[: stop - start])
            out[index, start:stop] = staging[: stop - start]
