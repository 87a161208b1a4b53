"""A graph as the back end's functions see it, whether it is NetworkX's own or a store."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any, Concatenate, ParamSpec, TypeVar

import networkx as nx
import numpy as np
import pyarrow as pa

from ...clusters.launch import client_kept
from ..graphs import GraphResult, import_graph
from ..results import TableResult
from ..spec import WHERE

P = ParamSpec("P")
R = TypeVar("R")
Node = Hashable


class ConvertedGraph:
    """What NetworkX caches of one of its graphs, until that changes.

    Nodes may be any objects, so each is stored as its place. The edges are imported when first
    needed, once for each attribute that serves as their weight.
    """

    __networkx_backend__ = "outcore"

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self._stores: dict[Hashable, GraphResult] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the graph, with its cache, must not count on this one's scratch."""
        return ConvertedGraph, (self.graph,)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return list(self.graph)

    @functools.cached_property
    def places(self) -> dict[Node, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    def store(self, weight: Hashable, options: dict[str, Any]) -> GraphResult:
        if weight not in self._stores:
            edges = list(self.graph.edges(data=True))
            columns = {
                name: np.array([self.places[edge[end]] for edge in edges], np.int64)
                for end, name in enumerate(("source", "target"))
            }
            if weight is not None:
                columns["weight"] = _weights([edge[2].get(weight, 1) for edge in edges])
            self._stores[weight] = import_graph(
                pa.table(columns),
                undirected=not self.graph.is_directed(),
                weight=None if weight is None else "weight",
                vertices=np.arange(len(self.nodes)),
                duplicates="keep" if self.graph.is_multigraph() or weight is not None else "merge",
                **options,
            )
        return self._stores[weight]


def _weights(values: list[Any]) -> np.ndarray:
    if not all(isinstance(value, Real) and 0 <= float(value) < math.inf for value in values):
        raise NotImplementedError("outcore takes only weights that are numbers from 0 up.")
    return np.array(values, np.float64)


class GraphView(ABC):
    """One call's graph, and the options for its flows."""

    def __init__(self, graph: Any, options: dict[str, Any]) -> None:
        self.directed: bool = graph.is_directed()
        self.multigraph: bool = graph.is_multigraph()
        self.options = options

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def store(self, weight: Hashable = None) -> GraphResult:
        """The graph for a flow. Whether its weights are the attribute `weight`, `weighs` says."""

    @abstractmethod
    def weighs(self, weight: Hashable) -> bool:
        """Whether any edge has this attribute."""

    @abstractmethod
    def id_of(self, node: object) -> Any:
        """A node's id in the store, or None if it is no node."""

    @abstractmethod
    def nodes_of(self, ids: pa.ChunkedArray) -> list[Node]: ...

    @abstractmethod
    def loops(self) -> list[Node]:
        """The node of each edge that ends where it starts."""

    def run(self, flow: Callable[..., R], weight: Hashable = None, /, **keywords: Any) -> R:
        return flow(self.store(weight), **keywords, **self.options)

    def by_node(self, result: TableResult, column: str) -> dict[Node, Any]:
        """A column's values, but for its nulls."""
        table = result.to_arrow().select(["vertex", column]).drop_null()
        return dict(zip(self.nodes_of(table["vertex"]), table[column].to_pylist(), strict=True))

    def groups(self, result: TableResult, column: str) -> list[set[Node]]:
        """The sets of nodes that share a label."""
        found: dict[Any, set[Node]] = {}
        for node, label in self.by_node(result, column).items():
            found.setdefault(label, set()).add(node)
        return list(found.values())


class _ViewOfConverted(GraphView):
    def __init__(self, converted: ConvertedGraph, options: dict[str, Any]) -> None:
        super().__init__(converted.graph, options)
        self._converted, self._graph = converted, converted.graph

    def __len__(self) -> int:
        return len(self._converted.nodes)

    def store(self, weight: Hashable = None) -> GraphResult:
        return self._converted.store(weight if self.weighs(weight) else None, self.options)

    def weighs(self, weight: Hashable) -> bool:
        decline(callable(weight), "a function as the weight")
        return weight is not None and any(weight in each for *_, each in self._graph.edges.data())

    def id_of(self, node: object) -> Any:
        return self._converted.places[node] if node in self._graph else None

    def nodes_of(self, ids: pa.ChunkedArray) -> list[Node]:
        return [self._converted.nodes[place] for place in ids.to_numpy()]

    def loops(self) -> list[Node]:
        return [node for node, _ in nx.selfloop_edges(self._graph)]


class StoreView(GraphView):
    """Its weights are the attribute "weight"."""

    def __init__(self, graph: GraphResult, options: dict[str, Any]) -> None:
        super().__init__(graph, options)
        self._graph = graph

    def __len__(self) -> int:
        return self._graph.vertices

    def store(self, weight: Hashable = None) -> GraphResult:
        return self._graph

    def weighs(self, weight: Hashable) -> bool:
        decline(callable(weight), "a function as the weight")
        return self._graph.weighted and weight == "weight"

    def id_of(self, node: object) -> Any:
        return node if node in self._graph else None

    def nodes_of(self, ids: pa.ChunkedArray) -> list[Node]:
        return ids.to_pylist()

    def loops(self) -> list[Node]:
        places = [each.sources[each.sources == each.targets] for each in self._graph.partitions()]
        return self._graph.ids()[np.concatenate(places)].tolist() if any(map(len, places)) else []


def decline(condition: object, what: str) -> None:
    """NetworkX then tries another back end, or tells the user."""
    if condition:
        raise NotImplementedError(f"outcore cannot match NetworkX's answer for {what}.")


def is_given(seed: Any) -> bool:
    """NetworkX passes Python's shared source of random numbers in place of no seed."""
    return seed is not None and seed is not nx.utils.create_py_random_state(None)


def algorithm(function: Callable[Concatenate[GraphView, P], R]) -> Callable[..., R]:
    """Give a function its graph as a view, and its flows one cluster."""

    @functools.wraps(function)
    def call(G: ConvertedGraph | GraphResult, *arguments: Any, **keywords: Any) -> R:
        options = {name: keywords.pop(name) for name in (*WHERE, "progress") if name in keywords}
        view = StoreView(G, options) if isinstance(G, GraphResult) else _ViewOfConverted(G, options)
        own = getattr(nx, function.__name__, None)
        if own and not len(view):  # each function has its own rule for no nodes
            empty = nx.DiGraph() if view.directed else nx.Graph()
            return own(empty, *arguments, **keywords, backend="networkx")
        if options.get("cluster"):
            return function(view, *arguments, **keywords)
        with client_kept(options.get("device", "auto"), options.get("workers")):
            return function(view, *arguments, **keywords)

    return call


def convert_from_nx(graph: Any, *_: Any, **__: Any) -> ConvertedGraph:
    return ConvertedGraph(graph)


def convert_to_nx(value: Any, *, name: str | None = None) -> Any:
    """Load a graph into NetworkX's own class. Any other value is given back."""
    if isinstance(value, ConvertedGraph):
        return value.graph
    if not isinstance(value, GraphResult):
        return value
    kinds = (nx.MultiGraph, nx.MultiDiGraph) if value.is_multigraph() else (nx.Graph, nx.DiGraph)
    graph = kinds[value.is_directed()]()
    graph.add_nodes_from(value.ids().tolist())
    add = graph.add_weighted_edges_from if value.weighted else graph.add_edges_from
    for batch in value.batches():
        add(zip(*(column.to_pylist() for column in batch.columns), strict=True))
    return graph
