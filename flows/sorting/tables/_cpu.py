"""`KeyKernels` for the CPU, and the search of sorted keys.

A row is sorted as one word: a few bytes of its key, and below them its number, which keeps the sort
stable. The bytes are the first in which the rows differ. Rows whose bytes tie are then sorted among
themselves in the same way, by the first bytes in which they differ.
"""

from typing import Any

import numba
import numpy as np

from ....chunked.stores.graph import leading_zeros
from ._gather import Bytes, multiples, pooled
from ._intrinsics import load_word, prefetch

_FEW = 16  # rows that insertion sorts
_MANY = 8192  # rows that are worth a call of NumPy's sort, which is vectorised
_AHEAD = 16  # rows


def order_keys(keys: Bytes, work: Any) -> np.ndarray:
    rows = len(keys.offsets) - 1
    mask = np.uint64((1 << rows.bit_length()) - 1)
    step = (64 - rows.bit_length()) // 8
    words, spare = multiples(1, rows, np.uint64), np.empty(min(rows, _MANY), np.uint64)
    outer = np.empty((len(spare), 2), np.int64)
    waiting, large = [(0, rows, 0)], np.empty((rows // _MANY, 3), np.int64)
    while waiting:
        start, stop, depth = waiting.pop()
        depth = _load_words(*keys, words, start, stop, depth, mask)
        if depth >= 0:
            words[start:stop].sort()
            found = _settle(
                *keys, words, start, stop, depth + step, step, mask, spare, outer, large
            )
            waiting += large[:found].tolist()
    words &= mask
    return pooled(words, np.uint32)


@numba.njit(forceinline=True)
def _word(offsets: np.ndarray, data: np.ndarray, row: Any, depth: int) -> Any:
    """Eight bytes of a key, with zeros past its end."""
    start = offsets[row] + depth
    left = offsets[row + np.uint64(1)] - start
    if left >= 8:
        return load_word(data, start)
    if left <= 0:
        return np.uint64(0)
    if start + left >= 8:
        return load_word(data, start + left - 8) << np.uint64(64 - 8 * left)
    word = np.uint64(0)
    for byte in range(left):
        word |= np.uint64(data[start + byte]) << np.uint64(56 - 8 * byte)
    return word


@numba.njit(nogil=True, cache=True, forceinline=True)
def _load_words(
    offsets: np.ndarray,
    data: np.ndarray,
    words: np.ndarray,
    start: int,
    stop: int,
    depth: Any,
    mask: Any,
) -> int:
    """Give rows that agree up to `depth` their next bytes that differ.

    Returns where those start, or -1 if the keys are equal.
    """
    first, differing = words[start] & mask, np.uint64(0)
    while not differing:
        if depth >= offsets[first + np.uint64(1)] - offsets[first]:
            return -1
        head = _word(offsets, data, first, depth)
        for place in range(np.uint64(start + 1), np.uint64(stop)):
            differing |= _word(offsets, data, words[place] & mask, depth) ^ head
        depth += np.int64(leading_zeros(differing)) // 8 if differing else 8
    for place in range(np.uint64(start), np.uint64(stop)):
        row = words[place] & mask
        words[place] = _word(offsets, data, row, depth) & ~mask | row
    return depth


@numba.njit(nogil=True, cache=True)
def _settle(
    offsets: np.ndarray,
    data: np.ndarray,
    words: np.ndarray,
    start: int,
    stop: int,
    depth: int,
    step: int,
    mask: Any,
    spare: np.ndarray,
    outer: np.ndarray,
    large: np.ndarray,
) -> int:
    """Sort the groups of rows whose sorted words tie, and so agree up to `depth`.

    Those with too many rows are listed in `large`, and their number is returned. `outer` is a stack
    of the groups that the present one lies in.
    """
    found, level, fetched, last = 0, 0, start, stop - 1
    while start < stop or level:
        if start == stop:
            level -= 1
            stop, depth = outer[level, 0], outer[level, 1]
            continue
        end = start + 1
        while end < stop and words[np.uint64(end)] ^ words[np.uint64(start)] <= mask:
            end += 1
        if end - start > _MANY:
            large[found, 0], large[found, 1], large[found, 2] = start, end, depth
            found += 1
        elif end - start > 1:
            fetched = max(fetched, start)
            while fetched < min(end + _AHEAD, last):
                prefetch(offsets, np.int64(words[np.uint64(min(fetched + _AHEAD, last))] & mask))
                prefetch(data, offsets[words[np.uint64(fetched)] & mask] + depth)
                fetched += 1
            deeper = _load_words(offsets, data, words, start, end, depth, mask)
            if deeper >= 0:
                _merge_sort(words, start, end, spare)
                outer[level, 0], outer[level, 1] = stop, depth
                level, stop, depth = level + 1, end, deeper + step
                continue
        start = end
    return found


@numba.njit(forceinline=True)
def _merge_sort(words: np.ndarray, start: int, stop: int, spare: np.ndarray) -> None:
    one = np.uint64(1)
    for first in range(start, stop, _FEW):
        for place in range(np.uint64(first + 1), np.uint64(min(first + _FEW, stop))):
            word, to = words[place], place
            while to > np.uint64(first) and words[to - one] > word:
                words[to] = words[to - one]
                to -= one
            words[to] = word
    width = _FEW
    while width < stop - start:
        for first in range(start, stop - width, 2 * width):
            for place in range(width):
                spare[place] = words[np.uint64(first + place)]
            left, right, to = np.uint64(0), np.uint64(first + width), np.uint64(first)
            end = np.uint64(min(first + 2 * width, stop))
            while left < np.uint64(width):
                other = words[right] if right < end else ~np.uint64(0)
                takes_right = np.uint64(other < spare[left])
                words[to] = min(other, spare[left])
                left, right, to = left + one - takes_right, right + takes_right, to + one
        width *= 2


@numba.njit(cache=True)
def search_keys(
    offsets: np.ndarray,
    data: np.ndarray,
    start: int,
    stop: int,
    wanted_offsets: np.ndarray,
    wanted_data: np.ndarray,
    after_equal: np.ndarray,
    places: np.ndarray,
) -> None:
    """Put in `places` where each wanted key goes among sorted ones: before equal ones, or after."""
    for wanted in range(len(places)):
        low, high = start, stop
        length = wanted_offsets[wanted + 1] - wanted_offsets[wanted]
        while low < high:
            middle, passes = (low + high) // 2, after_equal[wanted]
            for depth in range(0, length, 8):
                own = _word(offsets, data, np.uint64(middle), depth)
                other = _word(wanted_offsets, wanted_data, np.uint64(wanted), depth)
                if own != other:
                    passes = own < other
                    break
            low, high = (middle + 1, high) if passes else (low, middle)
        places[wanted] = low
