"""Writing an algorithm's vectors as a table, in ascending order of the user's ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked import Graph
from ...chunked._columns import Column
from ...chunked._files import copy_files
from ...chunked._table import column_groups, finish_table
from ...chunked._zarr import ChunkedArray
from .engine._engine import Engine


@dataclass(frozen=True)
class Output:
    name: str
    dtype: str
    vector: str
    column: int = 0
    null: float | None = None  # the vector's value that stands for none


class VertexColumns:
    def __init__(self, graph: Graph, outputs: Sequence[Output], store: Path, rows: int) -> None:
        self._graph, self._outputs, self._store, self._rows = graph, outputs, store, rows
        _, *groups = column_groups(["vertex", *(output.name for output in outputs)])

        def array(path: Path, dtype: str) -> ChunkedArray:
            return ChunkedArray.new(path, (graph.vertices,), (rows,), np.dtype(dtype))

        self._ids = array(store / "vertex" / "values", "int64")
        self._values = [
            array(store / group / "values", output.dtype)
            for group, output in zip(groups, outputs, strict=True)
        ]
        self._validity = [
            None if output.null is None else array(store / group / "validity", "bool")
            for group, output in zip(groups, outputs, strict=True)
        ]
        self.vertex = graph._vertex
        self.written = [
            Column(output.name, pa.from_numpy_dtype(values.dtype), values, validity)
            for output, values, validity in zip(outputs, self._values, self._validity, strict=True)
        ]

    def write(self, engine: Engine) -> None:
        columns = [
            (output.vector, output.column, partial(self._deliver, index))
            for index, output in enumerate(self._outputs)
        ]
        engine.vectors.gather(self._graph._numbers, self._rows, columns)
        for array in filter(None, [*self._values, *self._validity]):
            array.write_metadata()
        if self._graph._labels and self._graph._labels.path:  # in the order of their ids
            labels = self._graph._labels.path / "vertex"
            for _ in copy_files(labels, self._store / "vertex"):
                engine.space.progress(1)
        else:
            self._ids.write_metadata()

    def finish(self, facts: Mapping[str, Any]) -> None:
        finish_table(self._store, [self.vertex, *self.written], facts)

    def _deliver(self, index: int, values: np.ndarray, row: int) -> None:
        if validity := self._validity[index]:
            validity.write(valid := values != self._outputs[index].null, row)
            values[~valid] = 0
        self._values[index].write(values, row)
        if index == 0 and not self._graph._labels:
            self._graph._ids.read(ids := np.empty(len(values), np.int64), row)
            self._ids.write(ids, row)
