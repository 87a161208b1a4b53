"""Effective radii and the effective diameter, from counters that hop along the out-edges.

The hops run once to the end, which gives the totals, and then again until every vertex has passed
90% of its own. That costs up to twice the passes, and keeps nothing for each hop.
"""

from functools import partial
from typing import Annotated, Unpack

import numpy as np

from ....chunked.stores.graph import stored_edge_count
from ....clusters.memory import power_of_two_below
from ...results import VertexResult
from ...spec import PathLike, VertexOptions, Whole, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._out_edges import out_edges
from ..engine import Engine, Vector
from ._counters import Counters, hops, saved_counters, size_estimator

_SHARE = 0.9
_USUAL, _MOST = 256, 4096  # registers
_VECTORS = Vector("radii", "float64"), Vector("before", "float32"), Vector("goals", "float32")


@flow("each vertex's effective radius, and the graph's effective diameter")
def diameter(
    data: object,
    out: PathLike | None = None,
    *,
    seed: Annotated[int, Whole("fixes all that is random")] = 0,
    registers: Annotated[
        int | None,
        Whole(
            "for each vertex (default: 256 or more)",
            among=[1 << bits for bits in range(4, 13)],
            wanted="a power of two, 16 to 4096",
        ),
    ] = None,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Estimate each vertex's effective radius, and the graph's effective diameter.

    Each is the number of hops, along the edges and interpolated, that covers 90% of what can be
    reached. They come from HyperLogLog counters, and are normally within 10%.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    seed : int, default=0
        It fixes the result, whatever the device, the budget and the workers.
    registers : int, optional
        For each vertex: a power of two from 16 to 4096. Four times as many halve the error. By
        default 256, or more on small graphs.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `radius`. `facts` has `effective_diameter`, and the number of `pairs` within 0
        hops, 1 hop and so on.

    Examples
    --------
    >>> from outcore import flows
    >>> ring = [(vertex, (vertex + 1) % 10) for vertex in range(10)]
    >>> round(flows.diameter(ring).facts["effective_diameter"])
    8
    """
    seed %= 1 << 63
    with GraphJob("diameter", data, out, options) as job:
        opened = job.opened
        graph = opened.graph
        affordable = power_of_two_below((1 << 25) // (graph.vertices + stored_edge_count(graph)))
        count = int(registers or min(max(affordable, _USUAL), _MOST))
        edges = out_edges(opened).unweighted()
        problem = Counters(count, seed, job.context.scratch / "registers", _VECTORS)
        choices, solve = (
            problem.workloads("diameter", graph.vertices, edges),
            partial(_solve, problem),
        )
        pairs = opened.mine(choices, solve, [OutputColumn("radius", "float64", "radii")])
        effective = np.interp(_SHARE * pairs[-1], pairs, range(len(pairs)))
        facts = {"effective_diameter": float(effective), "hops": len(pairs) - 1}
        return job.finish_vertices(facts | {"registers": count, "seed": seed, "pairs": pairs})


def _solve(problem: Counters, engine: Engine) -> list[float]:
    """Returns the number of pairs within 0 hops, 1 hop, and so on."""
    vectors, xp, sizes = engine.vectors, engine.xp, size_estimator(problem, engine)
    saved = saved_counters(engine)
    again, pairs = saved.notes if saved else (False, [])
    if not again:
        for hop in hops(problem, engine, (False, pairs), saved):
            pairs.append(float(sum(sizes(own).sum() for _, (own,) in vectors.pieces("tallies"))))
            engine.space.progress(0.5 - 0.5 / (1 + hop / 8), f"hop {hop}")
        for _, (tallies, goals) in vectors.pieces("tallies", "goals", changes=["goals"]):
            goals[...] = _SHARE * sizes(tallies)
        vectors.fill("radii", 0)
        saved = None

    changes = "before", "radii"
    for hop in hops(problem, engine, (True, pairs), saved):
        short = 0
        for _, (before, radii, tallies, goals) in vectors.pieces(
            *changes, "tallies", "goals", changes=changes
        ):
            now = sizes(tallies).astype("float32")
            if hop:  # a whole hop while short of the goal, and a part of the one that reaches it
                radii += xp.clip((goals - before) / xp.maximum(now - before, 1e-20), 0, 1)
            short, before[...] = short + (now < goals).sum(), now
        engine.space.progress(0.5 + 0.5 * hop / len(pairs), f"hop {hop} again")
        if not int(short):
            break
    return pairs
