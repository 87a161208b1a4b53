"""Finding a graph's vertices, and numbering them from the busiest down.

Batches of ids are sorted and counted on the device, and the distinct ones are merged into a sorted
table in the worker's memory. Busy vertices get neighbouring numbers, so that their values share
cache lines and the gaps between them are short.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numba
import numpy as np

from ....chunked import BudgetError
from ....chunked.arrays import ChunkedArray, RowNumbers, ceil_div, save_array, spans, staging_bytes
from ....chunked.display import show_size
from ....chunked.fs import remove
from ....chunked.stores import bands
from ....chunked.stores.graph import check_vertex_count, save_numbers
from ....clusters.device import pages
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Stage, shares, unit_count
from ...core import Context
from ...sorting import Records, SortBatch, Sorted, plan_sorter, sort_batches, sort_kernels
from ._edges import Edges

_VERTEX_BYTES = 17  # an id and a count; then either a share of the newcomers' list, or a number
_PIECE_BYTES = 32  # for each id of a piece on its way into the table
_MOST = 0xFFFFFFFF  # counts stop here; they only decide the order

Tally = tuple[ChunkedArray, ChunkedArray]  # ids, and their counts or their numbers


@dataclass(frozen=True)
class _CensusPlan:
    name: str
    memory: int
    threads: int
    capacity: int  # vertices
    piece: int
    batch_rows: int
    stages: tuple[Stage, ...]  # counting and, after several units of that, joining


def find_vertices(context: Context, edges: Edges, store: Path) -> Tally:
    """Write the store's `ids`, `numbers` and `places`."""
    plan = context.admit(partial(_plan_census, edges))
    context.describe_later_stages(
        "The later stages depend on the number of vertices, which these find."
    )
    counting, *joining = plan.stages
    batches = [SortBatch.in_place(*span) for span in spans(0, edges.shape[0], plan.batch_rows)]
    if not joining:
        return context.run(counting, [partial(_count, plan, edges, batches, store, True)])[0]
    folder = context.scratch / "census"
    units = [
        partial(_count, plan, edges, share, folder / str(unit), False)
        for unit, share in enumerate(shares(batches, counting.units))
    ]
    (vertices,) = context.run(
        joining[0], [partial(_join, plan, context.run(counting, units), store)]
    )
    remove(folder)
    return vertices


def _plan_census(edges: Edges, budget: Budget) -> _CensusPlan | None:
    (ids,) = edges.shape
    capacity = max(1, min(ids, budget.host_room * 5 // 8 // _VERTEX_BYTES))
    table = _VERTEX_BYTES * capacity
    if isinstance(edges.declared, RowNumbers) and edges.declared.shape[0] > capacity:
        return None

    def counting(buffers: Buffers) -> Buffers:
        piece = buffers.inbound.size // edges.dtype.itemsize
        return replace(
            buffers,
            outbound=replace(buffers.outbound, slots=1, size=max(4 * piece, buffers.inbound.size)),
            arrays=(*buffers.arrays, Buffer("starts", (piece,), "uint32")),
            loose=buffers.loose + _PIECE_BYTES * piece,
        )

    records = Records((edges,), held=table)
    sorter = plan_sorter(records, ceil_div(ids, budget.workers), budget, counting)
    if sorter is None:
        return None
    units = min(unit_count(ids * edges.dtype.itemsize, budget), ceil_div(ids, sorter.capacity))
    joining = Buffers(loose=table + _PIECE_BYTES * sorter.piece + staging_bytes(8 * sorter.piece))
    stages = (Stage("find vertices", units, counting(sorter.buffers), ids * edges.dtype.itemsize),)
    if units > 1:
        stages += (Stage("number vertices", 1, joining),)
    threads = sorter.buffers.inbound.slots if units == 1 else 1
    plan = _CensusPlan(
        edges.name, budget.memory, threads, capacity, sorter.piece, sorter.capacity, stages
    )
    return plan if budget.holds(joining) else None


class Census:
    """Distinct ids in ascending order, and how often each was seen."""

    def __init__(self, capacity: int, name: str, memory: int) -> None:
        self._ids, self._counts = pages(8 * capacity).view("i8"), pages(4 * capacity).view("u4")
        # Ids that belong inside the table wait here, so that it is shifted seldom.
        room = capacity // 3 + 1
        self._new_ids, self._new_counts = pages(8 * room).view("i8"), pages(4 * room).view("u4")
        self._size = self._waiting = 0
        self._name, self._memory = name, memory

    def add(self, ids: np.ndarray, counts: np.ndarray) -> None:
        """`ids` are distinct and ascending."""
        if self._waiting and ids[0] <= self._new_ids[self._waiting - 1]:
            self._admit()
        inside = int(np.searchsorted(ids, self._ids[self._size - 1], "right")) if self._size else 0
        done = 0
        while done < inside:
            table = self._ids[: self._size], self._counts
            newcomers = self._new_ids, self._new_counts, self._waiting
            taken, self._waiting = _count_known(ids[done:inside], counts[done:], *table, *newcomers)
            done += taken
            if self._waiting == len(self._new_ids):
                self._admit()
        beyond = slice(self._size, self._grow(len(ids) - inside))
        self._ids[beyond], self._counts[beyond] = ids[inside:], counts[inside:]

    def close(self) -> tuple[np.ndarray, np.ndarray]:
        self._admit()
        del self._new_ids, self._new_counts
        return self._ids[: self._size], self._counts[: self._size]

    def _admit(self) -> None:
        waiting, self._waiting = self._waiting, 0
        size = self._grow(waiting)
        _merge(self._ids[:size], self._counts, self._new_ids[:waiting], self._new_counts)

    def _grow(self, more: int) -> int:
        size = self._size + more
        check_vertex_count(self._name, size)
        if size > len(self._ids):
            raise BudgetError(
                f"{self._name} has more than the {len(self._ids):,} vertices whose ids fit in "
                f"{show_size(self._memory)}. Raise --memory: allow 40 bytes for each vertex, "
                f"so more than {show_size(40 * size)}."
            )
        self._size = size
        return size


def _count(
    plan: _CensusPlan,
    edges: Edges,
    batches: Sequence[SortBatch],
    folder: Path,
    last: bool,
    space: Workspace,
) -> Tally:
    census, fetch = Census(plan.capacity, plan.name, plan.memory), space.pipeline.fetch
    distinct, starts = sort_kernels(space.device).distinct, space.arrays["starts"]

    def count(done: Sorted) -> tuple[()]:
        (ids,), (spare,) = done.arrays, done.spare
        for start, stop in spans(0, len(ids), plan.piece):
            found = distinct(ids[start:stop], spare, starts, space.arrays["work"])
            counts = np.diff(fetch(starts[:found]), append=np.uint32(stop - start))
            census.add(fetch(spare[:found]).astype(np.int64, copy=False), counts)
        return ()

    sort_batches([Records((edges,))], batches, count, space)
    return _save(census, folder, last, plan.threads, space)


def _join(plan: _CensusPlan, tallies: Sequence[Tally], store: Path, space: Workspace) -> Tally:
    census = Census(plan.capacity, plan.name, plan.memory)
    for done, (ids, counts) in enumerate(tallies):
        for pair in zip(bands(ids, 8 * plan.piece), bands(counts, 4 * plan.piece), strict=True):
            space.progress(done / len(tallies))
            census.add(*pair)
    return _save(census, store, True, plan.threads, space)


def _save(census: Census, folder: Path, last: bool, threads: int, space: Workspace) -> Tally:
    ids, counts = census.close()
    space.progress(1, holding=ids.nbytes + counts.nbytes)
    saved = save_array(folder / "ids", ids, threads)
    if not last:
        return saved, save_array(folder / "counts", counts, threads)
    number_by_counts(counts)
    return saved, save_numbers(folder, counts, threads)


def number_by_counts(counts: np.ndarray) -> None:
    few = min(len(counts), 1 << 16)  # counts below this are their own places in a table
    _number(counts, few, np.unique(counts[counts >= few]))


@numba.njit(nogil=True, cache=True)
def _count_known(
    ids: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    known_counts: np.ndarray,
    new: np.ndarray,
    new_counts: np.ndarray,
    waiting: int,
) -> tuple[int, int]:
    """Count the known ids and list the new ones. Returns the ids taken and the list's length."""
    at = np.searchsorted(known, ids[0])
    for index in range(len(ids)):
        while known[at] < ids[index]:
            at += 1
        if known[at] == ids[index]:
            known_counts[at] = min(np.int64(known_counts[at]) + counts[index], _MOST)
            continue
        new[waiting], new_counts[waiting] = ids[index], counts[index]
        waiting += 1
        if waiting == len(new):
            return index + 1, waiting
    return len(ids), waiting


@numba.njit(nogil=True, cache=True)
def _merge(ids: np.ndarray, counts: np.ndarray, new: np.ndarray, new_counts: np.ndarray) -> None:
    """Merge `new` into a table that has room for it at its end."""
    old = len(ids) - len(new)
    for index in range(len(new) - 1, -1, -1):
        while old and ids[old - 1] > new[index]:
            old -= 1
            ids[old + index + 1], counts[old + index + 1] = ids[old], counts[old]
        ids[old + index], counts[old + index] = new[index], new_counts[index]


@numba.njit(nogil=True, cache=True)
def _number(counts: np.ndarray, few: int, many: np.ndarray) -> None:
    """Turn counts into numbers by a counting sort, in which ties keep the order of the ids."""
    starts = np.zeros(few + len(many), np.uint32)
    for vertex, count in enumerate(counts):
        counts[vertex] = count if count < few else few + np.searchsorted(many, count)
        starts[counts[vertex]] += 1
    taken = 0
    for kind in range(len(starts) - 1, -1, -1):
        starts[kind], taken = taken, taken + starts[kind]
    for vertex, kind in enumerate(counts):
        counts[vertex] = starts[kind]
        starts[kind] += 1
