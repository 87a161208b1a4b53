"""Distances from one node, and what it reaches."""

from collections.abc import Hashable

import networkx as nx

from ..graphs import GraphResult
from ..graphs.algorithms import bfs, sssp
from ..graphs.subgraphs import subgraph
from ._views import GraphView, Node, StoreView, algorithm, decline


def _distances(
    graph: GraphView,
    node: Node,
    cutoff: float | None = None,
    weight: Hashable = None,
    reverse: bool = False,
) -> dict[Node, float]:
    """The nearest first."""
    if (source := graph.id_of(node)) is None:
        raise nx.NodeNotFound(f"{'Target' if reverse else 'Source'} {node} is not in G")
    if graph.weighs(weight):
        result = graph.run(sssp, weight, source=source)
    else:
        result = graph.run(bfs, source=source, reverse=reverse)
    found = sorted(graph.by_node(result, "distance").items(), key=lambda pair: pair[1])
    return {each: far for each, far in found if cutoff is None or far <= cutoff or each == node}


@algorithm
def single_source_shortest_path_length(
    graph: GraphView, source: Node, cutoff: int | None = None
) -> dict[Node, float]:
    return _distances(graph, source, cutoff)


@algorithm
def single_target_shortest_path_length(
    graph: GraphView, target: Node, cutoff: int | None = None
) -> dict[Node, float]:
    return _distances(graph, target, cutoff, reverse=True)


@algorithm
def single_source_dijkstra_path_length(
    graph: GraphView, source: Node, cutoff: float | None = None, weight: Hashable = "weight"
) -> dict[Node, float]:
    return _distances(graph, source, cutoff, weight)


@algorithm
def single_source_bellman_ford_path_length(
    graph: GraphView, source: Node, weight: Hashable = "weight"
) -> dict[Node, float]:
    return _distances(graph, source, None, weight)


@algorithm
def has_path(graph: GraphView, source: Node, target: Node) -> bool:
    if graph.id_of(target) is None:
        raise nx.NodeNotFound(f"Target {target} is not in G")
    return target in _distances(graph, source)


@algorithm
def descendants(graph: GraphView, source: Node) -> set[Node]:
    return _others_reached(graph, source, reverse=False)


@algorithm
def ancestors(graph: GraphView, source: Node) -> set[Node]:
    return _others_reached(graph, source, reverse=True)


def _others_reached(graph: GraphView, node: Node, reverse: bool) -> set[Node]:
    if graph.id_of(node) is None:
        raise nx.NetworkXError(f"The node {node} is not in the graph.")
    return _distances(graph, node, reverse=reverse).keys() - {node}


@algorithm
def ego_graph(
    graph: GraphView,
    n: Node,
    radius: float = 1,
    center: bool = True,
    undirected: bool = False,
    distance: Hashable = None,
) -> GraphResult:
    """Of a store, as another store."""
    decline(not isinstance(graph, StoreView), "part of a graph that has attributes")
    if not (undirected and graph.directed):
        nodes = _distances(graph, n, radius, distance).keys() - (set() if center else {n})
        return graph.run(subgraph, within=list(nodes))
    decline(not center or graph.weighs(distance), "`undirected` with `distance` or no centre")
    return graph.run(subgraph, around=n, hops=int(radius))
