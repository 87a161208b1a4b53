"""`centrality`: its options, and which method each kind takes."""

from functools import partial
from typing import Annotated, Any, Literal, Unpack

from .....chunked import InputError
from .....chunked.stores.graph import edge_weights, in_edges, stored_edge_count
from ....results import VertexResult
from ....spec import Choice, PathLike, Switch, VertexOptions, Whole, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ..._open_graph import OpenGraph
from .._counters import Counters
from .._row_specs import outward_rows
from . import _harmonic
from ._searches import SearchProblem, search_workloads, solve_searches
from ._spectral import SpectralProblem, solve_spectral

_EXACT_STEPS = 1 << 31  # vertices and edges that all the searches may take, by default
_USUAL_SAMPLES = 256


@flow("how central each vertex is")
def centrality(
    data: object,
    out: PathLike | None = None,
    *,
    kind: Annotated[
        Literal["harmonic", "betweenness", "eigenvector", "hits"], Choice("which centrality")
    ] = "harmonic",
    samples: Annotated[
        int | None, Whole("sources to search from (default: all, in a small graph)", least=1)
    ] = None,
    seed: Annotated[int, Whole("fixes all that is random")] = 0,
    weighted: Annotated[
        bool | None, Switch("use the graph's weights (default: only for hits)", negatable=True)
    ] = None,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Measure how central each vertex is, with NetworkX's definitions and scaling.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    kind : {"harmonic", "betweenness", "eigenvector", "hits"}, default="harmonic"
        The sum of one over the distance from each other vertex; the share of shortest paths that
        pass through; the leading eigenvector, along the edges; or hubs and authorities.
    samples : int, optional
        For the first two, how many sources to search from. With every vertex they are exact, which
        is the default in a small graph. In a large one, betweenness takes 256, and harmonic
        centrality comes from HyperLogLog counters.
    seed : int, default=0
        It fixes an estimate, whatever the device, the budget and the workers.
    weighted : bool, optional
        Whether the last two use the graph's weights. By default, only "hits" does.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and a column named as the kind, or `hub` and `authority`. `facts` says whether they
        are `exact`. An estimate has the largest `standard_error` of any vertex's.

    Examples
    --------
    >>> from outcore import flows
    >>> path = [(1, 2), (2, 3), (3, 4)]
    >>> result = flows.centrality(path, kind="betweenness", undirected=True)
    >>> [(vertex, round(share, 3)) for vertex, share in result.top(2)]
    [(2, 0.667), (3, 0.667)]
    """
    spectral = kind in ("eigenvector", "hits")
    if spectral and samples is not None:
        raise InputError(f"--samples is for harmonic and betweenness. {kind} is always exact.")
    if weighted and not spectral:
        raise InputError(f"--weighted is for eigenvector and hits. {kind} counts each edge as 1.")
    weights_count = kind == "hits" if weighted is None else weighted
    with GraphJob("centrality", data, out, options, weights_count=weights_count) as job:
        opened = job.opened
        if opened.graph.weighted and weighted is None and not weights_count:
            remedy = "--weighted uses them." if spectral else "Each edge counts 1."
            job.context.notice(f"{job.input.name}: {kind} centrality ignores weights. {remedy}")
        if spectral:
            facts = _by_eigenvector(opened, kind, weights_count and opened.uses_weights(weighted))
        else:
            facts = _by_distances(opened, kind, samples, seed % (1 << 63))
        return job.finish_vertices({"kind": kind} | facts)


def _by_eigenvector(opened: OpenGraph, kind: str, weighted: bool) -> dict[str, Any]:
    graph, edges = opened.graph, in_edges(opened.graph).unweighted()
    scale = lightest = 1.0
    if weighted and (weights := edge_weights(graph)):
        opened.refuse_negative_weights(f"{kind} cannot use it; --no-weighted ignores weights.")
        edges, scale = in_edges(graph), weights.heaviest or 1.0
        lightest = weights.lightest[2] if weights.lightest else 0.0
    outputs = [OutputColumn(kind, "float64", "scores")]
    if kind == "hits":
        outputs = [
            OutputColumn("hub", "float64", "hubs"),
            OutputColumn("authority", "float64", "scores"),
        ]
    problem = SpectralProblem(kind, kind == "hits" or graph.undirected, scale, lightest)
    choices = problem.workloads(graph.vertices, edges, opened.context.budget)
    iterations = opened.mine(choices, partial(solve_spectral, problem), outputs)
    return {"exact": True, "iterations": iterations}


def _by_distances(opened: OpenGraph, kind: str, samples: int | None, seed: int) -> dict[str, Any]:
    graph, context = opened.graph, opened.context
    outputs = [OutputColumn(kind, "float64", "scores")]
    if (
        samples is None
        and graph.vertices * (graph.vertices + stored_edge_count(graph)) <= _EXACT_STEPS
    ):
        samples = graph.vertices
    if samples is None and kind == "harmonic":
        counters = Counters(
            _harmonic.REGISTERS, seed, context.scratch / "registers", _harmonic.VECTORS
        )
        choices = counters.workloads(kind, graph.vertices, in_edges(graph).unweighted())
        error = opened.mine(choices, partial(_harmonic.estimate_harmonic, counters), outputs)
        context.notice(
            f"harmonic centrality is an estimate: each has a standard error of about "
            f"{_harmonic.RELATIVE_ERROR:.0%}. --samples {graph.vertices} makes it exact."
        )
        return {"exact": False, "standard_error": error, "seed": seed}

    samples = min(samples or _USUAL_SAMPLES, graph.vertices)
    problem = SearchProblem(kind, outward_rows(opened), samples, seed)
    choices, layout = search_workloads(problem, context.budget)
    error = opened.mine(choices, partial(solve_searches, problem, layout), outputs)
    if samples < graph.vertices:
        context.notice(
            f"{kind} centrality is an estimate from {samples:,} of {graph.vertices:,} sources, "
            f"with standard errors of up to {error:.2g}. More --samples make it better."
        )
    return {
        "exact": samples == graph.vertices,
        "standard_error": error,
        "samples": samples,
        "seed": seed,
    }
