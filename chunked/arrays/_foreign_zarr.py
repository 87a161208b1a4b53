"""Other programs' Zarr arrays: by the direct path where their codecs allow, else by zarr-python."""

import base64
import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, StoreError, first_line, listing
from ._bfloat16 import open_zarr
from ._shards import ShardedArray, ShardIndex
from ._sources import Source, as_2d
from ._zarr import MAX_CHUNK_BYTES, ChunkedArray, overlaps

_CHUNKS_AT_ONCE = 64  # zarr-python keeps several objects for each chunk of a request


def open_plain(path: Path) -> Source:
    """Open a Zarr array's stored values, without applying its attributes."""
    with _opened(path) as array:
        return _stored(path, array)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import zarr

    try:
        array = open_zarr(path)
        if isinstance(array, zarr.Group):
            inside = listing(sorted(array.keys())) or "nothing"
            raise InputError(
                f"{path} is a Zarr group that holds {inside}. Name one array inside it."
            )
        yield array
    except InputError:
        raise
    except Exception as error:  # zarr-python reports bad metadata with many types
        raise InputError(f"{path} cannot be opened as Zarr: {first_line(error)}") from None


def zarr_attributes(array: Any) -> dict[str, Any]:
    """An array's attributes, with `_FillValue` as a number.

    xarray encodes that differently in each version of Zarr.
    """
    attributes = dict(array.attrs)
    fill = attributes.get("_FillValue")
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes and fill is None:
        attributes["_FillValue"] = array.metadata.fill_value
    elif isinstance(fill, str) and re.fullmatch(r"[\w+/]{11}=", fill, re.A):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
    return attributes


def _stored(path: Path, array: Any) -> Source:
    dtype = np.dtype(array.dtype)
    check_array(str(path), array.shape, dtype)
    metadata = array.metadata.to_dict()
    layout = _layout_v2(metadata) if array.metadata.zarr_format == 2 else _layout_v3(metadata)
    held_whole = (
        layout is None or layout["compressor"] or ("index" in layout and layout["checksum"])
    )
    if held_whole and math.prod(array.chunks) * dtype.itemsize > MAX_CHUNK_BYTES:
        raise InputError(f"{path} has chunks of 2 GiB or more. Save it with smaller chunks.")
    if layout is None:
        return LibraryArray(path, array.shape, array.chunks, dtype.newbyteorder("="))
    ours = array.attrs.get("outcore") == {"kind": "array"}
    fill = 0 if array.fill_value is None else array.fill_value
    if ours:
        fill = None
    stored, index = dtype.newbyteorder(layout.pop("endian")), layout.pop("index", None)
    files = ChunkedArray(
        path, array.shape, array.shards or array.chunks, stored, fill=fill, **layout
    )
    return ShardedArray(files, array.chunks, index) if index else files


def check_array(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) not in (1, 2):
        raise InputError(f"{name} has shape {shape}. Reshape it to one or two dimensions.")
    if shape[1:] == (0,):
        raise InputError(f"{name} has no columns.")
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise InputError(f"{name} holds {dtype}. Convert it to integers or floats of 8 to 64 bits.")


def _layout_v2(metadata: dict[str, Any]) -> dict[str, Any] | None:
    compressor = (metadata["compressor"] or {}).get("id")
    if metadata["filters"] or metadata["order"] != "C" or compressor not in (None, "zstd", "blosc"):
        return None
    return {
        "endian": "|",
        "checksum": False,
        "compressor": compressor,
        "prefix": (),
        "separator": metadata["dimension_separator"],
    }


def _layout_v3(metadata: dict[str, Any]) -> dict[str, Any] | None:
    keys, codecs = metadata["chunk_key_encoding"], metadata["codecs"]
    if keys["name"] not in ("default", "v2") or metadata.get("storage_transformers"):
        return None
    sharded = [codec["name"] for codec in codecs] == ["sharding_indexed"]
    encoding = _sharding(codecs[0]["configuration"]) if sharded else _encoding(codecs)
    prefix = ("c",) if keys["name"] == "default" else ()
    return encoding and encoding | {
        "prefix": prefix,
        "separator": keys["configuration"]["separator"],
    }


def _encoding(codecs: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    first, *rest = codecs
    names = [codec["name"] for codec in rest]
    checksum = names[-1:] == ["crc32c"]
    names = names[: len(names) - checksum]
    if first["name"] != "bytes" or names not in ([], ["zstd"], ["blosc"]):
        return None
    return {
        "endian": ">" if first.get("configuration", {}).get("endian") == "big" else "<",
        "checksum": checksum,
        "compressor": names[0] if names else None,
    }


def _sharding(configuration: dict[str, Any]) -> dict[str, Any] | None:
    """The encoding of the chunks in a shard, with that of its `index`."""
    chunks, index = _encoding(configuration["codecs"]), _encoding(configuration["index_codecs"])
    if not chunks or not index or index["compressor"]:
        return None
    at_start = configuration["index_location"] == "start"
    stored = np.dtype(index["endian"] + "u8")
    return chunks | {"index": ShardIndex(stored, index["checksum"], at_start)}


@dataclass(frozen=True)
class LibraryArray:
    """A Zarr array whose codecs only zarr-python reads."""

    path: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    @property
    def grain(self) -> tuple[int, int]:
        return self.chunks[0], math.prod(self.chunks[1:])

    @cached_property
    def _array(self) -> Any:
        return open_zarr(self.path)

    @property
    def _request(self) -> tuple[int, int]:
        """The rows and columns asked for at a time: one chunk, or a few small ones."""
        height, width = self.grain
        chunks = (256 << 10) // (height * width * self.dtype.itemsize)
        return height * min(max(chunks, 1), _CHUNKS_AT_ONCE), width

    def overhead(self, nbytes: int) -> int:
        # The stored bytes, each codec's output and the answer, in zarr-python's own threads.
        return 6 * math.prod(self._request) * self.dtype.itemsize

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        height, width = self._request
        for (i, j), part, (top, left) in overlaps(self._request, as_2d(out), row, column):
            top, left = top + i * height, left + j * width
            where = slice(top, top + part.shape[0]), slice(left, left + part.shape[1])
            try:
                part[...] = as_2d(self._array[where[: len(self.shape)]])
            except Exception as error:  # each codec has its own error types
                raise StoreError(
                    f"{self.path} cannot be read at row {top}, column {left}: {first_line(error)}"
                ) from None
