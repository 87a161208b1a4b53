"""A 1-D array that is written in stretches which need not end where its chunks do."""

import os
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..errors import lost_work
from ..fs import names_in, open_raw, remove, replacing
from ._chunk_files import read_checked
from ._raw import as_bytes
from ._sources import spans
from ._zarr import ChunkedArray

_UNKNOWN = 1 << 62


@dataclass(frozen=True)
class Stitched:
    """A 1-D array that is written in arbitrary ranges.

    Whole chunks go straight to their files. Parts of a chunk wait in files beside them until
    `close`.
    """

    path: Path
    dtype: np.dtype
    chunk: int
    length: int | None  # if it is known beforehand
    durable: bool = False
    compress: bool = False

    def write(self, values: np.ndarray, position: int) -> None:
        """Write values at `position`. Any thread or process may, and writing twice is safe."""
        array = self._array(_UNKNOWN if self.length is None else self.length)
        for start, stop in spans(position, position + len(values), self.chunk):
            part = values[start - position : stop - position]
            if start % self.chunk == 0 and stop == min(start + self.chunk, array.shape[0]):
                array.write(part, start)
                continue
            with replacing(self.path / "parts" / str(start)) as draft, draft.open("wb") as file:
                file.write(content := as_bytes(part).data)
                file.write(crc32c(content).to_bytes(4, "little"))

    def close(self, length: int, room: np.ndarray) -> ChunkedArray:
        """Join the parts into chunks, and write the metadata. `room` is a buffer for one chunk."""
        array = self._array(length)
        if not (self.path / "zarr.json").is_file():  # or else some parts may have gone already
            self._join(array, room)
            array.write_metadata()
        remove(self.path / "parts")
        return array

    def _join(self, array: ChunkedArray, room: np.ndarray) -> None:
        (length,) = array.shape
        starts = sorted(map(int, filter(str.isdigit, names_in(self.path / "parts"))))
        for index, own in groupby(starts, lambda start: start // self.chunk):
            first, ends = index * self.chunk, [*own, min((index + 1) * self.chunk, length)]
            values = room.view(self.dtype)[: ends[-1] - first]
            if ends[0] != first:
                raise lost_work(self.path / "parts" / str(first))
            for start, stop in pairwise(ends):
                _read_part(self.path / "parts" / str(start), values[start - first : stop - first])
            array.write(values, first)

    def _array(self, length: int) -> ChunkedArray:
        array = ChunkedArray.new(self.path, (length,), (self.chunk,), self.dtype)
        return replace(array, durable=self.durable, compressor="blosc" if self.compress else None)


def _read_part(path: Path, out: np.ndarray) -> None:
    """Read a part of a chunk and check it, so that the chunk's checksum cannot cover damage."""
    with open_raw(path) as file:
        whole = file.seek(0, os.SEEK_END) == out.nbytes + 4
        if not whole or not read_checked(file, out.nbytes, as_bytes(out)):
            raise lost_work(path)
