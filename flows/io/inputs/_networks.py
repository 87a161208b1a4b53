"""Sparse matrices and NetworkX graphs, saved as tables of edges."""

from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from typing import Any

import pyarrow as pa

from ....chunked import InputError, Table
from ....chunked.formats import SparseNpz
from ....chunked.fs import replacing
from ....chunked.stores import Network, write_table
from ...core import SavedInput
from ._save_options import SaveOptions

_EDGE_BYTES = 256  # as Python's objects


def save_sparse(matrix: Any, saving: SaveOptions) -> SavedInput:
    """SciPy's or CuPy's."""
    matrix = matrix.get() if type(matrix).__module__.startswith("cupyx") else matrix
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"the sparse matrix is {matrix.dtype} in {matrix.shape}. Make it real and 2-D."
        )
    if getattr(matrix, "format", "") not in ("csr", "csc", "coo"):
        (matrix := matrix.tocsr(copy=True)).eliminate_zeros()  # they only fill out its blocks
    path = saving.folder / "matrix.npz"
    with replacing(path) as draft, draft.open("wb") as file:
        import_module("scipy.sparse").save_npz(file, matrix, compressed=False)
    return SavedInput("the sparse matrix", SparseNpz.open(path))


def save_networkx(graph: Any, saving: SaveOptions) -> SavedInput:
    """Edges' numeric attributes become columns. As in NetworkX, a missing one is 1."""
    whole = all(isinstance(node, Integral) and -(1 << 63) <= int(node) < 1 << 63 for node in graph)
    if not whole and not all(isinstance(node, str) for node in graph):
        raise InputError(
            "the NetworkX graph's nodes must be all text, or all int64. Relabel them, as "
            "networkx.convert_node_labels_to_integers does."
        )
    numeric: dict[str, bool] = {}
    for _, _, attributes in graph.edges(data=True):
        for name, value in attributes.items():
            number = isinstance(value, Real) and not (type(value) is int and abs(value) >> 1023)
            numeric[name] = numeric.get(name, True) and number
    if not numeric.get("weight", True):
        raise InputError("the NetworkX graph has a weight that is not a number.")
    names = [
        n
        for n, kept in numeric.items()
        if kept and type(n) is str and n not in ("source", "target")
    ]

    ends = [(end, pa.int64() if whole else pa.large_string()) for end in ("source", "target")]
    schema = pa.schema(ends + [(name, pa.float64()) for name in names])
    edges, step = iter(graph.edges(data=True)), 1 + saving.piece_bytes // _EDGE_BYTES

    def batch_of(some: list[Any]) -> pa.RecordBatch:
        columns = [[edge[end] for edge in some] for end in (0, 1)]
        columns += [[float(edge[2].get(name, 1)) for edge in some] for name in names]
        return pa.record_batch(columns, schema=schema)

    vertices: Any = tuple(map(int if whole else str, graph))
    weight = "weight" if "weight" in names else None
    network = Network(not graph.is_directed(), vertices, weight, graph.is_multigraph())
    batches = map(batch_of, iter(lambda: list(islice(edges, step)), []))
    write_table(path := saving.folder / "edges", network.attach(schema), batches)
    return SavedInput("the NetworkX graph", Table.open(path))
