"""Weakly connected components by union-find: one pass over the edges, whatever the diameter.

Threads join trees without locks, always hanging the higher root under the lower, and halve paths
as they climb. The lowest numbers are the busiest vertices, so trees stay flat. Several workers each
make a forest of their own edges, and then join the others' to it.
"""

from functools import partial
from typing import Unpack

import numpy as np

from ....chunked import Graph
from ....chunked.arrays import spans
from ....chunked.stores.graph import in_edges, vertex_index
from ....clusters.device import Load
from ....clusters.memory import Buffer
from ...results import VertexResult
from ...spec import PathLike, VertexOptions, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._spelling import plan_spelling
from ..engine import Engine, Vector, Workload
from ._kernels import algorithm_kernels


@flow("each vertex's weakly connected component")
def components(
    data: object, out: PathLike | None = None, **options: Unpack[VertexOptions]
) -> VertexResult:
    """Find each vertex's weakly connected component.

    An edge joins its ends whichever way it runs. This takes one pass over the edges.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `component`, which is the smallest id in it. `facts` has the number of
        `components` and the size of the `largest`.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.components([(1, 2), (3, 2), (7, 8)]).to_arrow().to_pydict()
    {'vertex': [1, 2, 3, 7, 8], 'component': [1, 1, 1, 7, 7]}
    """
    with GraphJob("components", data, out, options) as job:
        context = job.context
        opened = job.opened
        graph = opened.graph
        workload = Workload(
            "components",
            graph.vertices,
            in_edges(graph).unweighted(),
            (Vector("parents", "uint32"), Vector("labels", "int64")),
            (Buffer("totals", (2,), "int64"),),
            once=True,
            whole=True,
            traded=("parents",),
        )
        ids = vertex_index(graph)
        spelling = ids.labels and context.admit(partial(plan_spelling, ids.column))
        aside = context.scratch / "places" if spelling else None
        outputs = [OutputColumn("component", "int64", "labels", aside=aside)]
        count, largest = opened.mine([workload], partial(_solve, graph), outputs)
        if spelling:
            opened.columns[1] = spelling.run(
                context, opened.columns[1], context.store / "component"
            )
        return job.finish_vertices({"components": count, "largest": largest})


def _solve(graph: Graph, engine: Engine) -> tuple[int, int]:
    """Returns the number of components, and the size of the largest."""
    space, kernels = engine.space, algorithm_kernels(engine.space.device)
    parents, labels, totals = (space.arrays[name] for name in ("parents", "labels", "totals"))
    kernels.plant(parents)
    engine.visit(partial(kernels.unite_edges, parents))
    for start, theirs in engine.exchange.others("parents"):
        kernels.unite_pairs(parents, start, theirs)

    labels.fill(0)  # for now, each root's number of vertices
    totals.fill(0)
    kernels.measure_trees(parents, labels, totals)
    labels.fill(np.iinfo(np.int64).max)
    pieces = list(spans(0, graph.vertices, space.buffers.outbound.size // 16))

    def read(start: int, pair: np.ndarray) -> None:
        vertex_index(graph).ids.read(pair[0], start)
        vertex_index(graph).numbers.read(pair[1].view(np.uint32)[: pair.shape[1]], start)

    loads = (Load((2, b - a), labels.dtype, partial(read, a)) for a, b in pieces)
    for pair in space.pipeline.feed(loads):
        kernels.label_roots(parents, pair[1].view(np.uint32), pair[0], labels)
    kernels.label_members(parents, labels)
    count, largest = totals.tolist()
    return count, largest
