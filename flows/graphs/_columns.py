"""Writing an algorithm's vectors as a table, in ascending order of the user's ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...chunked import Graph
from ...chunked.arrays import ChunkedArray
from ...chunked.columns import Column
from ...chunked.fs import copy_files, remove
from ...chunked.stores import column_groups
from ...chunked.stores.graph import vertex_index
from .engine import Engine


@dataclass(frozen=True)
class OutputColumn:
    name: str
    dtype: str
    vector: str
    column: int = 0
    null: float | None = None  # the vector's value that stands for none
    aside: Path | None = None  # its folder, if it is not for the result as it is


def write_columns(
    graph: Graph, outputs: Sequence[OutputColumn], store: Path, engine: Engine
) -> list[Column]:
    """The outputs' columns. That of the vertices is written too."""
    _, *groups = column_groups(["vertex", *(output.name for output in outputs)])
    folders = [output.aside or store / group for output, group in zip(outputs, groups, strict=True)]
    rows = engine.space.buffers.outbound.size // 8
    remove(store)  # an earlier try may have had other chunks

    def array(path: Path, dtype: str) -> ChunkedArray:
        return ChunkedArray.new(path, (graph.vertices,), (rows,), np.dtype(dtype))

    ids = None if vertex_index(graph).labels else array(store / "vertex" / "values", "int64")
    values = [array(at / "values", each.dtype) for at, each in zip(folders, outputs, strict=True)]
    validities = [
        None if output.null is None else array(folder / "validity", "bool")
        for folder, output in zip(folders, outputs, strict=True)
    ]

    def deliver(index: int, piece: np.ndarray, row: int) -> None:
        if validity := validities[index]:
            validity.write(valid := piece != outputs[index].null, row)
            piece[~valid] = 0
        values[index].write(piece, row)
        if index == 0 and ids:
            vertex_index(graph).ids.read(own := np.empty(len(piece), np.int64), row)
            ids.write(own, row)

    wanted = [(each.vector, each.column, partial(deliver, n)) for n, each in enumerate(outputs)]
    engine.vectors.gather(vertex_index(graph).numbers, rows, wanted)
    for each in filter(None, [ids, *values, *validities]):
        each.write_metadata()
    labels = vertex_index(graph).labels
    if labels and labels.path:  # in the order of their ids
        for _ in copy_files(labels.path / "vertex", store / "vertex"):
            engine.space.progress(1)
    return [
        Column(output.name, pa.from_numpy_dtype(own.dtype), own, validity)
        for output, own, validity in zip(outputs, values, validities, strict=True)
    ]
