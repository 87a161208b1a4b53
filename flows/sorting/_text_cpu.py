"""The CPU's kernels for text. `text.cu` has the same ones.

Text has no fixed number of digits, so it is merge sorted. Each row travels with a *word*: its seven
bytes after those that all rows share, and how many more it has, up to 8. Most comparisons end
there.
"""

from typing import Any

import numba
import numpy as np

from ._records import Texts


@numba.njit(nogil=True, cache=True)
def sort_text(
    offsets: np.ndarray,
    text: np.ndarray,
    descending: bool,
    words: np.ndarray,
    spare_words: np.ndarray,
    rows: np.ndarray,
    spare_rows: np.ndarray,
) -> bool:
    """Sort `rows` stably by their text. Returns whether the result is in `spare_rows`."""
    count, width, moved = len(rows), 1, False
    shared = offsets[1] - offsets[0] if count else 0
    for row in range(count):
        shared = _same_up_to(text, offsets[0], offsets[row], 0, min(shared, _length(offsets, row)))
    for place, row in enumerate(rows):
        left, word = _length(offsets, row) - shared, np.uint64(0)
        for byte in range(min(left, 7)):
            word |= np.uint64(text[offsets[row] + shared + byte]) << np.uint64(56 - 8 * byte)
        words[place] = word | np.uint64(min(left, 8))

    while width < count:
        for first in range(0, count, 2 * width):
            middle, last = min(first + width, count), min(first + 2 * width, count)
            left, right = first, middle
            for place in range(first, last):
                takes_right = left == middle
                if left < middle and right < last:
                    one, other = (left, right) if descending else (right, left)
                    takes_right = words[one] < words[other]
                    if words[one] == words[other] and words[one] & np.uint64(8):
                        takes_right = _is_before(offsets, text, rows[one], rows[other], shared + 7)
                taken = right if takes_right else left
                spare_words[place], spare_rows[place] = words[taken], rows[taken]
                left, right = left + (not takes_right), right + takes_right
        words, spare_words, rows, spare_rows = spare_words, words, spare_rows, rows
        width, moved = 2 * width, not moved
    return moved


def mark_changes(texts: Texts, order: np.ndarray, changes: np.ndarray) -> None:
    _mark_changes(*texts, order, changes)


def gather_text(
    texts: Texts, rows: np.ndarray, places: np.ndarray, start: int, out: np.ndarray
) -> None:
    _gather_text(*texts, rows, places, start, out)


@numba.njit(nogil=True, cache=True)
def _mark_changes(
    offsets: np.ndarray, text: np.ndarray, order: np.ndarray, changes: np.ndarray
) -> None:
    for place in range(1, len(order)):
        one, other = order[place - 1], order[place]
        length = _length(offsets, one)
        changes[place] |= (
            length != _length(offsets, other)
            or _same_up_to(text, offsets[one], offsets[other], 0, length) < length
        )


@numba.njit(nogil=True, cache=True)
def _gather_text(
    offsets: np.ndarray,
    text: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    index, at, stop = np.searchsorted(places, start, side="right") - 1, start, start + len(out)
    while at < stop:
        shift, end = offsets[rows[index]] - places[index], min(stop, places[index + 1])
        for byte in range(at, end):
            out[np.uint64(byte - start)] = text[np.uint64(byte + shift)]
        index, at = index + 1, end


@numba.njit(forceinline=True)
def _length(offsets: np.ndarray, row: int) -> int:
    return offsets[row + 1] - offsets[row]


@numba.njit(forceinline=True)
def _same_up_to(text: np.ndarray, one: Any, other: Any, same: int, most: int) -> int:
    while same < most and text[np.uint64(one + same)] == text[np.uint64(other + same)]:
        same += 1
    return same


@numba.njit(forceinline=True)
def _is_before(offsets: np.ndarray, text: np.ndarray, one: int, other: int, same: int) -> Any:
    shorter = min(_length(offsets, one), _length(offsets, other))
    same = _same_up_to(text, offsets[one], offsets[other], same, shorter)
    if same == shorter:
        return _length(offsets, one) < _length(offsets, other)
    return text[offsets[one] + same] < text[offsets[other] + same]
