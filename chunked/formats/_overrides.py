"""An opened input with the user's `--types`, `--na-values` and `--where`."""

from ..arrays import with_markers
from ..errors import InputError
from ..stores import Matrix, Table, matrix_source
from ._conversion import Conversion
from ._entries import Entries
from ._filter import Filter, Spelling
from ._open import Dataset
from ._options import TextOptions
from ._table_stream import TableStream
from ._typed import TypedStream
from .text import TextFile


def as_declared(name: str, data: Dataset, options: TextOptions) -> Dataset:
    if options.types or options.na_values:
        data = _converted(name, data, options)
    return _filtered(name, data, options) if options.where else data


def _converted(name: str, data: Dataset, options: TextOptions) -> Dataset:
    """Text is left as it is, since it converts as it parses."""
    if isinstance(data, Matrix):
        return _matrix(name, data, options)
    if isinstance(data, Entries):
        option = "--types" if options.types else "--na-values"
        raise InputError(f"{option} is for tables and dense arrays, and {name} is neither.")
    if not isinstance(data, Table | TypedStream):
        return data
    conversion = Conversion.of(name, data.schema, options)
    if not conversion.changes:
        return data
    return (TableStream.of(data) if isinstance(data, Table) else data).converted(conversion)


def _filtered(name: str, data: Dataset, options: TextOptions) -> Dataset:
    spelling = None
    if isinstance(data, TextFile):
        formats = {column: given.format for column, given in data.given.items()}
        spelling = Spelling(data.nulls, options.na_values or (), data.dialect.decimal, formats)
    elif isinstance(data, Table):
        data = TableStream.of(data)
    elif not isinstance(data, TypedStream):
        raise InputError(
            f"--where is for tables, and {name} is not one. Export it to Parquet first."
        )
    where = Filter.of(name, data.schema, options.where, spelling)
    for column in where.schema.names:
        if isinstance(data, TextFile) and column in data.unsure:
            raise InputError(data.unsure[column])
    return data.filtered(where)


def _matrix(name: str, matrix: Matrix, options: TextOptions) -> Matrix:
    if options.types:
        raise InputError(f"--types is for tables, and {name} is an array of {matrix.dtype}.")
    if len(matrix.shape) == 3:
        raise InputError(f"--na-values: {name} is a matrix for each class. Export it first.")
    values = with_markers(matrix_source(matrix), options.na_values)
    return matrix if values is matrix_source(matrix) else Matrix(values, matrix.names)
