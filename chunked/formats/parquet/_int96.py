"""The unit in which to read Parquet's INT96 times, as Spark, Hive and Impala write them.

They have nanoseconds and any year. In 64 bits, nanoseconds reach only from 1677 to 2262, so a
table with other years is read as microseconds. The footer says nothing of either, so the times are
read once to find out, unless Spark wrote them, which has only microseconds.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ...columns import to_numpy
from ...errors import InputError
from ._file import opened

_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
_ROWS = 1 << 15


def int96_columns(file: pq.ParquetFile) -> list[str]:
    """The names of the file's INT96 columns, but for those inside a list or a struct."""
    columns = (column for column in file.schema if column.physical_type == "INT96")
    return [column.name for column in columns if column.path == column.name]


def int96_unit(columns: Sequence[tuple[Path, Sequence[str]]]) -> str:
    """The unit of time that loses nothing of these INT96 columns of these files."""
    if columns and all(_is_from_spark(path) for path, _ in columns):
        return "us"
    distant = fine = None
    for path, names in columns:
        for name in names:
            for micro, nano in _both_ways(path, name):
                if (nano != micro * 1000).any():  # both wrap around alike
                    fine = f"{name!r} of {path}"
                if (nano // 1000 != micro).any():
                    distant = f"{name!r} of {path}"
    if distant and fine:
        raise InputError(
            f"{distant} has INT96 times outside the years 1677 to 2262, and {fine} has "
            "nanoseconds. No 64-bit unit holds both. Save the times as microseconds."
        )
    return "us" if distant else "ns"


def _is_from_spark(path: Path) -> bool:
    with opened(path) as file:
        return _SPARK in (file.metadata.metadata or {})


def _both_ways(path: Path, name: str) -> Iterator[list[np.ndarray]]:
    """A column's times, as counts of microseconds and of nanoseconds."""
    with opened(path, int96_unit="us") as coarse, opened(path) as fine:
        readers = (file.iter_batches(_ROWS, None, [name], False) for file in (coarse, fine))
        for batches in zip(*readers, strict=True):
            yield [to_numpy(batch[0].drop_null()) for batch in batches]
