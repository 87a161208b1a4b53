"""An array as a data set."""

from collections.abc import Mapping
from typing import Any

from ..arrays import ColumnOf, Source, decoded
from ..columns import Column
from ..stores import Matrix, Table


def of_array(name: str, stored: Source, attributes: Mapping[str, Any]) -> Matrix | Table:
    """An array as a matrix or, if it has one dimension or holds times, as a table."""
    array, kind = decoded(name, stored, attributes)
    if len(array.shape) == 1:
        return Table((Column.of("0", array, kind),))
    if kind is None:
        return Matrix(array)
    return Table(tuple(Column.of(str(n), ColumnOf(array, n), kind) for n in range(array.shape[1])))
