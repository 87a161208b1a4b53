"""Sources that show another source's values in another arrangement, with no copy on the disk."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ._sources import Source, as_2d, spans
from ._zarr import ChunkedArray


@dataclass(frozen=True)
class View:
    """The base of all views. It passes every call on to its source."""

    source: Source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain

    def overhead(self, nbytes: int) -> int:
        return self.source.overhead(nbytes)


@dataclass(frozen=True)
class ColumnOf(View):
    """One column of a 2-D source, as a 1-D source."""

    index: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[:1]

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain[0], 1

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(as_2d(out), row, self.index)


@dataclass(frozen=True)
class Transposed(View):
    """A 2-D source with its rows and columns swapped."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[::-1]

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain[1], self.source.grain[0]

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out.T, column, row)


def transposed(source: Source) -> Source:
    return source.source if isinstance(source, Transposed) else Transposed(source)


@dataclass(frozen=True)
class Picked(View):
    """Some columns of a source, in any order."""

    indices: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], len(self.indices)

    def overhead(self, nbytes: int) -> int:
        return 2 * (nbytes + 16 * self.grain[1]) + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        wanted = np.array(self.indices[column : column + out.shape[1]])
        in_order = np.argsort(wanted).tolist()
        for _, group in groupby(in_order, lambda place: wanted[place] // self.grain[1]):
            places = list(group)  # those that share a chunk are read together
            left, right = int(wanted[places[0]]), int(wanted[places[-1]]) + 1
            for start, stop in spans(0, len(out), max(1, out.size // (right - left))):
                band = np.empty((stop - start, right - left), out.dtype)
                self.source.read(band, row + start, left)
                out[start:stop, places] = band[:, wanted[places] - left]


@dataclass(frozen=True)
class Joined:
    """Sources with the same columns, each below the one before."""

    sources: tuple[Source, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(source.shape[0] for source in self.sources), *self.sources[0].shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.sources[0].dtype

    @property
    def grain(self) -> tuple[int, int]:
        return max(source.grain for source in self.sources)

    def overhead(self, nbytes: int) -> int:
        return max(source.overhead(nbytes) for source in self.sources)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for source in self.sources:
            if len(own := out[: max(0, source.shape[0] - row)]):
                source.read(own, row, column)
                out = out[len(own) :]
            row = max(0, row - source.shape[0])


@dataclass(frozen=True)
class Layers(View):
    """The matrices of one of our 3-D arrays, each below the one before."""

    source: ChunkedArray

    @property
    def shape(self) -> tuple[int, ...]:
        layers, rows, columns = self.source.shape
        return layers * rows, columns

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.layer(0).grain

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for start, stop in spans(row, row + len(out), self.source.shape[1]):
            layer, first = divmod(start, self.source.shape[1])
            self.source.layer(layer).read(out[start - row : stop - row], first, column)
