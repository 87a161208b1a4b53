"""Sources that put variables together."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ....chunked.arrays import Picked, Source


@dataclass(frozen=True)
class Beside:
    """Sources with the same rows, each to the right of the one before. A 1-D one is a column."""

    sources: tuple[Source, ...]

    @cached_property
    def _starts(self) -> list[int]:
        widths = (each.shape[1] if len(each.shape) > 1 else 1 for each in self.sources)
        return [0, *accumulate(widths)]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sources[0].shape[0], self._starts[-1]

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*{each.dtype for each in self.sources})

    @property
    def grain(self) -> tuple[int, int]:
        return max(each.grain for each in self.sources)

    def overhead(self, nbytes: int) -> int:
        return max(each.overhead(nbytes) for each in self.sources)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        while out.shape[1]:
            index = bisect_right(self._starts, column) - 1
            source, width = self.sources[index], self._starts[index + 1] - column
            own = out[:, :width] if len(source.shape) > 1 else out[:, 0]
            source.read(own, row, column - self._starts[index])
            out, column = out[:, width:], column + width


@dataclass(frozen=True)
class _Missing:
    """Columns of NaN."""

    shape: tuple[int, ...]
    dtype = np.dtype("float32")
    grain = (1, 1)

    def overhead(self, nbytes: int) -> int:
        return 0

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out.fill(np.nan)


def rearranged(source: Source, places: Sequence[int | None]) -> Source:
    """These columns of the source. Where a place is None, the column is all missing."""
    rows, columns = source.shape
    if list(places) == list(range(columns)):
        return source
    if None in places:
        source = Beside((source, _Missing((rows, 1))))
    return Picked(source, tuple(columns if place is None else place for place in places))
