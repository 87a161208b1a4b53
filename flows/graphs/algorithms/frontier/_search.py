"""The search: each round follows the out-edges of the vertices whose distances last fell.

A row is found in its partition from the running total of the out-degrees, and decoded from there,
so a round costs what its frontier's edges cost. Kernels read pinned partitions in place, across the
link. Of a partition on the disk, only the groups that the round needs are read.

With weights, vertices beyond a limit wait, since their distances will mostly fall again (near-far,
after Davidson et al., 2014). The limit moves on whenever too few are within it.
"""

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
from ._state import ADDRESS, COLUMNS, COUNTS, FIRST_GROUP, MASK, UNREACHED, SearchState

_EDGES_A_VERTEX = 4  # with fewer, rounds are many and short, and trading would take longer


def search_workloads(stage: str, vertices: int, edges: Adjacency, budget: Budget) -> list[Workload]:
    """`edges` has at most one layer beside its base. Workers share those that one cannot keep."""
    distances = Vector("distances", "float64" if edges.weights else "uint32")
    queues = Vector("frontier", "uint32"), Vector("following", "uint32")
    groups = edges.edges // GROUP + len(edges.partitions)
    arrays = (
        Buffer("ends", (vertices * len(edges.layers),), "int64"),
        *(Buffer(name, (ceil_div(vertices, 32),), "uint32") for name in ("queued", "lowered")),
        Buffer("table", (len(edges.partitions), COLUMNS), "int64"),
        Buffer("wanted", (groups,), "uint8"),
        Buffer("counts", (COUNTS,), "int64"),
    )
    vectors = distances, *queues
    alone = Workload(stage, vertices, edges, vectors, arrays, 16, loose=10 * groups, whole=True)
    if budget.workers == 1 or not _outgrows(edges, vertices, budget):
        return [alone]
    return [replace(alone, temporaries=SHARING_BYTES, traded=("distances", "following")), alone]


def _outgrows(edges: Adjacency, vertices: int, budget: Budget) -> bool:
    large = sum(map(edges.size, edges.partitions)) > budget.device_room
    return large and edges.edges >= _EDGES_A_VERTEX * vertices


def search(degrees: Source, source: int, reach: float, engine: Engine) -> tuple[int, int]:
    """Returns the rounds, and the vertices reached.

    `degrees` are the lengths of the base's rows, and `reach` is a typical weight, or infinite.
    """
    space, kernels = engine.space, search_kernels(engine.space.device)
    state, table = _prepare(degrees, engine)
    follow = partial(kernels.follow, engine.edges.weights, state)
    excerpts = Excerpts(engine.edges, table[:, FIRST_GROUP])
    share = set(engine.plan.shares[engine.rank].partitions)
    mine = {index for index, each in enumerate(engine.edges.partitions) if each in share}
    frontier, following = space.arrays["frontier"], space.arrays["following"]
    if saved := engine.checkpoint.state:
        size, limit, reach, moved, rounds, reached = saved
        for name in ("distances", "queued", "frontier"):
            engine.checkpoint.restore(name)
    else:
        frontier[0], state.distances[source] = source, 0
        size, limit, moved, rounds, reached = 1, reach, False, 0, 1

    while size:
        if rounds and engine.checkpoint.due:
            with engine.checkpoint.saving((size, limit, reach, moved, rounds, reached)) as save:
                save("distances", "distances")
                save("queued", "queued")
                save(
                    "frontier" if frontier is space.arrays["frontier"] else "following", "frontier"
                )
        state.counts.fill(0)
        kernels.select(state, frontier[:size], limit, following)
        follow(frontier[:size], following)
        queued, near, found, lacking = state.counts.tolist()
        if lacking:
            wanted = space.pipeline.fetch(state.wanted)
            own = (each for each in excerpts.split(wanted) if each[0] in mine)
            for index, excerpt in space.pipeline.map(excerpts.read, own):
                only = index, space.pipeline.address(excerpt), engine.edges.partitions[index]
                follow(frontier[:size], following, only)
                space.backend.wait(space.backend.mark())  # before its slot is filled again
            state.wanted.fill(0)
            queued, near, found, _ = state.counts.tolist()
        if len(engine.plan.shares) > 1:
            queued, theirs = share_frontier(engine, state, following, queued)
            found += theirs

        if moved and not size <= 4 * near <= 3 * size:  # the last move was too short, or too long
            reach = 2 * reach if 4 * near < size else max(reach / 2, 1e-300)
        if moved := 4 * near < size:
            limit += reach
        frontier, following, size = following, frontier, queued
        rounds, reached = rounds + 1, reached + found
        space.progress(reached / engine.vertices, f"round {rounds}")
    return rounds, reached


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
        (lengths := arrays["frontier"]).fill(0)
        engine.visit(partial(engine.kernels.count_rows, True, lengths), lambda p: p.layer > 0)
        engine.exchange.combine("frontier", np.add)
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
