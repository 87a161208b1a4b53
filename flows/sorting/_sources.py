"""An input's columns as arrays of numbers, where they can be read in place."""

from collections.abc import Sequence

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked.arrays import ColumnOf
from ...chunked.columns import Column
from ...chunked.formats import Dataset
from ...chunked.formats.parquet import ParquetFiles, RowGroups
from ...chunked.stores import matrix_source, table_columns, with_table_metadata
from ..core import Context

_LARGEST_GROUP = 1 << 21  # rows: a transfer's worth


def check_rows(name: str, data: Dataset) -> None:
    if isinstance(data, Graph):
        raise InputError(f"{name} is a graph. Export its edges to sort them.")
    if isinstance(data, Matrix) and len(data.shape) == 3:
        raise InputError(f"{name} is a matrix for each class. Export it to sort its rows.")
    if isinstance(data, Matrix) and data.dtype.kind == "c":
        raise InputError(f"{name} holds {data.dtype}, which has no order.")


def columns_in_place(
    context: Context, data: Dataset, names: Sequence[str]
) -> tuple[list[Column], int] | None:
    """The columns, and the memory that reading them keeps, if each is one array of numbers."""
    found: Sequence[Column | None] = [None]
    held = 0
    if isinstance(data, Table):
        found = [{column.name: column for column in table_columns(data)}[name] for name in names]
    elif isinstance(data, Matrix) and len(names) <= 2:  # each one's read takes them all
        place, source = data.schema.names.index, matrix_source(data)
        found = [Column.of(name, ColumnOf(source, place(name))) for name in names]
    elif isinstance(data, ParquetFiles):
        memory = context.budget.memory
        small = data.largest_group <= min(_LARGEST_GROUP, memory >> 9)
        groups = RowGroups.of(data.select(names)) if small else None
        if groups and (held := groups.footers) <= memory // 16:
            found = [groups.column(data.schema.field(name)) for name in names]
    plain = [each for each in found if each and len(each.arrays) == 1 and not each.declared]
    return (with_table_metadata(plain, data.schema), held) if len(plain) == len(found) else None
