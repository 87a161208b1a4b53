"""Finding a graph's vertices, and numbering them from the busiest down.

Busy vertices get neighbouring numbers, so that their values share cache lines and the gaps between
them are short.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pyarrow as pa

from ....chunked import BudgetError
from ....chunked.arrays import (
    ChunkedArray,
    RowNumbers,
    Source,
    ceil_div,
    spans,
    staging_bytes,
    whole_grains,
)
from ....chunked.columns import Column
from ....chunked.display import show_size
from ....chunked.stores import finish_table
from ....chunked.stores.graph import save_numbers
from ....clusters.device import Array, Load, pages
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Stage, shares, unit_count
from ...core import Context, OneStage
from ..ids import Census, Dictionary, Ids, IdTable, TablePlan, Tally, merge_dictionaries, plan_table
from ._edges import Edges

_VERTEX_BYTES = 27  # of the host's room: a later stage holds up to 16, and sorts in the rest


@dataclass(frozen=True)
class _CountPlan:
    table: TablePlan
    piece: int  # ids
    stages: tuple[Stage]


def find_vertices(context: Context, edges: Edges, store: Path) -> tuple[Source, Source]:
    """Write the store's `ids`, `numbers`, `places` and any `labels`. Returns the first two."""
    census = edges.coded.census if edges.coded else _count_ids(context, edges)
    vertices, budget = census.ids.rows, context.budget
    if vertices > (most := budget.host_room // _VERTEX_BYTES):
        raise BudgetError(
            f"{edges.name} has more than the {most:,} vertices that fit in "
            f"{show_size(budget.memory)}. Raise --memory: allow 40 bytes for each vertex, so "
            f"{show_size(40 * vertices)}."
        )
    stage = context.admit(partial(_plan_numbering, vertices, edges.labels)).stage
    return context.run(stage, [partial(_number_vertices, census, edges.labels, store)])[0]


def are_too_many(declared: Source | None, budget: Budget) -> bool:
    """Whether a range of vertices is known not to fit, before any is read."""
    return isinstance(declared, RowNumbers) and _VERTEX_BYTES * declared.shape[0] > budget.host_room


def _count_ids(context: Context, edges: Edges) -> Census:
    """Integers that can be read again are only counted, and need no codes in scratch."""
    plan, folder = context.admit(partial(_plan_counting, edges)), context.scratch / "census"
    context.describe_later_stages(
        "The later stages depend on the number of vertices, which these find."
    )
    (stage,), pieces = plan.stages, range(0, edges.shape[0], plan.piece)
    units = [partial(_count, edges, plan, share, folder) for share in shares(pieces, stage.units)]
    dictionaries = [each for share in context.run(stage, units) for each in share]
    return merge_dictionaries(context, edges.name, pa.int64(), dictionaries, folder / "merged")


def _plan_counting(edges: Edges, budget: Budget) -> _CountPlan | None:
    if are_too_many(edges.declared, budget):
        return None
    (ids,), left = edges.shape, budget.less(edges.held)
    ring = left.ring(min(8 * ids, left.device_room // 64), edges.overhead)
    piece = whole_grains(ring.size // 8, edges.grain[0])
    arrays = Buffer("ids", (piece,), "int64"), Buffer("codes", (piece,), "uint32")
    loose = edges.held + ring.slots * max(edges.overhead(ring.size), staging_bytes(ring.size))
    writing = replace(ring, slots=ceil_div(ring.slots, 2))
    others = Buffers(budget.device, ring, writing, arrays, loose=loose)
    if not (table := plan_table(pa.int64(), ids, 8, piece, others, budget)):
        return None
    nbytes = ids * edges.dtype.itemsize
    units = min(unit_count(nbytes, budget), ceil_div(ids, piece))
    return _CountPlan(table, piece, (Stage("find vertices", units, table.buffers, nbytes),))


def _count(
    edges: Edges, plan: _CountPlan, starts: Sequence[int], folder: Path, space: Workspace
) -> list[Dictionary]:
    (count,), codes = edges.shape, space.arrays["codes"]

    def arriving() -> Iterator[Array]:
        loads = (Load.of(edges, (min(plan.piece, count - start),), start) for start in starts)
        for done, ids in enumerate(space.pipeline.feed(loads)):
            space.progress(done / len(starts))
            yield ids

    pieces, tallied = arriving(), []
    if space.device == "cpu":  # in the table's memory, until an id is too large for that
        with closing(Tally(space.arrays["id work"], plan.table.threads)) as tally:
            refused = next((ids for ids in pieces if not tally.add(ids)), None)
            tallied = tally.dictionaries(folder, ceil_div(plan.piece, 4))
        if refused is None:
            return tallied
        pieces = chain([refused], pieces)
    with closing(IdTable(plan.table, folder, space)) as table:
        for ids in pieces:
            if ids.itemsize < 8:
                space.arrays["ids"][: len(ids)] = ids
                ids = space.arrays["ids"][: len(ids)]
            table.make_room(len(ids), ids.nbytes)
            table.intern(Ids(ids.view(np.uint8), codes[:0].view(np.int32)), codes)
        return [*tallied, *table.dictionaries()]


def _plan_numbering(vertices: int, labels: Column | None, budget: Budget) -> OneStage | None:
    held = 9 * vertices + 4 * min(vertices, 1 << 16) + 32 * min(vertices, 1 << 14)
    text = labels.values.shape[0] if labels else 0
    ring = budget.on_cpu().less(held).ring(max(8 * vertices, text), staging_bytes)
    buffers = Buffers(
        inbound=ring, loose=held + ring.slots * (ring.size + staging_bytes(ring.size))
    )
    stage = Stage("number vertices", 1, buffers, 12 * vertices + text, 16 * vertices + text)
    return OneStage(stage) if budget.holds(buffers) else None


def _number_vertices(
    census: Census, labels: Column | None, store: Path, space: Workspace
) -> tuple[Source, Source]:
    vertices, threads = census.ids.rows, space.buffers.inbound.slots
    counts = pages(4 * vertices, dense=True).view(np.uint32)

    def read(span: tuple[int, int], _: np.ndarray) -> None:
        census.counts.read(counts[slice(*span)], span[0])

    def number() -> Source:
        number_by_counts(counts)
        return save_numbers(store, counts, threads)

    list(space.pipeline.map(read, spans(0, vertices, census.counts.grain[0])))
    space.progress(0.2, holding=2 * counts.nbytes)
    with ThreadPoolExecutor(1) as thread:
        numbers = thread.submit(number)
        ids = _copy(RowNumbers((vertices,)) if labels else census.ids.values, store / "ids", space)
        if labels:
            folder = store / "labels" / labels.name
            arrays: dict[str, Any] = {
                name: _copy(each, folder / name, space) for name, each in labels.arrays.items()
            }
            finish_table(folder.parent, [replace(labels, **arrays)])
        return ids, numbers.result()


def _copy(source: Source, path: Path, space: Workspace) -> ChunkedArray:
    chunk = space.buffers.inbound.size // source.dtype.itemsize
    array = ChunkedArray.new(path, source.shape, (chunk,), source.dtype)

    def copy(span: tuple[int, int], slot: np.ndarray) -> None:
        source.read(values := slot.view(source.dtype)[: span[1] - span[0]], span[0])
        array.write(values, span[0])

    list(space.pipeline.map(copy, spans(0, source.shape[0], chunk)))
    array.write_metadata()
    return array


def number_by_counts(counts: np.ndarray) -> None:
    few = min(len(counts), 1 << 16)  # counts below this are their own places in a table
    busy = np.flatnonzero(counts >= few)
    many, kinds = np.unique(counts[busy], return_inverse=True)
    counts[busy] = few + kinds
    _number(counts, np.zeros(few + len(many), np.uint32))


@numba.njit(nogil=True, cache=True)
def _number(counts: np.ndarray, starts: np.ndarray) -> None:
    """Turn counts into numbers by a counting sort, in which ties keep the order of the ids."""
    for vertex in range(len(counts)):
        starts[counts[vertex]] += 1
    taken = 0
    for kind in range(len(starts) - 1, -1, -1):
        starts[kind], taken = taken, taken + starts[kind]
    for vertex in range(len(counts)):
        kind = counts[vertex]
        counts[vertex] = starts[kind]
        starts[kind] += 1
