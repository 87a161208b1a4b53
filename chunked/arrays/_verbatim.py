"""Reads whose checksums the caller may take itself, as a GPU does far more quickly than a core."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._chunk_files import OwedCheck
from ._sources import Source
from ._zarr import ChunkedArray


class Region(NamedTuple):
    shape: tuple[int, ...]
    row: int
    column: int = 0


@dataclass(frozen=True)
class VerbatimRead:
    """Fills a contiguous array with regions of a source, end to end, and does nothing else."""

    source: Source
    regions: tuple[Region, ...]

    def __call__(self, out: np.ndarray) -> None:
        for part, region in self._parts(out):
            self.source.read(part, region.row, region.column)

    def deferring_checks(self, out: np.ndarray) -> list[OwedCheck]:
        """The same, but nothing may use `out` until the returned checks are settled."""
        if not isinstance(self.source, ChunkedArray):
            self(out)
            return []
        owed: list[OwedCheck] = []
        for part, region in self._parts(out):
            self.source.read(part, region.row, region.column, owed=owed)
        return owed

    def _parts(self, out: np.ndarray) -> Iterator[tuple[np.ndarray, Region]]:
        assert out.flags.c_contiguous
        rest = out.reshape(-1)
        for region in self.regions:
            size = math.prod(region.shape)
            yield rest[:size].reshape(region.shape), region
            rest = rest[size:]
