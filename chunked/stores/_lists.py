"""A column whose cells are lists of one length, such as embeddings, as that many variables."""

import numpy as np
import pyarrow as pa

from ..columns import is_number
from ..errors import InputError

_LISTS = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list


def item_type(kind: pa.DataType) -> pa.DataType | None:
    """The type of the numbers in a list or a tensor. None for any other type."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    listed = any(is_list(kind) for is_list in _LISTS)
    return kind.value_type if listed and is_number(kind.value_type) else None


def list_lengths(column: pa.Array) -> np.ndarray:
    """Of the cells that are not null."""
    return _plain(column).value_lengths().drop_null().to_numpy()


def list_values(name: str, column: pa.Array, length: int, dtype: np.dtype) -> np.ndarray:
    """A row for each cell. A null is NaN, and a null cell is a row of them."""
    lengths, column = list_lengths(column), _plain(column)
    if (others := lengths[lengths != length]).size:
        raise InputError(
            f"the column {name!r} has lists of {length:,} and of {others[0]:,} numbers. Give them "
            "one length, or leave the column out with --columns."
        )
    items = column.flatten().cast(pa.from_numpy_dtype(dtype), safe=False)
    rows = items.to_numpy(zero_copy_only=False).reshape(-1, length)
    if not column.null_count:
        return rows
    values = np.full((len(column), length), np.nan, dtype)
    values[column.is_valid().to_numpy(zero_copy_only=False)] = rows
    return values


def _plain(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column, pa.ExtensionArray) else column
