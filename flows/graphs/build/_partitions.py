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
from ....clusters.memory import Budget, Buffer, Buffers, Ring, power_of_two_below
from ...core import Context
from ...sorting import (
    Records,
    SortBatch,
    Sorted,
    SortPlan,
    sort_and_consume,
    sort_batches,
    sort_kernels,
)
from ._kernels import build_kernels
from ._keys import NO_EDGE

_LARGEST_PARTITION, _SMALL_PARTITION = 1 << 23, 1 << 16  # edges


def write_adjacency(
    context: Context, records: Records, folder: Path, vertices: int, merge: bool, **attributes: Any
) -> Adjacency:
    """`records` are the keys, and perhaps their weights. With `merge`, repeats count once."""
    target = Adjacency.new(folder, next((each.dtype.name for each in records.arrays[1:]), None))

    def packer_for(budget: Budget) -> _Packer:
        return _Packer(target, vertices, merge, *_plan_partitions(records, budget))

    written = (records.row_bytes - 4) * records.rows
    shares = sort_and_consume(context, records, written, packer_for)
    return target.finish([partition for share in shares for partition in share], **attributes)


def _plan_partitions(records: Records, budget: Budget) -> tuple[int, Ring]:
    """The edges in a partition, and the ring that writes them."""
    # Many partitions spread over workers, and stream under a budget far below this one.
    size = min(max(power_of_two_below(records.rows // 64), _SMALL_PARTITION), _LARGEST_PARTITION)
    room = min(budget.less(records.held).host_room // 6, budget.device_room // 6)
    while size > GROUP and (2 * packed_bound(size) > room or size >= 2 * records.rows):
        size //= 2
    slot = packed_bound(size)
    return size, Ring(max(1, min(budget.threads + 1, 8, room // slot)), slot, depth=2)


def measure_partition(space: Workspace, number: int, keys: Array, vertices: int) -> Partition:
    """This leaves the array `headers` ready for the kernel `pack`."""
    rows, gap_bytes = build_kernels(space.device).measure(keys, space.arrays["headers"])
    targets = int(keys[0]) >> 32, (int(keys[-1]) >> 32) + 1
    nbytes = packed_size(len(keys), rows, gap_bytes)
    return Partition(number, len(keys), rows, nbytes, *targets, 0, vertices)


@dataclass(frozen=True)
class _Packer:
    """The sort's consumer: it cuts each sorted batch into partitions, and packs them."""

    target: Adjacency
    vertices: int
    merge: bool
    size: int  # edges in a partition
    writing: Ring

    def reserve(self, buffers: Buffers) -> Buffers:
        headers = Buffer("headers", (2 * group_count(self.size) + 2,), "uint32")
        keys = Buffer("keys", (self.size if self.target.weights else 0,), "uint64")
        return replace(buffers, outbound=self.writing, arrays=(*buffers.arrays, headers, keys))

    def consume(
        self,
        plan: SortPlan,
        runs: Sequence[Records],
        batches: Sequence[SortBatch],
        space: Workspace,
    ) -> list[Partition]:
        kernels, sorter = build_kernels(space.device), sort_kernels(space.device)
        headers, partitions = space.arrays["headers"], []
        batch_rows = plan.merges[-1].batch_rows if plan.merges else plan.run_rows

        def pack_one(number: int, keys: Array) -> Partition:
            partition = measure_partition(space, number, keys, self.vertices)
            write = partial(self.target.write_packed, partition)
            with space.pipeline.emit((partition.nbytes,), "uint8", write) as out:
                kernels.pack(keys, headers, partition.rows, out)
            partitions.append(partition)
            return partition

        def pack(done: Sorted) -> tuple[()]:
            batch, (keys, *weights), order = done.batch, done.arrays, done.permutation
            start, stop = done.wanted.start, done.wanted.stop
            if self.merge:  # with the key before it, which an earlier batch has kept
                before = min(start, 1)
                some, keys = keys[start - before : stop], done.spare[0]
                start, stop = before, sorter.distinct(some, keys, space.arrays["work"])

            def key_at(place: int) -> int:
                return int(keys[place if order is None else int(order[place])])

            stop = bisect_left(range(stop), int(NO_EDGE), start, key=key_at)
            first = batch.output.start // batch_rows * ceil_div(batch_rows, self.size)
            for number, (low, high) in enumerate(spans(0, stop - start, self.size), first):
                place = slice(start + low, start + high)
                if order is None:
                    pack_one(number, keys[place])
                    continue
                sorter.gather(keys, order[place], own := space.arrays["keys"][: high - low])
                write = partial(self.target.write_weights, pack_one(number, own))
                with space.pipeline.emit(own.shape, weights[0].dtype, write) as out:
                    sorter.gather(weights[0], order[place], out)
            return ()

        sort_batches(runs, batches, pack, space)
        return partitions
