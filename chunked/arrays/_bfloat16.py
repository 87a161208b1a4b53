"""bfloat16, which NumPy and zarr-python lack. It is held as uint16: the upper half of a float32."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..fs import is_remote
from ._raw import pooled
from ._views import View

BFLOAT16 = "outcore_bfloat16"  # the attribute of an array whose uint16 are such halves


@dataclass(frozen=True)
class Bfloat16(View):
    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float32")

    def overhead(self, nbytes: int) -> int:
        return nbytes + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(bits := pooled(out.shape, np.uint32), row, column)
        bits <<= 16
        with np.errstate(invalid="ignore"):  # a signalling NaN
            out[...] = bits.view(np.float32)


def open_zarr(path: Path) -> Any:
    """zarr-python's array or group. TensorStore's bfloat16 opens as uint16, with `BFLOAT16` set."""
    import zarr
    from zarr.storage import StorePath

    from ._library_store import library_store

    store = library_store(path)
    for name, key in () if is_remote(path) else (("zarr.json", "data_type"), (".zarray", "dtype")):
        metadata = json.loads((path / name).read_bytes()) if (path / name).is_file() else {}
        if metadata.get(key) == "bfloat16":
            metadata |= {
                key: "<u2" if key == "dtype" else "uint16",
                "fill_value": _bits(metadata["fill_value"] or 0),
                "attributes": metadata.get("attributes", {}) | {BFLOAT16: True},
            }
            node = zarr.Array.from_dict(StorePath(store), metadata)
            break
    else:
        node = zarr.open(store, mode="r")
    store.expect_chunks_of(node)
    return node


def _bits(fill: str | float) -> int:
    if isinstance(fill, str) and fill.startswith("0x"):
        return int(fill, 16)
    return int(np.float32(fill).view(np.uint32)) >> 16
