"""Sharded Zarr arrays by the direct path.

A shard is one file of many chunks, in any order, with an index of their offsets and sizes at one
end. Chunks in shards are often small, and every call that frees Python's lock must win it back. So
they are taken a batch at a time: neighbours in the file with one read, and Zstandard's frames with
one call.
"""

import math
import os
from dataclasses import dataclass
from io import RawIOBase

import numpy as np

from ..fs import open_raw
from ._chunk_files import Unsound, damaged, decode, decompress, without_checksum
from ._declared_sizes import zstd_bytes
from ._raw import as_bytes, pooled, read_exactly, read_rectangle, staging_bytes
from ._sources import as_2d, ceil_div
from ._zarr import ChunkedArray, Index, overlaps

_ABSENT = 2**64 - 1  # the offset and the size of a chunk that was left out
_SMALLEST_BATCH, _LARGEST_BATCH = 16 << 10, 4 << 20  # bytes, few enough to stay in the cache
_MOST_CHUNKS = 256  # in a batch


@dataclass(frozen=True)
class ShardIndex:
    """How each shard's index is stored."""

    stored: np.dtype
    checksum: bool
    at_start: bool


@dataclass(frozen=True)
class ShardedArray:
    """A sharded Zarr array of one or two dimensions, as a source."""

    shards: ChunkedArray  # the files, as if each were a chunk; its codecs are the inner chunks'
    chunks: tuple[int, ...]
    index: ShardIndex

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shards.shape

    @property
    def dtype(self) -> np.dtype:
        return self.shards.dtype

    @property
    def grain(self) -> tuple[int, int]:
        return self.chunks[0], math.prod(self.chunks[1:])

    @property
    def _chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    @property
    def _is_bare(self) -> bool:
        """Whether a chunk's bytes are its values, and nothing else."""
        return not (self.shards.compressor or self.shards.checksum)

    @property
    def _shard_grid(self) -> tuple[int, int]:
        """How many chunks a shard has down and across."""
        return self.shards.grain[0] // self.grain[0], self.shards.grain[1] // self.grain[1]

    @property
    def _index_bytes(self) -> int:
        return 16 * math.prod(self._shard_grid) + (4 if self.index.checksum else 0)

    def _batch_chunks(self, nbytes: int) -> int:
        batch = min(max(nbytes // 4, _SMALLEST_BATCH), _LARGEST_BATCH)
        return min(max(1, batch // self._chunk_bytes), _MOST_CHUNKS)

    def overhead(self, nbytes: int) -> int:
        # A batch is held twice: decoded, and either as it is stored or as it lies in the array.
        count = self._batch_chunks(nbytes)
        batch = 0 if self._is_bare and count == 1 else count * (2 * self._chunk_bytes + 512)
        return 2 * self._index_bytes + max(batch, staging_bytes(nbytes))

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, (height, width) = as_2d(out), self.grain
        count = self._batch_chunks(out.nbytes)
        for shard, part, corner in overlaps(self.shards.grain, out, row, column):
            path = self.shards.chunk_path(shard)
            try:
                file = open_raw(path)
            except FileNotFoundError:
                if self.shards.fill is None:
                    raise damaged(path, "is missing") from None
                part[...] = self.shards.fill
                continue
            across = min(count, ceil_div(part.shape[1], width))
            batch = count // across * height, across * width
            try:
                with file:
                    extents, body = self._read_index(file)
                    for (i, j), block, (top, left) in overlaps(batch, part, *corner):
                        start = i * batch[0] + top, j * batch[1] + left
                        self._read_batch(file, extents, body, block, start)
            except Unsound as fault:
                raise damaged(path, str(fault)) from None

    def _read_index(self, file: RawIOBase) -> tuple[np.ndarray, range]:
        """Each chunk's offset and size, by its place in the shard; and where chunks may lie."""
        nbytes = self._index_bytes
        rest = file.seek(0, os.SEEK_END) - nbytes
        if rest < 0:
            raise Unsound("is too short for a shard")
        file.seek(0 if self.index.at_start else rest)
        read_exactly(file, stored := np.empty(nbytes, np.uint8))
        try:
            content = without_checksum(stored.data) if self.index.checksum else stored.data
        except Unsound:
            raise Unsound("has an index that fails its checksum") from None
        extents = np.frombuffer(content, self.index.stored).reshape(*self._shard_grid, 2)
        return extents, range(nbytes, nbytes + rest) if self.index.at_start else range(rest)

    def _read_batch(
        self, file: RawIOBase, extents: np.ndarray, body: range, out: np.ndarray, corner: Index
    ) -> None:
        """Fill `out`, which starts at this corner of the shard."""
        (height, width), stored = self.grain, self.shards.stored
        (i, top), (j, left) = divmod(corner[0], height), divmod(corner[1], width)
        down, across = ceil_div(top + out.shape[0], height), ceil_div(left + out.shape[1], width)
        listed = extents[i : i + down, j : j + across].reshape(-1, 2).tolist()
        order = self._in_file_order(listed, body)
        if not order:
            out[...] = self.shards.fill
            return
        if len(listed) == 1 and self._is_bare:
            read_rectangle(file, listed[0][0], width, stored, out, top, left)
            return

        whole, in_order = (
            out.shape == (down * height, across * width),
            order == list(range(len(listed))),
        )
        if whole and in_order and across == 1 and out.dtype == stored and out.flags.c_contiguous:
            self._read_chunks(file, listed, as_bytes(out))
            return
        chunks = pooled((len(listed), height, width), stored)
        self._read_chunks(file, [listed[place] for place in order], as_bytes(chunks[: len(order)]))
        if not in_order:
            if len(order) < len(listed):
                chunks[len(order)] = self.shards.fill
            picks = np.full(len(listed), len(order))
            picks[order] = range(len(order))
            # Indexing by an array would hold Python's lock, and mode "raise" would copy twice.
            chunks = np.take(chunks, picks, 0, pooled(chunks.shape, stored), "clip")
        laid_out = chunks.reshape(down, across, height, width).transpose(0, 2, 1, 3)
        if whole:
            out.reshape(laid_out.shape)[...] = laid_out  # splitting an axis never copies
        else:
            block = laid_out.reshape(down * height, across * width)
            out[...] = block[top : top + out.shape[0], left : left + out.shape[1]]

    def _in_file_order(self, extents: list[list[int]], body: range) -> list[int]:
        """The places of those chunks that are stored, in the order in which the file has them."""
        present = [place for place, extent in enumerate(extents) if extent != [_ABSENT, _ABSENT]]
        if self.shards.fill is None and len(present) < len(extents):
            raise Unsound("lacks one of its inner chunks")
        for offset, size in (extents[place] for place in present):
            if offset < body.start or offset + size > body.stop:
                raise Unsound("has an index that points outside it")
            if not self.shards.compressor and size != self._chunk_bytes + 4 * self.shards.checksum:
                raise Unsound("has an inner chunk of the wrong size")
        return sorted(present, key=extents.__getitem__)

    def _read_chunks(self, file: RawIOBase, extents: list[list[int]], out: np.ndarray) -> None:
        """Decode these chunks into the bytes `out`, one after another."""
        if self._is_bare:
            _read_extents(file, extents, out)
            return
        packed = pooled((sum(size for _, size in extents),))
        _read_extents(file, extents, packed)
        frames, rest = [], packed.data
        for _, size in extents:
            frames.append(rest[:size])
            rest = rest[size:]
        compressor, checksum = self.shards.compressor, self.shards.checksum
        joined, nbytes = compressor == "zstd" and not checksum, self._chunk_bytes
        if joined and all(zstd_bytes(each, nbytes) == nbytes for each in frames):
            decompress("zstd", packed.data, out)
            return
        for frame, chunk in zip(frames, out.reshape(len(frames), -1), strict=True):
            decode(frame, compressor, checksum, chunk)


def _read_extents(file: RawIOBase, extents: list[list[int]], out: np.ndarray) -> None:
    """Read them into `out` end to end, with one read for those that lie so in the file."""
    runs: list[list[int]] = []
    for offset, size in extents:
        if runs and sum(runs[-1]) == offset:
            runs[-1][1] += size
        else:
            runs.append([offset, size])
    for offset, size in runs:
        file.seek(offset)
        read_exactly(file, out[:size])
        out = out[size:]
