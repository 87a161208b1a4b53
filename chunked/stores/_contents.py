"""Every array that a store's metadata promises, so that a lost one is missed."""

from collections.abc import Iterator
from pathlib import Path

from ..arrays import ChunkedArray, CsrArray, attributes_of, damaged_metadata, read_layout
from ..errors import InputError, StoreError
from ._axes import AxisLabels, axes_of
from ._matrix import Matrix, matrix_labels, matrix_source, matrix_statistics
from ._order import FIRST_KEYS
from ._sparse_values import SPARSE_ARRAYS
from ._store import read_root
from ._table import Table, column_groups, table_columns, table_order
from .graph import (
    Adjacency,
    Graph,
    Snapshot,
    check_counts,
    folder_of,
    numbered,
    numbers_in,
    removals_of,
    vertex_index,
    with_delta,
)

Stored = ChunkedArray | AxisLabels
_BY_VERTEX = {
    "ids": "int64",
    "numbers": "uint32",
    "places": "uint32",
    "in_degrees": "int64",
    "out_degrees": "int64",
    "out_weights": "float64",
}


def arrays_of(store: Path) -> Iterator[Stored]:
    """Yield every array that the store's metadata promises.

    Damaged metadata is a `StoreError`. A 3-D array comes as its layers.
    """
    if not (root := read_root(store)):
        raise InputError(f"{store} is not an outcore store, so it has no checksums of ours.")
    walk = {"matrix": _of_matrix, "table": _of_table, "graph": _of_graph}.get(root["kind"])
    if walk is None:
        raise StoreError(f"{store} is a store of kind {root['kind']!r}. Upgrade outcore.")
    return walk(store)


def _of_matrix(store: Path) -> Iterator[Stored]:
    matrix = Matrix.open(store)
    sparse = isinstance(matrix_source(matrix), CsrArray)
    values = [f"values/{name}" for name in SPARSE_ARRAYS] if sparse else ["values"]
    for name in (*values, *matrix_statistics(matrix)):
        array = ChunkedArray.open(store / name)
        yield from map(array.layer, range(array.shape[0])) if len(array.shape) == 3 else [array]
    if matrix_labels(matrix) is not None:
        yield from _of_table(store / "labels")
    axes = axes_of(matrix.names, matrix.facts, matrix.classes, matrix.row_names)
    for axis, labels in axes.items():
        layout, _ = read_layout(store / axis)
        if not layout["shape"] == layout["chunk_shape"] == [len(labels)]:
            raise damaged_metadata(store / axis, f"there are {len(labels):,} labels")
        yield AxisLabels(store / axis)


def _of_table(store: Path) -> Iterator[Stored]:
    table = Table.open(store)
    for group in column_groups([column.name for column in table_columns(table)]):
        attributes_of(store / group)
    for column in table_columns(table):
        yield from (each for each in column.arrays.values() if isinstance(each, ChunkedArray))
    if table_order(table):
        yield from _of_table(store / FIRST_KEYS)


def _of_graph(store: Path) -> Iterator[Stored]:
    return arrays_of_graph(Graph.open(store))


def arrays_of_graph(last: Graph) -> Iterator[Stored]:
    """Yield the arrays of this snapshot, and of all before it."""
    store, labelled = last.path, bool(vertex_index(last).labels)
    numbers = [number for number in numbers_in(store) if number <= last.snapshot]
    for number in range(Snapshot.read(folder_of(store, numbers[0])).base, numbers[-1] + 1):
        yield from arrays_of_snapshot(folder_of(store, number), labelled)
    graph = None
    for number in numbers:  # each snapshot's counts are held against its arrays
        folder = folder_of(store, number)
        if graph and not Snapshot.read(folder).counted:
            graph = with_delta(graph, folder)
            check_counts(graph)
        else:
            graph = Graph.open(store, number)


def arrays_of_snapshot(folder: Path, labelled: bool) -> Iterator[Stored]:
    snapshot = Snapshot.read(folder)
    names = ["ids", "numbers"] if snapshot.vertices else []
    if snapshot.vertices == "all":
        names.append("places")
    if snapshot.counted:
        names += ["in_degrees", "out_degrees"]
        if snapshot.weights:
            names.append("out_weights")
        yield from arrays_of_edges(folder / "in")
    arrays = [ChunkedArray.open(folder / name) for name in names]
    for array in arrays:
        if array.shape != arrays[0].shape:
            raise damaged_metadata(array.path, "its shape is not that of the ids")
        if array.dtype != _BY_VERTEX[array.path.name]:
            raise damaged_metadata(array.path, f"it never holds {array.dtype}")
    yield from arrays
    if labelled and snapshot.vertices == "all":
        yield from _of_table(folder / "labels")
    yield from numbered(folder / "removed", snapshot.removed)
    yield from numbered(folder / "deleted", snapshot.deleted)
    for layer in range(snapshot.inserted):
        yield from arrays_of_edges(folder / "inserted" / str(layer))
    if (out := folder / "out").is_dir():
        yield from arrays_of_edges(out)
        yield from removals_of(out)


def arrays_of_edges(folder: Path) -> Iterator[Stored]:
    edges = Adjacency.open(folder)
    yield ChunkedArray.open(folder / "partitions")
    arrays = list(map(edges.packed_of, edges.partitions))
    if edges.weights:
        arrays += map(edges.weights_of, edges.partitions)
    for array in arrays:  # we go by the list of partitions, and other programs by this metadata
        layout, _ = read_layout(array.path)
        found = tuple(layout["shape"]), tuple(layout["chunk_shape"]), layout["data_type"]
        if found != (array.shape, array.chunks, array.dtype.name):
            raise damaged_metadata(array.path, "it does not fit the list of partitions")
        yield array
