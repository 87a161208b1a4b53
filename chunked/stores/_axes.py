"""Names for a Matrix store's dimensions, and their labels as arrays, by xarray's conventions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ..arrays import ChunkedArray, Index, check_chunk, read_metadata, write_array
from ..fs import replacing, write_json


@dataclass(frozen=True)
class AxisLabels:
    """An array that `write_labels` wrote, for `verify`. Only other programs read its values."""

    path: Path
    indices = ((0, 0),)
    chunk_bytes = 0

    def check(self, index: Index, room: np.ndarray) -> None:
        check_chunk(self.path / "c" / "0", None, room)


def name_axes(array: Path, names: Sequence[str]) -> None:
    """Give an array the last of these names, one for each dimension."""
    metadata = read_metadata(array)
    count = len(metadata["shape"])
    write_json(array / "zarr.json", metadata | {"dimension_names": names[-count:]})


def axes_of(
    names: Sequence[Any] | None,
    facts: Mapping[str, Any],
    classes: Sequence[Any] | None,
    row_names: Sequence[Any] | None = None,
) -> dict[str, Sequence[Any]]:
    """The dimensions that have labels."""
    if facts.get("flow") == "cov" and "against" not in facts:
        row_names = names
    axes = {"class": classes, "row": row_names, "column": names}
    return {axis: labels for axis, labels in axes.items() if labels}


def write_labels(path: Path, labels: Sequence[Any]) -> None:
    """The labels of the dimension that `path` is named for, in one chunk."""
    chunk, dtype = _encoded(labels)
    shape = (len(labels),)
    array = ChunkedArray.new(path, shape, shape, np.dtype("int64") if dtype is None else dtype)
    metadata = array.metadata | {"dimension_names": [path.name]}
    if dtype is None:
        codecs = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]
        metadata |= {"data_type": "string", "fill_value": "", "codecs": codecs}
    with replacing(array.chunk_path((0, 0))) as draft:
        draft.write_bytes(chunk + crc32c(chunk).to_bytes(4, "little"))
    write_array(path, metadata)


def holds_labels(path: Path, labels: Sequence[Any]) -> bool:
    """Whether these are the labels that were written. If their chunk is damaged, they may be."""
    try:
        stored = (path / "c" / "0").read_bytes()
    except FileNotFoundError:
        return True
    chunk, crc = stored[:-4], stored[-4:]
    return crc != crc32c(chunk).to_bytes(4, "little") or chunk == _encoded(labels)[0]


def _encoded(labels: Sequence[Any]) -> tuple[bytes, np.dtype | None]:
    """The labels' chunk without its checksum, and their dtype unless they are text."""
    if any(isinstance(label, str) for label in labels):
        from numcodecs import VLenUTF8

        return bytes(VLenUTF8().encode(np.array(list(map(str, labels)), object))), None
    values = np.array(labels)
    if values.dtype.kind == "f" and not isinstance(labels[-1], float):
        values = np.array(labels, np.uint64)
    return values.tobytes(), values.dtype
