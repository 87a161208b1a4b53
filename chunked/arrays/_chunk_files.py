"""The file of one chunk: its padding, its checksum and its compression."""

import os
from collections.abc import Iterator
from functools import cache
from io import RawIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..errors import StoreError, first_line
from ..fs import open_raw
from ._declared_sizes import blosc_bytes, zstd_bytes
from ._raw import as_bytes, pooled, read_exactly, staging_bytes
from ._sources import spans

_STEP = 16 << 20  # shorter steps stay in the cache, but lose more in handing over Python's lock


class Unsound(Exception):
    """Stored bytes are damaged. The message says how, in words that follow the file's name."""


class OwedCheck(NamedTuple):
    """A chunk that has been read, and whose CRC-32C is yet to be taken."""

    path: Path
    values: np.ndarray  # its bytes, which are whole aligned words
    stored: bytes  # the checksum in its file

    def settle(self, checksum: int) -> None:
        if self.stored != checksum.to_bytes(4, "little"):
            raise damaged(self.path, "fails its checksum")


def check_chunk(path: Path, nbytes: int | None, room: np.ndarray) -> None:
    """Raise unless a chunk has `nbytes` and the right checksum. `room` is the buffer to use.

    With no `nbytes`, any size will do.
    """
    try:
        file = open_raw(path)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    with file:
        size = file.seek(0, os.SEEK_END) - 4
        if size <= 0 or nbytes not in (None, size):
            raise damaged(path, "has the wrong size")
        if not read_checked(file, size, room):
            raise damaged(path, "fails its checksum")


def read_checked(file: RawIOBase, nbytes: int, buffer: np.ndarray) -> bool:
    """Read a chunk into `buffer`, or through it if it is smaller. Returns whether it is sound."""
    keep, crc = len(buffer) >= nbytes, 0
    file.seek(0)
    for start, stop in spans(0, nbytes, min(_STEP, len(buffer))):
        piece = buffer[start:stop] if keep else buffer[: stop - start]
        read_exactly(file, piece)
        crc = crc32c(piece.data, crc)
    return file.read(4) == crc.to_bytes(4, "little")


def checksum_of(path: Path, room: np.ndarray) -> int:
    """The CRC-32C of a whole file, which is read through `room`."""
    crc, piece = 0, room.data[:_STEP]
    with open_raw(path) as file:
        while count := file.readinto(piece):
            crc = crc32c(piece[:count], crc)
    return crc


def joined_checksum(first: int, second: int, second_bytes: int) -> int:
    """The CRC-32C of two pieces end to end, from those of each.

    The first is multiplied by x to the power of the second's bits, modulo the CRC's polynomial.
    """
    for bit in range(second_bytes.bit_length()):
        if second_bytes >> bit & 1:
            first = _product(first, _shift_by(bit))
    return first ^ second


@cache
def _shift_by(bit: int) -> int:
    """x to the power of the bits in 2**bit bytes. Its highest bit stands for 1."""
    return _product(_shift_by(bit - 1), _shift_by(bit - 1)) if bit else 1 << 23


def _product(one: int, other: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        product ^= other if one >> bit & 1 else 0
        other = other >> 1 ^ (0x82F63B78 if other & 1 else 0)
    return product


def damaged(chunk: Path, how: str) -> StoreError:
    return StoreError(f"chunk {chunk} {how}. Restore it, or make the store again.")


def padded(values: np.ndarray, shape: tuple[int, int], dtype: np.dtype) -> Iterator[np.ndarray]:
    """The bytes of 2-D `values`, in short pieces, filled out with zeros to `shape`."""
    height, width = shape
    row_bytes = width * dtype.itemsize
    band = max(1, staging_bytes(values.nbytes) // row_bytes)
    if values.shape[1] == width and values.dtype == dtype and values.flags.c_contiguous:
        for start, stop in spans(0, len(values), max(1, _STEP // row_bytes)):
            yield as_bytes(values[start:stop])
    else:
        is_turned = values.shape[1] > 1 and values.strides[0] < values.strides[1]
        step = max(1, band // 2) if is_turned else band
        staging = np.zeros((min(step, len(values)), width), dtype)
        for start, stop in spans(0, len(values), step):
            rows = values[start:stop]
            staging[: len(rows), : values.shape[1]] = _close_together(rows) if is_turned else rows
            yield as_bytes(staging[: len(rows)])
    zeros = np.zeros(min(band, height - len(values)) * row_bytes, np.uint8)
    for start, stop in spans(0, height - len(values), band):
        yield zeros[: (stop - start) * row_bytes]


def _close_together(turned: np.ndarray) -> np.ndarray:
    """A copy of some rows of a transposed array, from which rows are twice as quick to gather.

    Columns that lie a power of two apart push one another out of the cache.
    """
    copy = pooled((turned.shape[1], len(turned) | 1), turned.dtype)[:, : len(turned)]
    copy[...] = turned.T
    return copy.T


def decode(stored: memoryview, compressor: str | None, checksum: bool, out: np.ndarray) -> None:
    """Check a stored chunk, and put its values in the bytes `out`."""
    packed = without_checksum(stored) if checksum else stored
    if not compressor:
        out[:] = packed
        return
    declared = zstd_bytes(packed, len(out)) if compressor == "zstd" else blosc_bytes(packed)
    if declared not in (None, len(out)):
        raise Unsound("cannot be decompressed (it has the wrong size)")
    decompress(compressor, packed, out)


def without_checksum(stored: memoryview) -> memoryview:
    if stored[-4:] != crc32c(stored[:-4]).to_bytes(4, "little"):
        raise Unsound("fails its checksum")
    return stored[:-4]


def decompress(compressor: str, packed: memoryview, out: np.ndarray) -> None:
    from numcodecs import Blosc, Zstd

    try:
        (Zstd() if compressor == "zstd" else Blosc()).decode(packed, out)
    except (RuntimeError, ValueError) as error:
        raise Unsound(f"cannot be decompressed ({first_line(error)})") from None
