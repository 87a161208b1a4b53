"""`SearchKernels` for the CPU.

A row lies behind four loads that each miss the cache: its place, its group's planes, its gaps, and
its neighbours' distances. So `_follow` takes each of those steps for a batch of rows, and
prefetches for the next step.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .....chunked.stores.graph import (
    GROUP,
    HEADER_WORDS,
    PLANE_WORDS,
    Partition,
    count_ones,
    lean_helper,
    lean_kernel,
    load_as,
    prefetch,
    prefetch_address,
)
from ._state import (
    ADDRESS,
    EDGES,
    FIRST_EDGE,
    FIRST_GROUP,
    LACKING,
    LIMIT,
    MASK,
    MOVED,
    NBYTES,
    NEAR,
    QUEUED,
    REACH,
    REACHED,
    ROUNDS,
    ROWS,
    SIZE,
    VERTICES_A_CALL,
    WAITS,
    SearchState,
)

_BATCH = 64  # stretches. A stretch is the part of a row that lies in one group
_PLANE_BYTES = GROUP // 8

# A stretch's vertex; its first and last edge in the group; and the addresses of the group's header,
# planes, weights and mask, and of the partition's gaps.
_VERTEX, _START, _STOP, _HEADER, _PLANES, _WEIGHTS, _MASK, _GAPS, _FIELDS = range(9)

# The stretches, their edges' far ends, the distances that they offer, and an array of the weights'
# type. Without weights, that is None.
_Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]


def select(weights: str, state: SearchState) -> None:
    _select(state)


def follow(
    weights: str | None, state: SearchState, only: tuple[int, int, Partition] | None = None
) -> None:
    index, address, partition = only or (-1, 0, None)
    rows = (partition.target_start, partition.target_stop) if partition else (0, WAITS)
    _follow(state, *_scratch(weights, state), index, address, *rows)


def end_round(weights: str | None, state: SearchState) -> None:
    _end_round(state.counts, state.limits)


def rounds(weights: str | None, state: SearchState) -> Callable[[], None]:
    return partial(_rounds, state, *_scratch(weights, state), -1, 0, 0, WAITS)


def _scratch(weights: str | None, state: SearchState) -> _Scratch:
    return (
        np.empty((_BATCH, _FIELDS), np.int64),
        np.empty(2 * GROUP, np.uint32),
        np.empty(2 * GROUP, state.distances.dtype),
        np.empty(0, weights) if weights else None,
    )


@lean_kernel
def _rounds(
    state: SearchState,
    stretches: np.ndarray,
    neighbours: np.ndarray,
    offers: np.ndarray,
    kind: np.ndarray | None,
    only: int,
    only_address: int,
    low: int,
    high: int,
) -> None:
    taken = 0
    while state.counts[SIZE] and taken < VERTICES_A_CALL:
        taken += state.counts[SIZE]
        if kind is not None:
            _select(state)
        _follow(state, stretches, neighbours, offers, kind, only, only_address, low, high)
        _end_round(state.counts, state.limits)


@lean_kernel
def _select(state: SearchState) -> None:
    counts = state.counts
    frontier = state.odd_queue if counts[ROUNDS] & 1 else state.even_queue
    following = state.even_queue if counts[ROUNDS] & 1 else state.odd_queue
    for place in range(counts[SIZE]):
        vertex = frontier[place]
        if state.distances[vertex] > state.limits[LIMIT]:
            following[counts[QUEUED]], frontier[place] = vertex, WAITS
            counts[QUEUED] += 1
        else:
            state.queued[vertex >> 5] &= ~(1 << (vertex & 31))
            counts[NEAR] += 1


@lean_kernel
def _end_round(counts: np.ndarray, limits: np.ndarray) -> None:
    few = 4 * counts[NEAR] < counts[SIZE]
    if counts[MOVED] and few:  # the last move was too short
        limits[REACH] *= 2
    if counts[MOVED] and 4 * counts[NEAR] > 3 * counts[SIZE]:  # or too long
        limits[REACH] = max(limits[REACH] / 2, 1e-300)
    if few:
        limits[LIMIT] += limits[REACH]
    counts[ROUNDS], counts[SIZE], counts[MOVED] = counts[ROUNDS] + 1, counts[QUEUED], few
    counts[QUEUED] = counts[NEAR] = counts[LACKING] = 0


@lean_kernel
def _follow(
    state: SearchState,
    stretches: np.ndarray,
    neighbours: np.ndarray,
    offers: np.ndarray,
    kind: np.ndarray | None,
    only: int,
    only_address: int,
    low: int,
    high: int,
) -> None:
    counts, ends, table, vertices = state.counts, state.ends, state.table, len(state.distances)
    frontier = state.odd_queue if counts[ROUNDS] & 1 else state.even_queue
    size, weight_bytes = counts[SIZE], 0 if kind is None else kind.itemsize
    rows = 2 * size if len(ends) > vertices else size  # the base's, and then any delta's
    taken = start = stop = vertex = 0
    while taken < rows or start < stop:
        count = 0
        while count < _BATCH and (taken < rows or start < stop):
            if start == stop:
                vertex = np.int64(frontier[taken if taken < size else taken - size])
                if low <= vertex < high:
                    row = vertex if taken < size else vertex + vertices
                    start, stop = ends[row - 1] if row else 0, ends[row]
                taken += 1
                continue
            index = _partition_of(table, start)
            place = start - table[index, FIRST_EDGE]
            group, edge = place // GROUP, place % GROUP
            length = min(stop - start, GROUP - edge, table[index, EDGES] - place)
            start += length
            address = table[index, ADDRESS] if only < 0 else only_address * (index == only)
            if address:
                own, groups = stretches[count], (table[index, EDGES] + GROUP - 1) // GROUP
                own[_VERTEX], own[_START], own[_STOP] = vertex, edge, edge + length
                own[_HEADER] = address + 4 * HEADER_WORDS * group
                own[_PLANES] = address + 4 * (HEADER_WORDS * groups + PLANE_WORDS * group)
                own[_WEIGHTS] = address + table[index, NBYTES] + weight_bytes * GROUP * group
                mask = table[index, MASK]
                own[_MASK] = address + mask + _PLANE_BYTES * group if mask else 0
                words = (HEADER_WORDS + PLANE_WORDS) * groups + table[index, ROWS]
                own[_GAPS] = address + 4 * words
                prefetch_address(own[_HEADER])
                for line in range(3):
                    prefetch_address(own[_PLANES] + 63 * line)
                count += 1
            elif only < 0:
                state.wanted[table[index, FIRST_GROUP] + group] = counts[LACKING] = 1

        for each in range(count):
            own = stretches[each]
            own[_GAPS] += load_as(np.uint32, own[_HEADER]) + _bytes_before(
                own[_PLANES], own[_START]
            )
            prefetch_address(own[_GAPS])

        filled = 0
        for each in range(count):
            filled = _decode(stretches[each], state.distances, kind, neighbours, offers, filled)
            if filled > GROUP or each == count - 1:
                _offer(state, neighbours, offers, filled, WAITS if kind is None else np.inf)
                filled = 0


@lean_helper
def _partition_of(table: np.ndarray, edge: int) -> int:
    """A binary search with no branch to mispredict."""
    index, size = np.uint64(0), np.uint64(len(table))
    while size > 1:
        half = size >> np.uint64(1)
        index += half * np.uint64(table[index + half, FIRST_EDGE] <= edge)
        size -= half
    return np.int64(index)  # pyright: ignore[reportReturnType]


@lean_helper
def _bytes_before(planes: int, edge: int) -> int:
    """The length of the gaps of a group's edges before this one."""
    total = edge
    for word in range(GROUP // 64):
        bits = edge - 64 * word
        mask = -1 if bits >= 64 else (1 << max(bits, 0)) - 1
        total += count_ones(load_as(np.int64, planes + 8 * word) & mask)
        total += 2 * count_ones(load_as(np.int64, planes + _PLANE_BYTES + 8 * word) & mask)
    return total


@lean_helper
def _decode(
    stretch: np.ndarray,
    distances: np.ndarray,
    kind: np.ndarray | None,
    neighbours: np.ndarray,
    offers: np.ndarray,
    filled: int,
) -> int:
    """Add a stretch's remaining edges to the `filled` that are listed. Returns the new number."""
    at, planes, mask, neighbour = stretch[_GAPS], stretch[_PLANES], stretch[_MASK], 0
    distance, weights = distances[stretch[_VERTEX]], stretch[_WEIGHTS]
    for edge in range(stretch[_START], stretch[_STOP]):
        byte, bit = edge >> 3, edge & 7
        low = load_as(np.int8, planes + byte) >> bit & 1
        high = load_as(np.int8, planes + _PLANE_BYTES + byte) >> bit & 1
        length = 1 + low + 2 * high
        neighbour += load_as(np.int64, at) & (1 << 8 * length) - 1
        at += length
        if mask and load_as(np.int8, mask + byte) >> bit & 1:
            continue
        prefetch(distances, neighbour)
        weight = 1 if kind is None else load_as(kind.dtype, weights + kind.itemsize * edge)
        neighbours[filled], offers[filled] = neighbour, distance + weight
        filled += 1
    return filled


@lean_helper
def _offer(
    state: SearchState, vertices: np.ndarray, offers: np.ndarray, count: int, unreached: float
) -> None:
    distances, counts, better = state.distances, state.counts, 0
    following = state.even_queue if counts[ROUNDS] & 1 else state.odd_queue
    for place in range(count):  # with no branch, which could not be predicted
        vertex, offer = vertices[place], offers[place]
        vertices[better], offers[better] = vertex, offer
        better += offer < distances[vertex]
    reached, queued = counts[REACHED], counts[QUEUED]
    for place in range(better):
        vertex = vertices[place]
        word, bit = vertex >> 5, 1 << (vertex & 31)
        reached += distances[vertex] == unreached
        distances[vertex] = min(distances[vertex], offers[place])
        state.lowered[word] |= bit
        if not state.queued[word] & bit:
            state.queued[word] |= bit
            following[queued] = vertex
            queued += 1
    counts[REACHED], counts[QUEUED] = reached, queued
