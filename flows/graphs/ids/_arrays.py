"""The arrays of a hash table of ids.

The table holds each id once, end to end, and an id's *code* is its place there. A slot is 0, or has
32 bits of an id's hash above its code plus one. Those bits only say when to compare: ids are equal
if all their bytes are.
"""

from typing import NamedTuple

from ....clusters.device import Array


class Ids(NamedTuple):
    """Id `i` is the bytes `values[offsets[i] : offsets[i + 1]]` or, with no offsets, 8 bytes."""

    values: Array  # on the CPU, 7 bytes past the last id may be read
    offsets: Array

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1 if len(self.offsets) else len(self.values) // 8

    def part(self, start: int, stop: int) -> "Ids":
        if len(self.offsets):
            return Ids(self.values, self.offsets[start : stop + 1])
        return Ids(self.values[8 * start : 8 * stop], self.offsets)

    def nbytes_of(self, start: int, stop: int) -> int:
        if len(self.offsets):
            return int(self.offsets[stop]) - int(self.offsets[start])
        return 8 * (stop - start)


class TableArrays(NamedTuple):
    slots: Array  # uint64
    values: Array
    offsets: Array  # int64
    counts: Array  # uint32: how often each id has come
    totals: Array  # one uint64: the number of ids, above 36 bits that count their bytes
    hash_mask: int  # the bits of a hash that are used
