"""One quick look at a block of text, for what would make its numbers need care.

It is compiled so that it is one call without Python's lock: many threads that each made a dozen
would spend their time handing that over.
"""

from typing import Any, NamedTuple

import numba
import numpy as np


class BlockScan(NamedTuple):
    """Whether a block has quotes, comment marks or padded cells."""

    quotes: bool
    marks: bool  # of comments
    padded: bool  # a field that PyArrow may read as an integer, but would not write so: 07, 0x7, -0


def scan(block: Any, marks: str) -> BlockScan:
    """Scan a block for what would keep it from being parsed as plain numbers.

    The block ends with a line's end. There are at most two marks.
    """
    codes = np.frombuffer(memoryview(block).toreadonly(), np.uint8)
    first = np.frombuffer(b"\n" + codes[:2].tobytes(), np.uint8)
    wanted = np.frombuffer((marks + "\0\0").encode(), np.uint8)
    return BlockScan(*map(max, _scan(first, *wanted[:2]), _scan(codes, *wanted[:2])))


@numba.njit(nogil=True, cache=True)
def _scan(codes: np.ndarray, mark: np.uint8, other: np.uint8) -> tuple[bool, bool, bool]:
    """The compiled scan, which covers all but the first and the last byte."""
    quotes = marks = padded = False
    befores, owns, afters = codes[:-2], codes[1:-1], codes[2:]
    for index in range(len(owns)):
        before, own, after = befores[index], owns[index], afters[index]
        quotes |= own == 34
        marks |= (own == mark) | (own == other)
        leading = (own == 48) & (np.uint8(before - 48) > 9) & (before != 46)  # a number's first 0
        more = (np.uint8(after - 48) < 10) | (np.uint8(after | 32) == 120)  # a digit, or x
        padded |= leading & (more | ((before == 45) & (after != 46)))
    return quotes, marks, padded
