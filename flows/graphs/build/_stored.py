"""Edges that are stored already, as records to be sorted again."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from ....chunked.arrays import Once, Source, read_all, staging_bytes
from ....chunked.stores.graph import Adjacency, unpack
from ...sorting import Records
from ._keys import NO_EDGE


def records_of(edges: Adjacency, renumbering: Source | None = None) -> Records:
    """With new numbers for the old or, without any, turned round."""
    arrays = [_Stored(edges, False, renumbering)]
    if edges.weights:
        arrays.append(_Stored(edges, True))
    return Records(tuple(arrays), held=4 * renumbering.shape[0] if renumbering else 0)


@dataclass(frozen=True)
class _Stored:
    """The edges' keys, or else their weights."""

    edges: Adjacency
    weights: bool
    renumbering: Source | None = None
    _numbers: Once[np.ndarray] = field(default_factory=Once, init=False, compare=False)
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._starts[-1],)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.edges.weights if self.weights else "uint64")

    def overhead(self, nbytes: int) -> int:
        return 3 * nbytes + staging_bytes(0) + (256 << 10)  # the system maps 64 KiB at a time

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        while len(out):
            index = bisect_right(self._starts, row) - 1
            partition, start = self.edges.partitions[index], row - self._starts[index]
            own, out = np.split(out, [partition.edges - start])
            (packed, weights), row = self.edges.mapped(partition), row + len(own)
            if self.weights and weights is not None:
                own[:] = weights[start : start + len(own)]
                continue
            ends = unpack(packed, partition.edges, partition.rows, start, start + len(own))
            halves = own.view(np.uint32)
            if self.renumbering:
                numbers = self._numbers.get(partial(read_all, self.renumbering))
                halves[:] = numbers[ends.reshape(-1)]
            else:
                halves[1::2], halves[::2] = ends[:, 0], ends[:, 1]
            if partition.masked:
                own[self.edges.removed(partition, start, start + len(own))] = NO_EDGE

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(partition.edges for partition in self.edges.partitions)]
