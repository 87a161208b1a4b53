"""An opened input with the user's `--types` and `--na-values`. Text applies them as it parses."""

from ..arrays import with_markers
from ..columns import index_columns
from ..errors import InputError
from ..stores import Matrix, Table, matrix_source
from ._conversion import Conversion, ConvertedTable
from ._entries import Entries
from ._open import Dataset
from ._options import TextOptions
from .parquet import ParquetFiles


def as_declared(name: str, data: Dataset, options: TextOptions) -> Dataset:
    if not options.types and not options.na_values:
        return data
    if isinstance(data, Matrix):
        return _matrix(name, data, options)
    if isinstance(data, Entries):
        option = "--types" if options.types else "--na-values"
        raise InputError(f"{option} is for tables and dense arrays, and {name} is neither.")
    if not isinstance(data, Table | ParquetFiles):
        return data
    conversion = Conversion.of(name, data.schema, options)
    if not conversion.changes:
        return data
    if isinstance(data, ParquetFiles):
        return data.converted(conversion)
    schema = conversion.after(data.schema)
    return ConvertedTable(
        paths=(),
        schema=schema,
        rows=data.rows,
        index=index_columns(schema),
        table=data,
        conversion=conversion,
    )


def _matrix(name: str, matrix: Matrix, options: TextOptions) -> Matrix:
    if options.types:
        raise InputError(f"--types is for tables, and {name} is an array of {matrix.dtype}.")
    if len(matrix.shape) == 3:
        raise InputError(f"--na-values: {name} is a matrix for each class. Export it first.")
    values = with_markers(matrix_source(matrix), options.na_values)
    return matrix if values is matrix_source(matrix) else Matrix(values, matrix.names)
