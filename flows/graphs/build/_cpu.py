"""`BuildKernels` for the CPU."""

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
    lean_kernel,
)
from ....chunked.stores.graph import pack as pack_edges


@numba.njit(nogil=True, cache=True)
def measure(keys: np.ndarray, work: np.ndarray) -> tuple[int, int]:
    rows = gap_bytes = 0
    for index in range(len(keys)):
        key, before = np.int64(keys[index]), np.int64(keys[max(index - 1, 0)])
        starts = index == 0 or key >> 32 != before >> 32
        gap = (key if starts or index % GROUP == 0 else key - before) & 0xFFFFFFFF
        rows += starts
        gap_bytes += 1 + (gap > 0xFF) + (gap > 0xFFFF) + (gap > 0xFFFFFF)
    return rows, int(gap_bytes)


def pack(keys: np.ndarray, work: np.ndarray, rows: int, out: np.ndarray) -> None:
    pack_edges(keys, out)


def count_edges(
    weights: str | None,
    in_degrees: np.ndarray,
    out_degrees: np.ndarray,
    out_weights: np.ndarray | None,
    loops: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    values = packed[partition.nbytes :].view(weights) if weights else np.empty(0, np.float32)
    sums = np.empty(0) if out_weights is None else out_weights
    parts = partition.sections(packed)
    # The first vertices are the busiest, and threads would fight over their cache lines.
    own = np.zeros(min(len(out_degrees), partition.edges // 32), np.uint32)
    scratch = own, np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    _count_edges(parts, partition.edges, values, in_degrees, out_degrees, sums, loops, *scratch)


@lean_kernel
def _count_edges(
    parts: Sections,
    edges: int,
    weights: np.ndarray,
    in_degrees: np.ndarray,
    out_degrees: np.ndarray,
    out_weights: np.ndarray,
    loops: np.ndarray,
    own: np.ndarray,
    gaps: np.ndarray,
    bounds: np.ndarray,
) -> None:
    found = 0
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            source = length = 0
            for edge in range(bounds[row], bounds[row + 1]):
                source += gaps[edge]
                if is_removed(parts[4], group, edge):
                    continue
                found, length = found + (source == target), length + 1
                if source < len(own):
                    own[source] += 1
                else:
                    atomic_add(out_degrees, source, 1)
                if len(out_weights):
                    atomic_add(out_weights, source, weights[GROUP * group + edge])
            atomic_add(in_degrees, target, length)
    for source, count in enumerate(own):
        if count:
            atomic_add(out_degrees, source, count)
    atomic_add(loops, 0, found)
