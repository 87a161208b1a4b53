"""A covariance as its planners see it."""

from dataclasses import dataclass

import numpy as np

from ....chunked.arrays import Source, ceil_div
from .sums import Method

LARGEST_TILE = 2048


@dataclass(frozen=True)
class Shape:
    """All that a plan depends on, besides the budget."""

    source: Source  # any class's rows, as the real columns that are multiplied
    counts: tuple[int, ...]  # each class's rows
    pooled: bool
    dtype: np.dtype  # of the products
    result: np.dtype
    expansion: int = 1  # columns that are multiplied for each variable
    merged: bool = False  # whether an earlier result is added
    edges: int | None = None  # in place of a matrix: how many for each variable, or 0 if unknown
    rereads: bool = False  # whether a thread that finishes a tile may read its variables again
    against: int = 0  # if any, the first columns: tiles are then of all the others by these
    weighted: bool = False
    tensor: bool = True  # whether a GPU may use its tensor cores
    method: Method | None = None  # of summing, where that is not by centred panels

    @property
    def columns(self) -> int:
        return self.source.shape[1]

    @property
    def result_shape(self) -> tuple[int, int]:
        """Of each matrix."""
        rows = (self.columns - self.against) // self.expansion
        return rows, self.against // self.expansion or rows

    def strips(self, tile: int) -> tuple[int, int]:
        """How many the tiles have down, and across."""
        down = ceil_div(self.columns - self.against, tile)
        return down, ceil_div(self.against, tile) or down

    def blocks(self, tile: int, block: int) -> int:
        """How many blocks cover the tiles."""
        down, across = (ceil_div(strips, block) for strips in self.strips(tile))
        return down * across if self.against else triangle(down)

    def passes(self, tile: int, block: int) -> int:
        return ceil_div(self.strips(tile)[1], block)

    @property
    def matrices(self) -> list[range]:
        """The classes that go into each matrix of the result."""
        classes = range(len(self.counts))
        return [classes] if self.pooled else [classes[index : index + 1] for index in classes]


def triangle(side: int) -> int:
    return side * (side + 1) // 2
