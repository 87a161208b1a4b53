"""The checksums of Parquet's pages, for a decoder that does not look at them, such as cuDF's."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from fastcrc.crc32 import iso_hdlc as crc32

from ...fs import open_native
from ._fields import PageHeader
from ._thrift import Cursor

_HEADER_BYTES = 16 << 10  # with the statistics that it may hold


def pages_are_sound(
    path: Path, footer: Any, groups: Sequence[int], leaves: Collection[int]
) -> bool:
    """Whether no page of these columns fails its checksum. Most writers leave those out."""
    with open_native(path) as file:
        for chunk in (footer.row_group(group).column(leaf) for group in groups for leaf in leaves):
            place = min(chunk.dictionary_page_offset or 1 << 62, chunk.data_page_offset)
            end = place + chunk.total_compressed_size
            while place < end:
                try:
                    length, fields = _page_header(file.read_at(_HEADER_BYTES, place))
                except (IndexError, RecursionError):
                    return False
                if PageHeader.CHECKSUM not in fields:
                    break
                size = fields.get(PageHeader.STORED_SIZE, -1)
                if not 0 <= size <= end - place:
                    return False
                if crc32(file.read_at(size, place + length)) != fields[PageHeader.CHECKSUM] % 2**32:
                    return False
                place += length + size
    return True


def _page_header(data: bytes) -> tuple[int, dict[int, int]]:
    """Its length, and its size and checksum by their ids."""
    cursor, fields = Cursor(data), {}
    for field, kind, _ in cursor.fields():
        if field in (PageHeader.STORED_SIZE, PageHeader.CHECKSUM):
            fields[field] = cursor.integer()
        else:
            cursor.skip(kind)
    return cursor.place, fields
