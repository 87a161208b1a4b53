"""Arrays that can be read a rectangle at a time into the caller's buffer, and views of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

BATCH_BYTES = 4 << 20  # what a user is given at a time, unless they ask


class Source(Protocol):
    """A description of a 1-D or 2-D array. It pickles small, and many threads may read it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def grain(self) -> tuple[int, int]:
        """The rows and columns of the blocks that are cheapest to read whole."""
        ...

    def overhead(self, nbytes: int) -> int:
        """The most memory that one `read` of `nbytes` takes besides `out`."""
        ...

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        """Fill `out` with the rectangle that starts at `row` and `column`, cast to its dtype."""
        ...


def read_all(source: Source) -> np.ndarray:
    out = np.empty(source.shape, source.dtype)
    source.read(out, 0)
    return out


def as_2d(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array


def spans(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """Cut a range at the multiples of `step`."""
    while start < stop:
        end = min(stop, (start // step + 1) * step)
        yield start, end
        start = end


def whole_grains(size: int, grain: int) -> int:
    """The longest step up to `size` that reads whole grains, or even shares of one."""
    return size // grain * grain if size >= grain else ceil_div(grain, ceil_div(grain, size))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@dataclass(frozen=True)
class RowNumbers:
    """The column 0, 1, 2, and so on, or the same from another number."""

    shape: tuple[int, ...]
    first: int = 0
    dtype = np.dtype("int64")
    grain = (1, 1)

    def overhead(self, nbytes: int) -> int:
        return nbytes

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out[:] = np.arange(self.first + row, self.first + row + len(out))


@dataclass(frozen=True)
class Ones(RowNumbers):
    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out.fill(1)
