"""What flows return: small frozen handles that read their output only when asked."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np
import pyarrow as pa

from ..chunked import Graph, InputError, Matrix, Table
from ..chunked._open import open_dataset
from ..chunked._records import array_layout, to_array
from ..chunked._sources import read_all
from ..chunked._text import TextFile
from ._options import Options, PathLike
from ._report import Report
from ._showing import grid

_BATCH_BYTES = 4 << 20
_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 6


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """`path` is the output or, without `out=`, scratch that goes when the result does."""

    path: Path
    facts: Mapping[str, Any]
    report: Report | None = None  # None for a result that was opened
    _owner: object = None

    def __fspath__(self) -> str:
        return str(self.path)

    def save(self, out: PathLike, **options: Unpack[Options]) -> "Result":
        """Write the result in the format that `out` names: `flows.export(self, out)`."""
        from ._export import export

        return export(self, out, **options)

    @classmethod
    def _describe(cls, data: Any) -> dict[str, Any]:
        """The fields to keep, because not every output format can give them back."""
        raise NotImplementedError

    def _read(self, schema: pa.Schema, nbytes: int = _BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        if self.path.suffix.lower() == ".csv":
            wide = [f.with_type(pa.float32()) if f.type == pa.float16() else f for f in schema]
            text = TextFile(self.path, "utf-8", ",", tuple(schema.names), 1, False, pa.schema(wide))
            return (batch.cast(schema) for batch in text.batches(nbytes))
        data = open_dataset(self.path)
        return (batch.rename_columns(schema.names) for batch in data.batches(nbytes))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TableResult(Result):
    """Rows with named columns."""

    rows: int
    schema: pa.Schema

    @classmethod
    def _describe(cls, data: Table | Graph) -> dict[str, Any]:
        return {"rows": data.rows, "schema": data.schema}

    def __len__(self) -> int:
        return self.rows

    def batches(self, nbytes: int = _BATCH_BYTES) -> Iterator[pa.RecordBatch]:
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

    def top(self, k: int = 10) -> list[tuple[int, float]]:
        """The `k` largest values as (vertex, value) pairs. Ties go to the smaller id."""
        if k < 0:
            raise InputError(f"top({k}) will not do. Ask for 0 or more vertices.")
        best: list[np.ndarray] = []
        for batch in self.batches():
            ids, values = (column.to_numpy() for column in batch.columns)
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


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MatrixResult(Result):
    """A matrix. A covariance also has each variable's float64 `means` and `variances`."""

    shape: tuple[int, int]
    dtype: np.dtype
    names: tuple[str, ...] | None
    means: np.ndarray | None = None
    variances: np.ndarray | None = None
    ndim: int = field(default=2, init=False)

    @classmethod
    def _describe(cls, data: Matrix) -> dict[str, Any]:
        wanted = data._statistics.keys() & {"means", "variances"}
        statistics = {name: read_all(data._statistics[name]) for name in wanted}
        return {"shape": data.shape, "dtype": data.dtype, "names": data.names, **statistics}

    def __getitem__(self, where: Any) -> np.ndarray:
        """Integers and slices, as in NumPy. Only the rectangle that they span is read."""
        where = where if isinstance(where, tuple) else (where,)
        if len(where) > 2 or not all(isinstance(w, int | np.integer | slice) for w in where):
            raise IndexError("index a matrix result with up to two integers or slices")
        (rows, down), (columns, across) = map(_span, (*where, slice(None), slice(None)), self.shape)
        out = np.empty((len(rows), len(columns)), self.dtype)
        if out.size:
            self._fill(out, rows.start, columns.start)
        return out[down, across]

    def _fill(self, out: np.ndarray, row: int, column: int) -> None:
        if self.path.suffix.lower() in (".zarr", ".npy") or (self.path / "zarr.json").exists():
            matrix = open_dataset(self.path)
            assert isinstance(matrix, Matrix)
            matrix._values.read(out, row, column)
            return
        kind = pa.from_numpy_dtype(self.dtype)
        schema = pa.schema([(str(name), kind) for name in self.names or range(self.shape[1])])
        start = -row
        for batch in self._read(schema):
            part = batch.slice(max(0, -start), len(out) - max(0, start))
            part = part.select(range(column, column + out.shape[1]))
            out[max(0, start) :][: len(part)] = to_array(part, out.shape[1:], self.dtype)
            start += len(batch)
            if start >= len(out):
                break

    def to_numpy(self) -> np.ndarray:
        return self[:]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.to_numpy(), dtype)

    def to_pandas(self) -> Any:
        import pandas

        index = self.names if self.variances is not None else None
        return pandas.DataFrame(self.to_numpy(), index=index, columns=self.names)  # pyright: ignore

    def to_dask(self) -> Any:
        """A lazy array. Its tasks read the output, and check its checksums."""
        import dask.array

        meta = np.empty((0, 0), self.dtype)
        return dask.array.from_array(self, name=False, fancy=False, meta=meta)

    def __repr__(self) -> str:
        corner = self[:_SHOWN_COLUMNS, :_SHOWN_COLUMNS]
        names = [str(name) for name in (self.names or range(self.shape[1]))[:_SHOWN_COLUMNS]]
        labels = names if self.variances is not None else range(len(corner))
        rows = [(label, *row) for label, row in zip(labels, corner.tolist(), strict=True)]
        title = f"{self.shape[0]:,} x {self.shape[1]:,} {self.dtype} matrix"
        return grid(title + ", its first corner" * (corner.shape != self.shape), ["", *names], rows)


R = TypeVar("R", bound=Result)


def result_at(kind: type[R], path: Path, data: Any, owner: object) -> Callable[[Report | None], R]:
    """Describe `data` now; make the result once it has moved to `path`."""
    fields = kind._describe(data)
    facts = dict(getattr(data, "facts", {}))
    return lambda report: kind(path, facts, report, owner, **fields)


def kind_of(data: Matrix | Table | Graph) -> type[MatrixResult | TableResult]:
    if isinstance(data, Table):
        return VertexResult if "vertices" in data.facts else TableResult
    return MatrixResult if isinstance(data, Matrix) else GraphResult


def open(path: PathLike) -> MatrixResult | TableResult:
    """Reopen a saved result, or any Zarr array, `.npy` or Parquet file, without loading it."""
    path = Path(os.path.abspath(os.path.expanduser(path)))
    data = open_dataset(path)
    if isinstance(data, TextFile):
        raise InputError(f"{path} is text, which keeps no types. Export it to .zarr first.")
    kind = kind_of(data) if isinstance(data, Matrix | Table | Graph) else TableResult
    if kind is TableResult and data.schema.names == ["vertex", "pagerank"]:
        kind = VertexResult
    return result_at(kind, path, data, None)(None)


def _span(index: Any, length: int) -> tuple[range, Any]:
    """The range to read for an index, and the index into what was read."""
    picked = range(length)[index]
    if isinstance(picked, int):
        return range(picked, picked + 1), 0
    if not picked:
        return range(0), slice(None)
    first, last = sorted((picked[0], picked[-1]))
    return range(first, last + 1), slice(None, None, picked.step)


def _table_view(title: str, head: pa.RecordBatch | pa.Table, rows: int) -> str:
    shown = head.select(range(min(head.num_columns, _SHOWN_COLUMNS)))
    if (shown.num_rows, shown.num_columns) != (rows, head.num_columns):
        title += f" of {head.num_columns:,} column{'s' * (head.num_columns != 1)}, the first few"
    cells = zip(*(column.to_pylist() for column in shown.columns), strict=True)
    return grid(title, shown.schema.names, list(cells))
