"""Streaming a worker's share of the partitions past its kernels, once for each pass."""

from collections.abc import Iterator
from pathlib import Path

from ...chunked._graph import Partition
from ...clusters._backend import Array
from ...clusters._budget import aligned
from ...clusters._pipeline import Load
from ...clusters._workspace import Workspace
from ._plan import Share


def keep_resident(graph: Path, share: Share, space: Workspace) -> dict[int, Array]:
    """The partitions that stay in memory, by number. They are read if the worker lacks them."""
    first = share.partitions[:1]
    if space.resident.get("share") != first:
        space.resident.pop("share", None)
        kept = _places(share.within("device"), space.arrays["partitions"])
        loads = (_load(graph, partition) for partition in share.within("device"))
        for packed, place in zip(space.pipeline.feed(loads), kept.values(), strict=True):
            place[...] = packed
        space.backend.wait(space.backend.mark())  # no copy may still be reading pinned memory

        pinned = _places(share.within("pinned"), space.pinned)
        reads = space.pipeline.map(
            lambda partition, _: partition.array(graph).read(pinned[partition.number], 0),
            share.within("pinned"),
        )
        for _ in reads:
            pass
        space.resident.update(share=first, partitions=kept | pinned)
    return space.resident["partitions"]


def stream(graph: Path, share: Share, space: Workspace) -> Iterator[tuple[Partition, Array]]:
    """Each partition with its bytes on the device. The next ones are on their way meanwhile."""
    kept = keep_resident(graph, share, space)
    arriving = space.pipeline.feed(
        kept[partition.number] if partition.number in kept else _load(graph, partition)
        for partition in share.within("pinned", "disk")
    )
    for partition, tier in zip(share.partitions, share.tiers, strict=True):
        yield partition, kept[partition.number] if tier == "device" else next(arriving)
    next(arriving, None)  # ends the feed, which frees the last partition's slot


def _load(graph: Path, partition: Partition) -> Load:
    return Load.of(partition.array(graph), (partition.nbytes,), 0)


def _places(partitions: list[Partition], memory: Array) -> dict[int, Array]:
    places, start = {}, 0
    for partition in partitions:
        places[partition.number] = memory[start : start + partition.nbytes]
        start += aligned(partition.nbytes)
    return places
