"""The search: each round follows the out-edges of the vertices whose distances last fell.

A row is found in its partition from the running total of the out-degrees, and decoded from there,
so a round costs what its frontier's edges cost. Kernels read pinned partitions in place, across the
link. Of a partition on the disk, only the groups that the round needs are read.

With weights, vertices beyond a limit wait, since their distances will mostly fall again (near-far,
after Davidson et al., 2014). The limit moves on whenever too few are within it.

All of the state is on the device. So where one worker keeps all the edges, a call runs many rounds,
and a deep graph pays for no Python between them. Even so a GPU's round takes some microseconds, in
which a CPU follows a hundred edges: it gives up on a frontier that stays thin, such as a path's.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from .....chunked.arrays import Source, ceil_div, spans
from .....chunked.stores.graph import GROUP, Adjacency, group_count
from .....clusters.memory import Budget, Buffer
from ...engine import Engine, Vector, Workload, load_into
from ._excerpts import Excerpts
from ._exchange import SHARING_BYTES, share_frontier
from ._kernels import search_kernels
from ._plain import plain_levels
from ._state import (
    ADDRESS,
    COLUMNS,
    COUNTS,
    FIRST_GROUP,
    LACKING,
    LIMITS,
    MASK,
    QUEUES,
    REACHED,
    ROUNDS,
    SIZE,
    UNREACHED,
    SearchState,
)

_EDGES_A_VERTEX = 4  # with fewer, rounds are many and short, and trading would take longer
_THIN = 32  # vertices reached in an average round
_ROUNDS_A_START, _EDGES_A_ROUND = 1000, 2000  # a GPU's rounds, as the cost of starting on the host


def search_workloads(stage: str, vertices: int, edges: Adjacency, budget: Budget) -> list[Workload]:
    """`edges` has at most one layer beside its base. Workers share those that one cannot keep."""
    distances = Vector("distances", "float64" if edges.weights else "uint32")
    queues = [Vector(name, "uint32") for name in QUEUES]
    groups = edges.edges // GROUP + len(edges.partitions)
    arrays = (
        Buffer("ends", (vertices * len(edges.layers),), "int64"),
        *(Buffer(name, (ceil_div(vertices, 32),), "uint32") for name in ("queued", "lowered")),
        Buffer("table", (len(edges.partitions), COLUMNS), "int64"),
        Buffer("wanted", (groups,), "uint8"),
        Buffer("counts", (COUNTS,), "int64"),
        Buffer("limits", (LIMITS,), "float64"),
    )
    vectors = distances, *queues
    alone = Workload(stage, vertices, edges, vectors, arrays, 16, loose=10 * groups, whole=True)
    if budget.workers == 1 or not _outgrows(edges, vertices, budget):
        return [replace(alone, unpacks=not edges.weights)]
    return [replace(alone, temporaries=SHARING_BYTES, traded=("distances", QUEUES[0])), alone]


def _outgrows(edges: Adjacency, vertices: int, budget: Budget) -> bool:
    large = sum(map(edges.size, edges.partitions)) > budget.device_room
    return large and edges.edges >= _EDGES_A_VERTEX * vertices


def gpu_patience(vertices: int, edges: Adjacency, budget: Budget) -> float:
    """The rounds after which a thin search is quicker begun again on the host, if that has room."""
    nbytes = sum(map(edges.size, edges.partitions)) + 4 * edges.edges + 32 * vertices
    if budget.device == "cpu" or budget.host_room < 2 * nbytes + (64 << 20):
        return math.inf
    return _ROUNDS_A_START + edges.edges / _EDGES_A_ROUND


def search(
    degrees: Source, source: int, reach: float, patience: float, engine: Engine
) -> tuple[int, int] | None:
    """Returns the rounds and the vertices reached, or None if it is thin after `patience` rounds.

    `degrees` are the lengths of the base's rows, and `reach` is a typical weight, or infinite.
    """
    state, table = _prepare(degrees, engine)
    if saved := engine.checkpoint.state:
        counts, limits = saved
        for name in ("distances", "queued", QUEUES[counts[ROUNDS] % 2]):
            engine.checkpoint.restore(name)
    else:
        state.even_queue[0], state.distances[source] = source, 0
        counts, limits = [0] * COUNTS, [reach, reach]
        counts[REACHED] = counts[SIZE] = 1
    state.counts[...], state.limits[...] = engine.xp.asarray(counts), engine.xp.asarray(limits)

    if engine.unpacked:
        advance = partial(plain_levels, state, engine.unpacked.sources)
    elif len(engine.plan.shares) == 1 and table[:, ADDRESS].all():
        advance = search_kernels(engine.space.device).rounds(engine.edges.weights, state)
    else:
        share = set(engine.plan.shares[engine.rank].partitions)
        mine = {index for index, each in enumerate(engine.edges.partitions) if each in share}
        excerpts = Excerpts(engine.edges, table[:, FIRST_GROUP])
        advance = partial(_one_round, engine, state, excerpts, mine)
    while counts[SIZE]:
        if counts[ROUNDS] > max(patience, counts[REACHED] / _THIN):
            return None
        if counts[ROUNDS] and engine.checkpoint.due:
            frontier = QUEUES[counts[ROUNDS] % 2]
            engine.checkpoint.offer(
                (counts, state.limits.tolist()), "distances", "queued", frontier
            )
        advance()
        counts = state.counts.tolist()
        engine.space.progress(counts[REACHED] / engine.vertices, f"round {counts[ROUNDS]}")
    return counts[ROUNDS], counts[REACHED]


def _one_round(engine: Engine, state: SearchState, excerpts: Excerpts, mine: set[int]) -> None:
    """A round that reads from the disk those partitions that are `mine`, or that workers share."""
    space, kernels, weights = (
        engine.space,
        search_kernels(engine.space.device),
        engine.edges.weights,
    )
    if weights:
        kernels.select(weights, state)
    kernels.follow(weights, state)
    if state.counts[LACKING]:
        wanted = space.pipeline.fetch(state.wanted)
        own = (each for each in excerpts.split(wanted) if each[0] in mine)
        for index, excerpt in space.pipeline.map(excerpts.read, own):
            only = index, space.pipeline.address(excerpt), engine.edges.partitions[index]
            kernels.follow(weights, state, only)
            space.backend.wait(space.backend.mark())  # before its slot is filled again
        state.wanted.fill(0)
    if len(engine.plan.shares) > 1:
        share_frontier(engine, state)
    kernels.end_round(weights, state)


def _prepare(degrees: Source, engine: Engine) -> tuple[SearchState, np.ndarray]:
    arrays, partitions, total = engine.space.arrays, engine.edges.partitions, 0
    state = SearchState(*(arrays[name] for name in SearchState._fields))
    state.distances.fill(UNREACHED[state.distances.dtype.name])
    state.queued.fill(0)
    state.lowered.fill(0)
    state.wanted.fill(0)
    state.ends.fill(0)
    load_into(engine.space, state.ends[: degrees.shape[0]], degrees)
    if len(engine.edges.layers) > 1:
        (lengths := arrays[QUEUES[0]]).fill(0)
        engine.visit(partial(engine.kernels.count_rows, True, lengths), lambda p: p.layer > 0)
        engine.exchange.combine(QUEUES[0], np.add)
        state.ends[engine.vertices :] = lengths
    for start, stop in spans(0, len(state.ends), engine.plan.piece):
        state.ends[start:stop] = engine.xp.cumsum(state.ends[start:stop]) + total
        total = int(state.ends[stop - 1])

    table = np.zeros((len(partitions), COLUMNS), np.int64)
    first_edge = first_group = 0
    for row, partition in zip(table, partitions, strict=True):
        row[:MASK] = first_edge, first_group, partition.edges, partition.rows, partition.nbytes
        row[MASK] = engine.edges.mask_start(partition) if partition.masked else 0
        if partition in engine.kept:  # with no address, its groups are read as they are wanted
            row[ADDRESS] = engine.space.backend.address(engine.kept[partition])
        first_edge += partition.edges
        first_group += group_count(partition.edges)
    state.table[...] = engine.xp.asarray(table)
    return state, table
