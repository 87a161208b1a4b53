"""Components. NetworkX has checked that the graph is directed, or is not, as each requires."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from ..graphs.algorithms import bfs, components
from ._views import GraphView, Node, StoreView, algorithm


def _members(graph: GraphView) -> Iterator[set[Node]]:
    return iter(graph.groups(graph.run(components), "component"))


def _count(graph: GraphView, strong: bool = False) -> int:
    return graph.run(components, strong=strong).facts["components"]


@algorithm
def connected_components(graph: GraphView) -> Iterator[set[Node]]:
    return _members(graph)


@algorithm
def weakly_connected_components(graph: GraphView) -> Iterator[set[Node]]:
    return _members(graph)


@algorithm
def strongly_connected_components(graph: GraphView) -> Iterator[set[Node]]:
    """For NetworkX's own graphs, each comes after those that it leads to, as there."""
    result = graph.run(components, strong=True)
    groups = graph.groups(result, "component")
    if isinstance(graph, StoreView):  # whose edges may not fit in memory
        return iter(groups)
    _, places = np.unique(result.to_arrow()["component"].to_numpy(), return_inverse=True)
    order = TopologicalSorter(dict.fromkeys(range(len(groups)), ()))
    for block in graph.store().partitions():
        pairs = np.stack([places[block.sources], places[block.targets]], axis=1)
        for source, target in np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0).tolist():
            order.add(source, target)
    return (groups[place] for place in order.static_order())


@algorithm
def number_connected_components(graph: GraphView) -> int:
    return _count(graph)


@algorithm
def number_weakly_connected_components(graph: GraphView) -> int:
    return _count(graph)


@algorithm
def number_strongly_connected_components(graph: GraphView) -> int:
    return _count(graph, strong=True)


@algorithm
def is_connected(graph: GraphView) -> bool:
    return _count(graph) == 1


@algorithm
def is_weakly_connected(graph: GraphView) -> bool:
    return _count(graph) == 1


@algorithm
def is_strongly_connected(graph: GraphView) -> bool:
    return _count(graph, strong=True) == 1


@algorithm
def node_connected_component(graph: GraphView, n: Node) -> set[Node]:
    if (source := graph.id_of(n)) is None:
        raise KeyError(n)
    return set(graph.by_node(graph.run(bfs, source=source), "distance"))
