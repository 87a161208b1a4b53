"""Adding to a Parquet file what cuDF's writer leaves out: page checksums, and sorting columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc.crc32 import iso_hdlc as crc32

from ._fields import (
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    PageHeader,
    RowGroup,
    SortingColumn,
)
from ._footers import MAGIC
from ._thrift import FALSE, I32, I64, LIST, STRUCT, TRUE, Cursor, Struct, signed, struct_bytes

_HEADER_BYTES = 256  # that are looked at first


def completed(file: np.ndarray, sorted_by: Sequence[tuple[int, bool]]) -> pa.Buffer:
    """A copy of a file that has neither, nor any page index. `sorted_by` has leaves' numbers."""
    footer = footer_of(file)
    pieces, size = list[Any]([MAGIC]), len(MAGIC)
    for group in footer[FileMetaData.ROW_GROUPS][1][1]:
        first = size
        for chunk in group[RowGroup.COLUMNS][1][1]:
            size = _move_chunk(file, chunk[ColumnChunk.METADATA][1], pieces, size)
            chunk[ColumnChunk.OFFSET] = I64, 0
        group[RowGroup.OFFSET], group[RowGroup.STORED_SIZE] = (I64, first), (I64, size - first)
        if sorted_by:
            keys = [
                {
                    SortingColumn.LEAF: (I32, leaf),
                    SortingColumn.DESCENDING: (TRUE if descending else FALSE, None),
                    SortingColumn.NULLS_FIRST: (FALSE, None),
                }
                for leaf, descending in sorted_by
            ]
            group[RowGroup.SORTING] = LIST, (STRUCT, keys)
    return joined_file(pieces, footer)


def footer_of(file: np.ndarray) -> Struct:
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    return Cursor(file[start:-8].tobytes()).struct()


def joined_file(pieces: Sequence[Any], footer: Struct) -> pa.Buffer:
    """These bytes end to end, and then the footer."""
    trailer = struct_bytes(footer)
    trailer += len(trailer).to_bytes(4, "little") + MAGIC
    arrays = [np.frombuffer(piece, np.uint8) for piece in (*pieces, trailer)]
    whole = pa.allocate_buffer(sum(map(len, arrays)))
    np.concatenate(arrays, out=np.frombuffer(whole, np.uint8))
    return whole


def signed_checksum(checksum: int) -> int:
    """As a page's header holds it."""
    return (checksum + 2**31) % 2**32 - 2**31


def _move_chunk(file: np.ndarray, metadata: Struct, pieces: list[Any], size: int) -> int:
    """Add a column's pages to `pieces`, which have `size` bytes so far. Returns the new size."""
    offsets = {
        metadata[field][1]: field
        for field in (ColumnMetaData.DATA_OFFSET, ColumnMetaData.DICTIONARY_OFFSET)
        if field in metadata and metadata[field][1]
    }
    place, first, stored = min(offsets), size, metadata[ColumnMetaData.STORED_SIZE][1]
    end = place + stored
    while place < end:
        if place in offsets:
            metadata[offsets[place]] = I64, size
        header, length, page = _checked_page(file[place:end])
        pieces += header, page
        place, size = place + length + len(page), size + len(header) + len(page)
    metadata[ColumnMetaData.STORED_SIZE] = I64, size - first
    metadata[ColumnMetaData.SIZE] = I64, metadata[ColumnMetaData.SIZE][1] + size - first - stored
    return size


def _checked_page(rest: np.ndarray, looked_at: int = _HEADER_BYTES) -> tuple[bytes, int, Any]:
    """The next page's header with a checksum, the length of its old one, and its bytes."""
    cursor, stored, after = Cursor(rest[:looked_at].tobytes()), 0, 0
    try:
        for field, kind, _ in cursor.fields():
            if field == PageHeader.STORED_SIZE:
                stored, after = cursor.integer(), cursor.place
            else:
                cursor.skip(kind)
    except IndexError:  # it has long statistics
        if looked_at >= len(rest):
            raise
        return _checked_page(rest, 16 * looked_at)
    old, page = cursor.data[: cursor.place], rest[cursor.place : cursor.place + stored]
    checksum = signed_checksum(crc32(page.data))
    # A field's first byte says how far its id is from the last one's, and the next is now nearer.
    added = bytes([1 << 4 | I32]) + signed(checksum) + bytes([old[after] - (1 << 4)])
    return old[:after] + added + old[after + 1 :], len(old), page
