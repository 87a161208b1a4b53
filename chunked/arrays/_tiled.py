"""An array whose blocks, of any sizes, are each a raw file in one folder."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ._npy import NpyArray
from ._raw import staging_bytes
from ._sources import as_2d


@dataclass(frozen=True)
class Tiled:
    """A source whose blocks are raw files in `folder`, cut at `bounds`."""

    folder: Path
    bounds: tuple[tuple[int, ...], ...]  # along each axis, where the blocks start, and the end
    dtype: np.dtype
    zeros: frozenset[tuple[int, ...]] = frozenset()  # blocks that are all zero, and have no file

    @staticmethod
    def path_of(folder: Path, index: tuple[int, ...]) -> Path:
        return folder / ".".join(map(str, (*index, 0)[:2]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(bounds[-1] for bounds in self.bounds)

    @property
    def grain(self) -> tuple[int, int]:
        return 1, max(1, self.bounds[1][1]) if len(self.bounds) > 1 else 1

    def overhead(self, nbytes: int) -> int:
        return staging_bytes(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, (down, across) = as_2d(out), (*self.bounds, (0, 1))[:2]
        for i, top, rows in _overlaps(down, row, out.shape[0]):
            for j, left, columns in _overlaps(across, column, out.shape[1]):
                if (i, j)[: len(self.bounds)] in self.zeros:
                    out[rows, columns] = 0
                    continue
                shape = down[i + 1] - down[i], across[j + 1] - across[j]
                block = NpyArray(self.path_of(self.folder, (i, j)), shape, self.dtype, 0, False)
                block.read(out[rows, columns], top, left)


def _overlaps(bounds: tuple[int, ...], start: int, count: int) -> Iterator[tuple[int, int, slice]]:
    """Each block under a range: its index, where the range starts in it, and its part of that."""
    done = 0
    while done < count:
        index = bisect_right(bounds, start + done) - 1
        stop = min(count, bounds[index + 1] - start)
        yield index, start + done - bounds[index], slice(done, stop)
        done = stop
