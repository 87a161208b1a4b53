"""Edges as sort keys: `target << 32 | source`, in vertex numbers, made as they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numba
import numpy as np

from ....chunked.arrays import Once, Source, spans
from ....chunked.stores import bands
from ....clusters.device import pages
from ._codes import Translated
from ._edges import INT64, Edges

_LOOKUP_BYTES = 16  # for each vertex
NO_EDGE = np.uint64((1 << 64) - 1)  # it sorts after every edge


def _build(ids: Source, numbers: Source) -> tuple[np.ndarray, int, int, np.ndarray, np.ndarray]:
    """From ids to numbers. The first array is indexed by an id's high bits.

    Where the ids are dense it holds their numbers; where they are sparse it holds a place in `ids`
    from which to search.
    """
    (vertices,), ends = ids.shape, np.empty(2, INT64)
    ids.read(ends[:1], 0)
    ids.read(ends[1:], vertices - 1)
    lowest, spread = int(ends[0]), int(ends[1]) - int(ends[0])
    if spread < 4 * vertices:
        table = pages(4 * spread + 4, dense=True).view(np.uint32)
        step = max(8 << 10, vertices // 512)
        for some, theirs in zip(bands(ids, 8 * step), bands(numbers, 4 * step), strict=True):
            table[some - lowest] = theirs
        return table, lowest, 0, np.empty(0, INT64), np.empty(0, np.uint32)

    all_ids, all_numbers = pages(8 * vertices).view(INT64), pages(4 * vertices).view(np.uint32)
    ids.read(all_ids, 0)
    numbers.read(all_numbers, 0)
    shift = min(63, (spread // vertices).bit_length())
    table = pages(4 * (spread >> shift) + 8).view(np.uint32)
    _index(all_ids, lowest, shift, table)
    return table, lowest, shift, all_ids, all_numbers


def numbered_ends(edges: Edges, ids: Source, numbers: Source) -> tuple[Source, int]:
    """Each edge's source and target as vertex numbers, and the memory that reading them keeps."""
    if edges.coded:
        translation = edges.coded.as_numbers(numbers)
        return Translated(edges.coded.ends, translation), translation.held
    return _LookedUp(edges, ids, numbers), edges.held + _LOOKUP_BYTES * ids.shape[0]


@dataclass(frozen=True)
class _LookedUp:
    edges: Edges
    ids: Source
    numbers: Source
    _lookup: Once[Sequence] = field(default_factory=Once, init=False, compare=False)
    dtype = np.dtype("uint32")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.edges.count, 2

    @property
    def grain(self) -> tuple[int, int]:
        return self.edges.table.grain[0], 2

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.edges.table.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        lookup, dtype = self._lookup.get(partial(_build, self.ids, self.numbers)), self.edges.dtype
        ends = out.view(dtype) if dtype.itemsize == 4 else np.empty(out.shape, dtype)
        self.edges.read_pairs(ends, row)
        _renumber(ends.reshape(-1), out.reshape(-1), *lookup)


@dataclass(frozen=True)
class EdgeKeys:
    """With `undirected`, the edges are followed by their reverses."""

    ends: Source  # uint32: a source's number and its target's, which are a key's two halves
    undirected: bool
    dtype = np.dtype("uint64")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.ends.shape[0] * (1 + self.undirected),)

    @property
    def grain(self) -> tuple[int, int]:
        return self.ends.grain[0], 1

    def overhead(self, nbytes: int) -> int:
        return self.ends.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        count = self.ends.shape[0]
        for start, stop in spans(row, row + len(out), count):
            keys = out[start - row : stop - row]
            self.ends.read(keys.view(np.uint32).reshape(-1, 2), start % count)
            if start >= count:
                _reverse(keys)


@dataclass(frozen=True)
class EdgeWeights:
    """The weight of each of `EdgeKeys`' edges."""

    weights: Source
    dtype: np.dtype
    undirected: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.weights.shape[0] * (1 + self.undirected),)

    @property
    def grain(self) -> tuple[int, int]:
        return self.weights.grain

    def overhead(self, nbytes: int) -> int:
        return self.weights.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        (count,) = self.weights.shape
        for start, stop in spans(row, row + len(out), count):
            self.weights.read(out[start - row : stop - row], start % count)


@numba.njit(inline="always")
def _slot(id: int, lowest: int, shift: int) -> np.uint64:
    return (np.uint64(np.int64(id)) - np.uint64(lowest)) >> np.uint64(shift)


@numba.njit(nogil=True, cache=True)
def _index(ids: np.ndarray, lowest: int, shift: int, table: np.ndarray) -> None:
    for id in ids:
        table[_slot(id, lowest, shift) + np.uint64(1)] += 1
    for slot in range(1, len(table)):
        table[slot] += table[slot - 1]


@numba.njit(nogil=True, cache=True)
def _renumber(
    values: np.ndarray,
    out: np.ndarray,
    table: np.ndarray,
    lowest: int,
    shift: int,
    ids: np.ndarray,
    numbers: np.ndarray,
) -> None:
    # The limits matter only if the input changes under us, which the job reports at its end.
    last = np.uint64(len(table) - 1 - (len(ids) > 0))
    if len(ids) == 0:
        for index in range(len(values)):
            out[index] = table[min(_slot(values[index], lowest, 0), last)]
        return
    for index in range(len(values)):
        slot = min(_slot(values[index], lowest, shift), last)
        low, high = np.int64(table[slot]), np.int64(table[slot + np.uint64(1)])
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if ids[middle] <= values[index] else (low, middle)
        out[index] = numbers[low]


@numba.njit(nogil=True, cache=True)
def _reverse(keys: np.ndarray) -> None:
    half = np.uint64(32)
    for index in range(len(keys)):
        turned = keys[index] << half | keys[index] >> half
        keys[index] = NO_EDGE if turned == keys[index] else turned  # a loop is stored once
