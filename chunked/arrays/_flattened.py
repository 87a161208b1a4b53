"""An array of any number of dimensions as a matrix: one gives the rows, the rest the columns."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

import numpy as np

from ._sources import as_2d, spans

_REQUEST_BYTES = 1 << 20  # the most that is asked for at a time, unless one chunk is more

Box = tuple[range, ...]


class Sliced(Protocol):
    """A picklable description of an array that its own library reads."""

    def opened(self) -> AbstractContextManager[Any]:
        """What gives a NumPy array for a tuple of slices. The block names any failure to."""
        ...


@dataclass(frozen=True)
class Flattened:
    """The dimensions other than `axis` are flattened in order. A 1-D array stays as it is."""

    array: Sliced
    sizes: tuple[int, ...]
    chunks: tuple[int, ...]  # all ones, if it is not stored in chunks
    dtype: np.dtype
    axis: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        others = self._others(self.sizes)
        return (self.sizes[self.axis], math.prod(others)) if others else self.sizes

    @property
    def grain(self) -> tuple[int, int]:
        """A run of columns holds whole chunks only if it spans all of the later dimensions."""
        chunks, sizes = self._others(self.chunks), self._others(self.sizes)
        cut = next((place for place, chunk in enumerate(chunks) if chunk > 1), None)
        width = 1 if cut is None else min(chunks[cut], sizes[cut]) * math.prod(sizes[cut + 1 :])
        return self.chunks[self.axis], width

    def overhead(self, nbytes: int) -> int:
        # The stored bytes, each codec's output and the answer.
        return 6 * math.prod(self._request(nbytes)) * self.dtype.itemsize

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, request = as_2d(out), self._request(out.nbytes)
        if not out.size:
            return
        with self.array.opened() as array:
            for others in _boxes(self._others(self.sizes), column, column + out.shape[1]):
                count = math.prod(map(len, others))
                target = out[:, :count].reshape(len(out), *map(len, others))  # never a copy
                box = (*others[: self.axis], range(row, row + len(out)), *others[self.axis :])
                _copy(array, box, request, np.moveaxis(target, 0, self.axis))
                out = out[:, count:]

    def _others(self, lengths: tuple[int, ...]) -> tuple[int, ...]:
        return lengths[: self.axis] + lengths[self.axis + 1 :]

    def _request(self, nbytes: int) -> list[int]:
        """A block of whole chunks, grown from the last dimension to the first."""
        request = list(self.chunks)
        most = min(_REQUEST_BYTES, max(nbytes // 4, 1 << 14)) // self.dtype.itemsize
        for axis in reversed(range(len(request))):
            chunks = -(-self.sizes[axis] // request[axis])
            request[axis] *= max(1, min(chunks, most // math.prod(request)))
        return request


def _boxes(sizes: tuple[int, ...], start: int, stop: int) -> Iterator[Box]:
    """The few boxes that make up a range of a flattened array, in order."""
    if not sizes:
        yield ()
        return
    inner = math.prod(sizes[1:])
    while start < stop:
        outer, within = divmod(start, inner)
        if whole := 0 if within else (stop - start) // inner:
            yield range(outer, outer + whole), *map(range, sizes[1:])
            start += whole * inner
        else:
            end = min(inner, within + stop - start)
            yield from ((range(outer, outer + 1), *box) for box in _boxes(sizes[1:], within, end))
            start += end - within


def _copy(array: Any, box: Box, request: list[int], out: np.ndarray) -> None:
    cuts = (spans(side.start, side.stop, step) for side, step in zip(box, request, strict=True))
    for part in product(*cuts):
        sides = zip(part, box, strict=True)
        place = tuple(slice(a - side.start, b - side.start) for (a, b), side in sides)
        out[place] = array[tuple(slice(*span) for span in part)]
