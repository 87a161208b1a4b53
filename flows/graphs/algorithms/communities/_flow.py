"""`communities`: its options, the weights that it counts, and its memory."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Unpack

from .....chunked.stores.graph import edge_weights, in_edges, stored_edge_count
from ....results import VertexResult
from ....spec import Choice, Number, PathLike, VertexOptions, Whole, flow
from ..._job import GraphJob
from ..._open_graph import OpenGraph
from ...rows import ADD, APPEND, RowSpec, row_workload
from .._labels import mine_labels
from .._row_specs import simple_rows
from ._leiden import leiden
from ._search import ARRAYS, TRADED, VECTORS, CommunityProblem
from ._spreading import spread_labels

_ROUNDS = 10  # of spreading labels
_LARGE = 1 << 27  # edges, beyond which Leiden takes one iteration by default, and not two


@flow("groups of vertices with many edges inside, and few between")
def communities(
    data: object,
    out: PathLike | None = None,
    *,
    method: Annotated[
        Literal["leiden", "labels"], Choice("raise modularity, or spread labels")
    ] = "leiden",
    resolution: Annotated[
        float,
        Number(
            "higher gives smaller communities",
            "R",
            accepts=lambda resolution: 0 <= resolution < 1e100,
            wanted="a number from 0 up",
        ),
    ] = 1.0,
    iterations: Annotated[
        int | None, Whole("of Leiden (default: 2, or 1 if huge), or of labels (10)", least=1)
    ] = None,
    seed: Annotated[int, Whole("fixes all that is random")] = 0,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Divide the vertices into communities: groups with many edges inside, and few between.

    A directed graph is taken as it would have been imported with `undirected`. Any weights count,
    and must be 0 or more.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    method : {"leiden", "labels"}, default="leiden"
        "leiden" raises modularity, and each of its communities is connected. "labels" is LDBC
        Graphalytics' label propagation, in which each edge counts 1.
    resolution : float, default=1.0
        Of modularity. A higher one makes Leiden's communities smaller.
    iterations : int, optional
        Of Leiden, each of which starts from the answer of the last: by default 2, or 1 beyond
        2^27 edges. For "labels", the rounds: by default, 10.
    seed : int, default=0
        It fixes the result, whatever the device, the budget and the workers.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `community`: the smallest id in it or, for "labels", the id that spread.
        `facts` has the number of `communities`, the size of the `largest`, and the `modularity`.

    Examples
    --------
    >>> from outcore import flows
    >>> two_triangles = [(1, 2), (2, 3), (3, 1), (3, 7), (7, 8), (8, 9), (9, 7)]
    >>> result = flows.communities(two_triangles)
    >>> result.to_arrow()["community"].to_pylist(), round(result.facts["modularity"], 3)
    ([1, 1, 1, 7, 7, 7], 0.357)
    """
    with GraphJob("communities", data, out, options, weights_count=True) as job:
        opened = job.opened
        opened.refuse_negative_weights("Modularity needs weights of 0 or more.")
        graph, simple = opened.graph, simple_rows(opened)
        # Where edges count 1, a word holds the weight between any two groups of vertices.
        counts = 2 if simple.edges < 1 << 32 else 3
        votes = simple if simple.mode == APPEND else replace(simple, mode=ADD, width=counts)
        rows = votes if graph.duplicates == "keep" else simple
        if graph.weighted:
            rows = _with_weights(opened, simple)

        widest = max(rows.width, counts)
        planned = rows if method == "leiden" else replace(rows, width=max(rows.width, votes.width))
        workload, layout = row_workload(
            "communities",
            planned,
            job.context.budget,
            VECTORS,
            ARRAYS,
            TRADED,
            contracted_width=widest if method == "leiden" else 0,
        )
        if iterations is None:
            iterations = _ROUNDS if method == "labels" else 1 if graph.edges > _LARGE else 2
        problem = CommunityProblem(graph, rows, layout, resolution, iterations, seed)
        solve = partial(leiden, problem)
        if method == "labels":
            solve = partial(spread_labels, problem, votes)
        count, largest, modularity = mine_labels(opened, workload, solve, "community", "totals")
        facts = {"communities": count, "largest": largest, "modularity": modularity}
        settings = {"method": method, "resolution": resolution, "iterations": iterations}
        return job.finish_vertices(facts | settings | {"seed": seed})


def _with_weights(opened: OpenGraph, simple: RowSpec) -> RowSpec:
    """Weights become integers, as large as they can be with their total below 2^61."""
    graph, weights = opened.graph, edge_weights(opened.graph)
    bits = math.frexp(weights.heaviest if weights else 1)[1]
    bits += (2 * stored_edge_count(graph)).bit_length()
    sides = tuple(replace(side, weights=in_edges(graph).weights) for side in simple.sides)
    return replace(simple, sides=sides, mode=ADD, width=3, scale=2.0 ** min(61 - bits, 1000))
