"""`UpdateKernels` for the CPU."""

import numba
import numpy as np

from ....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    atomic_add,
    decode_gaps,
    decode_rows,
    is_removed,
)
from ..build import NO_EDGE

_HALF = np.uint64(32)


@numba.njit(nogil=True, cache=True)
def look_up(ids: np.ndarray, numbers: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    # Many searches go in step, so that their cache misses overlap.
    places = np.empty(32, np.int64)
    for first in range(0, len(wanted), len(places)):
        own, size = wanted[first : first + len(places)], len(ids)
        places[:] = 0
        while size > 1:
            half = size >> 1
            for lane, id in enumerate(own):
                places[lane] += half * (ids[places[lane] + half] <= id)
            size -= half
        for lane, id in enumerate(own):
            if ids[places[lane]] == id:
                out[first + lane] = numbers[places[lane]]


@numba.njit(nogil=True, cache=True)
def mirror(keys: np.ndarray, out: np.ndarray, loops: bool) -> None:
    for index, key in enumerate(keys):
        turned = key << _HALF | key >> _HALF
        out[index] = turned if loops or turned != key else NO_EDGE


@numba.njit(nogil=True, cache=True)
def mark_keys(keys: np.ndarray, others: np.ndarray, value: int, found: np.ndarray) -> None:
    at = 0
    for other in others:
        at = _gallop(keys, at, other)
        if at < len(keys) and keys[at] == other:
            found[at] = value


@numba.njit(nogil=True, cache=True)
def sift(keys: np.ndarray, found: np.ndarray, value: int, counts: np.ndarray) -> None:
    for index, key in enumerate(keys):
        if found[index] != value or key == NO_EDGE:
            keys[index] = NO_EDGE
        else:
            counts[0] += 1
            if key >> _HALF == key << _HALF >> _HALF:  # a loop
                counts[1] += 1


def find_edges(
    keys: np.ndarray,
    found: np.ndarray,
    span: tuple[int, int],
    positions: np.ndarray,
    counts: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    layout = partition.sections(packed), partition.edges, partition.position
    _find_edges(keys, found, *span, positions, counts, *layout)


@numba.njit(forceinline=True)
def _gallop(keys: np.ndarray, start: int, wanted: np.uint64) -> int:
    """The first place from `start` on whose key is not below the wanted one."""
    stop, stride = start, 1
    while stop < len(keys) and keys[stop] < wanted:
        start, stop, stride = stop + 1, stop + stride, 2 * stride
    stop = min(stop, len(keys))
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if keys[middle] < wanted else (start, middle)
    return start


@numba.njit(nogil=True, cache=True)
def _find_edges(
    keys: np.ndarray,
    found: np.ndarray,
    low: int,
    high: int,
    positions: np.ndarray,
    counts: np.ndarray,
    parts: Sections,
    edges: int,
    first: int,
) -> None:
    gaps, bounds, at = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64), 0
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            key = np.uint64(target) << _HALF
            for edge in range(bounds[row], bounds[row + 1]):
                key += gaps[edge]
                at = _gallop(keys, at, key)
                if at == len(keys):
                    return
                if keys[at] >> _HALF != target:
                    break
                if keys[at] != key or is_removed(parts[4], group, edge):
                    continue
                found[at], position = 1, first + GROUP * group + edge
                if low <= position < high:
                    place = atomic_add(counts, 0, 1)
                    if place < len(positions):
                        positions[place] = position
                    if key << _HALF >> _HALF == target:
                        atomic_add(counts, 1, 1)
