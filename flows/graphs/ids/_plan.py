"""How large a table of ids a stage has room for."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import pyarrow as pa

from ....clusters.memory import Budget, Buffer, Buffers
from ...sorting import work_bytes
from ._types import is_bytes

HASH_BITS = 64  # tests make ids collide with fewer
_MOST_IDS, _MOST_BYTES = (1 << 28) - 1, (1 << 36) - 1  # one word counts both
_HOST_BYTES = 48  # for each id: later stages hold a few arrays as long as a dictionary


@dataclass(frozen=True)
class TablePlan:
    kind: pa.DataType  # as the ids are stored
    capacity: int  # ids
    nbytes: int
    threads: int
    hash_bits: int
    buffers: Buffers  # of the whole stage


def plan_table(
    kind: pa.DataType, most: int, length: int, piece: int, others: Buffers, budget: Budget
) -> TablePlan | None:
    """Room, beside the `others`, for up to `most` ids of about `length` bytes.

    They come up to `piece` at a time, in an inbound slot.
    """
    on_cpu = budget.device == "cpu"

    def plan(capacity: int) -> TablePlan:
        nbytes, offsets = 8 * capacity, 0
        if is_bytes(kind):
            nbytes = min(capacity * length + others.inbound.size, _MOST_BYTES)
            offsets = capacity + 1
        own = (
            # Three slots for each id, and then the room to sort them.
            Buffer("id work", (work_bytes(budget.device, capacity, alone=False) + 8,), "uint8"),
            Buffer("id values", (nbytes + 8,), "uint8"),
            Buffer("id offsets", (offsets,), "int64"),
            Buffer("id places", (offsets,), "int64"),
            Buffer("id counts", (capacity,), "uint32"),
            Buffer("id totals", (1,), "uint64"),
        )
        summing = 0 if on_cpu else offsets // 16 + 4096
        buffers = replace(others, arrays=(*others.arrays, *own))
        buffers = replace(buffers, loose_on_device=others.loose_on_device + summing)
        return TablePlan(kind, capacity, nbytes, budget.threads, HASH_BITS, buffers)

    largest = max(piece, min(most, _MOST_IDS, budget.host_room // _HOST_BYTES))
    sizes = range(min(largest, 2 * piece), largest + 1)
    fitting = bisect_left(sizes, True, key=lambda size: not budget.holds(plan(size).buffers))
    return plan(sizes[fitting - 1]) if fitting else None
