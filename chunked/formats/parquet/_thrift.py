"""Enough of Thrift's compact protocol to move row groups from one Parquet footer to another.

PyArrow cannot do that, and cannot write one file from several threads.
"""

from collections.abc import Iterator

I64, BINARY, LIST, STRUCT = 6, 8, 9, 12
_TRUE, _FALSE, _BYTE, _DOUBLE, _SET = 1, 2, 3, 7, 10


class Cursor:
    """A place in some bytes, which moves on as they are read."""

    def __init__(self, data: bytes) -> None:
        self.data, self.place = data, 0

    def fields(self) -> Iterator[tuple[int, int, int]]:
        """A struct's fields: id, type, and where its header starts. Read or skip each value."""
        number = 0
        while header := self.data[self.place]:
            start = self.place
            self.place += 1
            number = number + (header >> 4) if header >> 4 else self.integer()
            yield number, header & 15, start
        self.place += 1

    def list_header(self) -> tuple[int, int]:
        """The number of a list's members, and their type."""
        header = self.data[self.place]
        self.place += 1
        return self._varint() if header >> 4 == 15 else header >> 4, header & 15

    def integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def skip(self, kind: int) -> None:
        if kind == STRUCT:
            for _, inner, _ in self.fields():
                self.skip(inner)
        elif kind in (LIST, _SET):
            count, inner = self.list_header()
            for _ in range(count):
                self.skip(_BYTE if inner in (_TRUE, _FALSE) else inner)
        elif kind == BINARY:
            length = self._varint()
            self.place += length
        elif kind in (_BYTE, _DOUBLE):
            self.place += 1 if kind == _BYTE else 8
        elif kind not in (_TRUE, _FALSE):
            self._varint()

    def _varint(self) -> int:
        number = shift = 0
        while (byte := self.data[self.place]) & 128:
            number |= (byte & 127) << shift
            self.place, shift = self.place + 1, shift + 7
        self.place += 1
        return number | byte << shift


def varint(number: int) -> bytes:
    spelled = bytearray()
    while number >= 128:
        spelled.append(128 | number & 127)
        number >>= 7
    return bytes([*spelled, number])


def natural(number: int) -> bytes:
    """An integer that is not negative."""
    return varint(2 * number)


def list_of_structs(count: int) -> bytes:
    """The header of such a list."""
    return bytes([count << 4 | STRUCT]) if count < 15 else bytes([0xF0 | STRUCT]) + varint(count)
