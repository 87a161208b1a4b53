"""`IdKernels` for the CPU.

A look-up misses the cache up to three times in a row: at its slot, its offsets and its bytes. So
ids go in blocks, and each of those is fetched for a whole block before any id is compared.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from dask.system import CPU_COUNT

from ....chunked.stores.graph import (
    atomic_add,
    compare_and_swap,
    load_acquire,
    load_word,
    prefetch,
    store_release,
)
from ._arrays import Ids, TableArrays

_BLOCK, _MERGED = 64, 1 << 17  # ids that are looked up together, and that a thread merges
_BUSIEST = 2048  # the first codes are mostly hubs, and threads would fight over their counts
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)  # as a slot's code, `_LOW` is "on its way"
_BYTE_BITS, _ONE = np.uint64(36), np.uint64(1)
_FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)

# Nothing here allocates, so no array needs its references counted.
_njit: Any = numba.njit
_kernel, _inlined = _njit(nogil=True, cache=True, _nrt=False), _njit(forceinline=True, _nrt=False)


def intern(table: TableArrays, ids: Ids, codes: np.ndarray, stride: int) -> None:
    room = np.empty((2, _BLOCK), np.uint64), np.zeros(_BUSIEST, np.uint32)
    _intern(*table[:-1], np.uint64(table.hash_mask), *ids, ids.rows, codes, stride, *room)


def index(table: TableArrays, start: int, stop: int) -> None:
    _index(*table[:3], np.uint64(table.hash_mask), start, stop, np.empty(_BLOCK, np.uint64))


def order_bytes(ids: Ids, work: np.ndarray) -> np.ndarray:
    """The merge sort that `order.cu` describes."""
    rows, width = ids.rows, 1
    words, positions = work[: 16 * rows].view(np.uint64), work[16 * rows : 24 * rows].view("uint32")
    front, back = (words[:rows], positions[:rows]), (words[rows:], positions[rows:])
    shared = _make_words(*ids, *front)
    with ThreadPoolExecutor(min(CPU_COUNT, 16)) as threads:
        while width < rows:
            merge = partial(_merge_pairs, *ids, shared, width, *front, *back)
            starts = range(0, rows, step := max(2 * width, _MERGED))
            list(threads.map(merge, starts, (min(rows, start + step) for start in starts)))
            front, back, width = back, front, 2 * width
    return front[1]


@numba.njit(nogil=True, cache=True)
def measure(offsets: np.ndarray, order: np.ndarray, places: np.ndarray) -> None:
    places[0] = total = 0
    for place in range(len(order)):
        total += offsets[order[place] + 1] - offsets[order[place]]
        places[place + 1] = total


def spell(ids: Ids, order: np.ndarray, places: np.ndarray, start: int, out: np.ndarray) -> None:
    _spell(*ids, order, places, int(places.searchsorted(start, "right")) - 1, start, out)


@numba.njit(nogil=True, cache=True)
def invert(order: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(order)):
        out[order[place]] = place


@numba.njit(nogil=True, cache=True)
def _spell(
    values: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    place: int,
    start: int,
    out: np.ndarray,
) -> None:
    at, stop = start, start + len(out)
    while at < stop:
        if place + 32 < len(order):
            prefetch(offsets, order[place + 32])
            prefetch(values, offsets[order[place + 16]])
        shift, end = offsets[order[place]] - places[place], min(stop, places[place + 1])
        for byte in range(at, end):
            out[np.uint64(byte - start)] = values[np.uint64(byte + shift)]
        place, at = place + 1, end


@_inlined
def _same_up_to(values: np.ndarray, one: int, other: int, same: int, most: int) -> int:
    while same < most and values[np.uint64(one + same)] == values[np.uint64(other + same)]:
        same += 1
    return same


@_kernel
def _make_words(
    values: np.ndarray, offsets: np.ndarray, words: np.ndarray, rows: np.ndarray
) -> int:
    """Returns the number of bytes that all the ids start with."""
    shared = offsets[1]
    for row in range(len(rows)):
        most = min(shared, offsets[row + 1] - offsets[row])
        shared = _same_up_to(values, offsets[0], offsets[row], np.int64(0), most)
    for row in range(len(rows)):
        left = offsets[row + 1] - offsets[row] - shared
        word = np.uint64(min(left, 8))
        for byte in range(min(left, 7)):
            word |= np.uint64(values[offsets[row] + shared + byte]) << np.uint64(56 - 8 * byte)
        words[row], rows[row] = word, row
    return shared


@_kernel
def _merge_pairs(
    values: np.ndarray,
    offsets: np.ndarray,
    shared: int,
    width: int,
    words: np.ndarray,
    rows: np.ndarray,
    words_out: np.ndarray,
    rows_out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, 2 * width):
        middle, last = min(first + width, stop), min(first + 2 * width, stop)
        left, right = first, middle
        for place in range(first, last):
            takes_right = left == middle
            if left < middle and right < last:
                takes_right = words[right] < words[left]
                if words[right] == words[left]:
                    one, other = offsets[rows[right]], offsets[rows[left]]
                    length = offsets[rows[right] + 1] - one
                    shorter = min(length, offsets[rows[left] + 1] - other)
                    same = _same_up_to(values, one, other, shared + 7, shorter)
                    takes_right = length == shorter
                    if same < shorter:
                        takes_right = values[one + same] < values[other + same]
            taken = left + takes_right * (right - left)
            words_out[place], rows_out[place] = words[taken], rows[taken]
            left, right = left + 1 - takes_right, right + takes_right


@_inlined
def _word(values: np.ndarray, start: int, left: int) -> Any:
    """Eight bytes, or the `left` that an id still has."""
    word = load_word(values, start)
    return word if left >= 8 else word & (_ONE << np.uint64(8 * left)) - _ONE


@_inlined
def _hash(values: np.ndarray, offsets: np.ndarray, row: int) -> Any:
    if len(offsets) == 0:
        mixed = load_word(values, 8 * row) * _FIRST
    else:
        start, left = np.int64(offsets[row]), np.int64(offsets[row + 1] - offsets[row])
        mixed = np.uint64(left) * _SECOND
        while left > 0:
            mixed = (mixed ^ mixed >> _HALF ^ _word(values, start, left)) * _FIRST
            start, left = start + 8, left - 8
    mixed = (mixed ^ mixed >> _HALF) * _SECOND
    return mixed ^ mixed >> _HALF


@_inlined
def _are_same(known: np.ndarray, at: int, values: np.ndarray, start: int, left: int) -> bool:
    while left > 0 and _word(known, at, left) == _word(values, start, left):
        at, start, left = at + 8, start + 8, left - 8
    return left <= 0


@_inlined
def _home(hashed: Any, slots: int) -> Any:
    return np.int64((hashed >> _HALF) * np.uint64(slots) >> _HALF)


@_kernel
def _intern(
    slots: np.ndarray,
    known: np.ndarray,
    known_offsets: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    mask: Any,
    values: np.ndarray,
    offsets: np.ndarray,
    rows: int,
    codes: np.ndarray,
    stride: int,
    block: np.ndarray,
    own_counts: np.ndarray,
) -> None:
    fixed, size = len(offsets) == 0, len(slots)
    for first in range(0, rows, _BLOCK):
        many, likely = min(_BLOCK, rows - first), 0
        for each in range(many):
            block[0, each] = _hash(values, offsets, first + each) & mask
            prefetch(slots, _home(block[0, each], size))
        for each in range(many):
            slot, tag = _home(block[0, each], size), block[0, each] & _LOW
            seen = load_acquire(slots, slot)
            while seen != 0 and seen >> _HALF != tag:
                slot = slot + 1 if slot + 1 < size else 0
                seen = load_acquire(slots, slot)
            if seen != 0 and seen & _LOW != _LOW:
                code = np.int64(seen & _LOW) - 1
                prefetch(counts, code)
                if fixed:
                    prefetch(known, 8 * code)
                else:
                    prefetch(known_offsets, code)
                    block[1, likely] = code
                    likely += 1
        for each in range(likely):
            prefetch(known, known_offsets[block[1, each]])

        for each in range(many):
            row = first + each
            start = 8 * row if fixed else offsets[row]
            length = 8 if fixed else offsets[row + 1] - start
            slot, tag = _home(block[0, each], size), block[0, each] << _HALF
            while True:
                seen = load_acquire(slots, slot)
                if seen == 0 and compare_and_swap(slots, slot, seen, tag | _LOW):
                    before = atomic_add(totals, 0, _ONE << _BYTE_BITS | np.uint64(length))
                    code = np.int64(before >> _BYTE_BITS)
                    at = np.int64(before & (_ONE << _BYTE_BITS) - _ONE)
                    for byte in range(length):
                        known[np.uint64(at + byte)] = values[np.uint64(start + byte)]
                    if not fixed:  # the thread that has the code before may not have written yet
                        known_offsets[code], known_offsets[code + 1] = at, at + length
                    counts[code] = 0
                    store_release(slots, slot, tag | np.uint64(code + 1))
                    break
                if seen == 0 or seen == tag | _LOW:  # another thread is filling this slot
                    continue
                if seen & ~_LOW == tag:
                    code = np.int64(seen & _LOW) - 1
                    if fixed:
                        same = load_word(known, 8 * code) == load_word(values, start)
                    else:
                        at = known_offsets[code]
                        same = known_offsets[code + 1] - at == length
                        same = same and _are_same(known, at, values, start, length)
                    if same:
                        break
                slot = slot + 1 if slot + 1 < size else 0
            codes[row * stride] = code
            if code < _BUSIEST:
                own_counts[code] += 1
            else:
                atomic_add(counts, code, 1)
    for code in range(_BUSIEST):
        if own_counts[code]:
            atomic_add(counts, code, own_counts[code])


@_kernel
def _index(
    slots: np.ndarray,
    known: np.ndarray,
    offsets: np.ndarray,
    mask: Any,
    start: int,
    stop: int,
    hashes: np.ndarray,
) -> None:
    size = len(slots)
    for first in range(start, stop, _BLOCK):
        many = min(_BLOCK, stop - first)
        for each in range(many):
            hashes[each] = _hash(known, offsets, first + each) & mask
            prefetch(slots, _home(hashes[each], size))
        for each in range(many):
            slot, entry = _home(hashes[each], size), hashes[each] << _HALF
            while not compare_and_swap(slots, slot, 0, entry | np.uint64(first + each + 1)):
                slot = slot + 1 if slot + 1 < size else 0
