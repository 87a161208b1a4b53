"""An input's columns as sources: in place where they can be, and otherwise in scratch."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked._cells import NULLS, is_garbled, is_numeral, mostly_figures
from ...chunked._columns import Column
from ...chunked._open import Dataset
from ...chunked._parquet import ParquetFiles
from ...chunked._row_groups import RowGroups
from ...chunked._table import with_table_metadata
from ...chunked._text import TextFile
from ...chunked._views import ColumnOf
from .._job import Job
from .._reading import as_table

_LARGEST_GROUP = 1 << 21  # rows: a transfer's worth


def keep_numeric(job: Job, keys: Sequence[str]) -> None:
    """One odd cell in a text file must not quietly put 10 before 9."""
    if not isinstance(data := job.input, TextFile):
        return
    job.input = replace(data, numbers=tuple(keys))
    for name in (name for name in keys if data.schema.field(name).type == pa.string()):
        cells = [cell for cell in (data.sample or {})[name] if cell not in NULLS]
        odd = [cell for cell in cells if not is_numeral(cell, data.dialect.decimal)]
        if not odd or not mostly_figures(cells):
            if cells and all(re.fullmatch(r"\W?\d+([.,]\d+)?\W?", cell) for cell in cells):
                job.notice(
                    f"{job.name}: {name!r} is sorted as text, since a number would alter it."
                )
            continue
        if garbled := [cell for cell in odd if is_garbled(cell, data.dialect.decimal)]:
            raise InputError(
                f"{job.name} has {garbled[0][:40]!r} in the key {name!r}, which is mostly numbers. "
                "Mend it or check --decimal; to sort it as text, export the file to Parquet first."
            )
        job.notice(f"{job.name}: {name!r} is sorted as text, because {odd[0][:40]!r} is no number.")


def check_rows(name: str, data: Dataset) -> None:
    if isinstance(data, Graph):
        raise InputError(f"{name} is a graph. Export its edges to sort them.")
    if isinstance(data, Matrix) and len(data.shape) == 3:
        raise InputError(f"{name} is a matrix for each class. Export it to sort its rows.")
    if isinstance(data, Matrix) and data.dtype.kind == "c":
        raise InputError(f"{name} holds {data.dtype}, which has no order.")


def open_columns(
    job: Job, data: Dataset, names: Sequence[str], scratch: str = "input"
) -> tuple[list[Column], int]:
    """The columns, copied to scratch where they must be, and the memory that reading them keeps."""
    assert not isinstance(data, Graph)
    found: dict[str, Column] = {}
    held, into = 0, job.folders.scratch / scratch
    if (
        isinstance(data, Matrix) and len(names) <= 2
    ):  # with more, each one's read would take them all
        place = data.schema.names.index
        found = {name: Column.of(name, ColumnOf(data._values, place(name))) for name in names}
    elif isinstance(data, ParquetFiles) and job.reader == "arrow":
        groups, memory = RowGroups.of(data), job.budget.memory
        if groups.largest <= min(_LARGEST_GROUP, memory >> 9) and groups.footers <= memory // 16:
            found = {name: column for name in names if (column := groups.column(name))}
            held = groups.footers * bool(found)
    elif isinstance(data, TextFile):
        data = replace(data, null_text=True)
    if rest := [name for name in names if name not in found]:
        stream = data if isinstance(data, Table | Matrix) else data.select(rest)
        table = stream if isinstance(stream, Table) else as_table(job, stream, into)
        found |= {column.name: column for column in table._columns}
    return with_table_metadata((found[name] for name in names), data.schema), held
