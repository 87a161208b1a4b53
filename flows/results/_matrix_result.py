"""A matrix as a result, or a stack of them with one for each class."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from ...chunked import InputError, Matrix
from ...chunked.arrays import BATCH_BYTES, NpyArray, read_all, spans
from ...chunked.columns import to_array, with_index
from ...chunked.display import SHOWN_COLUMNS, SHOWN_ROWS, Preview, grid, of_matrix
from ...chunked.errors import listing
from ...chunked.formats import open_dataset
from ...chunked.fs import is_zarr
from ...chunked.stores import (
    Grid,
    Name,
    labelled,
    matrix_grids,
    matrix_labels,
    matrix_schema,
    matrix_source,
    matrix_statistics,
    row_labels,
)
from ..spec import Options
from ._result import Result, cudf_frame

Fill = Callable[[np.ndarray, int, int], None]

_SHOWN = 6
_DASK_BLOCK = 2048


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MatrixResult(Result):
    """A `Result` that is a matrix, or a stack with one matrix for each class.

    Index it with integers and slices to read a part, or by name with `sel`; or load it with
    `to_numpy`, `to_pandas`, `to_xarray` or `to_cudf`. `to_dask` gives a lazy array.

    Attributes
    ----------
    shape : tuple of int
        Rows by columns, or classes by rows by columns.
    ndim : int
        2, or 3 with a matrix for each class.
    dtype : numpy.dtype
        The type of the values.
    names : tuple or None
        The columns' names, if they have any.
    row_names : tuple or None
        The rows' names. In a covariance, they are the columns' unless it was made with `against`.
    labels : pyarrow.Table or None
        The rows' labels, where the rows are observations that had any. Reading this loads them.
    classes : tuple or None
        The classes of a covariance made with `by`, in sorted order.
    means, variances : ndarray or None
        Of the variables in a covariance's columns, with a row for each class if it has classes.
    counts : int, ndarray or None
        A covariance's observations: in all, for each class or, if pairwise, for each variable.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.cov([[0.0, 4.0], [1.0, 2.0], [2.0, 0.0]])
    >>> result.shape, result.means, result.counts
    ((2, 2), array([1., 2.]), 3)
    >>> result[0, :]
    array([ 1., -2.])
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    names: tuple[Name, ...] | None
    classes: tuple[Any, ...] | None = None
    means: np.ndarray | None = None
    variances: np.ndarray | None = None
    counts: np.ndarray | int | None = None
    row_names: tuple[Name, ...] | None = None
    _labels: pa.Schema | None = None
    _grain: tuple[int, int] = (1, 1)
    _grids: tuple[Grid | None, Grid | None] = (None, None)  # of its rows, and of its columns

    @classmethod
    def _describe(cls, data: Matrix) -> dict[str, Any]:
        wanted = matrix_statistics(data).keys() & {"means", "variances", "counts"}
        fields: dict[str, Any] = {name: read_all(matrix_statistics(data)[name]) for name in wanted}
        if "counts" in fields and data.facts.get("missing") != "pairwise":  # so all are equal
            fields["counts"] = fields["counts"][:, 0] if data.classes else int(fields["counts"][0])
        fields |= {"shape": data.shape, "dtype": data.dtype, "_grain": matrix_source(data).grain}
        fields["row_names"] = row_labels(data.names, data.row_names, data.facts)
        fields["_labels"] = None if (labels := matrix_labels(data)) is None else labels.schema
        fields["_grids"] = matrix_grids(data)
        return fields | {"names": data.names, "classes": data.classes}

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def labels(self) -> pa.Table | None:
        batches = list(self._label_batches(BATCH_BYTES))
        return pa.Table.from_batches(batches) if batches else None

    def _label_batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        if self._labels is None or self.path.suffix.lower() == ".npy":
            return
        schema = self._schema()
        index = pa.schema(list(schema)[: len(self._labels)], schema.metadata)
        stored = matrix_labels(Matrix.open(self.path)) if is_zarr(self.path) else None
        for batch in self._read(schema, nbytes) if stored is None else stored.batches(nbytes):
            yield pa.record_batch(batch.columns[: len(index)], schema=index)

    def _first_row_names(self) -> Sequence[Any] | None:
        head = next(self._label_batches(1 << 16), None)
        return self.row_names if head is None else head.column(0)[:_SHOWN].to_pylist()

    def _row_index(self) -> Any:
        """What the rows are called, for pandas, or None."""
        if (labels := self.labels) is not None:
            return labels.to_pandas().index
        return list(self.row_names) if self.row_names else None

    def __getitem__(self, where: Any) -> np.ndarray:
        """Integers and slices, as in NumPy. Little more than is returned is ever held."""
        where = where if isinstance(where, tuple) else (where,)
        plain = all(isinstance(each, int | np.integer | slice) for each in where)
        if len(where) > self.ndim or not plain:
            raise IndexError(f"index this result with up to {self.ndim} integers or slices")
        for size, each in zip(self.shape, where, strict=False):
            if not isinstance(each, slice) and not -size <= each < size:
                raise IndexError(f"index {each} is outside this result's shape, {self.shape}")
        picked = [
            range(n)[each]
            for n, each in zip(self.shape, (*where, *[slice(None)] * 3), strict=False)
        ]
        *layers, rows, columns = (range(p, p + 1) if isinstance(p, int) else p for p in picked)
        out = np.empty([len(each) for each in (*layers, rows, columns)], self.dtype)
        if out.size:
            fill, matrices = self._reader(), out.reshape(-1, len(rows), len(columns))
            for layer, matrix in zip(layers[0] if layers else [0], matrices, strict=True):
                top = layer * self.shape[-2]
                _read_every(
                    fill, range(top + rows.start, top + rows.stop, rows.step), columns, matrix
                )
        return out[tuple(0 if isinstance(each, int) else slice(None) for each in picked)]

    def sel(self, row: Any = None, column: Any = None, *, label: Any = None) -> Any:
        """Read rows and columns by name. Those with no names have their numbers.

        Parameters
        ----------
        row, column : name or list of names, optional
            By default, all of them. One name drops its axis, as in pandas' `loc`.
        label : optional
            With a matrix for each class, the class. By default, all of them.

        Returns
        -------
        scalar or ndarray
            The values, in the order of the names.

        Examples
        --------
        >>> import pandas as pd
        >>> from outcore import flows
        >>> result = flows.cov(pd.DataFrame({"x": [0.0, 1.0, 2.0], "y": [4.0, 2.0, 0.0]}))
        >>> float(result.sel("x", "y")), result.sel(["y", "x"], "y")
        (-2.0, array([ 4., -2.]))
        """
        if label is not None and self.ndim < 3:
            raise InputError("this result has one matrix, so it takes no label.")
        asked = [
            (self.classes, label, "class"),
            (self.row_names or (row is not None and _first_column(self.labels)), row, "row"),
            (self.names, column, "column"),
        ]
        asked = asked[-self.ndim :]
        places = [
            _places(names or range(size), wanted, axis)
            for size, (names, wanted, axis) in zip(self.shape, asked, strict=True)
        ]
        *layers, rows, columns = (np.atleast_1d(each) for each in places)
        out = np.empty([len(each) for each in (*layers, rows, columns)], self.dtype)
        if out.size:
            fill, matrices = self._reader(), out.reshape(-1, len(rows), len(columns))
            for layer, matrix in zip(layers[0] if layers else [0], matrices, strict=True):
                _read_scattered(fill, layer * self.shape[-2] + rows, columns, matrix)
        return out[tuple(slice(None) if np.ndim(each) else 0 for each in places)]

    def _reader(self) -> Fill:
        """It counts rows on from one class's matrix to the next."""
        if self.path.is_file() and self.path.suffix.lower() == ".npy":
            return NpyArray.open(self.path, (math.prod(self.shape[:-1]), self.shape[-1])).read
        if self.path.is_dir() and isinstance(matrix := open_dataset(self.path), Matrix):
            return matrix_source(matrix).read
        return self._read_table

    def _schema(self) -> pa.Schema:
        """Its columns as a table."""
        schema = matrix_schema(self.shape, self.dtype, self.names, self.classes)
        return schema if self._labels is None else with_index(schema, self._labels)

    def _read_table(self, out: np.ndarray, row: int, column: int) -> None:
        schema, start = self._schema(), -row
        first = len(schema) - self.shape[-1] + column
        for batch in self._read(schema):
            part = batch.slice(max(0, -start), len(out) - max(0, start))
            part = part.select(range(first, first + out.shape[1]))
            out[max(0, start) :][: len(part)] = to_array(part, out.shape[1:], self.dtype)
            start += len(batch)
            if start >= len(out):
                break

    def to_numpy(self) -> np.ndarray:
        """Load the whole matrix."""
        return self[:]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.to_numpy(), dtype)

    def to_pandas(self) -> Any:
        """With a matrix for each class, the index is (class, variable), as `groupby` gives."""
        import pandas

        names: Any = list(self.names or range(self.shape[-1]))
        index = self._row_index()
        if self.ndim == 3:
            index = pandas.MultiIndex.from_product(
                [self.classes or (), index or range(self.shape[1])]
            )
        values = self.to_numpy().reshape(-1, len(names))
        return pandas.DataFrame(values, index=index, columns=names, copy=False)

    def to_xarray(self, values: Any = None) -> Any:
        """Load the matrix as a `DataArray`, with a field's variables in the field's shape.

        Where the rows and the columns have a dimension in common, the columns' ends in `_2`.

        Parameters
        ----------
        values : array, optional
            Label these instead. Their last axis is the columns' variables, as in `means`.

        Examples
        --------
        >>> import numpy as np, xarray as xr
        >>> from outcore import flows
        >>> field = xr.DataArray(np.arange(24.0).reshape(4, 2, 3), dims=("time", "y", "x"))
        >>> result = flows.cov(field, observations="time")
        >>> result.to_xarray().dims, result.to_xarray(result.means).shape
        (('y', 'x', 'y_2', 'x_2'), (2, 3))
        """
        row_grid, grid = self._grids
        columns = grid or Grid.line("column", self.shape[-1], self.names)
        classes = [Grid.line("class", len(self.classes), self.classes)] if self.classes else []
        if values is None:
            rows = row_grid or Grid.line(
                "row", self.shape[-2], self.row_names or _first_column(self.labels)
            )
            return labelled(self.to_numpy(), [*classes, rows, columns])
        *leading, last = (values := np.asarray(values)).shape or (0,)
        if last != self.shape[-1]:
            raise InputError(
                f"values of shape {values.shape} do not end in {self.shape[-1]:,} variables."
            )
        axes = [Grid.line(f"dim_{axis}", size, None) for axis, size in enumerate(leading)]
        by_class = classes and leading == list(classes[0].shape)
        return labelled(values, [*(classes if by_class else axes), columns])

    def to_cudf(self) -> Any:
        """`to_pandas()`, on the GPU."""
        return cudf_frame()(self.to_pandas())

    def to_dask(self) -> Any:
        """A lazy array whose blocks are whole chunks of the output."""
        import dask.array

        steps = [grain * max(1, _DASK_BLOCK // grain) for grain in self._grain]
        sizes = zip(self.shape, [1] * (self.ndim - 2) + steps, strict=True)
        blocks: Any = tuple(
            tuple(b - a for a, b in spans(0, size, step)) or (0,) for size, step in sizes
        )
        meta = np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, blocks, name=False, fancy=False, meta=meta)

    def plot(
        self, ax: Any = None, *, cells: int = 500, label: Any = None, **options: Unpack[Options]
    ) -> Any:
        """A heat map, of the class `label` or the first. Returns Matplotlib's axes.

        With more than `cells` rows or columns, the workers first reduce it to the means of blocks.
        """
        from ..plotting import heat_map

        return heat_map(self, ax, cells, label, options)

    def _preview(self) -> Preview:
        corner = self[(0,) * (self.ndim - 2) + (slice(SHOWN_ROWS), slice(SHOWN_COLUMNS))]
        grain = self._grain if is_zarr(self.path) else None
        return of_matrix(
            self.shape, grain, corner, self.names, self._first_row_names(), self.classes
        )

    def __repr__(self) -> str:
        corner = self[(0,) * (self.ndim - 2) + (slice(_SHOWN),) * 2]
        names = [str(name) for name in (self.names or range(self.shape[-1]))[:_SHOWN]]
        labels = map(str, self._first_row_names() or range(len(corner)))
        rows = [(label, *row) for label, row in zip(labels, corner.tolist(), strict=False)]
        title = f"{' x '.join(f'{size:,}' for size in self.shape)} {self.dtype} matrix"
        if self.ndim == 3 and self.classes:
            title += f", class {self.classes[0]!r}"
        if corner.shape != self.shape[-2:]:
            title += ", its first corner"
        return grid(title, ["", *names], rows)


def _first_column(labels: pa.Table | None) -> list[Any] | None:
    return None if labels is None else labels.column(0).to_pylist()


def _places(names: Sequence[Any], wanted: Any, axis: str) -> np.ndarray:
    """Where one name is, or each of several, or with None all of them."""
    if wanted is None:
        return np.arange(len(names))
    known = {str(name): place for place, name in enumerate(names)}
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    found = [str(name) for name in (wanted if several else [wanted])]
    if unknown := [name for name in found if name not in known]:
        raise InputError(
            f"this result has no {axis} {unknown[0]!r}. It has {listing(list(known))}."
        )
    return np.array([known[name] for name in found] if several else known[found[0]], np.int64)


def _read_scattered(fill: Fill, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Read rows and columns in any order, through a buffer of bounded size."""
    left, width = int(columns.min()), int(np.ptp(columns)) + 1
    order = np.argsort(rows)
    bands = rows[order] // max(1, BATCH_BYTES // (width * out.itemsize))
    for places in np.split(order, np.flatnonzero(np.diff(bands)) + 1):
        top = int(rows[places[0]])
        fill(band := np.empty((rows[places[-1]] + 1 - top, width), out.dtype), top, left)
        out[places] = band[np.ix_(rows[places] - top, columns - left)]


def _read_every(fill: Fill, rows: range, columns: range, out: np.ndarray) -> None:
    """Read rows and columns that may go in steps, through a buffer of bounded size."""
    if rows.step == columns.step == 1:
        fill(out, rows.start, columns.start)
        return
    left, right = sorted((columns[0], columns[-1]))
    row_bytes = abs(rows.step) * (right + 1 - left) * out.itemsize
    for start, stop in spans(0, len(rows), max(1, BATCH_BYTES // row_bytes)):
        top, bottom = sorted((rows[start], rows[stop - 1]))
        band = np.empty((bottom + 1 - top, right + 1 - left), out.dtype)
        fill(band, top, left)
        out[start:stop] = band[:: rows.step, :: columns.step]
