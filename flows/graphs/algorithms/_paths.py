"""Distances from one vertex: in edges (`bfs`) or by weight (`sssp`). `frontier/` does the work."""

import math
from functools import partial
from typing import Annotated, Unpack

import pyarrow as pa

from ....chunked import Graph, InputError
from ....chunked.arrays import ChunkedArray
from ....chunked.columns import is_number
from ....chunked.errors import listing
from ...results._table_results import VertexResult
from ...spec import GraphOptions, Name, PathLike, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._reversing import out_edges
from .frontier._search import search, search_workloads
from .frontier._state import UNREACHED


@flow("the fewest edges from one vertex to each other")
def bfs(
    data: object,
    out: PathLike | None = None,
    *,
    source: Annotated[int | str, Name("the vertex to start from", "ID")],
    **options: Unpack[GraphOptions],
) -> VertexResult:
    """The fewest edges from `source` to each vertex, or null where there is no path."""
    with GraphJob("bfs", data, out, options) as job:
        return _distances(job, "bfs", source, weighted=False, dtype="int64")


@flow("the least total weight from one vertex to each other")
def sssp(
    data: object,
    out: PathLike | None = None,
    *,
    source: Annotated[int | str, Name("the vertex to start from", "ID")],
    **options: Unpack[GraphOptions],
) -> VertexResult:
    """The least total weight of a path from `source` to each vertex, or null where none leads."""
    with GraphJob("sssp", data, out, options, weights_count=True) as job:
        job.refuse_negative_weights("Shortest paths need weights of 0 or more.")
        if (weights := job.graph._weights) and math.isinf(weights.heaviest * job.graph.vertices):
            raise InputError(
                f"{job.name} has a weight of {weights.heaviest:g}, so a total could overflow. "
                "Scale the weights, or remove edges that stand for no way through."
            )
        if not job.graph.weighted:
            _refuse_unread_weights(job)
            job.notice(f"{job.name} has no weights, so each edge counts 1. --weight names them.")
        return _distances(job, "sssp", source, job.graph.weighted, dtype="float64")


def _refuse_unread_weights(job: GraphJob) -> None:
    """Any other column of numbers may be the lengths. A store knows only its columns' names."""
    origin, data = job.graph._origin, job.input
    spare = [name for name in origin.columns if name not in origin.ends]
    if not isinstance(data, Graph):
        numeric = [f.name for f in data.schema if is_number(f.type) or pa.types.is_decimal(f.type)]
        spare = [name for name in spare if name in numeric]
    if spare:
        remedy = "Import it with --weight" if isinstance(data, Graph) else "Name them with --weight"
        raise InputError(
            f"{job.name} was read without weights, which may be in {listing(spare)}. {remedy}, "
            "or use bfs to count each edge as 1."
        )


def _distances(
    job: GraphJob, flow: str, source: object, weighted: bool, dtype: str
) -> VertexResult:
    graph, (first,) = job.graph, job.numbers_of([source], "--source").tolist()
    edges = out_edges(job, by_row=True)
    edges = edges if weighted else edges.unweighted()
    choices = search_workloads(flow, graph.vertices, edges, job.budget)
    reach = graph._weights.typical if weighted and graph._weights else 0
    lengths = ChunkedArray.open(graph._chain[0][0] / "out_degrees")
    solve = partial(search, lengths, first, reach or math.inf)
    output = OutputColumn(
        "distance", dtype, "distances", null=UNREACHED[choices[0].vectors[0].dtype]
    )
    rounds, reached = job.mine(choices, solve, [output])
    return job.finish_vertices({"reached": reached, "rounds": rounds})
