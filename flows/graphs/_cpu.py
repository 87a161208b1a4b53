"""Graph kernels for the CPU. `_gpu.py` has the same functions.

PageRank keeps no vector of ranks. It keeps each vertex's *share*: its rank over its out-degree,
which is what each of its edges carries, or its whole rank if it has no edge out.
"""

import numba
import numpy as np

from ...chunked._graph import Partition
from ...chunked._packing import next_gap, sections


def multiply(
    partition: Partition, packed: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    """`sums[target] += values[source]` for each edge, decoded on the way."""
    _multiply(*sections(packed, partition.edges, partition.rows), partition.edges, values, sums)


@numba.njit(nogil=True, cache=True)
def update_ranks(
    sums: np.ndarray,
    degrees: np.ndarray,
    damping: float,
    base: float,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Make each rank `base + damping * sum`, and zero `sums`.

    `totals` gets the L1 change in the ranks, and the rank of the vertices with no edge out.
    """
    change = dangling = 0.0
    for vertex in range(len(sums)):
        rank, degree = base + damping * sums[vertex], max(degrees[vertex], 1.0)
        before, shares[vertex], sums[vertex] = np.float64(shares[vertex]), rank / degree, 0
        change += abs(shares[vertex] - before) * degree
        dangling += rank if degrees[vertex] == 0 else 0.0
    totals[0], totals[1] = change, dangling


@numba.njit(nogil=True, cache=True)
def gather_ranks(
    shares: np.ndarray, degrees: np.ndarray, numbers: np.ndarray, out: np.ndarray
) -> None:
    for index, vertex in enumerate(numbers):
        out[index] = shares[vertex] * max(degrees[vertex], 1.0)


@numba.njit(nogil=True, cache=True)
def _multiply(
    headers: np.ndarray,
    planes: np.ndarray,
    targets: np.ndarray,
    gaps: np.ndarray,
    edges: int,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    at, row, source, total = 0, -1, 0, 0.0
    for first in range(0, edges, 32):
        group, word = first >> 9, first >> 5 & 15
        if word == 0:
            source = 0
        low, high = np.int64(planes[group, word]), np.int64(planes[group, 16 + word])
        starts = np.int64(planes[group, 32 + word])
        for bit in range(min(32, edges - first)):
            if starts >> bit & 1:
                sums[targets[max(row, 0)]] += total
                row, source, total = row + 1, 0, 0.0
            gap, at = next_gap(gaps, at, low >> bit & 1, high >> bit & 1)
            source += gap
            total += values[np.uint64(source)]
    sums[targets[row]] += total
