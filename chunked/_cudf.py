"""Parsing on the GPU, for `--reader cudf`. Importing this imports cuDF.

cuDF fills out a short row and reads any cell as a number, where PyArrow refuses. So it gets only
blocks that are plainly regular, and its integers must print as they were written. All other blocks
are left to PyArrow, and the two readers give the same rows and the same errors.
"""

import glob
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cudf  # pyright: ignore[reportMissingImports]
import numpy as np
import pyarrow as pa
import rmm  # pyright: ignore[reportMissingImports]

from ._dialect import Dialect
from ._errors import BudgetError, InputError, first_line
from ._sources import spans


@contextmanager
def limited(nbytes: int) -> Iterator[None]:
    """cuDF allocates through RMM, which then has no pool, no managed memory and a limit."""
    before = rmm.mr.get_current_device_resource()
    rmm.mr.set_current_device_resource(
        rmm.mr.LimitingResourceAdaptor(rmm.mr.CudaMemoryResource(), nbytes)
    )
    try:
        yield
    except MemoryError as error:
        raise BudgetError(
            f"cuDF needs more memory ({first_line(error)}). Raise --gpu-memory."
        ) from None
    finally:
        rmm.mr.set_current_device_resource(before)


def parse_rows(
    block: bytes | bytearray, dialect: Dialect, names: Sequence[str], schema: pa.Schema
) -> pa.Table | None:
    """One byte range of whole rows, or None if PyArrow should parse it."""
    rows = _regular_rows(block, dialect, len(names))
    if not rows or (dialect.decimal != "." and pa.float64() in schema.types):
        return None
    places = [str(names.index(name)) for name in schema.names]
    frame = cudf.read_csv(
        io.BytesIO(block),
        sep=dialect.delimiter,
        header=None,
        names=list(map(str, range(len(names)))),
        usecols=places,
        dtype=dict.fromkeys(places, "str"),
        na_filter=False,
        compression=None,
    )
    columns = []
    for place, kind in zip(places, schema.types, strict=True):
        cells = frame[place]
        if kind == pa.int64():
            if not cells.str.isinteger().all():
                return None
            written, cells = cells, cells.astype("int64")
            if not (cells.astype("str") == written).all():
                return None
        elif (cells == "").any():  # PyArrow makes it a null
            return None
        try:  # floats are converted here, since cuDF does not promise to round them correctly
            columns.append(cells.to_arrow().cast(kind))
            columns[-1].validate(full=True)
        except pa.ArrowInvalid:
            return None
    whole = len(frame) == rows and not any(column.null_count for column in columns)
    return pa.Table.from_arrays(columns, schema=schema) if whole else None


def _regular_rows(block: bytes | bytearray, dialect: Dialect, width: int) -> int:
    """Their number if each line has all its fields and nothing is quoted; otherwise 0."""
    if any(code in block for code in b'"\r\0'):
        return 0
    codes = np.frombuffer(block, np.uint8)
    marks = codes[(codes == ord("\n")) | (codes == ord(dialect.delimiter))]
    row = (dialect.delimiter * (width - 1) + "\n").encode()
    return len(marks) // width * (marks.tobytes() == row * (len(marks) // width))


def row_groups(path: Path, groups: int, schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
    """A Parquet file's row groups, each decoded whole and fetched so many `rows` at a time."""
    for group in range(groups):
        try:
            frame = cudf.read_parquet(
                glob.escape(str(path)),
                columns=schema.names,
                row_groups=[group],
                use_pandas_metadata=False,
                ignore_missing_columns=False,
                dataset_kwargs={"format": "parquet", "partitioning": None},
            )
            for start, stop in spans(0, len(frame), rows):
                table = frame.iloc[start:stop].to_arrow()  # with any column that became its index
                yield from table.select(schema.names).cast(schema).to_batches()
        except (RuntimeError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"cuDF cannot read {path} ({first_line(error)}). Leave out --reader."
            ) from None
        del frame
