"""Enough of Thrift's compact protocol to move row groups from one Parquet footer to another.

PyArrow cannot do that, and cannot write one file from several threads.
"""

from collections.abc import Iterator
from typing import Any

TRUE, FALSE, I32, I64, BINARY, LIST, STRUCT = 1, 2, 5, 6, 8, 9, 12
_BYTE, _I16, _DOUBLE, _SET = 3, 4, 7, 10

# Each field's type and value, by its id. A list's value is its members' type, and its members.
Struct = dict[int, tuple[int, Any]]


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

    def struct(self) -> Struct:
        return {number: (kind, self._value(kind)) for number, kind, _ in self.fields()}

    def _value(self, kind: int) -> Any:
        """Any but a struct, a list or an integer stays as its bytes."""
        if kind == STRUCT:
            return self.struct()
        if kind in (_I16, I32, I64):
            return self.integer()
        if kind == LIST:
            count, inner = self.list_header()
            return inner, [self._value(_BYTE if inner <= FALSE else inner) for _ in range(count)]
        start = self.place
        self.skip(kind)
        return self.data[start : self.place]

    def skip(self, kind: int) -> None:
        if kind == STRUCT:
            for _, inner, _ in self.fields():
                self.skip(inner)
        elif kind in (LIST, _SET):
            count, inner = self.list_header()
            for _ in range(count):
                self.skip(_BYTE if inner in (TRUE, FALSE) else inner)
        elif kind == BINARY:
            length = self._varint()
            self.place += length
        elif kind in (_BYTE, _DOUBLE):
            self.place += 1 if kind == _BYTE else 8
        elif kind not in (TRUE, FALSE):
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


def signed(number: int) -> bytes:
    return varint(2 * number if number >= 0 else -2 * number - 1)


def list_of_structs(count: int) -> bytes:
    """The header of such a list."""
    return _list_header(count, STRUCT)


def struct_bytes(fields: Struct) -> bytes:
    """The reverse of `Cursor.struct`."""
    pieces, last = [], 0
    for number, (kind, value) in sorted(fields.items()):
        is_near = number - last < 16
        pieces.append(
            bytes([number - last << 4 | kind]) if is_near else bytes([kind]) + signed(number)
        )
        pieces.append(_value_bytes(kind, value))
        last = number
    return b"".join([*pieces, b"\0"])


def _value_bytes(kind: int, value: Any) -> bytes:
    if kind == STRUCT:
        return struct_bytes(value)
    if kind in (_I16, I32, I64):
        return signed(value)
    if kind == LIST:
        inner, members = value
        return _list_header(len(members), inner) + b"".join(_value_bytes(inner, m) for m in members)
    return value or b""


def _list_header(count: int, kind: int) -> bytes:
    return bytes([count << 4 | kind]) if count < 15 else bytes([0xF0 | kind]) + varint(count)
