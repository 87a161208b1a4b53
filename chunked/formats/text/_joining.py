"""Columns of text joined row by row. PyArrow's own function takes three times as long."""

from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numba.core import cgutils
from numba.extending import intrinsic

from ...columns import bytes_of


def joined(*pieces: pa.Array | str) -> pa.Array:
    """Each row's cells end to end. A piece is one string, or large_string with no nulls."""
    columns, fixed = [], [""]  # the strings are before, between and after the columns
    for piece in pieces:
        if isinstance(piece, str):
            fixed[-1] += piece
        else:
            columns.append(bytes_of(piece))
            fixed.append("")
    between = [np.frombuffer(text.encode(), np.uint8) for text in fixed]
    ends = sum(map(len, between)) * np.arange(len(columns[0][0]))
    for offsets, _ in columns:
        ends += offsets - offsets[0]
    out, places = pa.allocate_buffer(int(ends[-1])), ends[:-1].copy()  # its pool keeps its pages
    for number, (offsets, data) in enumerate(columns):
        before = between[0] if not number else between[0][:0]
        _append(before, offsets, data, between[number + 1], places, np.frombuffer(out, np.uint8))
    return pa.Array.from_buffers(pa.large_string(), len(places), [None, pa.py_buffer(ends), out])


@intrinsic
def _copy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """`memcpy`, between two addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (builder.inttoptr(each, cgutils.voidptr_t) for each in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return numba.void(numba.int64, numba.int64, numba.int64), generate


@numba.njit(nogil=True, cache=True)
def _append(
    before: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    after: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a cell between two strings to each row, whose text so far ends at its place in `out`."""
    target, source = np.int64(out.ctypes.data), np.int64(data.ctypes.data)
    for row in range(len(places)):
        place, size = places[row], offsets[row + 1] - offsets[row]
        for index in range(len(before)):
            out[place + index] = before[index]
        place += len(before)
        _copy(target + place, source + offsets[row], size)  # pyright: ignore[reportCallIssue]
        for index in range(len(after)):
            out[place + size + index] = after[index]
        places[row] = place + size + len(after)
