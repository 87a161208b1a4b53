"""From edge keys to partitions: they are sorted, rid of repeats and packed, all on the device."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ....chunked.arrays import ceil_div, spans
from ....chunked.stores.graph import (
    GROUP,
    Adjacency,
    Partition,
    group_count,
    packed_bound,
    packed_size,
)
from ....clusters.device import Array
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, power_of_two_below
from ...core._context import Context
from ...sorting._batches import SortBatch, Sorted, sort_batches
from ...sorting._driver import sort_through
from ...sorting._kernels import sort_kernels
from ...sorting._plan import SortPlan, plan_sort
from ...sorting._records import Records
from ._kernels import build_kernels
from ._keys import NO_EDGE

_LARGEST_PARTITION, _SMALL_PARTITION = 1 << 23, 1 << 16  # edges


@dataclass(frozen=True)
class PartitionPlan:
    sort: SortPlan
    size: int  # edges in a partition

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.sort.stages


def plan_partitions(records: Records, budget: Budget) -> PartitionPlan | None:
    """`records` are the keys, and perhaps their weights."""
    # Many partitions spread over workers, and stream under a budget far below this one.
    size = min(max(power_of_two_below(records.rows // 64), _SMALL_PARTITION), _LARGEST_PARTITION)
    room = min(budget.less(records.held).host_room // 6, budget.device_room // 6)
    while size > GROUP and (2 * packed_bound(size) > room or size >= 2 * records.rows):
        size //= 2
    slot = packed_bound(size)
    writing = Ring(max(1, min(budget.threads + 1, 8, room // slot)), slot, depth=2)
    headers = Buffer("headers", (2 * group_count(size) + 2,), "uint32")

    def packing(buffers: Buffers) -> Buffers:
        arrays = (*buffers.arrays, headers, Buffer("keys", (size if weighted else 0,), "uint64"))
        return replace(buffers, outbound=writing, arrays=arrays)

    weighted = len(records.arrays) > 1
    sort = plan_sort(records, (records.row_bytes - 4) * records.rows, budget, packing)
    return sort and PartitionPlan(sort, size)


def write_adjacency(
    context: Context, records: Records, folder: Path, vertices: int, merge: bool, **attributes: Any
) -> Adjacency:
    plan = context.admit(partial(plan_partitions, records))
    target = Adjacency.new(folder, next((each.dtype.name for each in records.arrays[1:]), None))
    shares = sort_through(
        context, records, plan.sort, partial(_pack_batches, plan, target, vertices, merge)
    )
    return target.finish([partition for share in shares for partition in share], **attributes)


def measure_partition(space: Workspace, number: int, keys: Array, vertices: int) -> Partition:
    """This leaves the array `headers` ready for the kernel `pack`."""
    rows, gap_bytes = build_kernels(space.device).measure(keys, space.arrays["headers"])
    targets = int(keys[0]) >> 32, (int(keys[-1]) >> 32) + 1
    nbytes = packed_size(len(keys), rows, gap_bytes)
    return Partition(number, len(keys), rows, nbytes, *targets, 0, vertices)


def _pack_batches(
    plan: PartitionPlan,
    target: Adjacency,
    vertices: int,
    merge: bool,
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    space: Workspace,
) -> list[Partition]:
    kernels, sorter = build_kernels(space.device), sort_kernels(space.device)
    headers, partitions = space.arrays["headers"], []
    batch_rows = plan.sort.merges[-1].batch_rows if plan.sort.merges else plan.sort.run_rows

    def pack_one(number: int, keys: Array) -> Partition:
        partition = measure_partition(space, number, keys, vertices)
        write = partial(target.write_packed, partition)
        with space.pipeline.emit((partition.nbytes,), "uint8", write) as out:
            kernels.pack(keys, headers, partition.rows, out)
        partitions.append(partition)
        return partition

    def pack(done: Sorted) -> tuple[()]:
        batch, (keys, *weights), order = done.batch, done.arrays, done.permutation
        start, stop = done.wanted.start, done.wanted.stop
        if merge:  # with the key before it, which an earlier batch has kept
            before = min(start, 1)
            some, keys = keys[start - before : stop], done.spare[0]
            start, stop = before, sorter.distinct(some, keys, headers[:0], space.arrays["work"])

        def key_at(place: int) -> int:
            return int(keys[place if order is None else int(order[place])])

        stop = bisect_left(range(stop), int(NO_EDGE), start, key=key_at)
        first = batch.output.start // batch_rows * ceil_div(batch_rows, plan.size)
        for number, (low, high) in enumerate(spans(0, stop - start, plan.size), first):
            place = slice(start + low, start + high)
            if order is None:
                pack_one(number, keys[place])
                continue
            sorter.gather(keys, order[place], own := space.arrays["keys"][: high - low])
            write = partial(target.write_weights, pack_one(number, own))
            with space.pipeline.emit(own.shape, weights[0].dtype, write) as out:
                sorter.gather(weights[0], order[place], out)
        return ()

    sort_batches(runs, batches, pack, space)
    return partitions
