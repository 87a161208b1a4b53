"""Bringing in the partitions that stay. Of those in the worker's cache, only what has changed is
read: after an update, that is its new layer and its list of removed edges."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ....chunked.arrays import spans
from ....chunked.stores.graph import Adjacency, Partition
from ....clusters.device import Array, Cache, Load
from ....clusters.executor import Workspace
from ._kernels import engine_kernels
from ._plan import Share, place_bytes


def keep(edges: Adjacency, share: Share, rank: int, space: Workspace) -> dict[Partition, Array]:
    """The bytes of each partition that stays, on the device or pinned."""
    cached, pinned, cache = share.within("device"), share.within("pinned"), space.cache
    kept: dict[Partition, Array] = {}
    if len(space.arrays["deltas"]):  # the cache has no room for them
        deltas = [partition for partition in cached if partition.layer]
        cached = cached[: len(cached) - len(deltas)]
        kept = _places(edges, deltas, space.arrays["deltas"])
        _bring(edges, deltas, kept, space)
    if cache is None:
        return kept
    kept |= _places(edges, cached, cache.device) | _places(edges, pinned, cache.pinned)

    content = f"share {rank}"
    parts = [(edges.layers[p.layer].change, p.layer, p.number, p.nbytes) for p in cached]
    filled, cache.filled = cache.filled, ""
    if filled == content:
        pairs = zip(parts, cache.parts, strict=False)
        same = next((n for n, (a, b) in enumerate(pairs) if a != b), len(cache.parts))
        if edges.removers != cache.changes:
            _update_masks(edges, cached[:same], pinned, kept, cache, space)
    else:
        same = 0
        list(
            space.pipeline.map(lambda partition, _: edges.read(partition, kept[partition]), pinned)
        )
    _bring(edges, cached[same:], kept, space)
    cache.parts, cache.changes, cache.filled = parts, edges.removers, content
    return kept


def _places(
    edges: Adjacency, partitions: Sequence[Partition], memory: Array
) -> dict[Partition, Array]:
    places, start = {}, 0
    for partition in partitions:
        places[partition] = memory[start : start + edges.size(partition)]
        start += place_bytes(edges, partition)
    return places


def _bring(
    edges: Adjacency,
    partitions: Sequence[Partition],
    kept: dict[Partition, Array],
    space: Workspace,
) -> None:
    space.pipeline.wait(space.pipeline.load((partial(edges.read, p), kept[p]) for p in partitions))


def _update_masks(
    edges: Adjacency,
    on_device: Sequence[Partition],
    pinned: Sequence[Partition],
    kept: dict[Partition, Array],
    cache: Cache,
    space: Workspace,
) -> None:
    """The masks are another snapshot's. `on_device` lie at the start of the cache."""
    known = len(cache.changes)
    since = known if edges.removers[:known] == cache.changes else 0
    if not edges.removers:
        return
    read = edges.add_to_mask if since else edges.read_mask
    masks = [(p.position, kept[p][edges.mask_start(p) :], since) for p in pinned]
    list(space.pipeline.map(lambda mask, _: read(*mask), masks))

    rows, start = [], 0
    for partition in on_device:
        if partition.masked:
            rows.append((partition.position, partition.end, start + edges.mask_start(partition)))
            if edges.layers[partition.layer].since >= since:  # it has had no mask until now
                kept[partition][edges.mask_start(partition) :].fill(0)
        start += place_bytes(edges, partition)
    if not rows:
        return
    table, step = space.backend.xp.asarray(np.array(rows)), space.buffers.outbound.size // 8
    loads = (
        Load.of(removal, (stop - first,), first)
        for removal in edges.removals[since:]
        for first, stop in spans(0, removal.shape[0], step)
    )
    for positions in space.pipeline.feed(loads):
        engine_kernels(space.device).mask_edges(positions, table, cache.device)
