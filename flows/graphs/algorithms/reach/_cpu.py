"""`ReachKernels` for the CPU."""

from typing import Any

import numba
import numpy as np

from .....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    compare_and_swap,
    decode_edges,
    decode_gaps,
    decode_rows,
    is_removed,
)

# The bits of a mark: that the pivot reaches the vertex, that the vertex reaches the pivot, that
# both were so before this pass, and that they were before the last, so that its row is done with.
BOTH_WAYS, SETTLED, SPENT = 1 | 2, 4, 8


def spread(
    marks: np.ndarray, changed: np.ndarray, partition: Partition, packed: np.ndarray
) -> None:
    _spread(marks, changed, partition.sections(packed), partition.edges)


def widen(marks: np.ndarray, changed: np.ndarray, partition: Partition, packed: np.ndarray) -> None:
    _widen(marks, changed, partition.sections(packed), partition.edges)


def pick_edges(
    marks: np.ndarray,
    groups: np.ndarray,
    depths: np.ndarray,
    inward: np.ndarray,
    outward: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    _pick_edges(marks, groups, depths, inward, outward, partition.sections(packed), partition.edges)


@numba.njit(nogil=True, cache=True)
def _spread(marks: np.ndarray, changed: np.ndarray, parts: Sections, edges: int) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        decoded = False
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            mark, source = marks[target], np.uint64(0)
            if mark & SPENT:
                continue
            if not decoded:
                decode_gaps(parts, group, gaps)
                decoded = True
            for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                source += gaps[edge]
                forwards, backwards = marks[source] & ~mark & 1, mark & ~marks[source] & 2
                if forwards | backwards and not is_removed(parts[4], group, edge):
                    _set_bits(marks, target, forwards)
                    _set_bits(marks, source, backwards)
                    mark, changed[0] = marks[target], 1


@numba.njit(forceinline=True)
def _set_bits(marks: np.ndarray, vertex: Any, bits: Any) -> None:
    seen = marks[vertex]
    while bits & ~seen and not compare_and_swap(marks, vertex, seen, seen | bits):
        seen = marks[vertex]


@numba.njit(nogil=True, cache=True)
def _widen(marks: np.ndarray, changed: np.ndarray, parts: Sections, edges: int) -> None:
    ends, bounds = np.empty((2, GROUP), np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        for edge in range(decode_edges(parts, group, edges, bounds, ends)):
            source, target = ends[0, edge], ends[1, edge]
            mark = marks[source]
            if mark + marks[target] == 1:
                marks[target if mark else source], changed[0] = 2, 1


@numba.njit(nogil=True, cache=True)
def _pick_edges(
    marks: np.ndarray,
    groups: np.ndarray,
    depths: np.ndarray,
    inward: np.ndarray,
    outward: np.ndarray,
    parts: Sections,
    edges: int,
) -> None:
    ends, bounds = np.empty((2, GROUP), np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        in_giant = True
        for vertex in decode_rows(parts, group, edges, bounds):
            in_giant &= marks[vertex] == BOTH_WAYS
        for edge in range(0 if in_giant else decode_edges(parts, group, edges, bounds, ends)):
            mark = marks[ends[0, edge]]
            if mark == BOTH_WAYS or mark != marks[ends[1, edge]]:
                continue
            source, target = groups[ends[0, edge]], groups[ends[1, edge]]
            if source != target and depths[source] >= depths[target]:
                _raise(inward, target, depths[source] + 1, source)
                _raise(outward, source, 0xFFFFFFFF - depths[target], target)


@numba.njit(forceinline=True)
def _raise(picks: np.ndarray, index: Any, high: Any, low: Any) -> None:
    pick, seen = np.uint64(high) << np.uint64(32) | np.uint64(low), picks[index]
    while seen < pick and not compare_and_swap(picks, index, seen, pick):
        seen = picks[index]
