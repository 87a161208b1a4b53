"""A graph's adjacency as flat arrays in this process, for the user's own code.

In each layout a vertex is its place among the ids in ascending order, as in a result's rows.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import psutil

from ...chunked import BudgetError, Graph, InputError, StoreError
from ...chunked.arrays import read_all, spans
from ...chunked.columns import to_numpy
from ...chunked.display import show_size
from ...chunked.stores.graph import (
    Adjacency,
    Partition,
    id_type_of,
    in_edges,
    refuse_pruned,
    row_span,
    snapshot_chain,
    stored_edge_count,
    vertex_index,
)
from ...clusters.device import Array
from ...clusters.executor import count_gpus
from ...clusters.memory import parse_size
from ..spec import choice
from .engine import engine_kernels

_REMOVED = 0xFFFFFFFF
_PIECE, _PIECE_BYTES = 1 << 20, 48  # edges that are padded at a time, and the bytes for each


@dataclass(frozen=True, eq=False)
class Csr:
    """A graph in compressed sparse rows, from `GraphResult.to_csr`.

    Vertex `v`'s neighbours are `neighbors[offsets[v] : offsets[v + 1]]`, in ascending order. The
    arrays are NumPy's or, on a GPU, CuPy's.

    Attributes
    ----------
    offsets : array of int64
        Where each vertex's edges start, and where the last one's end.
    neighbors : array of uint16 or uint32
        The vertex at the far end of each edge.
    weights : array or None
        Each edge's weight, if the graph has any.
    ids : ndarray
        The user's ids, ascending. A vertex is its place among these.

    Examples
    --------
    >>> from outcore import flows
    >>> csr = flows.import_graph([(10, 20), (10, 30), (20, 30)]).to_csr()
    >>> csr.offsets
    array([0, 2, 3, 3])
    >>> csr.ids[csr.neighbors]
    array([20, 30, 30])
    """

    offsets: Array
    neighbors: Array
    weights: Array | None
    ids: np.ndarray

    def to_sparse(self) -> Any:
        """A SciPy `csr_array`, or on a GPU a cupyx `csr_matrix`. With no weights, entries are 1."""
        on_host, size = isinstance(self.offsets, np.ndarray), len(self.ids)
        index = "int32" if max(size, len(self.neighbors)) < 1 << 31 else "int64"
        if not on_host and index == "int64":
            raise InputError("cupyx takes fewer than 2^31 edges. Use this layout's own arrays.")
        sparse = import_module("scipy.sparse" if on_host else "cupyx.scipy.sparse")
        values = (
            np.ones_like(self.neighbors, "float32") if self.weights is None else self.weights.copy()
        )
        arrays = values, self.neighbors.astype(index), self.offsets.astype(index)
        return (sparse.csr_array if on_host else sparse.csr_matrix)(arrays, shape=(size, size))


@dataclass(frozen=True, eq=False)
class Padded:
    """A graph in rows of one width, from `GraphResult.to_padded`.

    The arrays are NumPy's or, on a GPU, CuPy's.

    Attributes
    ----------
    neighbors : array of shape (vertices, largest degree)
        Row `v` has vertex `v`'s neighbours in ascending order, and then `sentinel`s.
    weights : array or None
        Their weights, filled out with 0, if the graph has any.
    sentinel : int
        The largest value of `neighbors`' type, which stands for no edge.
    ids : ndarray
        The user's ids, ascending. A vertex is its place among these.

    Examples
    --------
    >>> from outcore import flows
    >>> padded = flows.import_graph([(10, 20), (10, 30), (20, 30)]).to_padded()
    >>> padded.neighbors.tolist()
    [[1, 2], [2, 65535], [65535, 65535]]
    """

    neighbors: Array
    weights: Array | None
    sentinel: int
    ids: np.ndarray


@dataclass(frozen=True, eq=False)
class EdgeBlock:
    """One partition's edges, from `GraphResult.partitions`.

    The arrays are NumPy's or, on a GPU, CuPy's.

    Attributes
    ----------
    sources, targets : array of uint32
        Each edge's ends, as places in the graph's `ids()`.
    weights : array or None
        Each edge's weight, if the graph has any.

    Examples
    --------
    >>> from outcore import flows
    >>> graph = flows.import_graph([(10, 20)])
    >>> for block in graph.partitions():
    ...     print(graph.ids()[block.sources], graph.ids()[block.targets])
    [10] [20]
    """

    sources: Array
    targets: Array
    weights: Array | None


def ids_of(graph: Graph) -> np.ndarray:
    return (
        to_numpy(vertex_index(graph).column.read_as(id_type_of(graph), 0, graph.vertices))
        if vertex_index(graph).labels
        else read_all(vertex_index(graph).ids)
    )


def blocks_of(graph: Graph, device: str) -> Iterator[EdgeBlock]:
    """Packed edges cross the link, and are decoded on the device while the next are read."""
    xp, edges = _array_module(device), in_edges(graph)
    kernels = engine_kernels("cpu" if xp is np else "gpu")
    places = np.empty(graph.vertices, np.uint32)
    places[read_all(vertex_index(graph).numbers)] = np.arange(graph.vertices, dtype=np.uint32)
    places = xp.asarray(places)

    def read(partition: Partition) -> np.ndarray:
        try:
            edges.read(partition, packed := np.empty(edges.size(partition), np.uint8))
        except StoreError:
            refuse_pruned(graph)
            raise
        return packed

    with ThreadPoolExecutor(1) as reader:
        ahead = [reader.submit(read, partition) for partition in edges.partitions[:1]]
        for done, partition in enumerate(edges.partitions, 1):
            packed = xp.asarray(ahead.pop().result())
            ahead += [reader.submit(read, each) for each in edges.partitions[done : done + 1]]
            kernels.list_ends(
                places, ends := xp.empty((2, partition.edges), "uint32"), partition, packed
            )
            alive = (ends[0] != _REMOVED).nonzero()[0] if partition.masked else slice(None)
            weights = packed[partition.nbytes : edges.mask_start(partition)]
            own = weights.view(edges.weights)[alive] if edges.weights else None
            yield EdgeBlock(ends[0][alive], ends[1][alive], own)


def csr_of(graph: Graph, direction: str, device: str, memory: int | str | None) -> Csr:
    choice(direction, "direction", "out", "in")
    xp, count, index = _array_module(device), stored_edge_count(graph), _index_type(graph.vertices)
    each = index.itemsize + in_edges(graph).weight_bytes
    nbytes, room = 8 * graph.vertices + each * count, _room(device, memory)
    sorting = count * (24 if graph.weighted else 8) + 32 * graph.vertices
    sorting += max(  # a block and the last one, beside the next partition
        (
            (32 + 3 * in_edges(graph).weight_bytes) * p.edges + 2 * p.nbytes
            for p in in_edges(graph).partitions
        ),
        default=0,
    )
    _refuse_beyond(nbytes + sorting if device == "cpu" else nbytes, room, f"CSR of {count:,} edges")
    if device == "gpu" and nbytes + 3 * sorting > room:  # CuPy sorts between copies
        built = csr_of(graph, direction, "cpu", None)
        arrays = built.offsets, built.neighbors, built.weights
        offsets, neighbors, weights = (a if a is None else xp.asarray(a) for a in arrays)
        return Csr(offsets, neighbors, weights, built.ids)

    keys, filled = xp.empty(count, "uint64"), 0
    halves, row = keys.view("uint32").reshape(-1, 2), int(direction == "out")
    weights = xp.empty(count, in_edges(graph).weights) if graph.weighted else None
    for block in blocks_of(graph, device):
        place = slice(filled, filled := filled + len(block.sources))
        halves[place, row], halves[place, 1 - row] = block.sources, block.targets
        if weights is not None:
            weights[place] = block.weights
    if weights is not None:
        weights = weights[xp.argsort(keys)]
    keys.sort()
    offsets = xp.searchsorted(keys, xp.arange(graph.vertices + 1, dtype="uint64") << np.uint64(32))
    return Csr(offsets, halves[:, 0].astype(index), weights, ids_of(graph))


def padded_of(graph: Graph, direction: str, device: str, memory: int | str | None) -> Padded:
    xp, index, room = _array_module(device), _index_type(graph.vertices + 1), _room(device, memory)
    each, sentinel = index.itemsize + in_edges(graph).weight_bytes, int(np.iinfo(index).max)

    def refuse_width(width: int, beside: int) -> None:
        empty = 1 - stored_edge_count(graph) / max(1, graph.vertices * width)
        what = f"padding {graph.vertices:,} rows to {width:,} edges is {empty:.1%} empty, and"
        _refuse_beyond(
            graph.vertices * width * each + beside, room, what, "to_csr() or partitions()"
        )

    choice(direction, "direction", "out", "in")
    if counted := snapshot_chain(graph)[-1][1].counted:  # which spares reading the edges
        refuse_width(counted.most_out if direction == "out" else counted.most_in, 0)
    csr = csr_of(graph, direction, device, memory)
    width = int(xp.diff(csr.offsets).max())
    piece = min(_PIECE, 1 + room // 16 // _PIECE_BYTES, 1 + len(csr.neighbors))
    refuse_width(width, each * len(csr.neighbors) + 16 * graph.vertices + piece * _PIECE_BYTES)

    neighbors = xp.full((graph.vertices, width), sentinel, index)
    weights = None if csr.weights is None else xp.zeros(neighbors.shape, csr.weights.dtype)
    for start, stop in spans(0, len(csr.neighbors), piece):
        edges = xp.arange(start, stop)
        rows = xp.searchsorted(csr.offsets, edges, side="right") - 1
        neighbors[rows, edges - csr.offsets[rows]] = csr.neighbors[start:stop]
        if weights is not None and csr.weights is not None:
            weights[rows, edges - csr.offsets[rows]] = csr.weights[start:stop]
    return Padded(neighbors, weights, sentinel, csr.ids)


def row_of(edges: Adjacency, vertex: int) -> np.ndarray:
    """The numbers in one row. Only the partitions that could hold it are read."""
    found = [np.empty(0, np.uint32)]
    for partition in edges.partitions:
        if partition.target_start <= vertex < partition.target_stop:
            span = row_span(edges.mapped(partition)[0], partition.edges, partition.rows, vertex)
            ends = edges.decode(partition, *span).ends
            found.append(ends[ends[:, 1] == vertex, 0])
    return np.concatenate(found)


def _index_type(values: int) -> np.dtype:
    return np.dtype("uint16" if values <= 1 << 16 else "uint32")


def _array_module(device: str) -> Any:
    if choice(device, "device", "cpu", "gpu") == "cpu":
        return np
    cards, why = count_gpus()
    if not cards:
        raise InputError(f"device='gpu' was asked for, but {why}.")
    return import_module("cupy")


def _room(device: str, memory: int | str | None) -> int:
    if memory is not None:
        return parse_size(memory, "memory")
    if device == "cpu":
        return psutil.virtual_memory().available // 2
    cupy = _array_module(device)
    return (cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes()) * 4 // 5


def _refuse_beyond(nbytes: int, room: int, what: str, instead: str = "partitions()") -> None:
    if nbytes > room:
        raise BudgetError(
            f"{what} takes {show_size(nbytes)}, and the budget is {show_size(room)}. Use "
            f"{instead}, or raise memory=."
        )
