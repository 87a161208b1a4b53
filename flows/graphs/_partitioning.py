"""From sorted edge keys to partitions: one pass counts the distinct edges, and one packs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from ...chunked._graph import Partition
from ...chunked._packing import pack
from ...chunked._sources import ceil_div, spans
from ...chunked._zarr import CHUNK_BYTES, ChunkedArray, save_array
from ...clusters._backend import pages
from ...clusters._workspace import Workspace
from ._keys import NO_EDGE


@dataclass(frozen=True)
class SortedEdges:
    keys: ChunkedArray
    block: int  # keys that are read at a time
    merge: bool  # whether repeats count once

    @property
    def blocks(self) -> range:
        return range(ceil_div(self.keys.shape[0], self.block))

    def read(self, block: int, room: np.ndarray) -> np.ndarray:
        """The block's edges, at the start of the int64 `room`."""
        start = block * self.block
        keys, before = room[: min(self.block, self.keys.shape[0] - start)], np.full(1, NO_EDGE)
        self.keys.read(keys.view(np.uint64), start)
        if start and self.merge:
            self.keys.read(before.view(np.uint64), start - 1)
        return keys[: _keep_edges(keys, before[0], self.merge)]


def count_edges(
    edges: SortedEdges, blocks: Sequence[int], vertices: int, path: Path, space: Workspace
) -> tuple[list[int], int, ChunkedArray]:
    """Each block's number of edges, the number of loops, and the out-degrees that they make."""
    degrees = pages(8 * vertices).view(np.int64)

    def count(block: int, slot: np.ndarray) -> tuple[int, int]:
        keys = edges.read(block, slot.view(np.int64))
        return len(keys), _count_sources(keys, degrees)

    counts, loops = [], 0
    for found, found_loops in space.pipeline.map(count, blocks):
        space.progress(len(counts) / len(blocks), holding=degrees.nbytes)
        counts.append(found)
        loops += found_loops
    return counts, loops, save_array(path, degrees)


def add_degrees(parts: Sequence[ChunkedArray], path: Path, space: Workspace) -> None:
    total = pages(8 * parts[0].shape[0]).view(np.int64)
    step = min(CHUNK_BYTES, space.buffers.inbound.size) // 8

    def add(span: tuple[int, int], slot: np.ndarray) -> None:
        values = slot.view(np.int64)[: span[1] - span[0]]
        for part in parts:
            part.read(values, span[0])
            total[slice(*span)] += values

    for _ in space.pipeline.map(add, spans(0, len(total), step)):
        space.progress(0, holding=total.nbytes)
    save_array(path, total)


@dataclass(frozen=True)
class Cut:
    """Partition `number` is `edges` edges, after the first `skip` of `block`."""

    number: int
    block: int
    skip: int
    edges: int


def cut_evenly(counts: Sequence[int], size: int) -> list[Cut]:
    ends = np.cumsum(counts, dtype=np.int64)
    cuts = []
    for number, (start, stop) in enumerate(spans(0, sum(counts), size)):
        block = int(np.searchsorted(ends, start, side="right"))
        cuts.append(Cut(number, block, start - int(ends[block]) + counts[block], stop - start))
    return cuts


def pack_partitions(
    edges: SortedEdges, cuts: Sequence[Cut], vertices: int, store: Path, space: Workspace
) -> list[Partition]:
    partitions = []
    for partition in space.pipeline.map(partial(_pack_one, edges, vertices, store), cuts):
        space.progress(len(partitions) / len(cuts))
        partitions.append(partition)
    return partitions


def _pack_one(
    edges: SortedEdges, vertices: int, store: Path, cut: Cut, slot: np.ndarray
) -> Partition:
    split = 8 * (cut.edges + 2 * edges.block)
    room, filled, block = slot[:split].view(np.int64), 0, cut.block
    while filled < cut.skip + cut.edges:
        filled += len(edges.read(block, room[filled:]))
        block += 1
    keys = room[cut.skip : cut.skip + cut.edges].view(np.uint64)
    packed, rows = pack(keys, slot[split:])
    targets = int(keys[0] >> 32), int(keys[-1] >> 32) + 1
    partition = Partition(cut.number, cut.edges, rows, len(packed), *targets, 0, vertices)
    partition.array(store).write(packed, 0)
    partition.array(store).write_metadata()
    return partition


@numba.njit(nogil=True, cache=True)
def _keep_edges(keys: np.ndarray, before: int, merge: bool) -> int:
    kept = 0
    for key in keys:
        keys[kept] = key
        kept += key != NO_EDGE and not (merge and key == before)
        before = key
    return kept


@intrinsic
def _atomic_add(context: Any, array: Any, index: Any, amount: Any) -> Any:
    """`array[index] += amount` for a contiguous int64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "monotonic")

    return numba.void(array, numba.int64, numba.int64), generate


@numba.njit(nogil=True, cache=True)
def _count_sources(keys: np.ndarray, degrees: np.ndarray) -> int:
    """Add to the out-degrees that all threads share, and return the number of loops."""
    # The first vertices are the busiest, and threads would fight over their cache lines.
    own = np.zeros(min(len(degrees), len(keys) // 8), np.uint32)
    loops = 0
    for key in keys:
        source = key & 0xFFFFFFFF
        loops += source == key >> 32 & 0xFFFFFFFF
        if source < len(own):
            own[source] += 1
        else:
            _atomic_add(degrees, source, 1)  # pyright: ignore[reportCallIssue]
    for source in range(len(own)):
        if own[source]:
            _atomic_add(degrees, source, np.int64(own[source]))  # pyright: ignore[reportCallIssue]
    return loops
