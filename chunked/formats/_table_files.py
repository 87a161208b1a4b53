"""A table's files while they are written: blocks take their places in order, and land in any."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..arrays import checksum_of, joined_checksum
from ..errors import lost_work
from ..fs import draft_of, naming, open_raw, settle, start_flushing
from ._file_format import EncodedBlock, FileFormat, Placed


@dataclass(frozen=True)
class Written:
    """A finished file. To an audit, it is an array of one chunk."""

    path: Path
    chunk_bytes: int  # its size
    checksum: int
    escaped: bool = False  # whether any text had to be
    blocks: Sequence[Placed] = ()  # where it is only blocks, which are yet to be joined to others
    indices = ((0, 0),)

    def check(self, index: tuple[int, int], room: np.ndarray) -> None:
        whole = self.path.is_file() and self.path.stat().st_size == self.chunk_bytes
        if not whole or checksum_of(self.path, room) != self.checksum:
            raise lost_work(self.path)


class Landing(NamedTuple):
    """Where some bytes belong. Any thread may put them there."""

    draft: Path
    offset: int

    def write(self, data: Any) -> None:
        with naming(self.draft), self.draft.open("r+b") as file:
            file.seek(self.offset)
            file.write(data)
            file.flush()
            start_flushing(file.fileno(), self.offset, len(data))

    def copy(self, source: Written, span: range, room: int) -> None:
        """Put there a range of another file's bytes, each as far on as it is in that file."""
        if not source.path.is_file() or source.path.stat().st_size != source.chunk_bytes:
            raise lost_work(source.path)
        with open_raw(source.path) as file:
            offset = file.seek(span.start)
            while offset < span.stop and (data := file.read(min(room, span.stop - offset))):
                Landing(self.draft, self.offset + offset).write(data)
                offset += len(data)


def checksum(data: Any) -> int:
    return crc32c(memoryview(data).cast("B"))


class TableFile:
    """One thread at a time gives out its places. A file that is not `whole` is only blocks."""

    def __init__(self, path: Path, format: FileFormat, whole: bool = True) -> None:
        self._path, self._format, self._whole = path, format, whole
        self._draft, self._blocks = draft_of(path), list[Placed]()
        self.size, self._checksum, self._escaped = 0, 0, False
        with naming(self._draft):
            self._draft.touch()
        self._append(format.header() if whole else b"")

    def place_of(self, block: EncodedBlock, checksum: int) -> Landing:
        return self._reserve(len(block.data), checksum, [(0, block.note)], block.escaped)

    def place_of_all(self, blocks: Written) -> Landing:
        return self._reserve(blocks.chunk_bytes, blocks.checksum, blocks.blocks, blocks.escaped)

    def end(self) -> tuple[Landing, bytes]:
        """No more places are given out in a `whole` file, and what was kept for its trailer goes.

        Returns the trailer's place and its bytes, for the caller to write.
        """
        trailer = self._format.trailer(self._blocks)
        self._blocks, self._whole = [], False
        return self._place_of_bytes(trailer), trailer

    def close(self) -> Written:
        """Once every block has landed."""
        if self._whole:
            place, trailer = self.end()
            if trailer:
                place.write(trailer)
        settle(self._draft, self._path)
        return Written(self._path, self.size, self._checksum, self._escaped, self._blocks)

    def discard(self) -> None:
        self._draft.unlink(missing_ok=True)

    def _reserve(
        self, size: int, checksum: int, blocks: Sequence[Placed], escaped: bool
    ) -> Landing:
        if self._blocks and blocks:
            self._append(self._format.after(self._blocks[-1][1]))
        place = Landing(self._draft, self.size)
        self._blocks += ((self.size + offset, note) for offset, note in blocks)
        self._checksum = joined_checksum(self._checksum, checksum, size)
        self.size, self._escaped = self.size + size, self._escaped or escaped
        return place

    def _append(self, data: bytes) -> None:
        if data:
            self._place_of_bytes(data).write(data)

    def _place_of_bytes(self, data: bytes) -> Landing:
        place = Landing(self._draft, self.size)
        self.size, self._checksum = self.size + len(data), crc32c(data, self._checksum)
        return place
