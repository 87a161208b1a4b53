"""A graph as the back end's functions see it, whether it is NetworkX's own or a store."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from numbers import Rational, Real
from typing import Any, Concatenate, ParamSpec, TypeVar

import networkx as nx
import numpy as np
import pyarrow as pa

from ...chunked.columns import is_text
from ...chunked.stores.graph import edge_weights
from ...clusters.launch import client_kept
from ..graphs import GraphResult, import_graph
from ..results import TableResult
from ..spec import WHERE

P = ParamSpec("P")
R = TypeVar("R")
Node = Hashable

_LIGHTEST, _HEAVIEST = 1e-150, 1e150  # every flow can add up weights between these


class ConvertedGraph:
    """What NetworkX caches of one of its graphs: a store for each attribute that serves as weight.

    NetworkX keeps its cache through `G[u][v]["weight"] = 2`, and a view's through any change to the
    graph beneath. So a store is used again only if the edges are as they were.
    """

    __networkx_backend__ = "outcore"

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self._stores: dict[Hashable, tuple[pa.Table, GraphResult]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the graph, with its cache, must not count on this one's scratch."""
        return ConvertedGraph, (self.graph,)

    def store(
        self, places: dict[Node, int], weight: Hashable, options: dict[str, Any]
    ) -> GraphResult:
        """Nodes may be any objects, so each is stored as its place."""
        edges = _edge_table(self.graph, places, weight)
        imported, store = self._stores.get(weight, (None, None))
        if store is None or store.vertices != len(places) or not edges.equals(imported):
            store = import_graph(
                edges,
                undirected=not self.graph.is_directed(),
                weight=None if weight is None else "weight",
                vertices=np.arange(len(places)),
                duplicates="keep" if self.graph.is_multigraph() or weight is not None else "merge",
                **options,
            )
            self._stores[weight] = edges, store
        return store


def _edge_table(graph: Any, places: dict[Node, int], weight: Hashable) -> pa.Table:
    edges = list(graph.edges(data=True))
    columns: dict[str, np.ndarray] = {
        name: np.array([places[edge[end]] for edge in edges], np.int64)
        for end, name in enumerate(("source", "target"))
    }
    if weight is not None:
        weights = [edge[2].get(weight, 1) for edge in edges]
        decline(not all(map(is_weight, weights)), "weights that are negative, extreme or no number")
        columns["weight"] = np.array(weights, np.float64)
    return pa.table(columns)


def is_weight(value: Any) -> bool:
    if not isinstance(value, Real):
        return False
    size: Any = value if isinstance(value, Rational) else float(value)  # an int may overflow it
    return size == 0 or _LIGHTEST <= size <= _HEAVIEST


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
        self._nodes = list(self._graph)
        self._places = {node: place for place, node in enumerate(self._nodes)}

    def __len__(self) -> int:
        return len(self._nodes)

    def store(self, weight: Hashable = None) -> GraphResult:
        attribute = weight if self.weighs(weight) else None
        return self._converted.store(self._places, attribute, self.options)

    def weighs(self, weight: Hashable) -> bool:
        decline(callable(weight), "a function as the weight")
        return weight is not None and any(weight in each for *_, each in self._graph.edges.data())

    def id_of(self, node: object) -> Any:
        return self._places[node] if node in self._graph else None

    def nodes_of(self, ids: pa.ChunkedArray) -> list[Node]:
        return [self._nodes[place] for place in ids.to_numpy()]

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
        weights = edge_weights(self._graph._graph()) if weight == "weight" else None
        decline(weights and weights.lightest and weights.lightest[2] < 0, "negative weights")
        return weights is not None

    def id_of(self, node: object) -> Any:
        """As in a dictionary, 7.0 is the node 7 and "7" is not. To a flow it is the reverse."""
        if isinstance(node, Real) and node % 1 == 0:
            node = int(node)  # pyright: ignore[reportArgumentType]
        kind = self._graph.schema.field(0).type
        alike = isinstance(node, int) == pa.types.is_integer(kind)
        return (
            node
            if alike and isinstance(node, str) == is_text(kind) and node in self._graph
            else None
        )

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
    def call(G: ConvertedGraph | GraphResult, *arguments: Any, **keywords: Any) -> Any:
        options = {name: keywords.pop(name) for name in (*WHERE, "progress") if name in keywords}
        view = StoreView(G, options) if isinstance(G, GraphResult) else _ViewOfConverted(G, options)
        if not len(view):  # each function has its own rule for no nodes
            if not (own := getattr(nx, function.__name__, None)):
                return []  # communities, which NetworkX does not find itself
            return own(convert_to_nx(G), *arguments, **keywords, backend="networkx")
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
