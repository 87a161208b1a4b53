"""An HDF5 dataset in gzip chunks, as most `.h5ad` and NetCDF-4 files are, inflated by many threads.

h5py lets one thread in at a time, so it is asked only for the stored bytes.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ...arrays import Sliced, ceil_div, pooled, spans

_DEFLATE, _SHUFFLE = 1, 2  # HDF5's numbers for its filters


def is_deflated(dataset: Any) -> bool:
    """Whether those two are its only filters, and every chunk has been written."""
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]):
        return False
    return dataset.id.get_num_chunks() == math.prod(map(ceil_div, dataset.shape, dataset.chunks))


@dataclass(frozen=True)
class Deflated:
    array: Sliced

    @contextmanager
    def opened(self) -> Iterator["_Chunks"]:
        with self.array.opened() as dataset:
            yield _Chunks(dataset)


class _Chunks:
    def __init__(self, dataset: Any) -> None:
        self._dataset, self._chunks = dataset, dataset.chunks
        self._dtype, self._shuffled = dataset.dtype, dataset.shuffle

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        out = pooled(tuple(side.stop - side.start for side in box), self._dtype)
        sides = list(zip(box, self._chunks, strict=True))
        for part in product(*(spans(side.start, side.stop, step) for side, step in sides)):
            corner, within, place = [], [], []
            for (start, stop), (side, step) in zip(part, sides, strict=True):
                corner.append(start - start % step)
                within.append(slice(start - corner[-1], stop - corner[-1]))
                place.append(slice(start - side.start, stop - side.start))
            chunk = self._inflated(tuple(corner))
            if chunk is None:
                out[*place] = self._dataset[tuple(slice(*span) for span in part)]
            else:
                out[*place] = chunk[*within]
        return out

    def _inflated(self, corner: tuple[int, ...]) -> np.ndarray | None:
        """None for a chunk that a filter has passed over."""
        skipped, packed = self._dataset.id.read_direct_chunk(corner)
        if skipped:
            return None
        size, inflater = self._dtype.itemsize, zlib.decompressobj()
        stored = np.frombuffer(
            inflater.decompress(packed, size * math.prod(self._chunks) + 1), "u1"
        )
        if not inflater.eof:
            raise ValueError(f"its chunk at {corner} has the wrong size")
        if self._shuffled:
            stored = np.ascontiguousarray(stored.reshape(size, -1).T)
        return stored.reshape(-1).view(self._dtype).reshape(self._chunks)
