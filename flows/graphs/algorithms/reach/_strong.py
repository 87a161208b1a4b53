"""Strong components, from the in-edges alone.

Most graphs have one giant. A few passes search both ways from a busy vertex, and find it.

For the rest, vertices are merged into groups, and each group has a depth. If every edge between
two groups leads deeper, there is no cycle, and the groups are the answer. So a pass picks, for each
group, an edge in and an edge out that do not. The host merges the cycles among those and the edges
that set the depths, and works the depths out again. A round merges groups or deepens them, and
takes whole paths at a time, so the rounds do not grow with the graph's diameter.
"""

from functools import partial

import numpy as np

from .....chunked import Graph
from .....chunked.arrays import ChunkedArray, spans
from .....chunked.stores.graph import in_edges, snapshot_chain
from .....clusters.memory import Buffer
from ...engine import Engine, Vector, Workload
from .._labels import TREE_TOTALS, label_trees
from ._condense import CONDENSING_BYTES, condense
from ._cpu import BOTH_WAYS, SETTLED
from ._kernels import reach_kernels

_MOST_SEARCH_PASSES = 24
_CANDIDATES = 1024  # the busiest vertices, among which the pivot is chosen


def strong_workload(graph: Graph) -> Workload:
    vectors = [Vector("marks", "uint8"), Vector("groups", "uint32"), Vector("depths", "uint32")]
    vectors += [Vector("labels", "int64"), Vector("outward", "uint64"), Vector("inward", "uint64")]
    return Workload(
        "strong components",
        graph.vertices,
        in_edges(graph).unweighted(),
        tuple(vectors),
        (Buffer("changed", (1,), "uint32"), TREE_TOTALS),
        temporaries=40,
        loose=CONDENSING_BYTES * graph.vertices,
        whole=True,
        traded=("marks", "inward", "outward"),
    )


def solve_strong(graph: Graph, engine: Engine) -> tuple[int, int]:
    """Returns the number of components, and the size of the largest."""
    arrays, rounds = engine.space.arrays, engine.checkpoint.state or 0
    if rounds:
        engine.checkpoint.restore("marks")
        engine.checkpoint.restore("groups")
    else:
        _take_giant(graph, engine)
    arrays["depths"].fill(0)
    edges, kept = np.empty((3 * engine.vertices, 2), np.uint32), 0
    while (count := _pick_edges(engine, edges, kept)) > kept:
        kept = _merge_cycles(engine, edges, count)
        rounds += 1
        engine.checkpoint.offer(rounds, "marks", "groups")
        engine.space.progress(1 - 0.5 / (1 + rounds / 4), f"round {rounds}")
    return label_trees(graph, engine, arrays["groups"], arrays["labels"])


def _take_giant(graph: Graph, engine: Engine) -> None:
    """If the searches end, no component spans two marks. If not, the marks are cleared."""
    marks, changed = engine.space.arrays["marks"], engine.space.arrays["changed"]
    pivot, spread = _pivot(graph), reach_kernels(engine.space.device).spread
    marks.fill(0)
    marks[pivot], growing, passes = BOTH_WAYS, True, 0
    while growing and passes < _MOST_SEARCH_PASSES:
        for _, (own,) in engine.vectors.pieces("marks"):
            own |= (own & SETTLED) << 1
            own |= (own & own >> 1 & 1) << 2
        changed.fill(0)
        engine.visit(partial(spread, marks, changed))
        engine.exchange.combine("marks", np.bitwise_or)
        growing, passes = engine.exchange.most(int(changed[0])), passes + 1
        engine.space.progress(0.5 * passes / _MOST_SEARCH_PASSES, "searching")
    for place, (own, groups) in engine.vectors.pieces("marks", "groups"):
        own &= BOTH_WAYS
        numbers = engine.xp.arange(place.start, place.stop, dtype="uint32")
        groups[...] = engine.xp.where(own == BOTH_WAYS, np.uint32(pivot), numbers)
    if growing:
        marks.fill(0)


def _pivot(graph: Graph) -> int:
    """The vertex that had the most edges both ways, before any updates."""
    folder, degrees = snapshot_chain(graph)[0][0], []
    for name in ("in_degrees", "out_degrees"):
        stored = ChunkedArray.open(folder / name)
        stored.read(first := np.empty(min(_CANDIDATES, stored.shape[0]), np.int64), 0)
        degrees.append(first)
    return int(np.minimum(*degrees).argmax())


def _pick_edges(engine: Engine, edges: np.ndarray, count: int) -> int:
    """Add a pass's picks to the first `count` edges, and return how many there then are."""
    space, names = engine.space, ("marks", "groups", "depths", "inward", "outward")
    space.arrays["inward"].fill(0)
    space.arrays["outward"].fill(0)
    engine.visit(partial(reach_kernels(space.device).pick_edges, *map(space.arrays.get, names)))
    for far_end, name in enumerate(("inward", "outward")):
        engine.exchange.combine(name, np.maximum)
        for place, (picks,) in engine.vectors.pieces(name):
            found = engine.xp.flatnonzero(picks)
            added = edges[count : (count := count + len(found))]
            added[:, far_end] = space.pipeline.fetch(picks[found].astype("uint32"))
            added[:, 1 - far_end] = space.pipeline.fetch((found + place.start).astype("uint32"))
    return count


def _merge_cycles(engine: Engine, edges: np.ndarray, count: int) -> int:
    """Returns the number of edges that set the new depths. They now come first."""
    groups, depths = engine.space.arrays["groups"], engine.space.arrays["depths"]
    nodes, new_groups, new_depths, kept = condense(engine.vertices, edges, count)
    for start, stop in spans(0, len(nodes), engine.plan.piece):
        some = nodes[start:stop]
        places = engine.xp.asarray(some)
        groups[places] = engine.xp.asarray(new_groups[some])
        depths[places] = engine.xp.asarray(new_depths[some])
    for _, (own,) in engine.vectors.pieces("groups"):
        own[...] = groups[own]
    return kept
