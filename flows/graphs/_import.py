"""`import_graph`. The work is in `build/`."""

from typing import Unpack

from ..core import facts_of
from ..spec import GraphOptions, PathLike, flow
from ._graph_result import GraphResult
from ._job import GraphJob
from .build import import_edges


@flow("store an edge list as a graph")
def import_graph(
    data: object, out: PathLike | None = None, **options: Unpack[GraphOptions]
) -> GraphResult:
    """Store an edge list as a graph, which later flows read without importing it again.

    Its vertices are the ids in the list, and any in `vertices`. The ends are the columns that the
    options name, or whose own names say so, or else the first two. Repeated edges count once,
    unless they have a `weight` or `duplicates="keep"`.

    Parameters
    ----------
    data : path, array, frame or other object
        A table of edges, a list of pairs, a sparse matrix or a NetworkX graph. Ids are integers or
        text.
    out : path, optional
        The `.zarr` store to make. By default, scratch that goes when the result does.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        those of every flow, such as `memory` and `device`: see `flows.Options`.

    Returns
    -------
    GraphResult
        The graph, which any graph flow takes.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.import_graph([(1, 2), (2, 3), (1, 2)], "web.zarr")
    graph of 3 vertices and 2 edges
    """
    with GraphJob("import-graph", data, out, options) as job:
        graph = import_edges(
            job.context, job.input, job.opened.rules, job.context.store, weights_count=True
        )
        return job.finish(GraphResult, facts_of(graph))
