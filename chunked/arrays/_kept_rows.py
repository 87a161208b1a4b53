"""The rows of a matrix that a filter keeps."""

from dataclasses import dataclass, field

import numpy as np

from ._raw import pooled
from ._sources import whole_grains
from ._views import View

_BLOCK = 4096  # rows


@dataclass(frozen=True)
class RowMask:
    """A bit for each row, which is little enough to travel with a task."""

    bits: bytes = field(repr=False)
    before: tuple[int, ...] = field(repr=False)  # the kept rows before each block, and in all

    @classmethod
    def of(cls, kept: np.ndarray) -> "RowMask":
        counts = [int(kept[start : start + _BLOCK].sum()) for start in range(0, len(kept), _BLOCK)]
        return cls(np.packbits(kept).tobytes(), tuple(np.cumsum([0, *counts]).tolist()))

    @property
    def count(self) -> int:
        return self.before[-1]

    def kept(self, start: int, stop: int) -> np.ndarray:
        """Whether each of these rows is kept."""
        packed = np.frombuffer(self.bits, np.uint8)[start // 8 : stop // 8 + 1]
        return np.unpackbits(packed).view(bool)[start % 8 :][: stop - start]

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """Where the kept rows from the `start`th up to the `stop`th are, among all rows."""
        first = int(np.searchsorted(self.before, start, "right")) - 1
        blocks = range(first, int(np.searchsorted(self.before, stop)))
        found = [
            block * _BLOCK + np.flatnonzero(self.kept(block * _BLOCK, (block + 1) * _BLOCK))
            for block in blocks
        ]
        return np.concatenate(found)[start - self.before[first] :][: stop - start]


@dataclass(frozen=True)
class KeptRows(View):
    """Some rows of a 2-D source, in their order."""

    mask: RowMask

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.count, self.source.shape[1]

    def overhead(self, nbytes: int) -> int:
        numbers = 32 * (nbytes // (self.shape[1] * self.dtype.itemsize) + _BLOCK)
        return 2 * nbytes + numbers + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        if not out.size:
            return
        wanted = self.mask.numbers(row, row + len(out))
        step, done = whole_grains(len(out), self.grain[0]), 0
        while done < len(out):
            top = int(wanted[done])
            stop = int(np.searchsorted(wanted, (top // step + 1) * step))
            band = pooled((int(wanted[stop - 1]) + 1 - top, *out.shape[1:]), out.dtype)
            self.source.read(band, top, column)
            out[done:stop], done = band[wanted[done:stop] - top], stop
