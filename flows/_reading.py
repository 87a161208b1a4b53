"""The first stage of a flow whose input is text or Parquet: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..chunked import Graph, InputError, Matrix, Table
from ..chunked._append import chunks_for
from ..chunked._columns import AsFloats, Column
from ..chunked._errors import listing
from ..chunked._files import files_under
from ..chunked._matrix import common_dtype, write_matrix
from ..chunked._open import Dataset, Stream
from ..chunked._parquet import ParquetFiles
from ..chunked._store import read_root
from ..chunked._table import Stacked, write_table
from ..chunked._text import NULLS, NeedsWiderType, TextFile, is_numeral
from ..chunked._types import is_number, storage_of
from ..chunked._views import Picked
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
    return [name for name in column_names(data) if name not in labels]


def column_names(data: Dataset) -> list[str]:
    if isinstance(data, Matrix):  # which may be complex, and so have no schema
        return [str(name) for name in data.names or range(data.shape[-1])]
    return data.schema.names


def columns_named(job: Job, wanted: object, option: str) -> list[str]:
    """One name, a list of them, or text with commas between them. Each must be the input's."""
    names = column_names(job.input)
    known = set(names)
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in known else wanted.split(",")
    found = [str(name) for name in (wanted if isinstance(wanted, Iterable) else [wanted])]
    if unknown := [name for name in found if name not in known]:
        raise InputError(
            f"{option}: {job.name} has no column {unknown[0]!r}. It has {listing(names)}."
        )
    if not found or len(set(found)) < len(found):
        raise InputError(f"{option} needs one or more columns, each named once.")
    return found


def as_matrix(
    job: Job, into: Path | None = None, columns: Sequence[str] | None = None, but: str | None = None
) -> Matrix:
    """The input's `columns`, or else all that hold numbers `but` one, as a matrix.

    A stream is stored in `into`, or else in scratch.
    """
    data = job.input
    if isinstance(data, Graph) or (isinstance(data, Matrix) and len(data.shape) == 3):
        kind = "a graph" if isinstance(data, Graph) else "a matrix for each class"
        raise InputError(f"{job.name} is {kind}, and this needs one matrix or a table.")
    if isinstance(data, Matrix):
        if columns is None and but is None:
            return data
        known = data.names or range(data.shape[1])
        places = {str(name): place for place, name in enumerate(known) if str(name) != but}
        picked = tuple(places[name] for name in columns or places)
        if not picked:
            raise InputError(f"{job.name} has no column besides {but!r}.")
        return Matrix(Picked(data._values, picked), tuple(known[place] for place in picked))
    if isinstance(data, Table) and data.path is None and data.schema.names == ["0"]:
        raise InputError(
            f"{job.name} has shape ({data.rows},), and a matrix has two dimensions. "
            "For one variable, reshape it to (-1, 1)."
        )

    schema = _numeric_columns(job, data, columns, but)
    dtype, names = common_dtype(schema), tuple(schema.names)
    if column_names(data) == [str(place) for place in range(len(data.schema))]:
        names = tuple(map(int, names))
    if isinstance(data, Table):
        by_name = {
            c.name: Column.of(c.name, AsFloats(c)) if c.offsets else c for c in data._columns
        }
        return Matrix(Stacked(tuple(by_name[name] for name in schema.names), dtype), names)
    stream = data.select(schema.names, pa.float64())
    path, rows = _store(job, stream, write_matrix, into)
    if rows is None:
        return replace(Matrix.open(path), names=names)
    shape = rows, len(schema)
    return Matrix(ChunkedArray.new(path, shape, chunks_for(shape[1:], dtype), dtype), names)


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


def _numeric_columns(
    job: Job, data: Table | Stream, columns: Sequence[str] | None, but: str | None
) -> pa.Schema:
    schema, kept = data.schema, []
    for field in (schema.field(name) for name in columns or data_columns(data) if name != but):
        if is_number(field.type):
            kept.append(field)
        elif pa.types.is_decimal(field.type) or _meant_as_numbers(job, data, field.name):
            kept.append(field.with_type(pa.float64()))
        elif columns:
            raise InputError(f"--columns: {job.name} has {field.type} in {field.name!r}.")
    left_out = [] if columns else sorted(set(schema.names) - {but, *(f.name for f in kept)})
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
    files = (
        stream.paths if isinstance(stream, ParquetFiles) else files_under(stream.path or job.path)
    )
    file_bytes = sum(file.stat().st_size for file in files)
    plan = job.admit(partial(_plan_reading, stream, file_bytes))
    path = into or job.folders.scratch / "input"
    if job.planning:
        count = partial(_count, plan.batch_bytes)
        return path, stream.rows if not isinstance(stream, TextFile) else _widening(count, stream)
    if read_root(path) is None:
        job.check_space(
            plan.stages[0].written // 8, 0
        )  # its size is a guess, but is not below this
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
