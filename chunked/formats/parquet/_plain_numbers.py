"""Parquet files of numbers that are stored as they are, where a page is little but a copy.

PyArrow's writer takes several times as long over them. It still makes the footer, with its types
and statistics, from the least and the greatest value of each row group.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc.crc32 import iso_hdlc as crc32

from ...arrays import spans
from ...columns import in_one_piece, to_numpy
from ._completion import footer_of, joined_file, signed_checksum
from ._fields import (
    ColumnChunk,
    ColumnMetaData,
    DataPageHeader,
    FileMetaData,
    PageHeader,
    RowGroup,
)
from ._footers import MAGIC
from ._thrift import I32, I64, STRUCT, struct_bytes, varint

_TYPES = pa.int32(), pa.uint32(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()
_FEWEST_ROWS = 1 << 16  # with fewer, Python's work for a column is more than PyArrow's
_PLAIN, _RLE = (I32, 0), (I32, 3)  # Encoding


def plain_file(
    table: pa.Table, group_rows: int, page_rows: int, write: Callable[[pa.Table, int], pa.Buffer]
) -> pa.Buffer | None:
    """None unless all its cells are numbers of four or eight bytes, with no null or NaN.

    `write` makes a file with no compression, whose row groups have so many rows.
    """
    is_plain = (each.type in _TYPES and not each.null_count for each in table.columns)
    if len(table) < _FEWEST_ROWS or not all(is_plain):
        return None
    columns = [to_numpy(in_one_piece(column)) for column in table.columns]
    groups = [[each[slice(*span)] for each in columns] for span in spans(0, len(table), group_rows)]
    bounds = [
        np.array([(values.min(), values.max()) for values in column]).ravel()
        for column in zip(*groups, strict=True)
    ]
    if any(np.isnan(each).any() for each in bounds):
        return None
    arrays = [
        pa.Array.from_buffers(kind, len(each), [None, pa.py_buffer(each)])
        for kind, each in zip(table.schema.types, bounds, strict=True)
    ]
    footer = footer_of(np.frombuffer(write(pa.table(arrays, schema=table.schema), 2), np.uint8))
    footer[FileMetaData.ROWS] = I64, len(table)

    pieces, size = list[Any]([MAGIC]), len(MAGIC)
    for group, own in zip(footer[FileMetaData.ROW_GROUPS][1][1], groups, strict=True):
        first = size
        for chunk, values, field in zip(
            group[RowGroup.COLUMNS][1][1], own, table.schema, strict=True
        ):
            pages = (values[slice(*span)] for span in spans(0, len(values), page_rows))
            added = [piece for page in pages for piece in _page(page, field.nullable)]
            nbytes, found = sum(map(len, added)), chunk[ColumnChunk.METADATA][1]
            # What follows the statistics counts pages and levels, and may be left out.
            metadata = {
                number: value
                for number, value in found.items()
                if number <= ColumnMetaData.STATISTICS
            }
            sizes = {
                ColumnMetaData.VALUES: len(values),
                ColumnMetaData.SIZE: nbytes,
                ColumnMetaData.STORED_SIZE: nbytes,
                ColumnMetaData.DATA_OFFSET: size,
            }
            metadata |= {number: (I64, value) for number, value in sizes.items()}
            chunk[ColumnChunk.OFFSET], chunk[ColumnChunk.METADATA] = (I64, 0), (STRUCT, metadata)
            pieces += added
            size += nbytes
        group[RowGroup.ROWS], group[RowGroup.OFFSET] = (I64, len(own[0])), (I64, first)
        group[RowGroup.SIZE] = group[RowGroup.STORED_SIZE] = I64, size - first
    return joined_file(pieces, footer)


def _page(values: np.ndarray, nullable: bool) -> tuple[bytes, np.ndarray]:
    """A data page's header with its levels, and then its values."""
    run = varint(len(values) << 1) + b"\x01"  # all are there
    levels, data = len(run).to_bytes(4, "little") + run if nullable else b"", values.view(np.uint8)
    size, checksum = (I32, len(levels) + len(data)), crc32(data.data, crc32(levels))
    own = {
        DataPageHeader.VALUES: (I32, len(values)),
        DataPageHeader.ENCODING: _PLAIN,
        DataPageHeader.DEFINITION_ENCODING: _RLE,
        DataPageHeader.REPETITION_ENCODING: _RLE,
    }
    header = {
        PageHeader.TYPE: (I32, 0),
        PageHeader.SIZE: size,
        PageHeader.STORED_SIZE: size,
        PageHeader.CHECKSUM: (I32, signed_checksum(checksum)),
        PageHeader.DATA_PAGE: (STRUCT, own),
    }
    return struct_bytes(header) + levels, data
