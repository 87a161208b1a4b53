"""A piece that is several chunks wide crosses the link a chunk after another, as they are stored.

The device then puts them side by side. On the host that would take a second reading, since a
checksum covers a whole chunk, and a copy.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import ChunkedArray, Joined, Region, Source, VerbatimRead, spans
from ....clusters.device import Array, Load, view

JOINED = "joined chunks"  # the name of the buffer


def has_narrow_chunks(source: Source) -> bool:
    """Whether it is cut across, into chunks that are files of their own."""
    arrays = source.sources if isinstance(source, Joined) else (source,)
    is_plain = all(isinstance(each, ChunkedArray) for each in arrays)
    return is_plain and source.grain[1] < source.shape[1]


class ArrivingPiece(NamedTuple):
    """Part of a source, on its way to the device. With no `room` there, it crosses as rows."""

    source: Source
    rows: range
    columns: range
    dtype: np.dtype
    room: Array | None

    def load(self) -> Load:
        height, strips = len(self.rows), self._strips()
        regions = (Region((height, right - left), self.rows.start, left) for left, right in strips)
        shape = (height, len(self.columns)) if len(strips) == 1 else (height * len(self.columns),)
        return Load(shape, self.dtype, VerbatimRead(self.source, tuple(regions)))

    def as_rows(self, arrived: Array) -> Array:
        if arrived.ndim == 2:
            return arrived
        height, left = len(self.rows), 0
        out = view(self.room, (height, len(self.columns)), self.dtype)
        for width, alike in groupby(right - left for left, right in self._strips()):
            right = left + width * len(list(alike))
            strips = arrived[height * left : height * right].reshape(-1, height, width)
            # Splitting an axis never copies.
            out[:, left:right].reshape(height, -1, width)[...] = strips.transpose(1, 0, 2)
            left = right
        return out

    def _strips(self) -> list[tuple[int, int]]:
        """The ranges of columns that cross one after another."""
        if self.room is None or not has_narrow_chunks(self.source):
            return [(self.columns.start, self.columns.stop)]
        return list(spans(self.columns.start, self.columns.stop, self.source.grain[1]))
