"""An input's columns as sources: in place where they can be, and otherwise in scratch."""

from collections.abc import Sequence

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked.arrays import ColumnOf
from ...chunked.columns import Column
from ...chunked.formats import Dataset
from ...chunked.formats.parquet import ParquetFiles, RowGroups
from ...chunked.stores import matrix_source, table_columns, with_table_metadata
from ..core import Context
from ..io import as_table

_LARGEST_GROUP = 1 << 21  # rows: a transfer's worth


def check_rows(name: str, data: Dataset) -> None:
    if isinstance(data, Graph):
        raise InputError(f"{name} is a graph. Export its edges to sort them.")
    if isinstance(data, Matrix) and len(data.shape) == 3:
        raise InputError(f"{name} is a matrix for each class. Export it to sort its rows.")
    if isinstance(data, Matrix) and data.dtype.kind == "c":
        raise InputError(f"{name} holds {data.dtype}, which has no order.")


def open_columns(
    context: Context, data: Dataset, names: Sequence[str], scratch: str = "input"
) -> tuple[list[Column], int]:
    """The columns, copied to scratch where they must be, and the memory that reading them keeps."""
    assert not isinstance(data, Graph)
    found: dict[str, Column] = {}
    held, into = 0, context.scratch / scratch
    if (
        isinstance(data, Matrix) and len(names) <= 2
    ):  # with more, each one's read would take them all
        place = data.schema.names.index
        found = {
            name: Column.of(name, ColumnOf(matrix_source(data), place(name))) for name in names
        }
    elif isinstance(data, ParquetFiles) and not data.where:
        groups, memory = RowGroups.of(data), context.budget.memory
        if groups.largest <= min(_LARGEST_GROUP, memory >> 9) and groups.footers <= memory // 16:
            found = {name: column for name in names if (column := groups.column(name))}
            held = groups.footers if found else 0
    if rest := [name for name in names if name not in found]:
        stream = data if isinstance(data, Table | Matrix) else data.select(rest)
        table = stream if isinstance(stream, Table) else as_table(context, stream, into)
        found |= {column.name: column for column in table_columns(table)}
    return with_table_metadata((found[name] for name in names), data.schema), held
