"""A graph as a result: its edges as a table, and its adjacency in flat layouts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Unpack
from uuid import UUID

import numpy as np

from ...chunked import Graph, InputError
from ...chunked.display import Preview
from ...chunked.stores.graph import Snapshot, choose, folder_of, in_edges, vertex_index
from ..results import TableResult
from ..spec import Options, choice
from . import _layouts
from ._layouts import Csr, EdgeBlock, Padded
from ._open_graph import find_ids
from ._out_edges import build_out_edges, stored_out_edges
from .algorithms import degrees


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GraphResult(TableResult):
    """An imported graph. As a `TableResult`, it is its edges: `source`, `target`, any `weight`.

    Like its path, it stands for the store's newest snapshot. `to_csr`, `to_padded` and `partitions`
    give its arrays, for your own code. NetworkX's functions take it as their graph.

    Attributes
    ----------
    vertices, edges : int
        How many there are. An undirected edge counts once.
    rows : int
        The same as `edges`.
    undirected, weighted : bool
        Whether each edge runs both ways, and whether it has a weight.
    snapshot : int
        The newest snapshot's number.

    Examples
    --------
    >>> from outcore import flows
    >>> graph = flows.import_graph([(10, 20), (10, 30), (20, 30)])
    >>> graph
    graph of 3 vertices and 3 edges
    >>> graph.neighbors(30, "in")
    array([10, 20])
    """

    __networkx_backend__ = "outcore"

    _undirected: bool
    _weighted: bool
    _vertices: int
    # The last snapshot that was used, which remembers the chunks that it has checked.
    _opened: dict[str, Graph] = field(default_factory=dict, init=False)

    @classmethod
    def _describe(cls, data: Any) -> dict[str, Any]:
        own = {"_undirected": data.undirected, "_weighted": data.weighted}
        return super()._describe(data) | own | {"_vertices": data.vertices}

    @property
    def vertices(self) -> int:
        return self._graph().vertices if self._is_store else self._vertices

    @property
    def edges(self) -> int:
        return self._graph().edges if self._is_store else self._rows

    @property
    def undirected(self) -> bool:
        return self._graph().undirected if self._is_store else self._undirected

    @property
    def weighted(self) -> bool:
        return self._graph().weighted if self._is_store else self._weighted

    @property
    def rows(self) -> int:
        return self.edges

    @property
    def snapshot(self) -> int:
        return self._graph().snapshot

    def is_directed(self) -> bool:
        """As NetworkX asks it."""
        return not self.undirected

    def is_multigraph(self) -> bool:
        """Whether it keeps repeated edges, as a weighted graph does by default."""
        return self._graph().duplicates == "keep"

    def __contains__(self, id: object) -> bool:
        """Whether a vertex has this id."""
        given = isinstance(id, Integral | str | bytes | UUID)
        return given and bool(find_ids(self._graph(), [id])[0] >= 0)

    def ids(self, *, snapshot: int | None = None) -> np.ndarray:
        """The ids in ascending order. In every layout, a vertex is its place among these."""
        return _layouts.ids_of(self._graph(snapshot))

    def to_csr(
        self,
        direction: str = "out",
        *,
        device: str = "cpu",
        memory: int | str | None = None,
        snapshot: int | None = None,
    ) -> Csr:
        """Each vertex's edges `out` or `in`, in NumPy or, on the device `gpu`, in CuPy."""
        return _layouts.csr_of(self._graph(snapshot), direction, device, memory)

    def to_padded(
        self,
        direction: str = "out",
        *,
        device: str = "cpu",
        memory: int | str | None = None,
        snapshot: int | None = None,
    ) -> Padded:
        """The same with every row as wide as the widest. It is refused if that passes `memory`."""
        return _layouts.padded_of(self._graph(snapshot), direction, device, memory)

    def partitions(
        self, *, device: str = "cpu", snapshot: int | None = None
    ) -> Iterator[EdgeBlock]:
        """All the edges, a partition at a time, for a graph that does not fit the device."""
        return _layouts.blocks_of(self._graph(snapshot), device)

    def neighbors(
        self, id: object, direction: str = "out", *, snapshot: int | None = None
    ) -> np.ndarray:
        """The ids at the far ends of one vertex's edges, ascending, with any repeats."""
        graph = self._graph(snapshot)
        if (vertex := int(find_ids(graph, [id])[0])) < 0:
            raise InputError(f"{self.path} has no vertex {id!r}.")
        inward = choice(direction, "direction", "out", "in") == "in"
        edges = in_edges(graph) if inward else stored_out_edges(graph)
        if edges:
            numbers = _layouts.row_of(edges, vertex)
        else:
            with build_out_edges(graph) as edges:
                numbers = _layouts.row_of(edges, vertex)
        return np.sort(vertex_index(graph).ids_of(numbers))

    def plot(self, ax: Any = None, *, column: str | None = None, **options: Unpack[Options]) -> Any:
        """The degree distribution, on log axes; or the histogram of a `column` of the edges."""
        if column is not None:
            return super().plot(ax, column=column)
        return degrees(self, distribution=True, **options).plot(ax)

    def _preview(self) -> Preview:
        return self._graph()._preview() if self._is_store else super()._preview()

    def __repr__(self) -> str:
        number = self.snapshot if self._is_store else 0
        title = f"graph of {self.vertices:,} vertices and {self.edges:,} edges"
        return f"{title}, at snapshot {number}" if number else title

    @property
    def _is_store(self) -> bool:
        return (self.path / "snapshots").is_dir()

    def _graph(self, snapshot: int | None = None) -> Graph:
        if not self._is_store:
            raise InputError(f"{self.path} is not a graph store. Import it into a .zarr output.")
        number = choose(self.path, snapshot)
        key = Snapshot.read(folder_of(self.path, number)).id
        if not (graph := self._opened.get(key)):
            self._opened.clear()
            graph = self._opened[key] = Graph.open(self.path, number)
        return graph
