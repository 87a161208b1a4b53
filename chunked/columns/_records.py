"""A table's rows as one NumPy array: 1-D for one column, 2-D for one dtype, else records."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ._types import is_number, storage_of


def array_layout(schema: pa.Schema, nullable: Collection[str]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape of one row, and the dtype. Columns with nulls become floats, with NaN for null."""
    dtypes = []
    for field in schema:
        if not is_number(field.type):
            raise InputError(
                f"column {field.name!r} is not numbers, so it cannot go into a NumPy array. "
                "Use Parquet, CSV or Arrow."
            )
        dtype = storage_of(field)[1]
        dtypes.append(
            np.dtype("float64") if field.name in nullable and dtype.kind != "f" else dtype
        )
    if len(set(dtypes)) == 1:
        row_shape = (len(dtypes),) if len(dtypes) > 1 else ()
        return row_shape, dtypes[0]
    return (), np.dtype(list(zip(schema.names, dtypes, strict=True)))


def to_array(batch: pa.RecordBatch | pa.Table, row: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    out = np.empty((batch.num_rows, *row), dtype)
    if dtype.names:
        targets = [out[name] for name in dtype.names]
    elif row:
        targets = out.T
    else:
        targets = [out]
    for target, column in zip(targets, batch.columns, strict=True):
        try:
            column = column.cast(pa.from_numpy_dtype(target.dtype))
        except pa.ArrowInvalid:
            raise InputError(
                "a column of integers has nulls, so NumPy needs it as floats, which would round "
                "it. Use Parquet, CSV or Arrow."
            ) from None
        target[:] = column.to_numpy(zero_copy_only=False)
    return out
