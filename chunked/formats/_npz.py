"""SciPy's sparse matrices, as `save_npz` writes them. Their arrays are streamed side by side."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy_format

from ..arrays import spans
from ..errors import InputError, first_line, listing
from ..fs import open_buffered
from ._entries import Entries, declared

_MEMBERS = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("row", "col")}


class _Member:
    """An array in the archive. Its header is checked against its size, and nothing is unpickled."""

    def __init__(self, archive: ZipFile, name: str, kinds: str) -> None:
        self._file = archive.open(f"{name}.npy")
        old = npy_format.read_magic(self._file) == (1, 0)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, _, self.dtype = read(self._file)
        self.size = math.prod(shape)
        if self.dtype.kind not in kinds or self.dtype.itemsize > (64 if "S" in kinds else 8):
            raise ValueError(f"its {name} holds {self.dtype}")
        if (
            self.size * self.dtype.itemsize
            != archive.getinfo(f"{name}.npy").file_size - self._file.tell()
        ):
            raise ValueError(f"its {name} declares {self.size:,} values, and does not have them")

    def read(self, count: int) -> np.ndarray:
        values = np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)
        return values.astype(self.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True, kw_only=True)
class SparseNpz(Entries):
    format: str

    @classmethod
    def open(cls, path: Path) -> "SparseNpz":
        with _opened(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if not {"format", "shape", "data"} <= set(names):
                raise InputError(
                    f"{path} holds {listing(names) or 'nothing'}, and is no SciPy sparse matrix. "
                    "Save a dense array with numpy.save."
                )
            format = str(_Member(archive, "format", "SU").read(1).astype(str)[0])
            shape, values = _Member(archive, "shape", "iu"), _Member(archive, "data", "biuf")
            if format not in _MEMBERS or shape.size != 2:
                raise InputError(
                    f"{path} is {format} in {shape.size}-D. Save it as 2-D csr or coo."
                )
            height, width = shape.read(2).tolist()
            sizes = [_Member(archive, name, "iu").size for name in _MEMBERS[format]]
            second = {"csr": height + 1, "csc": width + 1}.get(format, values.size)
            if sizes != [values.size, second] or min(height, width) < 0:
                raise ValueError("its arrays' lengths do not fit one another")
        dtype = None if values.dtype == bool else values.dtype.name
        described = declared(path, (height, width), 0, dtype, False, True)
        return cls(paths=(path,), rows=values.size if dtype else None, format=format, **described)

    @property
    def overhead(self) -> int:
        return (0 if self.format == "coo" else 20 * len(self.network.vertices)) + (1 << 18)

    def _arrays(self, nbytes: int) -> Iterator[Sequence[np.ndarray]]:
        with _opened(self.paths[0]) as archive:
            first, second = (_Member(archive, name, "iu") for name in _MEMBERS[self.format])
            values = _Member(archive, "data", "biuf")
            offsets = None if self.format == "coo" else second.read(second.size).astype(np.int64)
            if offsets is not None and (
                (offsets[0], offsets[-1]) != (0, values.size) or (offsets[1:] < offsets[:-1]).any()
            ):
                raise ValueError("its indptr does not ascend from 0 to the number of entries")
            for start, stop in spans(0, values.size, max(1, nbytes // 24)):
                rows, own = first.read(stop - start).astype(np.int64), values.read(stop - start)
                if offsets is None:
                    columns = second.read(stop - start).astype(np.int64)
                else:
                    columns = np.searchsorted(offsets, np.arange(start, stop), "right") - 1
                rows, columns = (columns, rows) if self.format == "csr" else (rows, columns)
                if outside := self._first_outside(rows, columns):
                    raise InputError(f"{self.paths[0]}: {outside[1]}")
                yield (rows[own], columns[own]) if own.dtype == bool else (rows, columns, own)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with open_buffered(path) as file, ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except (BadZipFile, OSError, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a whole .npz file of real numbers ({first_line(error)}). Save it again."
        ) from None
