"""Names for a Matrix store's dimensions, and their labels as arrays, by xarray's conventions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ._chunk_files import check_chunk
from ._files import replacing, write_json
from ._store import attributes_of
from ._zarr import ChunkedArray, Index


@dataclass(frozen=True)
class Labels:
    """What `write_labels` wrote, to be checked. Only other programs read it."""

    path: Path
    indices = ((0, 0),)
    chunk_bytes = 0

    def check(self, index: Index, room: np.ndarray) -> None:
        attributes_of(self.path)
        check_chunk(self.path / "c" / "0", None, room)


def name_axes(array: Path, names: Sequence[str]) -> None:
    """Give an array the last of these names, one for each dimension."""
    metadata = json.loads((array / "zarr.json").read_bytes())
    count = len(metadata["shape"])
    write_json(array / "zarr.json", metadata | {"dimension_names": names[-count:]})


def write_labels(path: Path, labels: Sequence[Any]) -> None:
    """The labels of the dimension that `path` is named for, in one chunk."""
    text = any(isinstance(label, str) for label in labels)
    values = np.zeros(len(labels), np.int64) if text else np.array(labels)
    if values.dtype.kind == "f" and not isinstance(labels[-1], float):
        values = np.array(labels, np.uint64)
    array = ChunkedArray.new(path, values.shape, values.shape, values.dtype)
    array.write_metadata()
    metadata = json.loads((path / "zarr.json").read_bytes()) | {"dimension_names": [path.name]}
    if text:
        from numcodecs import VLenUTF8

        chunk = bytes(VLenUTF8().encode(np.array(list(map(str, labels)), object)))
        with replacing(array.chunk_path((0, 0))) as draft:
            draft.write_bytes(chunk + crc32c(chunk).to_bytes(4, "little"))
        codecs = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]
        metadata |= {"data_type": "string", "fill_value": "", "codecs": codecs}
    else:
        array.write(values, 0)
    write_json(path / "zarr.json", metadata)
