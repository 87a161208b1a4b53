"""`info`: what an input holds, from its metadata alone."""

from contextlib import ExitStack
from typing import Any, Unpack

from ...chunked import Graph, Matrix, Table
from ...chunked.arrays import CsrArray, Transposed
from ...chunked.columns import describe_type
from ...chunked.errors import naming_disk_errors
from ...chunked.formats import Stream, TextOptions, bytes_at
from ...chunked.stores import (
    matrix_grids,
    matrix_observations,
    matrix_source,
    read_root,
    table_order,
)
from ...chunked.stores.graph import delta_share, in_edges, snapshot_chain
from ...clusters.launch import client_for
from ..core import facts_of
from ..io.inputs import SaveOptions, locate
from ..spec import Options, flow


@naming_disk_errors()
@flow("describe a store or a file", is_job=False)
def info(data: object, **options: Unpack[Options]) -> dict[str, Any]:
    """Describe a store or a raw file, from its metadata alone.

    Parameters
    ----------
    data : path, array, frame or result
        What to describe.
    **options
        How to read it, such as `delimiter` or `snapshot`. See `flows.Options`.

    Returns
    -------
    dict
        Its `kind` ("matrix", "table" or "graph"), its size and its types. A text file's rows are
        not counted.

    Examples
    --------
    >>> import numpy as np
    >>> from outcore import flows
    >>> np.save("samples.npy", np.zeros((100, 3), "float32"))
    >>> found = flows.info("samples.npy")
    >>> found["kind"], found["rows"], found["columns"], found["dtype"]
    ('matrix', 100, 3, 'float32')
    """
    with ExitStack() as stack:
        where = options.get("cluster"), options.get("device", "auto"), options.get("workers")
        text = TextOptions.parse(options)
        saving = SaveOptions(
            lambda: stack.enter_context(client_for(*where)), describing=True, text=text
        )
        found = locate(data, options.get("scratch"), saving)
    path, dataset = found.path, found.open(text, options.get("snapshot"))
    kind = {Matrix: "matrix", Graph: "graph"}.get(type(dataset), "table")
    description: dict[str, Any] = {"kind": kind}
    if path.is_dir() and (root := read_root(path)):
        description["format_version"] = root["version"]
    description |= facts_of(dataset)
    if isinstance(dataset, Matrix):
        description["dtype"] = dataset.dtype.name
        description["names"] = dataset.names and list(dataset.names)
        description |= {"classes": list(dataset.classes)} if dataset.classes else {}
        description |= _annotations(dataset)
    elif isinstance(dataset, Graph):
        description["duplicates"] = dataset.duplicates
        description["partitions"] = len(in_edges(dataset).partitions)
        description |= {"snapshots": dataset.snapshots}
        description["deltas"] = len(snapshot_chain(dataset)) - 1
        description["delta_share"] = delta_share(dataset)
    else:
        description["types"] = {f.name: describe_type(f.type)["type"] for f in dataset.schema}
    if isinstance(dataset, Table) and (order := table_order(dataset)):
        description["order"] = [f"{name}:{'desc' if down else 'asc'}" for name, down in order.keys]
    if isinstance(dataset, Matrix | Table):
        description = {**description, **dataset.facts, **description}
    if isinstance(dataset, Stream) and dataset.notices:
        description["notices"] = list(dataset.notices)
    if found.saved:
        return description
    return description | {"bytes": bytes_at(path)}


def _annotations(matrix: Matrix) -> dict[str, Any]:
    found: dict[str, Any] = {}
    source, (_, grid) = matrix_source(matrix), matrix_grids(matrix)
    if isinstance(array := source.source if isinstance(source, Transposed) else source, CsrArray):
        found["entries"] = array.entries
    if grid and len(grid.shape) > 1:
        found["dimensions"] = dict(zip(grid.dimensions, grid.shape, strict=True))
    if observations := matrix_observations(matrix):
        found["row_columns"] = list(observations.names)
    return found
