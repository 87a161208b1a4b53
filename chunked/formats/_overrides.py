"""An opened input with the user's `--types`, `--na-values` and `--where`."""

from dataclasses import replace

import pyarrow as pa

from ..arrays import KeptRows, RowMask, with_markers
from ..columns import to_numpy
from ..errors import InputError
from ..stores import Matrix, Observations, Table, matrix_observations, matrix_source, with_values
from ._conversion import Conversion
from ._entries import Entries, is_sparse
from ._filter import Filter, TextSpelling
from ._open import Dataset
from ._options import TextOptions
from ._table_stream import TableStream
from ._typed import TypedStream
from .text import TextFile, open_text


def as_declared(name: str, data: Dataset, options: TextOptions) -> Dataset:
    if options.types or options.na_values:
        data = _converted(name, data, options)
    return _filtered(name, data, options) if options.where else data


def without_header(name: str, text: TextFile, options: TextOptions) -> Dataset:
    """The same files, opened again with their first row as data."""
    return as_declared(name, open_text(text.paths, replace(options, header=False)), options)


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
    if isinstance(data, Matrix) and (observations := matrix_observations(data)):
        return _kept_rows(name, data, observations, options)
    spelling = None
    if isinstance(data, TextFile):
        formats = {column: given.format for column, given in data.given.items()}
        spelling = TextSpelling(data.nulls, options.na_values or (), data.dialect.decimal, formats)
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


def _kept_rows(name: str, matrix: Matrix, rows: Observations, options: TextOptions) -> Matrix:
    """Only the columns that the conditions mention are read."""
    said = b"\0".join(
        each if isinstance(each, bytes) else each.column.encode() for each in options.where
    )
    columns = [
        rows.read(column) if column.encode().lower() in said.lower() else pa.nulls(matrix.rows)
        for column in rows.names
    ]
    batch = pa.record_batch(columns, list(rows.names))
    kept = to_numpy(Filter.of(name, batch.schema, options.where).mask(batch))
    values = KeptRows(matrix_source(matrix), RowMask.of(kept))
    return replace(with_values(matrix, values), _observations=rows.filtered(kept))


def _matrix(name: str, matrix: Matrix, options: TextOptions) -> Matrix:
    if options.types:
        raise InputError(f"--types is for tables, and {name} is an array of {matrix.dtype}.")
    if len(matrix.shape) == 3:
        raise InputError(f"--na-values: {name} is a matrix for each class. Export it first.")
    if is_sparse(matrix_source(matrix)):
        raise InputError(f"--na-values is for tables and dense arrays, and {name} is neither.")
    values = with_markers(matrix_source(matrix), options.na_values)
    return matrix if values is matrix_source(matrix) else with_values(matrix, values)
