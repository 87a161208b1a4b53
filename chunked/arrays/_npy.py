"""NumPy's `.npy` files, read in place and written a band of rows at a time."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ..errors import InputError, first_line
from ..fs import open_buffered, open_raw
from ._foreign_zarr import check_array
from ._raw import as_bytes, read_rectangle, staging_bytes
from ._sources import as_2d, spans


@dataclass(frozen=True)
class NpyArray:
    """A `.npy` file as a source."""

    path: Path
    shape: tuple[int, ...]
    stored: np.dtype
    offset: int
    fortran: bool

    @classmethod
    def open(cls, path: Path, shape: tuple[int, ...] | None = None) -> "NpyArray":
        """Read the file's header. With a `shape`, its values are seen in that shape instead.

        One of more than two dimensions must be given another shape before it is read.
        """
        try:
            with open_buffered(path) as file:
                own, fortran, dtype = _header_of(file)
                offset = file.tell()
                if file.seek(0, os.SEEK_END) < offset + math.prod(own) * dtype.itemsize:
                    raise ValueError("it ends early")
        except (ValueError, OverflowError, EOFError) as error:
            raise InputError(
                f"{path} is not a whole .npy file of numbers ({first_line(error)}). Save it again."
            ) from None
        shape, records = shape or own, len(own) == 1 and dtype.names
        for part in [dtype[name] for name in records] if records else [dtype]:
            check_array(str(path), shape[:2], part)
        return cls(path, shape, dtype, offset, fortran and sum(n > 1 for n in own) > 1)

    @property
    def dtype(self) -> np.dtype:
        return self.stored.newbyteorder("=")

    @property
    def grain(self) -> tuple[int, int]:
        return 1, 1 if self.fortran else max(1, math.prod(self.shape[1:]))

    def overhead(self, nbytes: int) -> int:
        return staging_bytes(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, width = as_2d(out), math.prod(self.shape[1:])
        if self.fortran:
            out, width, row, column = out.T, self.shape[0], column, row
        if out.size:
            with open_raw(self.path) as file:
                read_rectangle(file, self.offset, width, self.stored, out, row, column)


def _header_of(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, minor = npy_format.read_magic(file)
    if major not in (1, 2, 3) or minor:
        raise ValueError(f"its format is {major}.{minor}")
    read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject or min(shape, default=0) < 0:
        raise ValueError("it holds Python objects" if dtype.hasobject else "its shape is negative")
    if major == 3 and dtype.names:  # the same as 2, but in UTF-8
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    return shape, fortran, dtype


@dataclass(frozen=True)
class NpyField:
    """One field of a file of records."""

    records: NpyArray
    name: str
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.records.shape

    @property
    def dtype(self) -> np.dtype:
        return self.records.dtype[self.name]

    def overhead(self, nbytes: int) -> int:
        return staging_bytes(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        stored = self.records.stored
        staging = np.empty(max(1, staging_bytes(out.nbytes) // stored.itemsize), stored)
        for start, stop in spans(0, len(out), len(staging)):
            self.records.read(staging[: stop - start], row + start)
            as_2d(out)[start:stop, 0] = staging[self.name][: stop - start]


def write_npy(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, bands: Iterable[np.ndarray]
) -> None:
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        try:
            npy_format.write_array_header_2_0(file, header)
        except UnicodeEncodeError:
            raise InputError(
                "these column names do not fit a .npy header. Write .parquet or .csv instead."
            ) from None
        for band in bands:
            file.write(as_bytes(np.ascontiguousarray(band, dtype)).data)
