"""Text so plain that any parser splits it as PyArrow does, and nothing is done to its cells."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...fs import is_remote, open_native
from ._block_scan import count_plain
from ._cuts import text_bytes
from ._text_file import TextFile


class PlainRows(NamedTuple):
    """Whole rows, which have as many delimiters in all as they should. Some may yet be ragged."""

    text: bytes
    rows: int


def may_be_plain(file: TextFile) -> bool:
    """Whether its options and first lines allow that. Any integers must be plainly written."""
    dialect = file.dialect
    changes = file.where, file.given, file.unsure, file.layouts, file.trailing, file.ids
    if any(changes) or file.options.na_values or dialect.decimal != "." or not dialect.is_simple:
        return False
    if file.quoted or file.all_quoted or file.padded:
        return False
    is_local = all(start.seekable and not is_remote(start.path) for start in file.starts)
    return is_local and all(
        field.type == (pa.int64() if field.name in file.plain else pa.string())
        for field in file.schema
    )


def plain_rows(piece: TextFile, most: int) -> PlainRows | None:
    """All the text of a piece that `may_be_plain`, if it is so, and has at most so many bytes."""
    if len(piece.starts) != 1 or not 0 < (nbytes := text_bytes(piece.starts[0])) <= most:
        return None
    with open_native(piece.starts[0].path) as file:
        file.seek(piece.starts[0].offset)
        text = file.read(nbytes)
    text = text if text.endswith(b"\n") else text + b"\n"
    found = count_plain(text, piece.dialect.delimiter, piece.dialect.marks, piece.header)
    if not found or found.loose_ends or found.delimiters != found.lines * (len(piece.names) - 1):
        return None
    return PlainRows(text, found.lines) if _is_utf8(text) else None


def _is_utf8(text: bytes) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
    try:
        pa.Array.from_buffers(pa.large_binary(), 1, buffers).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True
