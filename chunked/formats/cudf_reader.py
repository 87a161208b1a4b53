"""Parsing on the GPU, for `--reader cudf`. Importing this imports cuDF.

cuDF fills out a short row and reads any cell as a number, where PyArrow refuses. So it gets only
blocks that are plainly regular, and its integers must print as they were written. All other blocks
are left to PyArrow, and the two readers give the same rows and the same errors. So too is a Parquet
file with a type that cuDF lacks, or reads in another way.
"""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import spans
from ..errors import BudgetError, InputError, first_line
from ..fs import is_remote

# Importing cuDF sets CuPy's allocator. CuPy forbids that in a thread that has an allocator of its
# own, as a task's thread has.
with ThreadPoolExecutor(1) as _importer:
    try:
        cudf, pylibcudf, rmm = _importer.map(import_module, ["cudf", "pylibcudf", "rmm"])
    except Exception as error:  # a mismatch of its many libraries may raise anything
        raise InputError(
            f"cuDF did not load ({first_line(error)}). Install outcore's cudf extra, or leave out "
            "--reader."
        ) from None


@contextmanager
def limited(nbytes: int) -> Iterator[None]:
    """Limit cuDF to `nbytes` of GPU memory in the block.

    cuDF allocates through RMM, which then has no pool, no managed memory and a limit.
    """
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
    block: bytes | bytearray, delimiter: str, decimal: str, names: Sequence[str], schema: pa.Schema
) -> pa.Table | None:
    """Parse a block of whole rows on the GPU. None means that PyArrow should parse it."""
    rows = _regular_rows(block, delimiter, len(names))
    if not rows or (decimal != "." and pa.float64() in schema.types):
        return None
    places = [str(names.index(name)) for name in schema.names]
    frame = cudf.read_csv(
        io.BytesIO(block),
        sep=delimiter,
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
        try:  # floats are converted here, since cuDF does not promise to round them correctly
            columns.append(cells.to_arrow().cast(kind))
            columns[-1].validate(full=True)
        except pa.ArrowInvalid:
            return None
    whole = len(frame) == rows and not any(column.null_count for column in columns)
    return pa.Table.from_arrays(columns, schema=schema) if whole else None


def _regular_rows(block: bytes | bytearray, delimiter: str, width: int) -> int:
    """The number of rows, if every line has all its fields and nothing is quoted; else 0."""
    if any(code in block for code in b'"\r\0'):
        return 0
    codes = np.frombuffer(block, np.uint8)
    marks = codes[(codes == ord("\n")) | (codes == ord(delimiter))]
    row = (delimiter * (width - 1) + "\n").encode()
    rows = len(marks) // width
    return rows if marks.tobytes() == row * rows else 0


def can_decode(path: Path, footer: Any, schema: pa.Schema) -> bool:
    """Whether cuDF reads these columns of a Parquet file just as PyArrow does."""
    stored = [field for field in footer.schema.to_arrow_schema() if field.name in schema.names]
    # cuDF reads INT96 times as nanoseconds, which wrap around outside the years 1677 to 2262.
    has_int96 = any(column.physical_type == "INT96" for column in footer.schema)
    if is_remote(path) or has_int96 or not stored:
        return False
    return all(_is_plain(field.type) for field in (*stored, *schema))


def _is_plain(kind: pa.DataType) -> bool:
    others = pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.large_string(), pa.date32()
    return pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or kind in others


def row_groups(path: Path, groups: int, schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
    """A Parquet file's row groups, each decoded whole and fetched so many `rows` at a time.

    `cudf.read_parquet` would turn the columns that pandas saved as its index into an index, and
    rename them. The layer below it gives the columns as they are stored.
    """
    parquet = pylibcudf.io.parquet
    for group in range(groups):
        try:
            builder = parquet.ParquetReaderOptions.builder(pylibcudf.io.SourceInfo([str(path)]))
            options = builder.use_pandas_metadata(False).ignore_missing_columns(False).build()
            options.set_column_names(schema.names)
            options.set_row_groups([[group]])
            decoded = parquet.read_parquet(options)
            names = decoded.column_names(include_children=False)
            for span in spans(0, decoded.tbl.num_rows(), rows):
                table = pylibcudf.copying.slice(decoded.tbl, list(span))[0].to_arrow(names)
                yield from table.select(schema.names).cast(schema).to_batches()
        except (RuntimeError, ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(
                f"cuDF cannot read {path} ({first_line(error)}). Leave out --reader."
            ) from None
        del decoded
