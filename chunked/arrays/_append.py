"""Arrays whose length is known only once their rows have all arrived."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..errors import lost_work
from ..fs import copy_file, draft_of, naming, settle
from ._chunk_files import padded
from ._sources import as_2d, ceil_div, spans
from ._zarr import CHUNK_BYTES, ChunkedArray

_CHUNK_COLUMNS = 2048
COMPRESSED_CHUNK_BYTES = 1 << 20  # any read decodes a whole one


def chunks_for(row_shape: tuple[int, ...], dtype: np.dtype, nbytes: int = CHUNK_BYTES) -> tuple:
    """Chunks of about `nbytes`, cut across too, so that a range of columns is cheap to read."""
    if not row_shape:
        return (max(1, nbytes // dtype.itemsize),)
    columns = max(1, row_shape[0])
    width = ceil_div(columns, ceil_div(columns, _CHUNK_COLUMNS))
    return max(1, nbytes // (width * dtype.itemsize)), width


class Appender:
    """Writes an array by appending rows.

    Rows go straight to their chunks' files, so no chunk is ever held in memory.
    """

    def __init__(
        self, path: Path, dtype: np.dtype, row_shape: tuple[int, ...] = (), compress: bool = False
    ) -> None:
        """Only a 1-D array can be compressed."""
        chunks = chunks_for(row_shape, dtype, COMPRESSED_CHUNK_BYTES if compress else CHUNK_BYTES)
        compressor = "blosc" if compress else None
        self._array = ChunkedArray(path, (0, *row_shape), chunks, dtype, compressor=compressor)
        self._drafts: dict[int, tuple[Path, int]] = {}  # by chunk column: file, checksum so far
        self.rows = 0

    def append(self, values: np.ndarray) -> None:
        values = as_2d(values)
        height, width = self._array.grain
        first = self.rows
        for start, stop in spans(first, first + len(values), height):
            for left, right in spans(0, values.shape[1], width):
                part = values[start - first : stop - first, left:right]
                self._extend(left // width, part, stop - start)
            self.rows = stop
            if stop % height == 0:
                self._seal()

    def close(self) -> ChunkedArray:
        height, width = self._array.grain
        if self.rows < height:  # a lone chunk needs no padding
            height = max(1, self.rows)
        for column in self._drafts:
            self._extend(column, np.empty((0, width), self._array.stored), -self.rows % height)
        self._seal()
        shape, chunks = self._array.shape, self._array.chunks
        array = replace(self._array, shape=(self.rows, *shape[1:]), chunks=(height, *chunks[1:]))
        array.write_metadata()
        return array

    def copy_drafts(self, folder: Path | None) -> None:
        """Go on with copies of the unfinished chunks: in `folder`, or else where drafts belong."""
        for column, (draft, crc) in self._drafts.items():
            chunk = self._array.chunk_path((self.rows // self._array.grain[0], column))
            if not draft.is_file():
                raise lost_work(draft)
            copy = folder / str(column) if folder else draft_of(chunk)
            copy_file(draft, copy)
            self._drafts[column] = copy, crc

    def _extend(self, column: int, part: np.ndarray, rows: int) -> None:
        height, width = self._array.grain
        if column not in self._drafts:
            self._drafts[column] = (
                draft_of(self._array.chunk_path((self.rows // height, column))),
                0,
            )
        draft, crc = self._drafts[column]
        with naming(draft), draft.open("ab") as file:  # a table may have too many to keep open
            for piece in padded(part, (rows, width), self._array.stored):
                crc = crc32c(piece.data, crc)
                file.write(piece.data)
        self._drafts[column] = draft, crc

    def _seal(self) -> None:
        row = (self.rows - 1) // self._array.grain[0]
        for column, (draft, crc) in self._drafts.items():
            if self._array.compressor:
                self._compress(draft, crc, row)
                continue
            with naming(draft), draft.open("ab") as file:
                file.write(crc.to_bytes(4, "little"))
            settle(draft, self._array.chunk_path((row, column)))
        self._drafts.clear()

    def _compress(self, draft: Path, crc: int, chunk: int) -> None:
        """Write a chunk from its draft, which has the plain values."""
        content = draft.read_bytes()
        if crc32c(content) != crc:
            raise lost_work(draft)
        values = np.frombuffer(content, self._array.stored)
        array = replace(self._array, shape=(self.rows,), chunks=values.shape)
        array.write(values, chunk * len(values))
        draft.unlink()
