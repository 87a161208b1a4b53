"""Distances from one node, and what it reaches."""

import math
from collections.abc import Hashable
from typing import Any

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
    return _distances(graph, source, _hops(cutoff))


@algorithm
def single_target_shortest_path_length(
    graph: GraphView, target: Node, cutoff: int | None = None
) -> dict[Node, float]:
    return _distances(graph, target, _hops(cutoff), reverse=True)


def _hops(cutoff: Any) -> Any:
    """NetworkX's search takes another hop for as long as it is short of the cutoff."""
    return cutoff if cutoff is None or math.isinf(cutoff) else math.ceil(cutoff)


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
    if (source := graph.id_of(n)) is None:
        raise nx.NodeNotFound(f"Source {n} is not in G")
    reach = radius if distance is not None else _hops(radius)
    if not (undirected and graph.directed):
        nodes = _distances(graph, n, reach, distance).keys() - (set() if center else {n})
        decline(not nodes, "a graph with no nodes")
        return graph.run(subgraph, within=list(nodes))
    decline(not center or graph.weighs(distance), "`undirected` with `distance` or no centre")
    return graph.run(subgraph, around=source, hops=int(max(0, min(reach, len(graph)))))
