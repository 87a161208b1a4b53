"""One Parquet file made of the row groups of many, whose pages are not touched.

Pages say nothing of where they lie, so only the offsets in the footer have to change.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...fs import MAKER
from .._file_format import EncodedBlock, Placed
from ._fields import ColumnChunk, ColumnMetaData, FileMetaData, RowGroup
from ._thrift import Cursor, list_of_structs, natural, varint

MAGIC = b"PAR1"
_PAGE_OFFSETS = (
    ColumnMetaData.DATA_OFFSET,
    ColumnMetaData.INDEX_OFFSET,
    ColumnMetaData.DICTIONARY_OFFSET,
    ColumnMetaData.BLOOM_FILTER_OFFSET,
)


class _GroupsNote(NamedTuple):
    """Their part of a footer, cut at each offset."""

    groups: int
    rows: int
    between: list[bytes]  # one more than the offsets
    offsets: list[int]  # from the start of their block


def block_of(file: Any) -> EncodedBlock:
    """The pages of a whole Parquet file in memory, with a note of its row groups."""
    whole = memoryview(file).cast("B")
    pages_end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    cursor, rows, between, offsets = Cursor(bytes(whole[pages_end:-8])), 0, [b""], []
    for field, kind, _ in cursor.fields():
        if field == FileMetaData.ROWS:
            rows = cursor.integer()
        elif field != FileMetaData.ROW_GROUPS:
            cursor.skip(kind)
        else:
            groups, done = cursor.list_header()[0], cursor.place
            for _ in range(groups):
                for start, offset in _edits(cursor):
                    between[-1] += cursor.data[done:start]
                    if offset is not None:
                        between.append(b"")
                        offsets.append(offset - len(MAGIC))
                    done = cursor.place
            between[-1] += cursor.data[done : cursor.place]
            note = _GroupsNote(groups, rows, between, offsets)
            return EncodedBlock(whole[len(MAGIC) : pages_end], note)
    raise ValueError("this Parquet footer has no row groups")


def _edits(cursor: Cursor) -> Iterator[tuple[int, int | None]]:
    """Pass a row group, and stop after each offset in it, and each field that must be left out.

    Yields where that began, and the offset.
    """

    def offset() -> Iterator[tuple[int, int]]:
        start = cursor.place
        if value := cursor.integer():  # 0 stands for none
            yield start, value

    def dropped(kind: int, start: int) -> tuple[int, None]:
        cursor.skip(kind)
        return start, None

    def metadata() -> Iterator[tuple[int, int]]:
        for field, kind, _ in cursor.fields():
            if field in _PAGE_OFFSETS:
                yield from offset()
            else:
                cursor.skip(kind)

    def chunk() -> Iterator[tuple[int, int | None]]:
        for field, kind, start in cursor.fields():
            if field > ColumnChunk.METADATA:
                yield dropped(kind, start)
            elif field >= ColumnChunk.OFFSET:
                yield from offset() if field == ColumnChunk.OFFSET else metadata()
            else:
                cursor.skip(kind)

    for field, kind, start in cursor.fields():
        if field == RowGroup.COLUMNS:
            for _ in range(cursor.list_header()[0]):
                yield from chunk()
        elif field == RowGroup.OFFSET:
            yield from offset()
        elif field >= RowGroup.ORDINAL:
            yield dropped(kind, start)
        else:
            cursor.skip(kind)


def trailer_of(empty: bytes, blocks: Sequence[Placed]) -> bytes:
    """The end of a file of these blocks. `empty` is a file of the same schema, with no rows."""
    cursor, pieces = Cursor(empty[len(MAGIC) : -8]), []
    for field, kind, start in cursor.fields():
        value = cursor.place
        cursor.skip(kind)
        pieces.append(cursor.data[start:value])
        if field == FileMetaData.ROWS:
            pieces.append(natural(sum(note.rows for _, note in blocks)))
        elif field == FileMetaData.ROW_GROUPS:
            pieces.append(list_of_structs(sum(note.groups for _, note in blocks)))
            pieces += (_moved(note, offset) for offset, note in blocks)
        elif field == FileMetaData.CREATED_BY:
            # Readers trust statistics by the encoder's name and version.
            maker = cursor.data[value + 1 : cursor.place] + f" {MAKER}".encode()
            pieces.append(varint(len(maker)) + maker)
        else:
            pieces.append(cursor.data[value : cursor.place])
    footer = b"".join([*pieces, b"\0"])
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def _moved(groups: _GroupsNote, start: int) -> bytes:
    offsets = [*(natural(start + offset) for offset in groups.offsets), b""]
    return b"".join(map(bytes.__add__, groups.between, offsets))
