"""Results that are rows: tables, values by vertex, and graphs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..chunked import Graph, InputError, Table
from ..chunked._columns import to_numpy
from ..chunked._records import array_layout, to_array
from ._result import BATCH_BYTES, Result
from ._showing import grid

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 6


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TableResult(Result):
    """Rows with named columns."""

    rows: int
    schema: pa.Schema

    @classmethod
    def _describe(cls, data: Table | Graph) -> dict[str, Any]:
        return {"rows": data.rows, "schema": data.schema.remove_metadata()}

    def __len__(self) -> int:
        return self.rows

    def batches(self, nbytes: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time, for a result too large to load."""
        return self._read(self.schema, nbytes)

    def to_arrow(self) -> pa.Table:
        batches = list(self.batches())
        return pa.Table.from_batches(batches) if batches else self.schema.empty_table()

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas(integer_object_nulls=True)  # floats would round them

    def to_numpy(self) -> np.ndarray:
        """1-D for one column, 2-D for columns of one dtype, else records. Null becomes NaN."""
        table = self.to_arrow()
        nullable = {name for name in table.column_names if table[name].null_count}
        return to_array(table, *array_layout(table.schema, nullable))

    def __repr__(self) -> str:
        first = next(self.batches(max(4096, 256 * len(self.schema))), self.schema.empty_table())
        return _table_view(f"{self.rows:,} rows", first.slice(0, _SHOWN_ROWS), self.rows)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class VertexResult(TableResult):
    """One value for each vertex, in ascending order of the user's ids."""

    def top(self, k: int = 10) -> list[tuple[Any, float]]:
        """The `k` largest values as (vertex, value) pairs. Ties go to the smaller id."""
        if k < 0:
            raise InputError(f"top({k}) will not do. Ask for 0 or more vertices.")
        best: list[np.ndarray] = []
        for batch in self.batches():
            ids, values = map(to_numpy, batch.columns)
            if 0 < k < len(values):
                keep = values >= np.partition(values, -k)[-k]
                ids, values = ids[keep], values[keep]
            if best:
                ids, values = np.concatenate([best[0], ids]), np.concatenate([best[1], values])
            order = np.argsort(-values, kind="stable")[:k]
            best = [ids[order], values[order]]
        return list(zip(best[0].tolist(), best[1].tolist(), strict=True))

    def __repr__(self) -> str:
        top = self.top(_SHOWN_ROWS)
        return grid(f"top {len(top)} of {self.rows:,} vertices", self.schema.names, top)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GraphResult(TableResult):
    """An imported graph. As a table, it is its edges: `source`, `target`."""

    vertices: int

    @classmethod
    def _describe(cls, data: Any) -> dict[str, Any]:
        return super()._describe(data) | {"vertices": data.vertices}

    @property
    def edges(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        return f"graph of {self.vertices:,} vertices and {self.edges:,} edges"


def _table_view(title: str, head: pa.RecordBatch | pa.Table, rows: int) -> str:
    shown = head.select(range(min(head.num_columns, _SHOWN_COLUMNS)))
    if (shown.num_rows, shown.num_columns) != (rows, head.num_columns):
        title += f" of {head.num_columns:,} column{'s' * (head.num_columns != 1)}, the first few"
    cells = zip(*(column.to_pylist() for column in shown.columns), strict=True)
    return grid(title, shown.schema.names, list(cells))
