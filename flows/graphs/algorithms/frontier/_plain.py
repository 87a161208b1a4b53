"""Breadth-first search on a CPU that has unpacked the edges: the usual loop, with prefetches."""

import numpy as np

from .....chunked.stores.graph import lean_kernel, prefetch
from ...engine import REMOVED
from ._state import REACHED, ROUNDS, SIZE, VERTICES_A_CALL, SearchState

_UNREACHED = 0xFFFFFFFF
_AHEAD = 8  # vertices of the frontier between a prefetch and its use


@lean_kernel
def plain_levels(state: SearchState, neighbours: np.ndarray) -> None:
    """Run many rounds. `neighbours` has the rows end to end, as `state.ends` counts them."""
    distances, ends, counts = state.distances, state.ends, state.counts
    level, size, taken = counts[ROUNDS], counts[SIZE], 0
    while size and taken < VERTICES_A_CALL:
        frontier = state.odd_queue if level & 1 else state.even_queue
        following = state.even_queue if level & 1 else state.odd_queue
        level, queued = level + 1, 0
        for place in range(size):
            if place + 2 * _AHEAD < size:
                prefetch(ends, frontier[place + 2 * _AHEAD])
                prefetch(neighbours, ends[frontier[place + _AHEAD]] - 1)
            row = np.int64(frontier[place])
            while row < len(ends):  # in the base, and then in any delta
                for edge in range(ends[row - 1] if row else 0, ends[row]):
                    vertex = neighbours[np.uint64(edge)]
                    if size <= 2 * _AHEAD:  # no other vertex's work would hide this miss
                        prefetch(ends, vertex)
                    if vertex != REMOVED and distances[vertex] == _UNREACHED:
                        distances[vertex], following[queued] = level, vertex
                        queued += 1
                row += len(distances)
        counts[REACHED] += queued
        size, taken = queued, taken + size
    counts[ROUNDS], counts[SIZE] = level, size
