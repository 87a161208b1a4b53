"""The first stage of a flow whose input is text or Parquet: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..chunked import InputError, Matrix, Table
from ..chunked._append import chunks_for
from ..chunked._columns import Column, is_number, storage_of
from ..chunked._errors import listing
from ..chunked._matrix import common_dtype, write_matrix
from ..chunked._open import Stream
from ..chunked._store import read_root
from ..chunked._table import Stacked, write_table
from ..chunked._text import NULLS, NeedsWiderType, TextFile, is_numeral
from ..chunked._zarr import ChunkedArray
from ..clusters._budget import Budget, Buffers
from ..clusters._plan import Stage
from ..clusters._workspace import Workspace
from ._job import Job
from ._writing import COPIES, counted

_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # row labels, as R and pandas save them
_BATCH_BYTES = 16 << 20
_COLUMN_BYTES = 8 << 10  # the parser's objects for a column


@dataclass(frozen=True)
class _ReadPlan:
    batch_bytes: int
    stages: tuple[Stage, ...]


def data_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name not in _INDEX_NAMES]


def column_named(job: Job, name: str | int, option: str) -> str:
    names = job.input.schema.names
    if str(name) not in names:
        raise InputError(f"{option}: {job.name} has no column {name!r}. It has {listing(names)}.")
    return str(name)


def as_matrix(job: Job, into: Path | None = None) -> Matrix:
    """The input as a matrix of real numbers. A stream is stored in `into`, or else in scratch."""
    data = job.input
    if isinstance(data, Matrix):
        if data.shape[1] == 0:
            raise InputError(f"{job.name} has no columns.")
        return data
    if isinstance(data, Table) and data.path is None and data.schema.names == ["0"]:
        raise InputError(
            f"{job.name} has shape ({data.rows},), and a matrix has two dimensions. "
            "For one variable, reshape it to (-1, 1)."
        )
    if not isinstance(data, Table | Stream):
        raise InputError(f"{job.name} is a graph, and this needs a matrix or a table.")

    schema = _numeric_columns(job, data)
    dtype = common_dtype(schema)
    if isinstance(data, Table):
        columns = tuple(column for column in data._columns if column.name in schema.names)
        return Matrix(Stacked(columns, dtype), tuple(schema.names))
    stream = data.select(schema.names, pa.float64())
    path, rows = _store(job, stream, write_matrix, into)
    if rows is None:
        return Matrix.open(path)
    shape = rows, len(schema)
    return Matrix(ChunkedArray.new(path, shape, chunks_for(shape[1:], dtype), dtype))


def as_table(job: Job, stream: Stream, into: Path | None = None) -> Table:
    dtypes = [storage_of(field) for field in stream.schema]
    path, rows = _store(job, stream, write_table, into)
    if rows is None:
        return Table.open(path)
    return Table(
        tuple(
            Column(name, kind, ChunkedArray.new(path, (rows,), chunks_for((), dtype), dtype))
            for name, (kind, dtype) in zip(stream.schema.names, dtypes, strict=True)
        )
    )


def _numeric_columns(job: Job, data: Table | Stream) -> pa.Schema:
    names = set(data_columns(data.schema))
    kept = [field for field in data.schema if field.name in names and is_number(field.type)]
    left_out = sorted(set(data.schema.names) - {field.name for field in kept})
    if isinstance(data, TextFile) and data.sample is not None:
        for name in names.intersection(left_out):
            cells = [cell.strip() for cell in data.sample[name].to_pylist()]
            odd = [cell for cell in cells if cell not in NULLS and not is_numeral(cell)]
            if 2 * len(odd) < sum(cell not in NULLS for cell in cells):
                # Reading the column as numbers raises the error that shows the line and the cell.
                next(data.select([name], pa.float64()).batches(1 << 20), None)
    if not kept:
        raise InputError(f"{job.name} has no column of numbers, only {listing(left_out)}.")
    if left_out:
        job.notice(f"{job.name}: left out {listing(left_out)} (text, times or row labels).")
    return pa.schema(kept)


def _store(
    job: Job, stream: Stream, write: Callable[..., None], into: Path | None
) -> tuple[Path, int | None]:
    """The store's path. When only planning, nothing is stored, and the rows are counted."""
    plan = job.admit(partial(_plan_reading, stream, job.path.stat().st_size))
    path = into or job.folders.scratch / "input"
    if job.planning:
        count = partial(_count, plan.batch_bytes)
        return path, stream.rows if not isinstance(stream, TextFile) else _widening(count, stream)
    if read_root(path) is None:
        job.run(plan.stages[0], [partial(_read, stream, plan.batch_bytes, write, path)])
    else:
        job.units_resumed += 1
    return path, None


def _plan_reading(stream: Stream, file_bytes: int, budget: Budget) -> _ReadPlan | None:
    columns = len(stream.names if isinstance(stream, TextFile) else stream.schema)
    fixed = stream.overhead + _COLUMN_BYTES * columns
    batch = min(_BATCH_BYTES, (budget.host_room - fixed) // (COPIES + 4), 32 * file_bytes)
    batch = max(batch, 128 * columns, 4 << 10)
    rows = None if isinstance(stream, TextFile) else stream.rows
    written = file_bytes if rows is None else rows * columns * np.dtype("float64").itemsize
    stage = Stage("read input", 1, Buffers(loose=COPIES * batch + fixed), file_bytes, written)
    return _ReadPlan(batch, (stage,)) if budget.holds(stage.buffers) else None


def _read(
    stream: Stream, batch_bytes: int, write: Callable[..., None], path: Path, space: Workspace
) -> int:
    def attempt(stream: Stream) -> int:
        shutil.rmtree(path, ignore_errors=True)
        rows = None if isinstance(stream, TextFile) else stream.rows
        write(path, stream.schema, counted(stream.batches(batch_bytes), rows, space))
        return 0

    return _widening(attempt, stream)


def _count(batch_bytes: int, stream: Stream) -> int:
    return sum(batch.num_rows for batch in stream.batches(batch_bytes))


def _widening(attempt: Callable[[Stream], int], stream: Stream) -> int:
    """Start again, with a wider type, each time a column of integers turns out to hold more."""
    while True:
        try:
            return attempt(stream)
        except NeedsWiderType as wider:
            stream = wider.file
