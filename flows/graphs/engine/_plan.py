"""Where the vertex vectors live, which worker has which partitions, and where it keeps each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from ....chunked.arrays import ceil_div, staging_bytes
from ....chunked.display import Rectangle, Tiling
from ....chunked.stores.graph import GROUP, Adjacency, Partition, packed_bound
from ....clusters.memory import (
    ALIGNMENT,
    Budget,
    Buffer,
    Buffers,
    CacheSpec,
    Ring,
    Stage,
    aligned,
    attempt,
    shares,
)
from ....clusters.resume import fingerprint
from ._unpacked import AHEAD
from ._workload import Workload

Tier = Literal["device", "pinned", "disk"]

_MOST_SLICES = 64  # a grid has the square of this many tiles
_KEPT_BY_LIBRARIES = 12 << 20  # after import's stages; partitions would fill any room to the brim
_ID_BYTES = 12  # an int64, and its vertex number
_CUT_BYTES = 256 << 20  # of edges, in a unit of cutting
_CUTTING_BYTES = 64  # for each edge of a piece that is being cut into blocks


@dataclass(frozen=True)
class Share:
    """One worker's partitions."""

    partitions: tuple[Partition, ...]
    tiers: tuple[Tier, ...]

    @property
    def targets(self) -> slice:
        starts = (partition.target_start for partition in self.partitions)
        stops = (partition.target_stop for partition in self.partitions)
        return slice(min(starts, default=0), max(stops, default=0))

    def within(self, *tiers: Tier) -> list[Partition]:
        return [p for p, tier in zip(self.partitions, self.tiers, strict=True) if tier in tiers]


@dataclass(frozen=True)
class EnginePlan:
    workload: Workload
    shares: tuple[Share, ...]
    buffers: Buffers
    window: int | None  # in a grid, the vertices of a slice; the vectors are then on the host
    piece: int  # vertices that array expressions take at a time
    base: str | None
    budget: Budget

    def among(self, workers: int) -> "EnginePlan":
        """The same vectors, with the partitions dealt to so many workers, or as many as fit."""
        planner = partial(plan_tiers, self.workload, self.base, self.window)
        counts = range(workers if self.workload.traded else 1, 0, -1)
        plans = (
            self if n == len(self.shares) else attempt(planner, replace(self.budget, workers=n))
            for n in counts
        )
        return next(filter(None, plans))

    def within(self, *tiers: Tier) -> list[Partition]:
        return [partition for share in self.shares for partition in share.within(*tiers)]

    @property
    def streamed(self) -> float:
        """The share of the edges that are not on the device."""
        if most := self.workload.room[1]:
            (room,) = (each for each in self.buffers.arrays if each.name == "room")
            return 1 - room.nbytes / most
        return sum(p.edges for p in self.within("pinned", "disk")) / max(
            1, self.workload.edges.edges
        )

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The figures are for one pass."""
        read = sum(map(self.workload.edges.size, self.within("disk")))
        written = self.workload.vertices * 16
        return (
            Stage(self.workload.stage, len(self.shares), self.buffers, read, written, self.traded),
        )

    @property
    def tiling(self) -> Tiling | None:
        """A row of partitions for each worker, or a sample of both."""
        shown, blocks = self.shares[:: ceil_div(len(self.shares), 8)], []
        for row, share in enumerate(shown):
            tiers = share.tiers[:: ceil_div(len(share.tiers), 47) | 1]
            places = pairwise(np.linspace(0, 1, len(tiers) + 1).tolist())
            for place, tier in zip(places, tiers, strict=True):
                blocks.append(Rectangle((row, row + 1), place, get_args(Tier).index(tier)))
        legend = "on the GPU" if self.buffers.device == "gpu" else "in RAM", "pinned", "on disk"
        caption = "where each worker's partitions are between passes"
        return Tiling(len(shown), 1, blocks, caption, 0.25, legend) if blocks else None

    @property
    def traded(self) -> int:
        """The bytes of a pass: each worker's rows of the traded vectors go to all the others."""
        workload, others = self.workload, len(self.shares) - 1
        row_bytes = sum(each.row_bytes for each in workload.vectors if each.name in workload.traded)
        return others * row_bytes * sum(part.stop - part.start for part in self.offered)

    @property
    def offered(self) -> list[slice]:
        """The rows that each worker's partitions can change."""
        whole = slice(0, self.workload.vertices)
        return [whole if self.workload.whole else share.targets for share in self.shares]


@dataclass(frozen=True)
class GridPlan:
    """The edges must first be cut into blocks that each lie in one tile of the grid."""

    workload: Workload
    window: int
    block_edges: int
    stages: tuple[Stage]

    @property
    def slices(self) -> int:
        return ceil_div(self.workload.vertices, self.window)


def plan_engine(
    choices: Sequence[Workload], base: str | None, budget: Budget
) -> EnginePlan | GridPlan | None:
    """The first choice whose vectors fit the device; or else one with them on the host.

    With the id of the graph's `base`, the partitions that stay may serve later jobs too.
    """
    if choices[-1].on_host_because:
        budget = budget.on_cpu()
    if leanest := attempt(partial(plan_tiers, choices[-1], base, None), budget):
        threads = leanest.buffers.inbound.slots  # no choice is worth having fewer
        plans = (
            attempt(partial(plan_tiers, workload, base, None), budget) for workload in choices[:-1]
        )
        return next((p for p in plans if p and p.buffers.inbound.slots >= threads), leanest)
    if budget.device == "cpu":
        return None
    if choices[-1].whole:
        return plan_engine(choices, base, budget.on_cpu())
    return plan_grid(choices[-1], budget)


def plan_tiers(
    workload: Workload, base: str | None, window: int | None, budget: Budget
) -> EnginePlan | None:
    """The partitions that stay are a fixed set: every pass reads them all, so a cache that
    evicted the oldest would never hit."""
    edges = workload.edges
    workers = max(1, min(budget.workers if workload.traded else 1, len(edges.partitions)))
    largest = max((aligned(edges.size(partition)) for partition in edges.partitions), default=0)
    fitted = _fit_buffers(workload, largest, workers, window, budget)
    if fitted is None:
        return None
    buffers, piece = fitted
    if workers > 1 and window is None and _has_room_for_nccl(buffers, budget):
        buffers = replace(buffers, nccl=True)
    buffers = _with_room(workload, buffers, budget)

    parts = _dealt(edges.only(base=True).partitions, workers)
    sizes = [[place_bytes(edges, p) for p in part] for part in parts]
    need = max(map(sum, sizes))
    on_host, on_device = _spare(buffers, budget)
    resident, pinned = min(need, on_device), 0
    if workload.sparse or (resident < need and workload.once):
        resident = 0
    elif resident < need and budget.device == "gpu":
        pinned = min(need - resident + 2 * largest, on_host)
    tiers = [_tiers(each, resident, pinned) for each in sizes]
    resident, pinned = (
        max(
            sum(size for size, tier in zip(*pair, strict=True) if tier == wanted)
            for pair in zip(sizes, tiers, strict=True)
        )
        for wanted in ("device", "pinned")
    )
    # With memory to spare, the cache has room for later deltas, so that they too are read once.
    for_deltas = aligned(need // 4)
    if not (
        base
        and resident == need
        and 8 * need <= budget.device_room
        and need + for_deltas <= on_device
    ):
        for_deltas = 0
    # And for the base's ids with their numbers, in which each update looks its batch up.
    for_ids = aligned(_ID_BYTES * _base_vertices(edges))
    if not (
        for_deltas
        and 8 * for_ids <= budget.device_room
        and need + for_deltas + for_ids <= on_device
    ):
        for_ids = 0
    if resident or pinned:
        content = fingerprint(str(edges.folder), base, edges.weights, tiers)
        kept = CacheSpec(content, resident + for_deltas, pinned, base is not None, for_ids)
        buffers = replace(buffers, kept=kept)

    # Deltas never displace the base: they stay only if it all does, and there is room left.
    deltas = shares(edges.only(base=False).partitions, workers)
    nbytes = max(sum(place_bytes(edges, p) for p in part) for part in deltas)
    beside_cache = nbytes if nbytes > for_deltas else 0
    left = on_device - need - for_deltas - for_ids - beside_cache
    stay = not workload.sparse and resident == need and left >= 0
    delta_buffer = Buffer("deltas", (beside_cache if stay else 0,), "uint8")
    most_edges = max(
        sum(p.edges for p in (*part, *more)) for part, more in zip(parts, deltas, strict=True)
    )
    sources = Buffer("sources", (most_edges + AHEAD,), "uint32")
    unpacks = workload.unpacks and budget.device == "cpu" and stay and window is None
    if unpacks and aligned(sources.nbytes) <= left:
        buffers = replace(buffers, arrays=(*buffers.arrays, sources))
    buffers = replace(buffers, arrays=(*buffers.arrays, delta_buffer))
    dealt = tuple(
        Share((*part, *more), own + ("device" if stay else "disk",) * len(more))
        for part, more, own in zip(parts, deltas, tiers, strict=True)
    )
    return EnginePlan(workload, dealt, buffers, window, piece, base, budget)


def _base_vertices(edges: Adjacency) -> int:
    """Unlike the graph's count, this is the same after an update, so the cache can stay."""
    return max((p.source_stop for p in edges.partitions if not p.layer), default=0)


def fits_device(workload: Workload, budget: Budget) -> bool:
    """Whether its vectors can be whole on the device, beside its arrays."""
    return attempt(partial(plan_tiers, workload, None, None), budget) is not None


def place_bytes(edges: Adjacency, partition: Partition) -> int:
    """A partition that stays has room for a mask, so that it can stay as edges are removed."""
    return aligned(edges.mask_start(partition) + partition.mask_bytes)


def plan_grid(workload: Workload, budget: Budget, slices: int = 1) -> GridPlan | None:
    """As few slices as fit, from `slices` up: each one more sends the sources over again."""
    edges = workload.edges
    edge_bytes = packed_bound(GROUP) // GROUP + 1 + edges.weight_bytes
    room = min(budget.device_room // 12, budget.host_room // 24, 4 * budget.slot)
    most = max((partition.edges for partition in edges.partitions), default=0)
    block_edges = max(1, min(ceil_div(most, GROUP), room // edge_bytes // GROUP)) * GROUP
    largest = aligned(packed_bound(block_edges) + block_edges * edges.weight_bytes)

    each = _CUTTING_BYTES * block_edges + staging_bytes(0)
    slots = min(budget.threads, 16, budget.host_room // (each + largest))
    cutting = Buffers(inbound=Ring(slots, largest), loose=slots * each)
    nbytes = sum(map(edges.size, edges.partitions))
    units = max(1, min(ceil_div(nbytes, _CUT_BYTES), len(edges.partitions)))
    stage = Stage("cut grid", units, cutting, nbytes, nbytes)
    for count in range(slices, _MOST_SLICES + 1):
        window = ceil_div(workload.vertices, count)
        if slots and _fit_buffers(workload, largest, budget.workers, window, budget):
            return (
                GridPlan(workload, window, block_edges, (stage,)) if budget.holds(cutting) else None
            )
    return None


def _fit_buffers(
    workload: Workload, largest: int, workers: int, window: int | None, budget: Budget
) -> tuple[Buffers, int] | None:
    """All but the partitions that stay, and the vertices in a piece."""
    on_device = window or workload.vertices
    vectors = [vector.buffer(workload.vertices) for vector in workload.vectors]
    arrays = (*(vector.buffer(on_device) for vector in workload.vectors), *workload.arrays)
    arrays += (Buffer("bundle", (0 if window else len(workload.edges.partitions), 5), "int64"),)
    arrays += (Buffer("room", (workload.room[0],), "uint8"),)
    pinned = sum(aligned(vector.nbytes) for vector in vectors) if window else 0
    # Short pieces stay in a CPU's cache; long ones keep a GPU busy.
    longest = 1 << 16 if budget.device == "cpu" else 1 << 23
    # Where a GPU streams edges, each byte that is saved here is one less to copy in each pass.
    edge_bytes = sum(map(workload.edges.size, workload.edges.partitions))
    streams = budget.device == "gpu" and edge_bytes > budget.device_room
    room = budget.device_room // (128 if streams else 16)
    piece = min(on_device, longest, max(256, room // max(1, workload.temporaries)))

    widest = max([8 * workload.vertices, *(each.nbytes for each in vectors or workload.arrays)])
    outbound = replace(budget.less(budget.host_room * 2 // 3).ring(widest), depth=2)
    size = max(largest, outbound.size)
    each = 2 * outbound.size + staging_bytes(outbound.size)  # for a thread with a vector's piece
    fixed = workload.loose
    if workers > 1:  # its own part, and the pieces on their way to and from it
        fixed += max((each.nbytes for each in vectors if each.name in workload.traded), default=0)
        fixed += (workers + 1) * outbound.size
    temporaries = workload.loose_on_device + piece * workload.temporaries
    for slots in range(min(budget.threads, 16) + 1, 1, -1):
        inbound = Ring(slots, size, depth=2 if streams else min(slots, 3))
        loose = fixed + max(slots, outbound.slots) * each
        buffers = Buffers(budget.device, inbound, outbound, arrays, pinned, loose, temporaries)
        if budget.holds(buffers) and (slots <= 3 or slots * (size + each) <= budget.host_room // 3):
            return buffers, piece
    return None


def _spare(buffers: Buffers, budget: Budget) -> tuple[int, int]:
    """The bytes that edges may fill on the host, and on the device."""
    on_host = max(0, budget.spare_on_host(buffers) - min(budget.memory // 3, _KEPT_BY_LIBRARIES))
    return on_host, on_host if budget.device == "cpu" else budget.spare_on_device(buffers)


def _with_room(workload: Workload, buffers: Buffers, budget: Budget) -> Buffers:
    """Raise the algorithm's own room from the least towards the most."""
    least, most = workload.room
    on_host, on_device = (nbytes // ALIGNMENT * ALIGNMENT for nbytes in _spare(buffers, budget))
    room = Buffer("room", (min(most, least + on_device),), "uint8")
    arrays = tuple(room if each.name == room.name else each for each in buffers.arrays)
    pinned = min(most - room.nbytes, on_host) if budget.device == "gpu" else 0
    return replace(buffers, arrays=arrays, pinned=buffers.pinned + pinned)


def _has_room_for_nccl(buffers: Buffers, budget: Budget) -> bool:
    """Whether it takes at most half of the GPU memory that partitions could have had."""
    linked = replace(buffers, nccl=True)
    return (
        budget.device == "gpu"
        and budget.holds(linked)
        and 2 * budget.spare_on_device(linked) >= budget.spare_on_device(buffers)
    )


def _dealt(partitions: Sequence[Partition], workers: int) -> list[Sequence[Partition]]:
    """Stretches of equal work: the later partitions have longer gaps, and more sums to store."""
    costs = np.array([partition.nbytes + 8 * partition.rows for partition in partitions], float)
    cuts = np.searchsorted(costs.cumsum() - costs / 2, np.linspace(0, costs.sum(), workers + 1))
    return [partitions[start:stop] for start, stop in pairwise(cuts.tolist())]


def _tiers(sizes: Sequence[int], resident: int, pinned: int) -> tuple[Tier, ...]:
    """Each tier is spread evenly, so that work on resident partitions hides the others' copies."""
    tiers: list[Tier] = ["disk"] * len(sizes)
    rooms: dict[Tier, int] = {"device": resident, "pinned": pinned}
    for tier, room in rooms.items():
        rest = [index for index, each in enumerate(tiers) if each == "disk"]
        reached = np.cumsum([sizes[index] for index in rest], dtype=np.int64).tolist()
        spent = 0
        for index, so_far in zip(rest, reached, strict=True):
            if (spent + sizes[index]) * reached[-1] <= room * so_far:
                tiers[index], spent = tier, spent + sizes[index]
        for index in rest:  # and then any that fit in what is left
            if tiers[index] == "disk" and spent + sizes[index] <= room:
                tiers[index], spent = tier, spent + sizes[index]
    return tuple(tiers)
