"""A 2-D array of numbers with names for its columns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import (
    BATCH_BYTES,
    Appender,
    ChunkedArray,
    Layers,
    Source,
    WithGaps,
    read_metadata,
    spans,
)
from ..columns import value_type, with_index
from ..display import SHOWN_COLUMNS, SHOWN_ROWS, Preview, html_of, of_matrix
from ..errors import InputError
from ..fs import as_path
from ._agreement import STATISTICS, check_matrix_shapes, require
from ._annotations import Grid, Observations
from ._axes import axes_of, name_axes, write_labels
from ._sparse_values import open_sparse_values
from ._store import opening, write_root
from ._table import Table, table_rows

Name = str | int


@dataclass(frozen=True, repr=False)
class Matrix:
    """A Matrix store, or any other 2-D array seen as one.

    `Matrix.open(path)` opens a store. That reads no values, and needs no cluster.

    Attributes
    ----------
    path : Path or None
        The store's folder. None unless it is a store.
    shape : tuple of int
        Rows by columns or, with a matrix for each class, classes by rows by columns.
    rows : int
        The number of rows. With classes, they are those of all the matrices in turn.
    dtype : numpy.dtype
        The type of the values.
    names : tuple or None
        The columns' names, if they have any.
    row_names : tuple or None
        The rows' names, where those are other variables, as from `cov` with `against`.
    classes : tuple or None
        The class of each matrix, if the store holds several.
    schema : pyarrow.Schema
        The columns that `batches` gives, any row labels first.
    facts : mapping
        What the flow that wrote the store recorded in it.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> stored = flows.import_matrix([[1.0, 2.0], [3.0, 4.0]], "samples.zarr")
    >>> matrix = chunked.Matrix.open("samples.zarr")
    >>> matrix.shape
    (2, 2)
    >>> next(matrix.batches()).to_pydict()
    {'0': [1.0, 3.0], '1': [2.0, 4.0]}
    """

    _values: Source
    names: tuple[Name, ...] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    _statistics: Mapping[str, Source] = field(default_factory=dict)
    path: Path | None = None  # None unless it is a store
    classes: tuple[Any, ...] | None = None
    row_names: tuple[Name, ...] | None = None
    _grid: Grid | None = None
    _row_grid: Grid | None = None
    _observations: Observations | None = field(default=None, compare=False)
    _labels: Table | None = None  # of its rows, where those are observations

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Matrix":
        """Open the Matrix store at `path`."""
        path = as_path(path)
        with opening(path, "matrix") as root:
            names, classes = (root[key] and tuple(root[key]) for key in ("names", "classes"))
            statistics = {name: ChunkedArray.open(path / name) for name in root["statistics"]}
            opener = open_sparse_values if root.get("sparse") else ChunkedArray.open
            array = opener(path / "values")
            row_names = tuple(root.get("row_names", ())) or None
            check_matrix_shapes(array, statistics, names, classes, row_names)
            stacked = {name: _stacked(each) for name, each in statistics.items()}
            described = names, root["facts"], stacked, path, classes, row_names
            grid, row_grid = (Grid.parse(root.get(key)) for key in ("grid", "row_grid"))
            labels = Table.open(path / "labels") if root.get("labels") else None
            require(
                labels is None or labels.rows == array.shape[0], "its labels do not fit its rows"
            )
            return cls(_stacked(array), *described, grid, row_grid, None, labels)

    def __repr__(self) -> str:
        return f"<Matrix of shape {self.shape}, {self.dtype}>"

    def _repr_html_(self) -> str:
        return html_of("Matrix", self.path, self._preview(), self.facts)

    def _preview(self) -> Preview:
        shape = min(SHOWN_ROWS, self.shape[-2]), min(SHOWN_COLUMNS, self.shape[-1])
        if (corner := np.empty(shape, self.dtype)).size:
            self._values.read(corner, 0)
        labels = row_labels(self.names, self.row_names, self.facts)
        return of_matrix(self.shape, self._values.grain, corner, self.names, labels, self.classes)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._values.source if isinstance(self._values, Layers) else self._values).shape

    @property
    def rows(self) -> int:
        return self._values.shape[0]

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    @property
    def schema(self) -> pa.Schema:
        dtype = self._gaps.source.dtype if self._gaps else self.dtype
        schema = matrix_schema(self.shape, dtype, self.names, self.classes)
        return schema if self._labels is None else with_index(schema, self._labels.schema)

    @property
    def _gaps(self) -> WithGaps | None:
        """Its integers, if some may be missing: as columns, they have nulls and stay integers."""
        values = self._values
        return values if isinstance(values, WithGaps) and values.has_nulls else None

    def batches(
        self, nbytes: int = BATCH_BYTES, rows: range | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows in order, about `nbytes` at a time."""
        schema, row = self.schema, rows.start if rows else 0
        if self._labels is not None:  # which are taken to be about 32 bytes each
            own = self.shape[1] * self.dtype.itemsize
            nbytes = nbytes * own // (own + 32 * len(self._labels.schema))
        for band in bands(self._gaps.source if self._gaps else self._values, nbytes, rows):
            columns = list(np.ascontiguousarray(band.T))
            if self._gaps:
                missing = np.ascontiguousarray(self._gaps.missing_in(band, row).T)
                columns = [pa.array(c, mask=m) for c, m in zip(columns, missing, strict=True)]
            if len(self.shape) == 3:
                layers = np.arange(row, row + len(band)) // self.shape[1]
                columns.insert(0, pa.array(self.classes, schema.types[0]).take(layers))
            if self._labels is not None:
                columns[:0] = table_rows(self._labels, row, row + len(band)).columns
            yield pa.record_batch(columns, schema=schema)
            row += len(band)


def _stacked(array: Source) -> Source:
    return Layers(array) if isinstance(array, ChunkedArray) and len(array.shape) == 3 else array


def row_labels(
    names: Sequence[Name] | None, row_names: Sequence[Name] | None, facts: Mapping[str, Any]
) -> Sequence[Name] | None:
    """What a matrix's rows are called. In a covariance, they have the columns' names."""
    return axes_of(names, facts, None, row_names).get("row")


def matrix_statistics(matrix: Matrix) -> Mapping[str, Source]:
    """The arrays that are stored beside a matrix, such as a covariance's means."""
    return matrix._statistics


def matrix_source(matrix: Matrix) -> Source:
    """A matrix's values as a 2-D source."""
    return matrix._values


def matrix_grids(matrix: Matrix) -> tuple[Grid | None, Grid | None]:
    """The fields that were flattened into its rows, and into its columns."""
    square = matrix.facts.get("flow") == "cov" and "against" not in matrix.facts
    return matrix._grid if square else matrix._row_grid, matrix._grid


def matrix_labels(matrix: Matrix) -> Table | None:
    """The labels that a store keeps for its rows, as `transform` writes them."""
    return matrix._labels


def matrix_observations(matrix: Matrix) -> Observations | None:
    return matrix._observations


def with_values(matrix: Matrix, values: Source) -> Matrix:
    """Other values for the same variables. The result is not a store."""
    return Matrix(values, matrix.names, _grid=matrix._grid, _observations=matrix._observations)


def matrix_schema(
    shape: tuple[int, ...],
    dtype: np.dtype,
    names: Sequence[Name] | None,
    classes: Sequence[Any] | None,
) -> pa.Schema:
    """A matrix's columns as a table's. With a matrix for each class, the class comes first."""
    if dtype.kind == "c":
        raise InputError("complex numbers have no column type. Use .zarr or .npy.")
    kind = pa.from_numpy_dtype(dtype)
    fields = {str(name): kind for name in names or range(shape[-1])}
    if len(shape) == 3 and classes:
        label = "class"
        while label in fields:
            label += "_"
        large = isinstance(classes[-1], int) and classes[-1] >= 1 << 63
        fields = {label: pa.uint64() if large else pa.array(classes).type, **fields}
    return pa.schema(list(fields.items()))


def bands(source: Source, nbytes: int, rows: range | None = None) -> Iterator[np.ndarray]:
    """The rows of a source in order, about `nbytes` at a time."""
    rows = range(source.shape[0]) if rows is None else rows
    rest = source.shape[1:]
    step = max(1, nbytes // max(1, source.dtype.itemsize * int(np.prod(rest))))
    for start, stop in spans(rows.start, rows.stop, step):
        band = np.empty((stop - start, *rest), source.dtype)
        source.read(band, start)
        yield band


def finish_matrix(
    path: Path,
    names: Sequence[Name] | None,
    facts: Mapping[str, Any] | None = None,
    classes: Sequence[Any] | None = None,
    row_names: Sequence[Name] | None = None,
    grid: Grid | None = None,
    row_grid: Grid | None = None,
) -> None:
    """Make a store of the arrays that have been written under `path`, and any table of `labels`."""
    statistics = [name for name in STATISTICS if (path / name / "zarr.json").is_file()]
    sparse = read_metadata(path / "values")["node_type"] == "group"
    if not sparse:
        name_axes(path / "values", ("class", "row", "column"))
    for name in statistics:
        name_axes(path / name, STATISTICS[name])
    for axis, labels in axes_of(names, facts or {}, classes, row_names).items():
        write_labels(path / axis, labels)
    described = {"names": names, "classes": classes, "statistics": statistics}
    optional = {
        "row_names": row_names,
        "sparse": sparse,
        "labels": (path / "labels" / "zarr.json").is_file(),
        "grid": grid and grid.describe(),
        "row_grid": row_grid and row_grid.describe(),
    }
    described |= {key: value for key, value in optional.items() if value}
    write_root(path, "matrix", **described, facts=dict(facts or {}))


def common_dtype(schema: pa.Schema) -> np.dtype:
    """The dtype of a matrix of these columns. Any may hold nulls, so integers become float64."""
    return np.dtype("float32" if all(map(pa.types.is_float32, schema.types)) else "float64")


def as_floats(batch: pa.RecordBatch, dtype: np.dtype, row_major: bool = True) -> np.ndarray:
    """A batch as a 2-D array of floats. Null becomes NaN, and large integers are rounded."""
    kind = pa.from_numpy_dtype(dtype)
    if not all(map(kind.equals, batch.schema.types)):
        if any(map(pa.types.is_dictionary, batch.schema.types)):
            batch = batch.cast(pa.schema(f.with_type(value_type(f.type)) for f in batch.schema))
        if any(map(pa.types.is_decimal, batch.schema.types)):  # or 0.35 misses its nearest float
            spelled = [
                c.cast(pa.string()) if pa.types.is_decimal(c.type) else c for c in batch.columns
            ]
            batch = pa.record_batch(spelled, batch.schema.names)
        batch = batch.cast(pa.schema([(name, kind) for name in batch.schema.names]), safe=False)
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=row_major))


class MatrixWriter:
    """Writes a Matrix store from rows that arrive in order."""

    def __init__(self, names: Sequence[Name] | None, path: Path, schema: pa.Schema) -> None:
        self._names, self._path, self._dtype = names, path, common_dtype(schema)
        self.appenders = [Appender(path / "values", self._dtype, (len(schema),))]

    def append(self, batch: pa.RecordBatch) -> None:
        self.appenders[0].append(as_floats(batch, self._dtype))

    def close(self) -> None:
        self.appenders[0].close()
        finish_matrix(self._path, self._names)
