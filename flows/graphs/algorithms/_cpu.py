"""`AlgorithmKernels` for the CPU."""

from typing import Any

import numba
import numpy as np

from ....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    compare_and_swap,
    decode_gaps,
    decode_rows,
    is_removed,
    lean_helper,
    trailing_zeros,
)

# A counter's tally is its number of zero registers, above the others' sum of 2^(TOP_RANK - rank).
# It is an integer, so that it is the same in whatever order the registers are added.
TOP_RANK, TALLY_BITS = 36, 48


def update_ranks(
    ranks: np.ndarray,
    degrees: np.ndarray,
    scale: float,
    base: float,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    if ranks.shape[1] == 1:
        totals[:, 0] += _update_column(ranks.reshape(-1), degrees, scale, base, shares.reshape(-1))
    else:
        _update_rows(ranks, degrees, scale, base, shares, totals)


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"}, error_model="numpy")
def _update_column(
    ranks: np.ndarray, degrees: np.ndarray, scale: float, base: float, shares: np.ndarray
) -> tuple[float, float]:
    change = dangling = 0.0
    for vertex in range(len(degrees)):  # the compiler vectorises this
        moved, stuck = _update_rank(ranks, degrees[vertex], scale, base, shares, vertex)
        change, dangling = change + moved, dangling + stuck
    return change, dangling


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"}, error_model="numpy")
def _update_rows(
    ranks: np.ndarray,
    degrees: np.ndarray,
    scale: float,
    base: float,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    for vertex, degree in enumerate(degrees):
        for column in range(ranks.shape[1]):
            moved, stuck = _update_rank(ranks[vertex], degree, scale, base, shares[vertex], column)
            totals[0, column] += moved
            totals[1, column] += stuck


@lean_helper
def _update_rank(
    ranks: np.ndarray, degree: float, scale: float, base: float, shares: np.ndarray, place: int
) -> tuple[float, float]:
    rank, parts = base + scale * ranks[place], degree if degree else 1.0
    before, ranks[place], shares[place] = np.float64(shares[place]), rank, rank / parts
    return abs(shares[place] - before) * parts, 0.0 if degree else rank


@numba.njit(nogil=True, cache=True)
def plant(parents: np.ndarray) -> None:
    for vertex in range(len(parents)):
        parents[vertex] = vertex


def unite_edges(parents: np.ndarray, partition: Partition, packed: np.ndarray) -> None:
    _unite_edges(parents, partition.sections(packed), partition.edges)


@numba.njit(nogil=True, cache=True)
def unite_pairs(parents: np.ndarray, first: int, others: np.ndarray) -> None:
    for index, other in enumerate(others):
        _unite(parents, first + index, other)


@numba.njit(nogil=True, cache=True)
def measure_trees(parents: np.ndarray, sizes: np.ndarray, totals: np.ndarray) -> None:
    for vertex in range(len(parents)):
        root = _root(parents, vertex)
        sizes[root] += 1
        if root == vertex:
            totals[0] += 1
        totals[1] = max(totals[1], sizes[root])


@numba.njit(nogil=True, cache=True)
def label_roots(
    parents: np.ndarray, numbers: np.ndarray, ids: np.ndarray, labels: np.ndarray
) -> None:
    for index, id in enumerate(ids):
        root = _root(parents, numbers[index])
        labels[root] = min(labels[root], id)


@numba.njit(nogil=True, cache=True)
def label_members(parents: np.ndarray, labels: np.ndarray) -> None:
    for vertex in range(len(parents)):
        labels[vertex] = labels[_root(parents, vertex)]


@lean_helper
def _root(parents: np.ndarray, start: int) -> Any:
    vertex = np.uint32(start)
    while True:
        parent = parents[vertex]
        above = parents[parent]
        if above == parent:
            return parent
        parents[vertex] = above
        vertex = parent


@lean_helper
def _unite(parents: np.ndarray, first: Any, second: Any) -> None:
    one, other = _root(parents, first), _root(parents, second)
    while one != other:
        high = max(one, other)
        if compare_and_swap(parents, high, high, min(one, other)):
            break
        one, other = _root(parents, one), _root(parents, other)


@numba.njit(nogil=True, cache=True)
def _unite_edges(parents: np.ndarray, parts: Sections, edges: int) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            source = np.uint64(0)
            for edge in range(bounds[row], bounds[row + 1]):
                source += gaps[edge]
                if parents[source] != parents[target] and not is_removed(parts[4], group, edge):
                    _unite(parents, np.uint32(source), target)


@numba.njit(nogil=True, cache=True)
def count_self(
    registers: np.ndarray, first_vertex: int, first_register: int, count: int, seed: int
) -> None:
    registers[:] = 0
    for row in range(len(registers)):
        hashed = mix_bits(mix_bits(np.uint64(seed)) + np.uint64(first_vertex + row))
        place = np.int64(hashed >> np.uint64(TALLY_BITS)) % count - first_register
        if 0 <= place < registers.shape[1]:
            registers[row, place] = 1 + trailing_zeros(hashed | np.uint64(1 << TOP_RANK - 1))


@numba.njit(forceinline=True)
def mix_bits(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@numba.njit(nogil=True, cache=True)
def absorb(
    gathered: np.ndarray, registers: np.ndarray, tallies: np.ndarray, changed: np.ndarray
) -> None:
    for vertex in range(len(registers)):
        new, own, grows = gathered[vertex], registers[vertex], False
        for place in range(len(own)):
            grows |= new[place] > own[place]
        if grows:
            more = 0
            for place in range(len(own)):
                rank = max(new[place], own[place])
                more, own[place] = more + _worth(rank) - _worth(own[place]), rank
            tallies[vertex], changed[0] = np.int64(tallies[vertex]) + more, 1


@numba.njit(forceinline=True)
def _worth(rank: int) -> int:
    return 1 << (TOP_RANK - rank if rank else TALLY_BITS)
