"""Where a text file can be cut into ranges that are each whole rows, and can be read alone."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from .._threads import in_order
from ._block_scan import scan
from ._blocks import TextPosition, blocks, ranges, read_range
from ._dialect import Dialect

_BLOCK_BYTES = 4 << 20
_MOST_THREADS = 16


def text_bytes(start: TextPosition) -> int:
    """The bytes of text from here on. For a compressed file, that is a guess."""
    size = start.path.stat().st_size
    return max(0, min(start.end, size if start.seekable else 4 * size) - start.offset)


def cut_text(start: TextPosition, nbytes: int, dialect: Dialect) -> Iterator[TextPosition]:
    """Ranges of about `nbytes`. Only a pass shows which ends of lines are inside quotes."""
    size = text_bytes(start)
    if start.seekable and (count := round(size / nbytes)) > 1:
        step, top = size // count, start.offset
        wanted = top + step
        for end in _row_ends(start, min(_BLOCK_BYTES, step // 8 + 1), dialect):
            if wanted <= end < top + size - step // 2:
                yield replace(start, end=end)
                start, wanted = replace(start, offset=end), end + step - (end - top) % step
    yield start


def rejoined(starts: Iterable[TextPosition]) -> Iterator[TextPosition]:
    """Neighbouring ranges of one file, as one."""
    for _, own in groupby(starts, lambda start: start.path):
        first, *later = own
        yield replace(first, end=later[-1].end) if later else first


def _row_ends(start: TextPosition, size: int, dialect: Dialect) -> Iterator[int]:
    """Offsets about `size` apart, each after a row that has a value.

    Bare delimiters at the end of a range would be taken for what a spreadsheet leaves.
    """

    def check(unit: tuple[TextPosition, int]) -> tuple[TextPosition, int, bool]:
        block = read_range(*unit)
        whole = not scan(block, "").quotes or dialect.scan(block).end == len(block)
        return unit[0], unit[1] if whole else 0, _ends_with_a_value(block)

    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    with closing(in_order(check, ranges(start, size), threads)) as checked:
        for place, length, filled in checked:
            if not length:
                start = place
                break
            if filled:
                yield place.offset + length
        else:
            return
    for place, block in blocks(start, size, dialect):
        if _ends_with_a_value(block):
            yield place.offset + len(block)


def _ends_with_a_value(block: bytearray) -> bool:
    tail = bytes(memoryview(block)[-(64 << 10) :]).rstrip(b"\r\n")
    last = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :]
    return last[:64].lstrip(b'"-')[:1].isalnum()
