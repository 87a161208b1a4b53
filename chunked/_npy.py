"""NumPy's `.npy` files, read in place and written a band of rows at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ._errors import InputError, first_line
from ._plain import check_array
from ._raw import as_bytes, read_rectangle, staging_bytes
from ._sources import as_2d, spans


@dataclass(frozen=True)
class NpyArray:
    path: Path
    shape: tuple[int, ...]
    stored: np.dtype
    offset: int
    fortran: bool

    @classmethod
    def open(cls, path: Path, shape: tuple[int, ...] | None = None) -> "NpyArray":
        """With a `shape`, the file's values are seen in that one instead of its own."""
        try:  # Mapping reads the header alone, checks the file's length, and never unpickles.
            mapped = npy_format.open_memmap(path, mode="r")
        except (ValueError, OverflowError, EOFError) as error:
            raise InputError(
                f"{path} is not a whole .npy file of numbers ({first_line(error)}). Save it again."
            ) from None
        shape = shape or mapped.shape
        dtype, records = mapped.dtype, mapped.ndim == 1 and mapped.dtype.names
        for part in [dtype[name] for name in records] if records else [dtype]:
            check_array(str(path), shape, part)
        return cls(path, shape, dtype, mapped.offset, not mapped.flags.c_contiguous)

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
            with FileIO(self.path) as file:
                read_rectangle(file, self.offset, width, self.stored, out, row, column)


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
