"""Triangles, cores, communities and colors."""

from collections.abc import Hashable
from typing import Any

import networkx as nx

from ..graphs.algorithms import cohesion
from ..graphs.algorithms.coloring import color, independent_set
from ..graphs.algorithms.communities import communities
from ._views import GraphView, Node, algorithm, decline, is_given


@algorithm
def triangles(graph: GraphView, nodes: Any = None) -> Any:
    return _of_nodes(graph, graph.by_node(graph.run(cohesion.triangles), "triangles"), nodes)


@algorithm
def clustering(graph: GraphView, nodes: Any = None, weight: Hashable = None) -> Any:
    return _clustering(graph, nodes, weight)


@algorithm
def average_clustering(
    graph: GraphView, nodes: Any = None, weight: Hashable = None, count_zeros: bool = True
) -> float:
    values = [each for each in _clustering(graph, nodes, weight).values() if each or count_zeros]
    return sum(values) / len(values)


def _clustering(graph: GraphView, nodes: Any, weight: Hashable) -> Any:
    if graph.multigraph:
        raise nx.NetworkXNotImplemented("not implemented for multigraph type")
    decline(graph.directed or graph.weighs(weight), "directed or weighted clustering")
    return _of_nodes(graph, graph.by_node(graph.run(cohesion.triangles), "clustering"), nodes)


def _of_nodes(graph: GraphView, values: dict[Node, Any], nodes: Any) -> Any:
    """All the values, one node's, or those of several."""
    if nodes is None:
        return values
    if graph.id_of(nodes) is not None:
        return values[nodes]
    if not hasattr(nodes, "__iter__"):
        raise nx.NetworkXError(f"Node {nodes} is not in the graph.")
    return {node: values[node] for node in nodes if node in values}


@algorithm
def core_number(graph: GraphView) -> dict[Node, int]:
    decline(graph.directed, "the cores of a directed graph")
    if graph.loops():
        raise nx.NetworkXNotImplemented("Input graph has self loops which is not permitted.")
    return graph.by_node(graph.run(cohesion.cores), "core")


@algorithm
def leiden_communities(
    graph: GraphView,
    weight: Hashable = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: Any = None,
) -> list[set[Node]]:
    decline(max_level is not None, "`max_level`")
    decline(graph.store(weight).weighted != graph.weighs(weight), "a store without its weights")
    result = graph.run(communities, weight, resolution=resolution, seed=_number_from(seed))
    return graph.groups(result, "community")


@algorithm
def greedy_color(
    graph: GraphView, strategy: object = "largest_first", interchange: bool = False
) -> dict[Node, int]:
    """Nodes of one degree may take their turns in another order than NetworkX's."""
    decline(strategy != "largest_first" or interchange, "any strategy but a plain largest_first")
    decline(graph.directed, "coloring a directed graph")
    return graph.by_node(graph.run(color), "color")


@algorithm
def maximal_independent_set(graph: GraphView, nodes: object = None, seed: Any = None) -> list[Node]:
    decline(nodes or is_given(seed) or graph.loops(), "given `nodes`, a given seed, or loops")
    members = graph.run(independent_set, seed=_number_from(seed))
    return graph.nodes_of(members.to_arrow()["vertex"])


def _number_from(seed: Any) -> int:
    """NetworkX passes a source of random numbers."""
    return nx.utils.create_py_random_state(seed).randrange(1 << 31)
