"""What is sorted: arrays of equal length, some of which are keys."""

from dataclasses import dataclass

from ...chunked._sources import Source


@dataclass(frozen=True)
class Key:
    array: int
    descending: bool = False


@dataclass(frozen=True)
class Records:
    arrays: tuple[Source, ...]
    keys: tuple[Key, ...] = (Key(0),)  # the most significant first
    held: int = 0  # host bytes that reading the arrays keeps for as long as it lasts

    @property
    def rows(self) -> int:
        return self.arrays[0].shape[0]

    @property
    def row_bytes(self) -> int:
        return sum(array.dtype.itemsize for array in self.arrays)

    def overhead(self, nbytes: int) -> int:
        return max(array.overhead(nbytes) for array in self.arrays)
