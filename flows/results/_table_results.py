"""Results that are rows: tables, and values by vertex."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError, Table
from ...chunked.arrays import BATCH_BYTES
from ...chunked.columns import (
    Categories,
    array_layout,
    index_columns,
    is_text,
    no_rows,
    notes_of,
    restored,
    to_array,
    to_numpy,
    value_type,
)
from ...chunked.display import Preview, grid, of_rows, rows_of, show_size, shown_columns
from ...chunked.errors import listing
from ...chunked.formats import open_dataset
from ...chunked.formats.text import UNFILLED, TextFile, read_back_as, widening
from ...chunked.fs import is_zarr
from ...chunked.stores import carried_metadata, table_columns, table_order
from ._result import Result, cudf_frame

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 6
# Columns of labels, and the flows that make them.
_GROUPINGS = {"component": "components", "community": "communities"}


class WrittenTable(NamedTuple):
    """What is known of a table that went to its output with no store behind it."""

    schema: pa.Schema
    rows: int
    categories: Mapping[str, Categories | None]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TableResult(Result):
    """A `Result` that is rows with named columns.

    Read it a piece at a time with `batches`, or load it with `to_arrow`, `to_pandas`, `to_cudf` or
    `to_numpy`. A sorted one in Zarr can be searched, with `searchsorted` and `between`. DuckDB,
    Polars and PyArrow take it as it is.

    Attributes
    ----------
    rows : int
        The number of rows, which `len` also gives.
    schema : pyarrow.Schema
        The columns' names and types.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> result = flows.sort(pa.table({"user": ["bob", "ann"], "age": [31, 45]}), by="user")
    >>> result.to_arrow().to_pydict()
    {'user': ['ann', 'bob'], 'age': [45, 31]}
    >>> result.between("b", "c").to_pylist()
    [{'user': 'bob', 'age': 31}]
    """

    _rows: int
    _schema: pa.Schema
    _categories: Mapping[str, Categories | None]  # which CSV, and Parquet's numbers, do not keep

    @classmethod
    def _describe(cls, data: Table | Graph | WrittenTable) -> dict[str, Any]:
        schema = pa.schema(list(data.schema), carried_metadata(data.schema) or None)
        columns = table_columns(data) if isinstance(data, Table) else ()
        categories = {column.name: column.categories for column in columns if column.declared}
        categories = data.categories if isinstance(data, WrittenTable) else categories
        return {"_rows": data.rows, "_schema": schema, "_categories": categories}

    def __post_init__(self) -> None:
        if format := self._text_format:  # which has no binary and, if it is CSV, no nested values
            fields = (f.with_type(read_back_as(f.type, format != ".csv")) for f in self._schema)
            object.__setattr__(self, "_schema", pa.schema(fields, self._schema.metadata))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """The rows as Arrow's C stream, which DuckDB, Polars and PyArrow read a batch at a time."""
        reader = pa.RecordBatchReader.from_batches(self.schema, self.batches())
        return reader.__arrow_c_stream__(requested_schema)

    @property
    def rows(self) -> int:
        return self._rows

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns' types. Where text went to CSV as it was written, this takes a pass."""
        numerals = [
            f.name for f in self._schema if f.name in self._style.numerals and is_text(f.type)
        ]
        if not numerals:
            return self._schema
        kind = UNFILLED if self._style.na_values is None else pa.int64()
        narrowest = {"schema": pa.schema((n, kind) for n in numerals), "unfilled": {*numerals}}
        file = replace(self._csv(self._schema), **narrowest, may_widen=True)
        found = widening(_types_after_reading, file)
        return pa.schema(found.field(f.name) if f.name in numerals else f for f in self._schema)

    def __len__(self) -> int:
        return self.rows

    def batches(self, nbytes: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time, for a result too large to load."""
        return self._batches(self.schema, nbytes)

    def _batches(self, schema: pa.Schema, nbytes: int) -> Iterator[pa.RecordBatch]:
        # A CSV file is parsed, and so needs types that its text can be read as.
        stored = [field.with_type(_parsed_as(field.type)) for field in schema]
        categories = [self._categories.get(name) for name in schema.names]
        for batch in self._read(pa.schema(stored), nbytes):
            columns = map(restored, batch.columns, schema.types, categories)
            yield pa.record_batch(list(columns), schema=schema)

    def to_arrow(self) -> pa.Table:
        """Load all the rows as an Arrow table."""
        batches = list(self.batches())
        return pa.Table.from_batches(batches) if batches else no_rows(self.schema)

    def to_pandas(self) -> Any:
        """Load all the rows as a DataFrame. Integers with nulls stay exact."""
        from pandas.api.types import pandas_dtype

        table = self.to_arrow()
        if not notes_of(table.schema):
            table = table.replace_schema_metadata()
        frame, index = table.to_pandas(), index_columns(table.schema)
        names = (name for name in table.column_names if name not in index)
        for place, column in enumerate(map(table.column, names)):
            rounded = column.null_count and frame.dtypes.iloc[place] == np.float64
            if rounded and pa.types.is_integer(column.type):
                nullable = pandas_dtype(str(column.type).title().replace("Uint", "UInt"))
                exact = column.to_pandas(types_mapper={column.type: nullable}.get)
                frame.isetitem(place, exact.array)
        return frame

    def to_cudf(self) -> Any:
        """Load all the rows as a cuDF DataFrame, on the GPU."""
        return cudf_frame().from_arrow(self.to_arrow())

    def to_numpy(self) -> np.ndarray:
        """1-D for one column, 2-D for columns of one dtype, else records. Null becomes NaN."""
        table = self.to_arrow()
        nullable = {name for name in table.column_names if table[name].null_count}
        return to_array(table, *array_layout(table.schema, nullable))

    def searchsorted(self, keys: Any, side: str = "left") -> Any:
        """For a sorted Zarr result: `chunked.Table.searchsorted`."""
        return self._table().searchsorted(keys, side)

    def between(self, start: Any = None, stop: Any = None) -> pa.Table:
        """For a sorted Zarr result: `chunked.Table.between`."""
        return self._table().between(start, stop)

    def _table(self) -> Table:
        if self.path.suffix.lower() != ".zarr" or not (table := self._store()):
            raise InputError(f"{self.path} records no order. Sort it into a .zarr output first.")
        return table

    def plot(self, ax: Any = None, *, column: str | None = None) -> Any:
        """The plot that suits the flow, or else a column's histogram. Returns Matplotlib's axes."""
        from ..plotting import plot_table

        return plot_table(self, ax, column)

    def __repr__(self) -> str:
        head, columns, order = self._head(), len(self._schema), order_of(self)
        places = shown_columns(head.schema.names, order, _SHOWN_COLUMNS)
        head, title = head.slice(0, _SHOWN_ROWS).select(places), f"{self.rows:,} rows"
        if head.shape != (self.rows, columns):
            noun = "column" if columns == 1 else "columns"
            title += f" of {columns:,} {noun}, the first few"
        return grid(title, head.schema.names, rows_of(head))

    def _preview(self) -> Preview:
        if store := self._store():
            return store._preview()
        preview = of_rows(self._head(), self.rows, len(self._schema), order_of(self))
        if self.path.is_file():
            preview.facts["bytes"] = show_size(self.path.stat().st_size)
        return preview

    def _store(self) -> Table | None:
        data = open_dataset(self.path) if is_zarr(self.path) else None
        return data if isinstance(data, Table) else None

    def _head(self) -> pa.RecordBatch | pa.Table:
        if store := self._store():
            return store._first_rows(_SHOWN_ROWS, _SHOWN_COLUMNS)
        batches = self._batches(self._schema, max(4096, 256 * len(self._schema)))
        return next(batches, no_rows(self._schema))


def order_of(result: TableResult) -> list[tuple[str, bool]]:
    """The columns that a result is sorted by, and whether each descends."""
    if result.report and (keys := result.report.facts.get("order")):
        return [(key["column"], key["descending"]) for key in keys]
    data = open_dataset(result.path) if is_zarr(result.path) else None
    order = table_order(data) if isinstance(data, Table) else None
    return list(order.keys) if order else []


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class VertexResult(TableResult):
    """A `TableResult` with a row for each `vertex`, in ascending order of the user's ids.

    `top` and `distribution` sum up a column without loading it.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.degrees([(1, 2), (1, 3), (2, 3)])
    >>> result.top(1, "in_degree")
    [(3, 2)]
    >>> result.distribution("out_degree")
    {0: 1, 1: 1, 2: 1}
    """

    def top(self, k: int = 10, column: str | None = None) -> list[tuple[Any, Any]]:
        """The `k` largest values of a column, by default the first, as (vertex, value) pairs.

        Ties go to the smaller id, and nulls are left out. Of components, communities and colors,
        whose labels have no size, it gives the largest groups, as (label, size).
        """
        if not isinstance(k, Integral) or k < 0:
            raise InputError(f"top({k!r}) will not do. Give a number of vertices, then a column.")
        column = self._column(column)
        groups = self._of_labels and column == self._column(None)  # and not an attribute
        pairs = [tally(self._values(column))] if groups else self._pairs(column)
        best: list[np.ndarray] = []
        for ids, values in pairs:
            if 0 < k < len(values):
                keep = values >= np.partition(values, -k)[-k]
                ids, values = ids[keep], values[keep]
            if best:
                ids, values = np.concatenate([best[0], ids]), np.concatenate([best[1], values])
            order = len(values) - 1 - np.argsort(values[::-1], kind="stable")[::-1][:k]
            best = [ids[order], values[order]]
        return list(zip(best[0].tolist(), best[1].tolist(), strict=True)) if best else []

    def distribution(self, column: str | None = None) -> dict[Any, int]:
        """How many vertices have each value of a column, in ascending order of the values."""
        values, counts = tally(self._values(self._column(column)))
        return dict(zip(values.tolist(), counts.tolist(), strict=True))

    def __str__(self) -> str:
        """Unlike `repr`, this reads the whole result."""
        if (column := self._column(None)) == "distance" or len(self.schema) > 2:
            return repr(self)
        top = self.top(_SHOWN_ROWS)
        if self._of_labels:
            title = f"the largest {_GROUPINGS[column]} of {self.rows:,} vertices"
            return grid(title, [column, "size"], top)
        return grid(f"top {len(top)} of {self.rows:,} vertices", self.schema.names, top)

    @property
    def _of_labels(self) -> bool:
        flow = _GROUPINGS.get(self.schema.names[1])
        return flow is not None and self.facts.get("flow", flow) == flow  # only Zarr keeps it

    def _column(self, name: object) -> str:
        names = self.schema.names[1:]
        if name is not None and str(name) not in names:
            raise InputError(f"this result has no column {name!r}. It has {listing(names)}.")
        return names[0] if name is None else str(name)

    def _pairs(self, column: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in self.batches():
            ids, values = to_numpy(batch[0]), to_numpy(batch[column])
            known = values == values
            if batch[column].null_count:  # `is_valid` imports all of `pyarrow.compute`
                known &= to_numpy(batch[column].is_valid())
            yield ids[known], values[known]

    def _values(self, column: str) -> Iterator[np.ndarray]:
        return (values for _, values in self._pairs(column))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ColorResult(VertexResult):
    """A `VertexResult` with a `color` for each vertex. `classes` lists the vertices of each.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.color([(1, 2), (1, 3), (1, 4)])
    >>> result.classes()
    [array([1]), array([2, 3, 4])]
    """

    @property
    def _of_labels(self) -> bool:
        return True

    def classes(self) -> list[np.ndarray]:
        """For each color from 0, the ids of its vertices, ascending."""
        if not self.rows:
            return []
        ids, colors = map(np.concatenate, zip(*self._pairs("color"), strict=True))
        ends = np.cumsum(np.bincount(colors))
        return np.split(ids[np.argsort(colors, kind="stable")], ends[:-1])

    def __str__(self) -> str:
        sizes = self.distribution()
        title = "1 color" if len(sizes) == 1 else f"{len(sizes):,} colors"
        if len(sizes) > _SHOWN_ROWS:
            title += ", the first few"
        return grid(title, ["color", "size"], list(sizes.items())[:_SHOWN_ROWS])


def _types_after_reading(file: TextFile) -> pa.Schema:
    for _ in file.batches(BATCH_BYTES):
        pass
    return file.schema


def _parsed_as(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_duration(value_type(kind)):
        return pa.int64()
    return pa.large_string() if is_text(kind) else value_type(kind)


def tally(bands: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in ascending order, and how often each occurs."""

    def joined() -> tuple[np.ndarray, np.ndarray]:
        values, counts = map(np.concatenate, zip(*parts, strict=True))
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, np.bincount(places, counts).astype(np.int64)

    parts: list[tuple[np.ndarray, np.ndarray]] = []
    for band in bands:
        parts.append(np.unique(band, return_counts=True))
        if sum(len(values) for values, _ in parts) > 2 * len(parts[0][0]):
            parts = [joined()]
    return joined() if parts else (np.empty(0, np.int64), np.empty(0, np.int64))
