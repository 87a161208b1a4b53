"""The first stage of a flow whose input is text or Parquet: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows.
"""

import re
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
from ..chunked._files import files_under
from ..chunked._matrix import common_dtype, write_matrix
from ..chunked._open import Dataset, Stream
from ..chunked._parquet import ParquetFiles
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


def data_columns(data: Dataset) -> list[str]:
    labels = _INDEX_NAMES + (data.index if isinstance(data, ParquetFiles) else ())
    return [name for name in data.schema.names if name not in labels]


def column_named(job: Job, name: str | int, option: str) -> str:
    names = job.input.schema.names
    if str(name) not in names:
        raise InputError(f"{option}: {job.name} has no column {name!r}. It has {listing(names)}.")
    return str(name)


def as_matrix(job: Job, into: Path | None = None) -> Matrix:
    """The input as a matrix of real numbers. A stream is stored in `into`, or else in scratch."""
    data = job.input
    if isinstance(data, Matrix):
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


def as_table(job: Job, stream: Stream | Matrix, into: Path | None = None) -> Table:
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
    schema, kept = data.schema, []
    for field in map(schema.field, data_columns(data)):
        if is_number(field.type):
            kept.append(field)
        elif pa.types.is_decimal(field.type) or _meant_as_numbers(job, data, field.name):
            kept.append(field.with_type(pa.float64()))
    left_out = sorted(set(schema.names) - {field.name for field in kept})
    if not kept:
        raise InputError(f"{job.name} has no column of numbers, only {listing(left_out)}.")
    if left_out:
        job.notice(f"{job.name}: left out {listing(left_out)} (not numbers, or row labels).")
    return pa.schema(kept)


def _meant_as_numbers(job: Job, data: Table | Stream, name: str) -> bool:
    """Whether a text column is mostly numbers. Reading it as such shows any cell that is not."""
    if not isinstance(data, TextFile) or data.sample is None:
        return False
    cells = [cell for cell in map(str.strip, data.sample[name].to_pylist()) if cell not in NULLS]
    if odd := next((cell for cell in cells if re.fullmatch(r"[-+]?[\d.]+,[\d.,]+", cell)), None):
        raise InputError(
            f"{job.name} has {odd!r} in column {name!r}. Save it with a point for decimals, and "
            "no thousands separators."
        )
    return 2 * sum(map(is_numeral, cells)) > len(cells)


def _store(
    job: Job, stream: Stream | Matrix, write: Callable[..., None], into: Path | None
) -> tuple[Path, int | None]:
    """The store's path. When only planning, nothing is stored, and the rows are counted."""
    file_bytes = sum(file.stat().st_size for file in files_under(job.path))
    plan = job.admit(partial(_plan_reading, stream, file_bytes))
    path = into or job.folders.scratch / "input"
    if job.planning:
        count = partial(_count, plan.batch_bytes)
        return path, stream.rows if not isinstance(stream, TextFile) else _widening(count, stream)
    if read_root(path) is None:
        job.run(plan.stages[0], [partial(_read, stream, plan.batch_bytes, write, path)])
    else:
        job.units_resumed += 1
    return path, None


def _plan_reading(stream: Stream | Matrix, file_bytes: int, budget: Budget) -> _ReadPlan | None:
    columns = len(stream.names if isinstance(stream, TextFile) else stream.schema)
    fixed = _COLUMN_BYTES * columns
    fixed += stream._values.overhead(0) if isinstance(stream, Matrix) else stream.overhead
    rows = None if isinstance(stream, TextFile) else stream.rows
    written = file_bytes if rows is None else rows * columns * np.dtype("float64").itemsize
    batch = (budget.host_room - fixed) // (COPIES + 4)
    batch = max(min(batch, _BATCH_BYTES, 32 * max(file_bytes, written)), 128 * columns, 4 << 10)
    stage = Stage("read input", 1, Buffers(loose=COPIES * batch + fixed), file_bytes, written)
    return _ReadPlan(batch, (stage,)) if budget.holds(stage.buffers) else None


def _read(
    stream: Stream | Matrix,
    batch_bytes: int,
    write: Callable[..., None],
    path: Path,
    space: Workspace,
) -> int:
    def attempt(stream: Stream | Matrix) -> int:
        shutil.rmtree(path, ignore_errors=True)
        rows = None if isinstance(stream, TextFile) else stream.rows
        write(path, stream.schema, counted(stream.batches(batch_bytes), rows, space))
        return 0

    return _widening(attempt, stream)


def _count(batch_bytes: int, stream: Stream | Matrix) -> int:
    return sum(batch.num_rows for batch in stream.batches(batch_bytes))


def _widening(attempt: Callable[[Stream | Matrix], int], stream: Stream | Matrix) -> int:
    """Start again, with a wider type, each time a column of integers turns out to hold more."""
    while True:
        try:
            return attempt(stream)
        except NeedsWiderType as wider:
            stream = wider.file
