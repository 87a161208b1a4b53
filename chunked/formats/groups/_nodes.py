"""A group or an array of an HDF5 file or a Zarr tree. h5py and zarr-python treat them alike."""

import math
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import (
    Flattened,
    NpyArray,
    Source,
    check_array,
    hdf5_attributes,
    open_plain,
    open_zarr,
    zarr_attributes,
)
from ...errors import InputError, OutcoreError, first_line
from ...fs import is_remote, is_zarr, open_buffered, open_raw
from ...stores import text_of
from .._parts import top_of
from ._deflated import Deflated, is_deflated

_HDF5 = b"\x89HDF\r\n\x1a\n"
_USER_BLOCKS = 512, 1024, 2048, 4096  # what may come before that, as MATLAB's header does
_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"


def hdf5_file_of(path: Path) -> Path | None:
    """The HDF5 file that a path names, or that it leads into, as `file.h5/name` does."""
    top = top_of(path)
    if not top.is_file():
        return None
    starts = (0,) if top == path else (0, *_USER_BLOCKS)
    with open_raw(top) as file:
        head = file.read(starts[-1] + len(_HDF5)) or b""
    return top if any(head.startswith(_HDF5, start) for start in starts) else None


def optional_library(name: str, purpose: object) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"{purpose} needs {name}. Install outcore's science extra.") from None


@dataclass(frozen=True)
class Description:
    """What a node's metadata says. A group has no `shape`."""

    attributes: dict[str, Any]
    shape: tuple[int, ...] | None = None
    dimensions: tuple[str, ...] | None = None  # if they have names

    def text(self, key: str) -> str:
        return text_of(self.attributes.get(key, ""))


@dataclass(frozen=True)
class Node:
    root: Path  # the HDF5 file, or the topmost Zarr folder
    name: str  # within it
    hdf5: bool

    @classmethod
    def at(cls, path: Path) -> "Node":
        file = hdf5_file_of(path)
        root = file or path
        while not file and is_zarr(root.parent):
            root = root.parent
        return cls(root, "/".join(path.relative_to(root).parts), file is not None)

    def __str__(self) -> str:
        return f"{self.root}/{self.name}" if self.name else str(self.root)

    def __truediv__(self, name: str) -> "Node":
        return replace(self, name=posixpath.join(self.name, name.strip("/")))

    @property
    def parent(self) -> "Node":
        return replace(self, name=posixpath.dirname(self.name))

    @property
    def last_name(self) -> str:
        return posixpath.basename(self.name) or self.root.name

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The library's own object. Nothing stays open, so no file is left locked."""
        try:
            with ExitStack() as stack:
                yield self._in_hdf5(stack) if self.hdf5 else open_zarr(self.root / self.name)
        except (OutcoreError, MemoryError):
            raise
        except Exception as error:  # each library and codec has its own types
            kind = "HDF5" if self.hdf5 else "Zarr"
            raise InputError(f"{self} cannot be opened as {kind}: {first_line(error)}") from None

    def _in_hdf5(self, stack: ExitStack) -> Any:
        h5py = optional_library("h5py", self.root)
        place = stack.enter_context(open_buffered(self.root)) if is_remote(self.root) else self.root
        file = stack.enter_context(h5py.File(place, "r", rdcc_nbytes=0))
        found = file[self.name or "/"]
        # Other files could change, or be missing, unnoticed.
        elsewhere = isinstance(found, h5py.Dataset) and (found.is_virtual or found.external)
        if elsewhere or found.file.filename != file.filename:
            raise InputError(f"{self} keeps its values in other files. Name one of those.")
        return found

    def exists(self) -> bool:
        if ".." in self.name.split("/"):
            return False
        if not self.hdf5:
            return is_zarr(self.root / self.name)
        with replace(self, name="").opened() as file:
            return (self.name or "/") in file

    def members(self) -> list[str]:
        with self.opened() as group:
            return sorted(group.keys())

    def described_members(self) -> dict[str, Description]:
        """One that cannot be opened is taken for a group, so that the others can still be read."""
        found = {}
        for name in self.members():
            try:
                found[name] = (self / name).describe()
            except InputError:
                found[name] = Description({})
        return found

    def describe(self) -> Description:
        with self.opened() as found:
            if not hasattr(found, "shape"):
                return Description(dict(found.attrs))
            shape = tuple(found.shape or ())
            if self.hdf5:
                attributes, names = hdf5_attributes(found), _hdf5_dimensions(found)
            else:
                attributes = zarr_attributes(found)
                names = getattr(found.metadata, "dimension_names", None)
                names = names or attributes.get("_ARRAY_DIMENSIONS") or ()
        if text_of(attributes.get("NAME", "")).startswith(_NO_VARIABLE):
            return Description(attributes)
        named = len(names) == len(shape) and all(names)
        return Description(attributes, shape, tuple(names) if named else None)

    def read(self) -> np.ndarray:
        with self.opened() as array:
            return np.asarray(array[...])

    def source(self, axis: int = 0) -> Source:
        """Its stored values, with the rows along `axis`, and any other dimensions flattened."""
        with self.opened() as array:
            sizes, stored = tuple(array.shape or ()), np.dtype(array.dtype)
            rest = sizes[:axis] + sizes[axis + 1 :]
            shape = (sizes[axis], math.prod(rest)) if rest else sizes
            check_array(str(self), shape, stored)
            if axis == 0 and self.hdf5 and (offset := _raw_offset(array)):
                return NpyArray(self.root, shape, stored, offset, False)
            if axis == 0 and not self.hdf5 and len(sizes) <= 2:
                return open_plain(self.root / self.name)
            chunks = tuple(array.chunks or [1] * len(sizes))
            deflated = self.hdf5 and _is_plain(array) and is_deflated(array)
        return Flattened(
            Deflated(self) if deflated else self, sizes, chunks, stored.newbyteorder("="), axis
        )


def _hdf5_dimensions(dataset: Any) -> list[str]:
    """NetCDF-4 names them by dimension scales. A scale is its own dimension."""
    if dataset.ndim == 1 and dataset.is_scale:
        return [posixpath.basename(dataset.name)]
    return [posixpath.basename(each[0].name) if len(each) else each.label for each in dataset.dims]


def _raw_offset(dataset: Any) -> int | None:
    """Where its values lie in the file, if that is in one run, as NumPy would hold them.

    They are then read without h5py, which lets only one thread in at a time.
    """
    whole = dataset.id.get_storage_size() == dataset.size * dataset.dtype.itemsize
    return dataset.id.get_offset() if _is_plain(dataset) and whole else None


def _is_plain(dataset: Any) -> bool:
    """Whether its values have the bits that NumPy gives them."""
    return dataset.id.get_type() == import_module("h5py").h5t.py_create(dataset.dtype)
