"""What is sorted: arrays of numbers, of equal length, some of which are keys."""

from dataclasses import dataclass

from ...chunked.arrays import Source


@dataclass(frozen=True)
class SortKey:
    array: int
    descending: bool = False


@dataclass(frozen=True)
class Records:
    arrays: tuple[Source, ...]
    keys: tuple[SortKey, ...] = (SortKey(0),)  # the most significant first
    held: int = 0  # host bytes that reading the arrays keeps for as long as it lasts

    @property
    def rows(self) -> int:
        return self.arrays[0].shape[0]

    @property
    def row_bytes(self) -> int:
        return sum(array.dtype.itemsize for array in self.arrays)

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def alone(self) -> bool:
        """One array is sorted as it is, with no permutation."""
        return len(self.arrays) == 1

    def overhead(self, nbytes: int) -> int:
        return max(array.overhead(nbytes) for array in self.arrays)
