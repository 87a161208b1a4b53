"""PageRank and the other measures of how central each node is."""

import random
from collections.abc import Hashable, Mapping
from typing import Any, Literal

import networkx as nx

from ..graphs import algorithms
from ..graphs.algorithms.centrality import NotSettled, centrality
from ..results import VertexResult
from ._views import GraphView, Node, algorithm, decline, is_given, is_weight

_LOOSEST = 1e-6  # NetworkX's bound grows with the nodes, until one iteration would meet it
_USUAL_ITERATIONS = 100


@algorithm
def pagerank(
    graph: GraphView,
    alpha: float = 0.85,
    personalization: Mapping[Node, float] | None = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Mapping[Node, float] | None = None,
    weight: Hashable = "weight",
    dangling: Mapping[Node, float] | None = None,
) -> dict[Node, float]:
    decline(dangling is not None, "`dangling`")
    decline(not 0 <= alpha < 1, "an `alpha` outside 0 to 1")
    if max_iter < 1 or tol <= 0:
        raise nx.PowerIterationFailedConvergence(max_iter)
    result = graph.run(
        algorithms.pagerank,
        weight,
        damping=alpha,
        tol=min(len(graph) * tol, _LOOSEST),
        max_iterations=max_iter,
        personalize=_by_id(graph, personalization),
        start=_by_id(graph, nstart),
        weighted=graph.weighs(weight),
    )
    if result.facts["residual"] >= len(graph) * tol:
        raise nx.PowerIterationFailedConvergence(max_iter)
    return graph.by_node(result, "pagerank")


def _by_id(graph: GraphView, shares: Mapping[Node, float] | None) -> dict[Any, float] | None:
    """As NetworkX does, this passes over what is no node."""
    if shares is None:
        return None
    decline(not all(map(is_weight, shares.values())), "shares that are negative or extreme")
    found = {graph.id_of(node): float(share) for node, share in shares.items() if share}
    found.pop(None, None)
    if not found:
        raise ZeroDivisionError("the shares of the graph's nodes add up to 0.")
    return found


@algorithm
def hits(
    graph: GraphView,
    max_iter: int = 100,
    tol: float = 1e-8,
    nstart: object = None,
    normalized: bool = True,
) -> tuple[dict[Node, float], dict[Node, float]]:
    decline(nstart is not None or not normalized, "`nstart` or `normalized=False`")
    decline(max_iter < _USUAL_ITERATIONS, "a lowered `max_iter`")
    result = _leading_vector(graph, "hits", "weight")
    return graph.by_node(result, "hub"), graph.by_node(result, "authority")


@algorithm
def eigenvector_centrality(
    graph: GraphView,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: object = None,
    weight: Hashable = None,
) -> dict[Node, float]:
    decline(nstart is not None, "`nstart`")
    decline(max_iter < _USUAL_ITERATIONS, "a lowered `max_iter`")
    return graph.by_node(_leading_vector(graph, "eigenvector", weight), "eigenvector")


def _leading_vector(
    graph: GraphView, kind: Literal["eigenvector", "hits"], weight: Hashable
) -> VertexResult:
    try:
        return graph.run(centrality, weight, kind=kind, weighted=graph.weighs(weight))
    except NotSettled as error:  # NetworkX's looser tolerance may yet be met
        raise NotImplementedError(str(error)) from error


@algorithm
def harmonic_centrality(
    graph: GraphView, nbunch: object = None, distance: Hashable = None, sources: object = None
) -> dict[Node, float]:
    decline(nbunch is not None or sources is not None, "`nbunch` or `sources`")
    decline(graph.weighs(distance), "weighted distances")
    result = graph.run(centrality, kind="harmonic", samples=len(graph), weighted=False)
    return graph.by_node(result, "harmonic")


@algorithm
def betweenness_centrality(
    graph: GraphView,
    k: int | None = None,
    normalized: bool = True,
    weight: Hashable = None,
    endpoints: bool = False,
    seed: Any = None,
) -> dict[Node, float]:
    count = len(graph)
    samples = count if k is None else k
    decline(endpoints or graph.weighs(weight), "`endpoints` or weights")
    decline(not 0 < samples <= count, "a `k` that is out of range")
    decline(samples < count and is_given(seed), "the sources that a given seed picks")
    keywords = {"kind": "betweenness", "samples": samples, "seed": random.getrandbits(31)}
    shares = graph.by_node(graph.run(centrality, weighted=False, **keywords), "betweenness")
    pairs = (count - 1) * (count - 2) / (1 if graph.directed else 2)
    return shares if normalized else {node: share * pairs for node, share in shares.items()}


@algorithm
def degree_centrality(graph: GraphView) -> dict[Node, float]:
    result = graph.run(algorithms.degrees)
    degrees = graph.by_node(result, "in_degree")
    if graph.directed:
        for node, degree in graph.by_node(result, "out_degree").items():
            degrees[node] += degree
    else:
        for node in graph.loops():  # NetworkX counts both of its ends
            degrees[node] += 1
    return _per_other_node(degrees)


@algorithm
def in_degree_centrality(graph: GraphView) -> dict[Node, float]:
    return _per_other_node(graph.by_node(graph.run(algorithms.degrees), "in_degree"))


@algorithm
def out_degree_centrality(graph: GraphView) -> dict[Node, float]:
    return _per_other_node(graph.by_node(graph.run(algorithms.degrees), "out_degree"))


def _per_other_node(degrees: dict[Node, int]) -> dict[Node, float]:
    others = len(degrees) - 1
    return {node: degree / others if others else 1 for node, degree in degrees.items()}
