"""The plans of graph import. The second needs the number of vertices, which the first finds."""

from dataclasses import dataclass

from ...chunked._packing import GROUP, packed_bound
from ...chunked._raw import staging_bytes
from ...chunked._sources import ceil_div
from ...clusters._budget import Budget, Buffers, Ring, power_of_two_below
from ...clusters._plan import Stage
from ..sorting._plan import SortPlan, plan_sort, plan_sorter
from ..sorting._records import Records
from ._census import VERTEX_BYTES
from ._edges import Edges

_LARGEST_PARTITION, _SMALL_PARTITION = 1 << 23, 1 << 16  # edges


@dataclass(frozen=True)
class CensusPlan:
    capacity: int  # vertices
    piece: int
    batch_rows: int
    stages: tuple[Stage, Stage]


@dataclass(frozen=True)
class PartitionPlan:
    sort: SortPlan
    block: int
    partition_edges: int
    count: Stage
    pack: Stage

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *self.sort.stages, self.count, self.pack


def plan_census(edges: Edges, budget: Budget) -> CensusPlan | None:
    ids = 2 * edges.count
    capacity = max(1, min(ids + len(edges.declared), budget.host_room * 5 // 8 // VERTEX_BYTES))
    table = VERTEX_BYTES * capacity
    share = ceil_div(ids, budget.workers)
    sorter = plan_sorter(Records((edges,), held=table), share, budget)
    if sorter is None:
        return None
    # The counts that a writer thread makes fit in what its reader is allowed for odd rows.
    units = min(budget.workers, ceil_div(ids, sorter.capacity))
    counting = Stage("find vertices", units, sorter.buffers, ids * edges.table.dtype.itemsize)
    joining = Buffers(loose=table + 24 * sorter.piece + staging_bytes(8 * sorter.piece))
    stages = counting, Stage("number vertices", 1, joining)
    return (
        CensusPlan(capacity, sorter.piece, sorter.capacity, stages)
        if budget.holds(joining)
        else None
    )


def plan_partitions(keys: Records, vertices: int, budget: Budget) -> PartitionPlan | None:
    sort = plan_sort(keys, 8, budget)
    if sort is None:
        return None
    # Many partitions spread over workers, and stream under a budget far below this one.
    size = min(max(power_of_two_below(keys.rows // 64), _SMALL_PARTITION), _LARGEST_PARTITION)
    threads = min(budget.threads, 16, ceil_div(keys.rows + 1, size))
    while size >= GROUP:
        block = min(sort.piece, size)
        slot = 8 * (size + 2 * block) + packed_bound(size)
        each = staging_bytes(8 * block) + block
        slots = min(threads, budget.host_room // (slot + each))
        readers = min(budget.threads, 16, (budget.host_room - 8 * vertices) // (8 * block + each))
        if readers > 0 and (slots >= min(2, threads) or (slots and size == GROUP)):
            counting = Buffers(
                inbound=Ring(readers, 8 * block), loose=8 * vertices + readers * each
            )
            packing = Buffers(inbound=Ring(slots, slot), loose=slots * each)
            if budget.holds(counting) and budget.holds(packing):
                units = min(budget.workers, ceil_div(keys.rows + 1, size))
                count = Stage("count edges", units, counting, 8 * keys.rows, 8 * vertices * units)
                pack = Stage(
                    "pack partitions", units, packing, 8 * keys.rows, packed_bound(keys.rows)
                )
                return PartitionPlan(sort, block, size, count, pack)
        size //= 2
    return None
