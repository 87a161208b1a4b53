"""`SearchKernels` for the CPU."""

import numba
import numpy as np
from numba.np.numpy_support import carray

from .....chunked.stores.graph import (
    GROUP,
    HEADER_WORDS,
    PLANE_WORDS,
    Partition,
    count_ones,
    is_removed,
    pointer_to,
)
from ._state import (
    ADDRESS,
    EDGES,
    FIRST_EDGE,
    FIRST_GROUP,
    FOUND,
    LACKING,
    MASK,
    NBYTES,
    NEAR,
    QUEUED,
    ROWS,
    WAITS,
    SearchState,
)

_NO_WEIGHTS = {name: np.empty(0, name or "uint32") for name in (None, "float32", "float64")}


def select(state: SearchState, frontier: np.ndarray, limit: float, following: np.ndarray) -> None:
    _select(state.distances, state.queued, state.counts, frontier, limit, following)


def follow(
    weights: str | None,
    state: SearchState,
    frontier: np.ndarray,
    following: np.ndarray,
    only: tuple[int, int, Partition] | None = None,
) -> None:
    index, address, partition = only or (-1, 0, None)
    rows = (partition.target_start, partition.target_stop) if partition else (0, WAITS)
    kind, unreached = _NO_WEIGHTS[weights], np.inf if weights else WAITS
    _follow(*state, frontier, following, index, address, *rows, kind, weights is None, unreached)


@numba.njit(nogil=True, cache=True)
def _select(
    distances: np.ndarray,
    queued: np.ndarray,
    counts: np.ndarray,
    frontier: np.ndarray,
    limit: float,
    following: np.ndarray,
) -> None:
    for index, vertex in enumerate(frontier):
        if distances[vertex] > limit:
            following[counts[QUEUED]], frontier[index] = vertex, WAITS
            counts[QUEUED] += 1
        else:
            queued[vertex >> 5] &= ~(1 << (vertex & 31))
            counts[NEAR] += 1


@numba.njit(nogil=True, cache=True)
def _follow(
    distances: np.ndarray,
    ends: np.ndarray,
    queued: np.ndarray,
    lowered: np.ndarray,
    table: np.ndarray,
    wanted: np.ndarray,
    counts: np.ndarray,
    frontier: np.ndarray,
    following: np.ndarray,
    only: int,
    only_address: int,
    low: int,
    high: int,
    kind: np.ndarray,
    unweighted: bool,
    unreached: float,
) -> None:
    # Each of the three loops makes loads that do not wait on one another, so their misses overlap.
    stretches, neighbours = np.empty((GROUP, 5), np.int64), np.empty(2 * GROUP, np.uint32)
    offers, firsts = np.empty(2 * GROUP, distances.dtype), table[:, FIRST_EDGE].copy()
    taken = start = stop = vertex = 0
    rows = len(frontier) * (len(ends) // len(distances))
    while taken < rows or start < stop:
        count = 0  # stretches of a row within a group: vertex, partition, group, start, stop
        while count < GROUP and (taken < rows or start < stop):
            if start == stop:
                layer = taken >= len(frontier)
                vertex, taken = np.int64(frontier[taken - layer * len(frontier)]), taken + 1
                if not low <= vertex < high:
                    continue
                row = vertex + layer * len(distances)
                start, stop = ends[row - 1] if row else 0, ends[row]
                continue
            index = _last_up_to(firsts, start)
            group, edge = divmod(start - firsts[index], GROUP)
            length = min(stop - start, GROUP - edge, firsts[index] + table[index, EDGES] - start)
            if index == only or (only < 0 and table[index, ADDRESS]):
                stretches[count] = vertex, index, group, edge, edge + length
                count += 1
            elif only < 0:
                wanted[table[index, FIRST_GROUP] + group] = counts[LACKING] = 1
            start += length

        filled = 0
        for place in range(count):
            source, index, group, edge, last = stretches[place]
            address = only_address if only >= 0 else table[index, ADDRESS]
            _decode(address, table[index], group, edge, last, neighbours[filled:])
            first = address + table[index, NBYTES] + kind.itemsize * GROUP * group
            weights = carray(pointer_to(first), GROUP, kind.dtype)
            mask = carray(pointer_to(address + table[index, MASK] + 64 * group), 64, np.uint8)
            for each in range(edge, last):
                offers[filled] = distances[source] + (1 if unweighted else weights[each])
                if table[index, MASK] and is_removed(mask, 0, each):
                    offers[filled] = unreached
                filled += 1
            if filled > GROUP or place == count - 1:
                marks = queued, lowered
                _offer(neighbours[:filled], offers, distances, unreached, marks, counts, following)
                filled = 0


@numba.njit(forceinline=True)
def _last_up_to(values: np.ndarray, wanted: int) -> int:
    """A binary search with no branch to mispredict."""
    place, size = 0, len(values)
    while size > 1:
        half = size >> 1
        place, size = place + half * (values[place + half] <= wanted), size - half
    return place


@numba.njit(forceinline=True)
def _decode(
    address: int, partition: np.ndarray, group: int, start: int, stop: int, out: np.ndarray
) -> None:
    """Edges `start`, which begins a row or the group, to `stop` of one row."""
    groups = (partition[EDGES] + GROUP - 1) // GROUP
    words = carray(pointer_to(address), partition[NBYTES] // 4, np.uint32)
    gaps = carray(pointer_to(address), partition[NBYTES], np.uint8)
    planes = HEADER_WORDS * groups + PLANE_WORDS * group
    at = 4 * ((HEADER_WORDS + PLANE_WORDS) * groups + partition[ROWS])
    at += words[HEADER_WORDS * group] + start
    for word in range(16):
        mask = (1 << min(max(start - 32 * word, 0), 32)) - 1
        at += count_ones(words[planes + word] & mask)
        at += 2 * count_ones(words[planes + 16 + word] & mask)
    neighbour = 0
    for edge in range(start, stop):
        low, high = words[planes + (edge >> 5)], words[planes + 16 + (edge >> 5)]
        length, gap = 1 + (low >> (edge & 31) & 1) + 2 * (high >> (edge & 31) & 1), 0
        for byte in range(4):  # unsigned indices let these become one load
            gap |= np.int64(gaps[np.uint64(at) + np.uint64(byte)]) << 8 * byte
        neighbour, at = neighbour + (gap & (1 << 8 * length) - 1), at + length
        out[edge - start] = neighbour


@numba.njit(forceinline=True)
def _offer(
    vertices: np.ndarray,
    offers: np.ndarray,
    distances: np.ndarray,
    unreached: float,
    marks: tuple[np.ndarray, np.ndarray],
    counts: np.ndarray,
    following: np.ndarray,
) -> None:
    (queued, lowered), better = marks, 0
    for index, vertex in enumerate(vertices):
        vertices[better], offers[better] = vertex, offers[index]
        better += offers[index] < distances[vertex]
    for index, vertex in enumerate(vertices[:better]):
        counts[FOUND] += distances[vertex] == unreached
        distances[vertex], bit = min(distances[vertex], offers[index]), 1 << (vertex & 31)
        lowered[vertex >> 5] |= bit
        if not queued[vertex >> 5] & bit:
            queued[vertex >> 5] |= bit
            following[counts[QUEUED]] = vertex
            counts[QUEUED] += 1
