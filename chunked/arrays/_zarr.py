"""The direct path: Zarr chunk files read into, and written from, the caller's own buffers.

Our arrays are little-endian bytes, raw unless asked otherwise, with a CRC-32C, and every chunk is
written. A chunk that is wanted whole is checked as it is read. One that is wanted in parts is
checked once, through a small buffer, so an array with large chunks can be read under a small
budget.
"""

import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import RawIOBase
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..errors import InputError, StoreError
from ..fs import advise, map_file, open_raw, replacing
from ._chunk_files import OwedCheck, Unsound, check_chunk, damaged, decode, padded, read_checked
from ._metadata import damaged_metadata, intact, read_layout, write_array
from ._raw import as_bytes, pooled, read_exactly, read_rectangle, staging_bytes
from ._sources import Source, as_2d, ceil_div, spans

CHUNK_BYTES = 16 << 20  # what writers aim for
MAX_CHUNK_BYTES = (1 << 31) - 1  # Zarr's codecs count bytes in 32 bits
_GLANCE_BYTES = 256 << 10  # of the padding that is looked at when an array is opened
_WORTH_OWING = 4 << 20  # a smaller chunk is checked in the time that it takes to hand it on
_BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "blocksize": 0}

Index = tuple[int, int]


class _VerifiedChunks:
    """The chunks whose checksums this process has seen to be right."""

    def __init__(self) -> None:
        self.good: set[Index] = set()
        self.locks: dict[Index, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _VerifiedChunks, ()


@dataclass(frozen=True)
class ChunkedArray:
    """A local, unsharded Zarr array of one or two dimensions. The defaults describe our own."""

    path: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    stored: np.dtype
    checksum: bool = True
    compressor: Literal["zstd", "blosc"] | None = None
    fill: Any = None  # what a missing chunk holds; with None, a missing chunk is an error
    prefix: tuple[str, ...] = ("c",)
    separator: str = "/"
    durable: bool = False  # whether it will be flushed, so that chunks should start for the disk
    verify: bool = True  # whether a chunk is checked before a part of it is used
    vouched: bool = True  # whether its shape is beyond doubt: format 1 has no checksum for it
    _checked: _VerifiedChunks = field(
        default_factory=_VerifiedChunks, init=False, compare=False, repr=False
    )

    @classmethod
    def new(
        cls, path: Path, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype
    ) -> "ChunkedArray":
        """Describe an array to be written. Nothing touches the disk yet."""
        chunks = tuple(max(1, min(pair)) for pair in zip(chunks, shape, strict=True))
        array = cls(path, shape, chunks, np.dtype(dtype))
        if array.chunk_bytes > MAX_CHUNK_BYTES:
            raise InputError(f"{path}: a chunk of {chunks} is 2 GiB or more. Use smaller chunks.")
        return array

    @classmethod
    def open(cls, path: Path) -> "ChunkedArray":
        """Open an array of one of our stores."""
        layout, vouched = read_layout(path)
        with intact(path):
            shape, chunks = tuple(layout["shape"]), tuple(layout["chunk_shape"])
            dtype = np.dtype(layout["data_type"])
            compressor = "blosc" if "blosc" in layout["codecs"] else None
            array = cls(path, shape, chunks, dtype, compressor=compressor, vouched=vouched)
            if layout["codecs"] != [codec["name"] for codec in array._codecs]:
                raise ValueError("another program has changed its codecs")
            if dtype.kind not in "biufc" or len(shape) > 3:
                raise ValueError("it is not an array that outcore writes")
        if not vouched:
            array._check_shape()
        return array

    def _check_shape(self) -> None:
        """The chunks must end where the shape says: none lies beyond it, and padding is zeros."""
        too_short = damaged_metadata(self.path, f"it holds more than its shape, {self.shape}")
        for axis, (length, chunk) in enumerate(zip(self.shape, self.chunks, strict=True)):
            beyond = ["0"] * len(self.shape)
            beyond[axis] = str(ceil_div(length, chunk))
            if chunk > max(1, length) or (self.path / "c" / "/".join(beyond)).is_file():
                raise too_short
        if 0 not in self.shape:
            last = self.layer(self.shape[0] - 1) if len(self.shape) == 3 else self
            index = last.grid[0] - 1, last.grid[1] - 1
            if not last.chunk_path(index).is_file():
                raise last._damaged(index, "is missing")
            if (
                not self.compressor
                and last.chunk_path(index).stat().st_size != self.chunk_bytes + 4
            ):
                raise last._damaged(index, "has the wrong size")
            last._check_padding(index, _GLANCE_BYTES)

    def _check_padding(self, index: Index, most_bytes: int) -> None:
        """Check the start of a chunk's padding, below the last row and after the last column."""
        height, width = self.grain
        top, left = index[0] * height, index[1] * width
        rows, columns = min(height, self.shape[0] - top), math.prod(self.shape[1:]) - left
        reader, row_bytes = replace(self, verify=False), width * self.stored.itemsize
        most_rows = ceil_div(most_bytes, row_bytes)
        step = height if self.compressor else max(1, _GLANCE_BYTES // row_bytes)
        below = range(rows, min(height, rows + most_rows)), 0
        beside = range(min(rows, most_rows) if columns < width else 0), columns
        for span, column in (below, beside):
            for start, stop in spans(span.start, span.stop, step):
                padding = np.empty((stop - start, width - column), self.dtype)
                reader.read(padding, top + start, left + column)
                if padding.any():
                    raise damaged_metadata(self.path, "it holds more than its shape says")

    @property
    def dtype(self) -> np.dtype:
        return self.stored.newbyteorder("=")

    @property
    def grain(self) -> tuple[int, int]:
        return self.chunks[0], math.prod(self.chunks[1:])

    @property
    def grid(self) -> tuple[int, int]:
        """How many chunks there are down and across."""
        height, width = self.grain
        return ceil_div(self.shape[0], height), ceil_div(math.prod(self.shape[1:]), width)

    @property
    def indices(self) -> Iterator[Index]:
        return product(range(self.grid[0]), range(self.grid[1]))

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.stored.itemsize

    @property
    def _codecs(self) -> list[dict[str, Any]]:
        """The array's codecs, as `zarr.json` lists them.

        Blosc's shuffle groups the values' bytes by place, so sorted ones' prefixes vanish.
        """
        blosc = _BLOSC | {"shuffle": "shuffle", "typesize": self.stored.itemsize}
        return [
            {"name": "bytes", "configuration": {"endian": "little"}},
            *([{"name": "blosc", "configuration": blosc}] if self.compressor else []),
            {"name": "crc32c"},
        ]

    def layer(self, index: int) -> "ChunkedArray":
        """One matrix of a 3-D array whose chunks are one deep. Only layers are read or written."""
        prefix = (*self.prefix, str(index))
        return replace(self, shape=self.shape[1:], chunks=self.chunks[1:], prefix=prefix)

    def chunk_path(self, index: Index) -> Path:
        return self.path / self.separator.join([*self.prefix, *map(str, index[: len(self.shape)])])

    def overhead(self, nbytes: int) -> int:
        return 2 * self.chunk_bytes if self.compressor else staging_bytes(nbytes)

    def read(
        self, out: np.ndarray, row: int, column: int = 0, *, owed: list[OwedCheck] | None = None
    ) -> None:
        """Given a list `owed`, large whole chunks are added to it instead of being checked."""
        for index, part, corner in overlaps(self.grain, as_2d(out), row, column):
            try:
                file = open_raw(self.chunk_path(index))
            except FileNotFoundError:
                if self.fill is None:
                    raise self._damaged(index, "is missing") from None
                part[...] = self.fill
                continue
            with file:
                if self.compressor:
                    self._read_compressed(file, index, part, corner)
                elif file.seek(0, os.SEEK_END) != self.chunk_bytes + (4 if self.checksum else 0):
                    raise self._damaged(index, "has the wrong size")
                elif owed is not None and self._can_be_owed(part):
                    file.seek(0)
                    read_exactly(file, values := as_bytes(part))
                    owed.append(OwedCheck(self.chunk_path(index), values, file.read(4)))
                else:
                    self._read_raw(file, index, part, corner)

    def _can_be_owed(self, part: np.ndarray) -> bool:
        is_words = not (part.nbytes % 4 or part.ctypes.data % 4)
        return self.checksum and self._is_whole(part) and is_words and part.nbytes >= _WORTH_OWING

    def _read_raw(self, file: RawIOBase, index: Index, part: np.ndarray, corner: Index) -> None:
        if self.checksum and self._is_whole(part):
            self._read_checked(file, index, as_bytes(part))
            return
        if self.checksum and self.verify:
            self._check_once(file, index, staging_bytes(part.nbytes))
        read_rectangle(file, 0, self.grain[1], self.stored, part, *corner)

    def mapped(self, chunk: int = 0) -> np.ndarray:
        """Map a chunk of one of our raw 1-D arrays. Only the pages that are used are read."""
        index = chunk, 0
        try:
            memory = map_file(self.chunk_path(index) if chunk else self._first_chunk)
        except FileNotFoundError:
            raise self._damaged(index, "is missing") from None
        except ValueError:  # it is empty
            raise self._damaged(index, "has the wrong size") from None
        if len(memory) != self.chunk_bytes + 4:
            raise self._damaged(index, "has the wrong size")
        if index not in self._checked.good:
            with open_raw(self.chunk_path(index)) as file:
                self._check_once(file, index, staging_bytes(self.chunk_bytes // 16))
        return np.frombuffer(memory, self.stored, self.chunks[0])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The values at scattered rows of one of our raw 1-D arrays."""
        values, (chunks, within) = np.empty(len(rows), self.dtype), divmod(rows, self.chunks[0])
        for chunk in np.unique(chunks).tolist():
            values[chunks == chunk] = self.mapped(chunk)[within[chunks == chunk]]
        return values

    @cached_property
    def _first_chunk(self) -> Path:
        return self.chunk_path((0, 0))

    def _check_once(self, file: RawIOBase, index: Index, step: int) -> None:
        with self._checked.locks.setdefault(index, threading.Lock()):
            if index not in self._checked.good:
                # The disk would be idle while this chunk's other parts come from the cache.
                advise(self.chunk_path((index[0] + 1, index[1])), "WILLNEED")
                self._read_checked(file, index, pooled((step,)))

    def _read_checked(self, file: RawIOBase, index: Index, buffer: np.ndarray) -> None:
        if not read_checked(file, self.chunk_bytes, buffer):
            raise self._damaged(index, "fails its checksum")
        self._checked.good.add(index)

    def _read_compressed(
        self, file: RawIOBase, index: Index, part: np.ndarray, corner: Index
    ) -> None:
        stored = pooled((file.seek(0, os.SEEK_END),))
        file.seek(0)
        read_exactly(file, stored)
        chunk = part if self._is_whole(part) else pooled(self.grain, self.stored)
        try:
            decode(stored.data, self.compressor, self.checksum, as_bytes(chunk))
        except Unsound as fault:
            raise self._damaged(index, str(fault)) from None
        if chunk is not part:
            (row, column), (rows, columns) = corner, part.shape
            part[...] = chunk[row : row + rows, column : column + columns]

    def _is_whole(self, part: np.ndarray) -> bool:
        return part.shape == self.grain and part.dtype == self.stored and part.flags.c_contiguous

    def _damaged(self, index: Index, how: str) -> StoreError:
        return damaged(self.chunk_path(index), how)

    def check(self, index: Index, room: np.ndarray) -> None:
        check_chunk(self.chunk_path(index), None if self.compressor else self.chunk_bytes, room)
        if not self.vouched:
            self._check_padding(index, self.chunk_bytes)

    def has(self, index: Index) -> bool:
        """Whether this chunk of one of our arrays has been written, and is sound. It is read."""
        try:
            self.check(index, np.empty(staging_bytes(self.chunk_bytes), np.uint8))
        except StoreError:
            return False
        return True

    def write(self, values: np.ndarray, row: int, column: int = 0) -> None:
        """Write the one chunk that starts at this corner. Writing it twice is safe."""
        height, width = self.grain
        values = as_2d(values)
        needed = min(height, self.shape[0] - row), min(width, math.prod(self.shape[1:]) - column)
        if row % height or column % width or values.shape not in (needed, self.grain):
            raise ValueError(f"{values.shape} at {row, column} is not a chunk of {self.path}")
        path = self.chunk_path((row // height, column // width))
        with replacing(path) as draft, draft.open("wb") as file:
            crc = 0
            pieces = padded(values, self.grain, self.stored)
            for piece in self._compress(pieces) if self.compressor else pieces:
                crc = crc32c(piece.data, crc)
                file.write(piece.data)
            file.write(crc.to_bytes(4, "little"))
        if self.durable:
            advise(path, "DONTNEED")

    def _compress(self, pieces: Iterator[np.ndarray]) -> list[np.ndarray]:
        from numcodecs import Blosc

        whole = np.frombuffer(b"".join(piece.tobytes() for piece in pieces), self.stored)
        return [np.frombuffer(Blosc(**_BLOSC, shuffle=Blosc.SHUFFLE).encode(whole), np.uint8)]

    def write_metadata(self) -> None:
        write_array(self.path, self.metadata)

    @property
    def metadata(self) -> dict[str, Any]:
        zero = {"b": False, "c": [0.0, 0.0], "f": 0.0}.get(self.stored.kind, 0)
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.stored.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": zero,
            "codecs": self._codecs,
        }


def unchecked(array: Source) -> ChunkedArray:
    """The array with its checksums ignored, to read a few values without reading whole chunks."""
    assert isinstance(array, ChunkedArray)
    return replace(array, verify=False)


def save_array(path: Path, values: np.ndarray, threads: int = 1) -> ChunkedArray:
    """Store an array that is in memory, cut by rows."""
    rows = CHUNK_BYTES // (values.itemsize * math.prod(values.shape[1:]))
    array = ChunkedArray.new(path, values.shape, (rows, *values.shape[1:]), values.dtype)
    starts = range(0, len(values), rows)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda row: array.write(values[row : row + rows], row), starts))
    array.write_metadata()
    return array


def overlaps(
    grain: Index, out: np.ndarray, row: int, column: int
) -> Iterator[tuple[Index, np.ndarray, Index]]:
    """Each chunk under `out`: its index, its part of `out`, and that part's corner in the chunk."""
    height, width = grain
    for top, bottom in spans(row, row + out.shape[0], height):
        for left, right in spans(column, column + out.shape[1], width):
            part = out[top - row : bottom - row, left - column : right - column]
            yield (top // height, left // width), part, (top % height, left % width)
