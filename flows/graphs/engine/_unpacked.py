"""A CPU's partitions with their sources as plain numbers, where its budget has room for them.

Packing pays where the link or the disk is the limit. In RAM, a loop that knows its sources well
ahead can prefetch their values, and is half as quick again.
"""

from collections.abc import Sequence
from functools import partial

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
    prefetch,
)
from ....clusters.device import Array, Pipeline
from ._workload import GimvStep

REMOVED = 0xFFFFFFFF  # in place of the source of an edge that an update has removed
AHEAD = 96  # edges between a prefetch and its use. `sources` has so many to spare at its end


class UnpackedEdges:
    """`sources` has each edge's source, partition after partition. Rows and weights stay packed."""

    def __init__(
        self,
        sources: np.ndarray,
        blocks: Sequence[tuple[Partition, Array]],
        pipeline: Pipeline,
    ) -> None:
        self.sources, start = sources, 0
        self._own: dict[Partition, tuple[Sections, np.ndarray]] = {}
        for partition, packed in blocks:
            self._own[partition] = partition.sections(packed), sources[start:]
            start += partition.edges
        pipeline.apply(self._unpack, blocks)

    def adder(self, step: GimvStep, values: np.ndarray, sums: np.ndarray) -> partial[None]:
        """The kernel `multiply` for a step that adds single floats, weighted or not."""
        return partial(self._add, step.weights, values.reshape(-1), sums.reshape(-1))

    def _unpack(self, partition: Partition, packed: np.ndarray) -> None:
        _unpack_sources(*self._own[partition], partition.edges, np.empty(GROUP, np.uint32))

    def _add(
        self,
        weight_type: str | None,
        values: np.ndarray,
        sums: np.ndarray,
        partition: Partition,
        packed: np.ndarray,
    ) -> None:
        weights = packed[partition.nbytes :].view(weight_type) if weight_type else None
        bounds = np.empty(GROUP + 1, np.int64)
        _add_rows(*self._own[partition], partition.edges, weights, values, sums, bounds)


@lean_kernel
def _unpack_sources(parts: Sections, sources: np.ndarray, edges: int, gaps: np.ndarray) -> None:
    planes, mask = parts[1], parts[4]
    for group in range(len(planes)):
        decode_gaps(parts, group, gaps)
        source, first = np.uint32(0), np.uint64(GROUP * group)
        for edge in range(np.uint64(min(GROUP, edges - GROUP * group))):
            starts = planes[group, np.uint64(32) + (edge >> np.uint64(5))] >> (edge & np.uint64(31))
            source = gaps[edge] if starts & np.uint64(1) else np.uint32(source + gaps[edge])
            sources[first + edge] = REMOVED if is_removed(mask, group, np.int64(edge)) else source


@lean_kernel
def _add_rows(
    parts: Sections,
    sources: np.ndarray,
    edges: int,
    weights: np.ndarray | None,
    values: np.ndarray,
    sums: np.ndarray,
    bounds: np.ndarray,
) -> None:
    kind = values.dtype.type
    first, last = parts[2][0], parts[2][-1]  # other threads' partitions may have these rows too
    for group in range(len(parts[0])):
        targets, start = decode_rows(parts, group, edges, bounds), GROUP * group
        for row in range(len(targets)):
            target, total = targets[row], kind(0)
            for edge in range(np.uint64(start + bounds[row]), np.uint64(start + bounds[row + 1])):
                prefetch(values, sources[edge + np.uint64(AHEAD)])
                if sources[edge] != REMOVED:
                    value = values[sources[edge]]
                    total += value if weights is None else kind(weights[edge]) * value
            if target == first or target == last:  # noqa: SIM109
                atomic_add(sums, target, total)
            else:
                sums[target] += total
