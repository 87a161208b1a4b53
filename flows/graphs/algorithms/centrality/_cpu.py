"""`CentralityKernels` for the CPU."""

import numba
import numpy as np

from .....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    atomic_add,
    decode_gaps,
    decode_rows,
    is_removed,
)
from ...rows import RowBlock
from ._state import UNSEEN, Searches


@numba.njit(nogil=True, cache=True, error_model="numpy")
def advance(state: Searches, frontier: np.ndarray, level: int, block: RowBlock) -> None:
    levels, paths, visits, count, _, _ = state
    starts, entries, first, vertices = block.starts, block.entries, block.first, len(state.scores)
    for visit in frontier:
        search, vertex = divmod(visit, vertices)
        if search % block.lanes != block.lane or not first <= vertex < block.last:
            continue
        for entry in range(starts[vertex] - starts[first], starts[vertex + 1] - starts[first]):
            other = np.uint64(visit - vertex + entries[np.uint64(entry)])
            if levels[other] == UNSEEN:
                levels[other], visits[atomic_add(count, 0, 1)] = level + 1, other
            if levels[other] == level + 1:
                paths[other] += paths[visit]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def retreat(state: Searches, frontier: np.ndarray, level: int, block: RowBlock) -> None:
    levels, paths, _, _, scores, squares = state
    starts, entries, first, vertices = block.starts, block.entries, block.first, len(scores)
    for visit in frontier:
        search, vertex = divmod(visit, vertices)
        if search % block.lanes != block.lane or not first <= vertex < block.last:
            continue
        shares = 0.0
        for entry in range(starts[vertex] - starts[first], starts[vertex + 1] - starts[first]):
            other = np.uint64(visit - vertex + entries[np.uint64(entry)])
            if levels[other] == level + 1:
                shares += paths[other]
        dependency = shares * paths[visit]
        paths[visit] = (1 + dependency) / paths[visit]
        if dependency:
            atomic_add(scores, vertex, dependency)
            atomic_add(squares, vertex, dependency * dependency)


def multiply_back(
    weights: str | None,
    values: np.ndarray,
    sums: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    stored = packed[partition.nbytes :]
    singles = stored[: 4 * partition.edges if weights == "float32" else 0].view(np.float32)
    doubles = stored[: 8 * partition.edges if weights == "float64" else 0].view(np.float64)
    _multiply_back(values, sums, partition.sections(packed), partition.edges, singles, doubles)


@numba.njit(nogil=True, cache=True)
def _multiply_back(
    values: np.ndarray,
    sums: np.ndarray,
    parts: Sections,
    edges: int,
    singles: np.ndarray,
    doubles: np.ndarray,
) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            source = 0
            for edge in range(bounds[row], bounds[row + 1]):
                source, place = source + gaps[edge], GROUP * group + edge
                weight = singles[place] if len(singles) else doubles[place] if len(doubles) else 1
                if not is_removed(parts[4], group, edge):
                    atomic_add(sums, source, weight * values[target])
