"""A sparse matrix in compressed rows (CSR), whose three arrays are sources of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from ..errors import InputError
from ._raw import pooled
from ._sources import Source, as_2d, spans, whole_grains

MOST_COLUMNS = (1 << 31) - 1  # a column's number is an int32
_LEAST_STEP = 2048  # entries, or rows' offsets, that are read at a time


class SparseBand(NamedTuple):
    """Some rows in memory. The entries of row `i` lie from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class CsrArray:
    """A 2-D source with zeros between its entries. A row's may be in any order, and repeats add up.

    A read of any columns takes all the entries of its rows, so read it by bands of whole rows.
    """

    name: str  # in messages
    offsets: Source  # where each row's entries start, and where the last row's end
    indices: Source  # each entry's column
    values: Source
    width: int

    @classmethod
    def checked(
        cls, name: str, shape: tuple[int, int], offsets: Source, indices: Source, values: Source
    ) -> "CsrArray":
        """From another program's arrays. Their contents are checked as they are read."""
        array = cls(name, offsets, indices, values, shape[1])
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {values.dtype}. A sparse matrix must be real.")
        if not 0 < shape[1] <= MOST_COLUMNS:
            raise InputError(f"{name} has shape {shape}. It needs 1 to {MOST_COLUMNS:,} columns.")
        whole = offsets.dtype.kind in "iu" and indices.dtype.kind in "iu"
        fits = offsets.shape == (shape[0] + 1,) and indices.shape == values.shape
        if not (whole and fits and len(values.shape) == 1):
            raise array._damaged("its arrays do not fit one another")
        first, last = (array.read_offsets(row, row)[0] for row in (0, shape[0]))
        if first != 0 or last != array.entries:
            raise array._damaged("its indptr does not ascend from 0 to the number of entries")
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.offsets.shape[0] - 1, self.width

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float32" if self.values.dtype == np.float32 else "float64")

    @property
    def grain(self) -> tuple[int, int]:
        return 1, self.width

    @property
    def entries(self) -> int:
        return self.values.shape[0]

    @property
    def density(self) -> float:
        return self.entries / max(1, self.shape[0] * self.width)

    @property
    def nbytes(self) -> int:
        """Of its three arrays, uncompressed."""
        arrays = self.offsets, self.indices, self.values
        return sum(array.shape[0] * array.dtype.itemsize for array in arrays)

    def overhead(self, nbytes: int) -> int:
        held = 24 * max(_LEAST_STEP, nbytes // 24)
        return held + self.arrays_overhead(held)

    def arrays_overhead(self, nbytes: int) -> int:
        """What `read_offsets` or `read_entries` takes, besides the `nbytes` that it gives."""
        return max(array.overhead(nbytes) for array in (self.offsets, self.indices, self.values))

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, step = as_2d(out), max(_LEAST_STEP, out.nbytes // 24)
        out.fill(0)
        for top, bottom in spans(row, row + len(out), step):
            offsets, band = self.read_offsets(top, bottom), out[top - row : bottom - row]
            for first, last in self.stretches(offsets, step):
                indices, values = (
                    pooled((last - first,), np.int32),
                    pooled((last - first,), self.dtype),
                )
                self.read_entries(first, indices, values)
                scatter(offsets, first, indices, values, column, band)

    def stretches(self, offsets: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
        """Those rows' entries in ranges of up to `most`, cut where the arrays' chunks are."""
        grain = max(self.indices.grain[0], self.values.grain[0])
        return spans(int(offsets[0]), int(offsets[-1]), whole_grains(most, grain))

    def read_offsets(self, start: int, stop: int) -> np.ndarray:
        """Where these rows' entries start, and where the last one's end."""
        self.offsets.read(offsets := np.empty(stop - start + 1, "int64"), start)
        if offsets[0] < 0 or offsets[-1] > self.entries or (offsets[1:] < offsets[:-1]).any():
            raise self._damaged("its indptr does not ascend from 0 to the number of entries")
        return offsets

    def read_entries(self, first: int, indices: np.ndarray, values: np.ndarray) -> None:
        """Fill `indices`, which are int32, and `values`, from the entry `first` on."""
        if not len(indices):
            return
        self.indices.read(indices, first)
        self.values.read(values, first)
        unsigned = indices.view(np.uint32)
        if unsigned.max() >= self.width:
            outside = indices[unsigned.argmax()]
            raise self._damaged(f"it has the index {outside} in a side of {self.width:,}")

    def bands(self, rows: range, most: int, each_row: int = 1) -> Iterator[range]:
        """Cut the rows into bands of up to `most` entries, counting `each_row` more for a row.

        A row that has more is a band by itself.
        """
        for top, bottom in spans(rows.start, rows.stop, max(1, most)):
            weights = self.read_offsets(top, bottom)
            weights += each_row * np.arange(len(weights))
            start = 0
            while start < bottom - top:
                fitting = int(np.searchsorted(weights, weights[start] + most, "right")) - 1
                stop = max(start + 1, fitting)
                yield range(top + start, top + stop)
                start = stop

    def read_band(self, rows: range, dtype: np.dtype) -> SparseBand:
        """A band of one row has no more entries than columns, however often they are repeated."""
        offsets = self.read_offsets(rows.start, rows.stop)
        first, count = int(offsets[0]), int(offsets[-1] - offsets[0])
        if len(rows) == 1 and count > self.width:
            self.read(row := np.empty((1, self.width), self.dtype), rows.start)
            indices = np.flatnonzero(row).astype("int32")
            return SparseBand(np.array([0, len(indices)]), indices, row[0, indices].astype(dtype))
        band = SparseBand(offsets - first, pooled((count,), np.int32), pooled((count,), dtype))
        self.read_entries(first, band.indices, band.values)
        return band

    def _damaged(self, how: str) -> InputError:
        return InputError(f"{self.name} is not a sound sparse matrix: {how}. Save it again.")


@numba.njit(nogil=True, cache=True)
def scatter(
    offsets: np.ndarray,
    first: int,
    indices: np.ndarray,
    values: np.ndarray,
    left: int,
    out: np.ndarray,
) -> None:
    """Add entries, from the matrix's entry `first` on, to the rows that `offsets` bound.

    `out` starts at the column `left`. Entries that lie outside it are passed over.
    """
    for row in range(len(offsets) - 1):
        start, stop = max(offsets[row] - first, 0), min(offsets[row + 1] - first, len(indices))
        for entry in range(start, stop):
            column = indices[entry] - left
            if 0 <= column < out.shape[1]:
                out[row, column] += values[entry]
