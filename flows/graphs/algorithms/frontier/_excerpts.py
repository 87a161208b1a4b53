"""Reading only some groups of a partition that is on the disk."""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from .....chunked.stores.graph import GROUP, HEADER_WORDS, PLANE_WORDS, Adjacency, group_count


class Excerpts:
    def __init__(self, edges: Adjacency, first_groups: np.ndarray) -> None:
        self._edges, self._first_groups = edges, first_groups

    def split(self, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """From a flag for each of the graph's groups: partitions' places, with their own groups."""
        groups = np.flatnonzero(wanted)
        start = 0
        while start < len(groups):  # a thin frontier wants few of the partitions
            index = int(self._first_groups.searchsorted(groups[start], "right")) - 1
            first = self._first_groups[index]
            last = first + group_count(self._edges.partitions[index].edges)
            stop = int(groups.searchsorted(last))
            yield index, groups[start:stop] - first
            start = stop

    def read(self, wanted: tuple[int, np.ndarray], room: np.ndarray) -> tuple[int, np.ndarray]:
        """Put the groups where they would be if the whole partition were in `room`."""
        index, groups = wanted
        partition = self._edges.partitions[index]
        (packed, weights), mask = self._edges.mapped(partition), self._edges.mask_start(partition)
        _copy_groups(packed, group_count(partition.edges), partition.rows, groups, room)
        if weights is not None:
            into = room[partition.nbytes : mask].view(np.dtype(self._edges.weights))
            _copy_weights(weights, groups, into)
        if partition.masked:
            start, stop = (GROUP // 8 * int(group) for group in (groups[0], groups[-1] + 1))
            self._edges.read_mask(partition.position + 8 * start, room[mask + start : mask + stop])
        return index, room


@numba.njit(nogil=True, cache=True)
def _copy_groups(
    packed: np.ndarray, count: int, rows: int, groups: np.ndarray, room: np.ndarray
) -> None:
    planes = 4 * HEADER_WORDS * count
    gaps = planes + 4 * PLANE_WORDS * count + 4 * rows
    offsets = packed[:planes].view(np.uint32)[::HEADER_WORDS]
    for group in groups:
        _copy(packed, 4 * HEADER_WORDS * group, 4 * HEADER_WORDS, room)
        _copy(packed, planes + 4 * PLANE_WORDS * group, 4 * PLANE_WORDS, room)
        stop = gaps + offsets[group + 1] if group + 1 < count else len(packed)
        _copy(packed, gaps + offsets[group], stop - gaps - offsets[group], room)


@numba.njit(nogil=True, cache=True)
def _copy_weights(weights: np.ndarray, groups: np.ndarray, room: np.ndarray) -> None:
    for group in groups:
        _copy(weights, GROUP * group, min(GROUP, len(weights) - GROUP * group), room)


@numba.njit(forceinline=True)
def _copy(source: np.ndarray, start: Any, length: Any, target: np.ndarray) -> None:
    for place in range(np.uint64(start), np.uint64(start + length)):
        target[place] = source[place]
