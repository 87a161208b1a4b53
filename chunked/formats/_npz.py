"""SciPy's sparse matrices, as `save_npz` writes them. Their arrays are streamed side by side."""

import errno
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy_format

from ..arrays import CsrArray, NpyArray, Source, Transposed, spans
from ..errors import InputError, first_line, listing
from ..fs import open_buffered, replacing
from ._entries import Entries, declared, rows_of_entries

_MEMBERS = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("row", "col")}


class _Member:
    """An array in the archive. Its header is checked against its size, and nothing is unpickled."""

    def __init__(self, archive: ZipFile, name: str, kinds: str) -> None:
        self._file = archive.open(f"{name}.npy")
        old = npy_format.read_magic(self._file) == (1, 0)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, _, self.dtype = read(self._file)
        self.size, self.start = math.prod(shape), self._file.tell()
        if self.dtype.kind not in kinds or self.dtype.itemsize > (64 if "S" in kinds else 8):
            raise ValueError(f"its {name} holds {self.dtype}")
        self.info = archive.getinfo(f"{name}.npy")
        if self.size * self.dtype.itemsize != self.info.file_size - self.start:
            raise ValueError(f"its {name} declares {self.size:,} values, and does not have them")

    def read(self, count: int) -> np.ndarray:
        values = np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)
        return values.astype(self.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True, kw_only=True)
class SparseNpz(Entries):
    format: str
    count: int  # of its entries
    MEMBERS = "indptr", "indices", "data"  # unless it is COO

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
        rows = values.size if dtype else None
        return cls(paths=(path,), rows=rows, format=format, count=values.size, **described)

    @property
    def most_entries(self) -> int:
        return self.count

    def unpacked_bytes(self) -> int:
        with _opened(self.paths[0]) as archive:
            infos = [archive.getinfo(f"{name}.npy") for name in self.MEMBERS]
        return sum(info.file_size for info in infos if info.compress_type != ZIP_STORED)

    def unpack(self, name: str, folder: Path, step: int) -> Iterator[float]:
        """Check a member and, if it is compressed, copy it to `folder`. Yields the share done."""
        with ExitStack() as stack:
            archive = stack.enter_context(_opened(self.paths[0]))
            info, copy = archive.getinfo(f"{name}.npy"), None
            if info.compress_type != ZIP_STORED:
                draft = stack.enter_context(replacing(folder / info.filename))
                copy = stack.enter_context(draft.open("wb"))
            member = stack.enter_context(archive.open(info))
            while block := member.read(step):
                if copy:
                    copy.write(block)
                yield member.tell() / info.file_size

    def source(self, folder: Path, planning: bool) -> Source:
        """Its matrix, of members that lie in the archive or have been unpacked into `folder`."""
        path, turned = self.paths[0], self.format == "csc"
        with _opened(path) as archive:
            members = [_Member(archive, name, "biuf") for name in self.MEMBERS]
            offsets, indices, values = (_located(each, path, folder) for each in members)
        height, width = self.shape[::-1] if turned else self.shape
        array = CsrArray(str(path), offsets, indices, values, width)
        if not planning:
            array = CsrArray.checked(array.name, (height, width), offsets, indices, values)
        return Transposed(array) if turned else array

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
                    columns = rows_of_entries(offsets, start, stop)
                rows, columns = (columns, rows) if self.format == "csr" else (rows, columns)
                if outside := self._first_outside(rows, columns):
                    raise InputError(f"{self.paths[0]}: {outside[1]}")
                yield (rows[own], columns[own]) if own.dtype == bool else (rows, columns, own)


def _located(member: _Member, archive: Path, folder: Path) -> NpyArray:
    path, start = folder / member.info.filename, member.start
    if member.info.compress_type == ZIP_STORED:
        with open_buffered(archive) as file:
            file.seek(member.info.header_offset + 26)  # to the lengths of what ends its header
            lengths = struct.unpack("<HH", file.read(4))
            path, start = archive, file.tell() + sum(lengths) + member.start
    return NpyArray(path, (member.size,), member.dtype, start, False)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with open_buffered(path) as file, ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except (BadZipFile, OSError, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # of the copy
        raise InputError(
            f"{path} is not a whole .npz file of real numbers ({first_line(error)}). Save it again."
        ) from None
