"""Quick looks at a block of text, for what would make its numbers or its rows need care.

Each is compiled so that it is one call without Python's lock: many threads that each made a dozen
would spend their time handing that over.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np


class BlockScan(NamedTuple):
    """Whether a block has quotes, comment marks, padded cells or blanks."""

    quotes: bool
    marks: bool  # of comments
    padded: bool  # a field that PyArrow may read as an integer, but would not write so: 07, 0x7, -0
    blanks: bool  # spaces or tabs, which PyArrow drops around a number


def scan(block: Any, marks: str) -> BlockScan:
    """Scan a block for what would keep it from being parsed as plain numbers.

    The block ends with a line's end. There are at most two marks.
    """
    codes = np.frombuffer(memoryview(block).toreadonly(), np.uint8)
    first = np.frombuffer(b"\n" + codes[:2].tobytes(), np.uint8)
    wanted = np.frombuffer((marks + "\0\0").encode(), np.uint8)
    return BlockScan(*map(max, _scan(first, *wanted[:2]), _scan(codes, *wanted[:2])))


@numba.njit(nogil=True, cache=True)
def _scan(codes: np.ndarray, mark: np.uint8, other: np.uint8) -> tuple[bool, bool, bool, bool]:
    """The compiled scan, which covers all but the first and the last byte."""
    quotes = marks = padded = blanks = False
    befores, owns, afters = codes[:-2], codes[1:-1], codes[2:]
    for index in range(len(owns)):
        before, own, after = befores[index], owns[index], afters[index]
        quotes |= own == 34
        blanks |= (own == 32) | (own == 9)
        marks |= (own == mark) | (own == other)
        leading = (own == 48) & (np.uint8(before - 48) > 9) & (before != 46)  # a number's first 0
        more = (np.uint8(after - 48) < 10) | (np.uint8(after | 32) == 120)  # a digit, or x
        padded |= leading & (more | ((before == 45) & (after != 46)))
    return quotes, marks, padded, blanks


class PlainCounts(NamedTuple):
    lines: int
    delimiters: int
    loose_ends: bool  # whether a line is blank, ends in a delimiter, or has a carriage return


def count_plain(block: Any, delimiter: str, marks: str, header: bytes) -> PlainCounts | None:
    """None if a block that ends with a line may need more than to be split at its delimiters.

    It looks only at neighbouring bytes, and so is several times as quick as `scan_rows`.
    """
    codes = np.frombuffer(memoryview(block).toreadonly(), np.uint8)
    if len(codes) < 2 or codes[0] in b"\r\n" or len(header) == 1:
        return None
    first = np.frombuffer(b"\n" + codes[:2].tobytes(), np.uint8)
    last = np.frombuffer(codes[-2:].tobytes() + b"\n", np.uint8)
    wanted = delimiter.encode() + (marks + '""')[:2].encode() + (header + b'""')[:2]
    found = [_count_plain(part, *np.frombuffer(wanted, np.uint8)) for part in (first, codes, last)]
    doubts, lines, delimiters, loose_ends = map(sum, zip(*found, strict=True))
    return None if doubts else PlainCounts(lines, delimiters, bool(loose_ends))


@numba.njit(nogil=True, cache=True)
def _count_plain(
    codes: np.ndarray,
    delimiter: np.uint8,
    mark: np.uint8,
    other_mark: np.uint8,
    header_first: np.uint8,
    header_second: np.uint8,
) -> tuple[bool, int, int, bool]:
    """The compiled count, which covers all but the first and the last byte."""
    doubt = loose_ends = False
    lines = delimiters = 0
    for start in range(0, len(codes) - 2, 128):  # so that the sums are of bytes, many at a time
        stop = min(start + 128, len(codes) - 2)
        befores, owns, afters = codes[start:stop], codes[start + 1 :], codes[start + 2 :]
        own_lines = own_delimiters = np.uint8(0)
        for index in range(len(befores)):
            before, own, after = befores[index], owns[index], afters[index]
            starts_line = (before == 10) | (before == 13)
            starts_cell = starts_line | (before == delimiter)
            ends_cell = (after == 10) | (after == 13) | (after == delimiter)
            blank = ((own == 32) | (own == 9)) & (own != delimiter)
            doubt |= (own == 34) | (starts_cell & (own == 39)) | (blank & (starts_cell | ends_cell))
            odd = (own == delimiter) | (own == mark) | (own == other_mark) | (own == 0xEF)
            doubt |= starts_line & (odd | ((own == header_first) & (after == header_second)))
            loose_ends |= (own == 13) | (starts_cell & (own == 10))
            own_lines = np.uint8(own_lines + (own == 10))
            own_delimiters = np.uint8(own_delimiters + (own == delimiter))
        lines, delimiters = lines + int(own_lines), delimiters + int(own_delimiters)
    return doubt, lines, delimiters, loose_ends


class RowScan(NamedTuple):
    """What a block's rows are like, if it starts with one."""

    end: int  # of its last whole row, or -1 if comments or odd quotes leave that to the dialect
    tidy: bool  # whether PyArrow can parse it as it is
    apostrophes: bool  # whether a cell starts with one, and so may be escaped


_END, _DELIMITER, _BLANK, _MARK, _QUOTE, _ODD, _APOSTROPHE = (1 << bit for bit in range(7))


@cache
def byte_classes(delimiters: str, blanks: str, marks: str, odd: str, quotes: bool) -> np.ndarray:
    """What each byte means to `scan_rows`. A block with an `odd` one is never tidy."""
    classes = np.zeros(256, np.uint8)
    meanings = ("\r\n", _END), (delimiters, _DELIMITER), (blanks, _BLANK), (marks, _MARK)
    for characters, bit in (*meanings, (odd, _ODD), ('"' * quotes, _QUOTE), ("'", _APOSTROPHE)):
        classes[list(characters.encode())] |= bit
    return classes


def scan_rows(block: Any, classes: np.ndarray, header: bytes = b"") -> RowScan:
    """Follow the quotes of a block that ends with a line. A row like `header` makes it untidy."""
    codes = np.frombuffer(memoryview(block).toreadonly(), np.uint8)
    return RowScan(*_scan_rows(codes, classes, np.frombuffer(header, np.uint8)))


@numba.njit(nogil=True, cache=True)
def _scan_rows(
    codes: np.ndarray, classes: np.ndarray, header: np.ndarray
) -> tuple[int, bool, bool]:
    size, place, end, tidy, apostrophes = len(codes), 0, 0, True, False
    before, filled, begun = _END, False, False  # the last byte's class; what this row has had
    while place < size:
        own = classes[codes[place]]
        if before & _END:
            same = 0
            while same < min(len(header), size - place) and codes[place + same] == header[same]:
                same += 1
            repeated = same > 0 and same == len(header)
            if repeated or codes[place] == 0xEF or (own & _END and not place):  # 0xEF starts a BOM
                tidy = False
        place += 1
        if not own:
            while place < size and not classes[codes[place]]:
                place += 1
            before, filled, begun = 0, True, True
            continue
        edge, parts = before & (_END | _DELIMITER), own & (_END | _DELIMITER)
        if own & _QUOTE:
            start = place
            while place < size:
                place += 1
                if codes[place - 1] == 34:
                    if place == size or codes[place] != 34:
                        break
                    place += 1
            if not edge or (place < size and not classes[codes[place]] & (_END | _DELIMITER)):
                return -1, False, True
            filled |= place > start + 1
            apostrophes |= start < size and codes[start] == 39
        elif own & _MARK and not filled:
            return -1, False, True
        elif own & _ODD or (own & _BLANK and edge) or (parts and before & _BLANK):
            tidy = False
        elif not own & (_END | _DELIMITER | _BLANK):
            filled = True
            apostrophes |= bool(edge and own & _APOSTROPHE)
        if own & _END:
            tidy &= filled or not begun
            end, filled = place, False
        before, begun = own, not own & _END
    return end, tidy, apostrophes or not tidy
