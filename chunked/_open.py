"""What a path holds, and how to tell that it has changed."""

import hashlib
import os
import re
from pathlib import Path

from ._columns import Column
from ._errors import InputError, StoreError
from ._graph import Graph
from ._matrix import Matrix
from ._npy import NpyArray, NpyField
from ._parquet import ParquetFiles
from ._plain import open_plain
from ._sources import Source
from ._store import is_zarr, read_root
from ._table import Table
from ._text import TextFile

Stream = TextFile | ParquetFiles  # read from top to bottom
Dataset = Matrix | Table | Graph | Stream

_STORES = {"matrix": Matrix, "table": Table, "graph": Graph}
# Read as delimited text, the first kinds would give a wrong answer, and the rest a wrong message.
_NOT_READ = {".mtx", ".col", ".json"}
_NOT_READ |= {".arrow", ".feather", ".h5", ".hdf5", ".npz", ".pkl", ".xls", ".xlsx", ".xz", ".zip"}


def open_dataset(
    path: Path, encoding: str = "utf-8", header: bool | None = None, spaces: bool = True
) -> Dataset:
    """A plain 1-D array opens as a table of one column, and a 2-D array as a matrix."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return _open_folder(path)
    if unread := _NOT_READ.intersection(suffix.lower() for suffix in path.suffixes[-2:]):
        raise InputError(
            f"{path}: {unread.pop()} files are not read. Use Zarr, .npy, Parquet or delimited text."
        )
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return ParquetFiles.open([path])
    if path.suffix.lower() != ".npy":
        return TextFile.open(path, encoding, header, spaces)
    array = NpyArray.open(path)
    if array.stored.names:
        return Table(tuple(Column.of(name, NpyField(array, name)) for name in array.stored.names))
    return _of_array(array)


def _open_folder(path: Path) -> Dataset:
    if root := read_root(path):
        if root["kind"] not in _STORES:
            raise StoreError(f"{path} is a store of kind {root['kind']!r}. Upgrade outcore.")
        return _STORES[root["kind"]].open(path)
    if is_zarr(path):
        return _of_array(open_plain(path))
    if deeper := next(path.glob("[!._]*/**/*.parquet"), None):
        raise InputError(
            f"{path} has Parquet files in folders of its own, such as {deeper.relative_to(path)}, "
            "and those are not read. Put all the parts directly in one folder."
        )
    if parts := sorted(path.glob("*.parquet"), key=_natural_order):
        return ParquetFiles.open(parts)
    if path.suffix == ".partial":
        raise InputError(f"{path} is an unfinished result. Run its command again to finish it.")
    raise InputError(
        f"{path} is a folder with no Zarr metadata and no Parquet files directly in it."
    )


def _natural_order(path: Path) -> str:
    """So that part.2 comes before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _of_array(array: Source) -> Dataset:
    return Matrix(array) if len(array.shape) == 2 else Table((Column.of("0", array),))


def identity(path: Path) -> str:
    """A store's snapshot, or else a digest of each file's name, size and modification time."""
    if path.is_dir() and (root := read_root(path)):
        return root["snapshot"]
    digest = hashlib.sha256(os.fsencode(path.name))
    top = str(path)
    below = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]
    for file in sorted(below) or [top]:  # as text: an array may have a million chunks
        status = os.stat(file)
        digest.update(ascii((file[len(top) :], status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()
