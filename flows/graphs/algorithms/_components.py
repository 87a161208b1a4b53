"""Weakly connected components by union-find: one pass over the edges, whatever the diameter.

Threads join trees without locks, always hanging the higher root under the lower, and halve paths
as they climb. The lowest numbers are the busiest vertices, so trees stay flat. Several workers each
make a forest of their own edges, and then join the others' to it.
"""

from functools import partial
from typing import Annotated, Unpack

from ....chunked import Graph
from ....chunked.stores.graph import in_edges
from ...results import VertexResult
from ...spec import PathLike, Switch, VertexOptions, flow
from .._job import GraphJob
from ..engine import Engine, Vector, Workload
from ._kernels import algorithm_kernels
from ._labels import TREE_TOTALS, label_trees, mine_labels
from .reach import solve_strong, strong_workload


@flow("each vertex's connected component")
def components(
    data: object,
    out: PathLike | None = None,
    *,
    strong: Annotated[
        bool, Switch("join only vertices that reach each other", from_defaults=False)
    ] = False,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Find each vertex's connected component.

    Unless they are `strong`, an edge joins its ends whichever way it runs, and this takes one pass.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    strong : bool, default=False
        Put vertices together only if each can reach the other along the edges.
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
        opened = job.opened
        graph = opened.graph
        workload = Workload(
            "components",
            graph.vertices,
            in_edges(graph).unweighted(),
            (Vector("parents", "uint32"), Vector("labels", "int64")),
            (TREE_TOTALS,),
            once=True,
            whole=True,
            traded=("parents",),
        )
        solve = partial(_solve, graph)
        if strong and not graph.undirected:
            workload, solve = strong_workload(graph), partial(solve_strong, graph)
        count, largest = mine_labels(opened, workload, solve, "component", "labels")
        return job.finish_vertices({"components": count, "largest": largest})


def _solve(graph: Graph, engine: Engine) -> tuple[int, int]:
    """Returns the number of components, and the size of the largest."""
    space, kernels = engine.space, algorithm_kernels(engine.space.device)
    parents, labels = space.arrays["parents"], space.arrays["labels"]
    kernels.plant(parents)
    engine.visit(partial(kernels.unite_edges, parents))
    for start, theirs in engine.exchange.others("parents"):
        kernels.unite_pairs(parents, start, theirs)
    return label_trees(graph, engine, parents, labels)
