"""Distances from one vertex: in edges (`bfs`) or by weight (`sssp`). `frontier/` does the work."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Unpack

import pyarrow as pa

from ....chunked import Graph, InputError
from ....chunked.arrays import ChunkedArray
from ....chunked.columns import is_number
from ....chunked.errors import listing
from ....chunked.stores.graph import edge_weights, graph_origin, snapshot_chain
from ...results import VertexResult
from ...spec import Name, PathLike, Switch, VertexOptions, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._open_graph import OpenGraph
from .._out_edges import in_edges_by_row, out_edges
from .frontier import UNREACHED, gpu_patience, search, search_workloads


@flow("the fewest edges from one vertex to each other")
def bfs(
    data: object,
    out: PathLike | None = None,
    *,
    source: Annotated[int | str, Name("the vertex to start from", "ID")],
    reverse: Annotated[bool, Switch("go against the edges", from_defaults=False)] = False,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Count the fewest edges from one vertex to each other.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    source : int or str
        The id of the vertex to start from.
    reverse : bool, default=False
        Go against the edges, and so count them from each vertex to `source`.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and an int64 `distance`, which is null where no path leads. `facts` has the number
        `reached`.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.bfs([(1, 2), (2, 3), (4, 1)], source=1).to_arrow().to_pydict()
    {'vertex': [1, 2, 3, 4], 'distance': [0, 1, 2, None]}
    """
    with GraphJob("bfs", data, out, options) as job:
        return job.finish_vertices(_distances(job.opened, "bfs", source, False, "int64", reverse))


@flow("the least total weight from one vertex to each other")
def sssp(
    data: object,
    out: PathLike | None = None,
    *,
    source: Annotated[int | str, Name("the vertex to start from", "ID")],
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Find the least total weight of a path from one vertex to each other.

    Weights must be 0 or more. For an edge list, name their column with `weight`.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    source : int or str
        The id of the vertex to start from.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and a float64 `distance`, which is null where no path leads. `facts` has the number
        `reached`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> roads = pa.table({"from": [1, 2, 1], "to": [2, 3, 3], "km": [1.5, 2.0, 9.0]})
    >>> flows.sssp(roads, source=1, weight="km").to_arrow().to_pydict()
    {'vertex': [1, 2, 3], 'distance': [0.0, 1.5, 3.5]}
    """
    with GraphJob("sssp", data, out, options, weights_count=True) as job:
        opened = job.opened
        opened.refuse_negative_weights("Shortest paths need weights of 0 or more.")
        if (weights := edge_weights(opened.graph)) and math.isinf(
            weights.heaviest * opened.graph.vertices
        ):
            raise InputError(
                f"{job.input.name} has a weight of {weights.heaviest:g}, so a total could "
                "overflow. Scale the weights, or remove edges that stand for no way through."
            )
        if not opened.graph.weighted:
            _refuse_unread_weights(opened)
            job.context.notice(
                f"{job.input.name} has no weights, so each edge counts 1. --weight names them."
            )
        facts = _distances(opened, "sssp", source, opened.graph.weighted, "float64")
        return job.finish_vertices(facts)


def _refuse_unread_weights(opened: OpenGraph) -> None:
    """Any other column of numbers may be the lengths. A store knows only its columns' names."""
    origin, data = graph_origin(opened.graph), opened.input.data
    spare = [name for name in origin.columns if name not in origin.ends]
    if not isinstance(data, Graph):
        numeric = [f.name for f in data.schema if is_number(f.type) or pa.types.is_decimal(f.type)]
        spare = [name for name in spare if name in numeric]
    if spare:
        remedy = "Import it with --weight" if isinstance(data, Graph) else "Name them with --weight"
        raise InputError(
            f"{opened.input.name} was read without weights, which may be in {listing(spare)}. "
            f"{remedy}, or use bfs to count each edge as 1."
        )


def _distances(
    opened: OpenGraph, flow: str, source: object, weighted: bool, dtype: str, reverse: bool = False
) -> dict[str, int]:
    graph, (first,) = opened.graph, opened.numbers_of([source], "--source").tolist()
    reverse = reverse and not graph.undirected
    edges = in_edges_by_row(opened) if reverse else out_edges(opened, by_row=True)
    edges = edges if weighted else edges.unweighted()
    choices = search_workloads(flow, graph.vertices, edges, opened.context.budget)
    weights = edge_weights(graph)
    reach = weights.typical if weighted and weights else 0
    lengths = ChunkedArray.open(
        snapshot_chain(graph)[0][0] / f"{'in' if reverse else 'out'}_degrees"
    )
    solve = partial(search, lengths, first, reach or math.inf)
    output = OutputColumn(
        "distance", dtype, "distances", null=UNREACHED[choices[0].vectors[0].dtype]
    )
    patience = gpu_patience(graph.vertices, edges, opened.context.budget)
    while not (done := opened.mine(choices, partial(solve, patience), [output])):
        reason = "the graph is too deep and thin to keep a GPU busy"
        choices, patience = [replace(choices[-1], on_host_because=reason)], math.inf
    rounds, reached = done
    return {"reached": reached, "rounds": rounds}
