"""Which worker has which partitions, and where it keeps each: on the device, pinned, or on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from ...chunked._graph import Partition
from ...chunked._raw import staging_bytes
from ...clusters._budget import Budget, Buffer, Buffers, Ring, aligned

Tier = Literal["device", "pinned", "disk"]


@dataclass(frozen=True)
class Share:
    """One worker's partitions, which cover one range of targets."""

    partitions: tuple[Partition, ...]
    tiers: tuple[Tier, ...]

    @property
    def targets(self) -> slice:
        return slice(self.partitions[0].target_start, self.partitions[-1].target_stop)

    def within(self, *tiers: Tier) -> list[Partition]:
        return [p for p, tier in zip(self.partitions, self.tiers, strict=True) if tier in tiers]


@dataclass(frozen=True)
class EnginePlan:
    shares: tuple[Share, ...]
    buffers: Buffers
    piece: int  # bytes of a vertex vector in one transfer

    def within(self, *tiers: Tier) -> list[Partition]:
        return [partition for share in self.shares for partition in share.within(*tiers)]


def plan_engine(
    partitions: Sequence[Partition], vectors: tuple[Buffer, ...], exchanged: int, budget: Budget
) -> EnginePlan | None:
    """`vectors` stay on the device. Where there are several workers, each holds `exchanged` bytes.

    The partitions that stay are a fixed set: every pass reads them all, so a cache that evicted
    the oldest would never hit.
    """
    workers = max(1, min(budget.workers, len(partitions)))
    cuts = (len(partitions) * worker // workers for worker in range(workers + 1))
    parts = [tuple(partitions[start:stop]) for start, stop in pairwise(cuts)]
    need = max(sum(aligned(partition.nbytes) for partition in part) for part in parts)
    largest = max((aligned(partition.nbytes) for partition in partitions), default=0)
    vector = max(each.nbytes for each in vectors)

    outbound = replace(budget.less(budget.host_room // 2).ring(vector), depth=2)
    size = max(largest, outbound.size)
    for slots in range(min(budget.threads, 16) + 1, 1, -1):
        loose = exchanged * (workers > 1) + slots * staging_bytes(size)
        loose += outbound.slots * (2 * outbound.size + staging_bytes(outbound.size))
        inbound = Ring(slots, size, depth=min(slots, 3))
        buffers = Buffers(budget.device, inbound, outbound, vectors, loose=loose)
        if budget.holds(buffers) and (slots <= 3 or slots * size <= budget.host_room // 3):
            break
    else:
        return None

    resident = min(need, budget.spare_on_device(buffers) // 256 * 256)
    if resident < need and budget.device == "gpu":
        buffers = replace(
            buffers,
            pinned=min(need - resident + 2 * largest, budget.spare_on_host(buffers) // 256 * 256),
        )
    shares = tuple(Share(part, _tiers(part, resident, buffers.pinned)) for part in parts)
    resident, pinned = (
        max(sum(aligned(partition.nbytes) for partition in share.within(tier)) for share in shares)
        for tier in ("device", "pinned")
    )
    arrays = (*vectors, Buffer("partitions", (resident,), "uint8"))
    return EnginePlan(shares, replace(buffers, arrays=arrays, pinned=pinned), outbound.size)


def _tiers(partitions: Sequence[Partition], resident: int, pinned: int) -> tuple[Tier, ...]:
    """Each tier is spread evenly, so that work on resident partitions hides the others' copies."""
    tiers: list[Tier] = ["disk"] * len(partitions)
    rooms: dict[Tier, int] = {"device": resident, "pinned": pinned}
    for tier, room in rooms.items():
        rest = [index for index, each in enumerate(tiers) if each == "disk"]
        sizes = [aligned(partitions[index].nbytes) for index in rest]
        total, spent = sum(sizes), 0
        for index, size, reached in zip(rest, sizes, np.cumsum(sizes).tolist(), strict=True):
            if (spent + size) * total <= room * reached:
                tiers[index], spent = tier, spent + size
    return tuple(tiers)
