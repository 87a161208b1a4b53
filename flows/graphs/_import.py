"""`import_graph`. The work is in `importing/`."""

from typing import Unpack

from ..datasets._info import facts_of
from ..results._graph_result import GraphResult
from ..spec import GraphOptions, PathLike, flow
from ._job import GraphJob
from .build._flow import import_edges


@flow("store an edge list as a graph")
def import_graph(
    data: object, out: PathLike | None = None, **options: Unpack[GraphOptions]
) -> GraphResult:
    """Store an edge list as a graph. Its vertices are the ids in it, and any in `vertices`.

    The ends are the columns that the options name, or whose own names say so, or else the first
    two. Repeated edges count once, unless they have a `weight` or `duplicates="keep"`. With
    `undirected`, each also runs the other way.
    """
    with GraphJob("import-graph", data, out, options) as job:
        graph = import_edges(
            job.context, job.input, job.opened.rules, job.context.store, weights_count=True
        )
        return job.finish(GraphResult, facts_of(graph))
