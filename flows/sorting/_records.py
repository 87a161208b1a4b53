"""What is sorted: arrays of equal length, some of which are keys."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...chunked.arrays import Source
from ...clusters.device import Array


@dataclass(frozen=True)
class SortKey:
    array: int
    descending: bool = False


@dataclass(frozen=True)
class Text:
    """Rows of bytes. Where an array's shape and dtype are asked for, it stands for its offsets."""

    offsets: Source
    values: Source
    dtype = np.dtype("int64")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.offsets.shape[0] - 1,)

    def overhead(self, nbytes: int) -> int:
        return max(self.offsets.overhead(nbytes), self.values.overhead(nbytes))

    def start_of(self, row: int) -> int:
        self.offsets.read(found := np.empty(1, np.int64), row)
        return int(found[0])


class Texts(NamedTuple):
    """A batch's text on the device: row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    values: Array


def row_count(values: Array) -> int:
    return len(values.offsets) - 1 if isinstance(values, Texts) else len(values)


@dataclass(frozen=True)
class Records:
    arrays: tuple[Source | Text, ...]
    keys: tuple[SortKey, ...] = (SortKey(0),)  # the most significant first
    held: int = 0  # host bytes that reading the arrays keeps for as long as it lasts
    unique: bool = False  # equal keys become one record, with the sum of the last array
    lengths: tuple[int, ...] = ()  # entry n: the rows whose text has under 2^n bytes, and half that

    @property
    def rows(self) -> int:
        return self.arrays[0].shape[0]

    @property
    def texts(self) -> dict[int, Text]:
        return {index: array for index, array in enumerate(self.arrays) if isinstance(array, Text)}

    @property
    def row_bytes(self) -> int:
        """Without the text itself."""
        return sum(array.dtype.itemsize for array in self.arrays)

    @property
    def text_bytes(self) -> int:
        return sum(text.values.shape[0] for text in self.texts.values())

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_bytes + self.text_bytes

    @property
    def alone(self) -> bool:
        """One array of numbers is sorted as it is, with no permutation."""
        return len(self.arrays) == 1 and not self.texts

    @property
    def even(self) -> bool:
        """Whether a range of the output's rows has a size that is known beforehand."""
        return not self.texts and not self.unique

    def text_of(self, rows: int) -> int:
        """The most text that any `rows` rows can have."""
        total = 0
        for bits, count in reversed(list(enumerate(self.lengths))):
            total, rows = total + min(rows, count) * ((1 << bits) - 1), max(0, rows - count)
        return min(total, self.text_bytes)

    def overhead(self, nbytes: int) -> int:
        return max(array.overhead(nbytes) for array in self.arrays)
