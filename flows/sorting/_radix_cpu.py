"""The CPU's stable radix sort, from the most significant digit down.

A stretch is spread over buckets by the leading bits of its own range of keys, so bits that do not
vary cost nothing. After one or two spreads a bucket fits the cache, and the last few keys of each
are put right by insertion. As on the GPU, values move as raw bits, and so keep them.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from dask.system import CPU_COUNT

from ...chunked.stores.graph import leading_zeros, lean_kernel
from ._key_bits import Ordering

_BITS, _FEW = 11, 24
_THREADED = 1 << 17  # keys

Side = tuple[np.ndarray, np.ndarray]  # words, and the positions that move with them, if any


def radix_sort(front: Side, back: Side, order: Ordering) -> None:
    """Sort `front`, with `back` as room."""
    rows, threads = len(front[0]), min(CPU_COUNT, 16)
    if rows < _THREADED or threads == 1:
        _finish(front, back, order, np.array([[0, rows, 0]]))
        return
    with ThreadPoolExecutor(threads) as pool:
        large, small = [(0, rows, 0)], []
        while large:  # all the threads spread a stretch that is more than one's share
            start, stop, moved = large.pop()
            source, target = (back, front) if moved else (front, back)
            ends = _spread_together(pool, threads, source, target, start, stop, order)
            if ends is None:
                small.append((start, stop, moved))
                continue
            for bucket in zip([start, *ends[:-1]], ends, [1 - moved] * len(ends), strict=True):
                size = bucket[1] - bucket[0]
                (large if size > max(_THREADED, rows // (2 * threads)) else small).append(bucket)
        stretches = np.array(small)
        shares = [stretches[first :: 4 * threads].copy() for first in range(4 * threads)]
        list(pool.map(lambda share: _finish(front, back, order, share), shares))


def _spread_together(
    pool: ThreadPoolExecutor,
    threads: int,
    source: Side,
    target: Side,
    start: int,
    stop: int,
    order: Ordering,
) -> list[int] | None:
    """Returns the buckets' ends, or None if the keys are all equal."""
    cuts = np.linspace(start, stop, threads + 1).astype(np.int64).tolist()

    def each(kernel: Any, sides: tuple, *rest: Any, rows: Any = None) -> list[Any]:
        def run(part: int) -> Any:
            own = () if rows is None else (rows[part],)
            return kernel(*sides, cuts[part], cuts[part + 1], order, *rest, *own)

        return list(pool.map(run, range(threads)))

    lows, highs = zip(*each(_extremes, source[:1]), strict=True)
    low, width = min(lows), (max(highs) - min(lows)).bit_length()
    if not width:
        return None
    digit = np.uint64(low), np.uint64(max(0, width - _BITS))
    each(_count, source[:1], *digit, rows=(counts := np.zeros((threads, 1 << _BITS), np.int64)))
    ends = start + counts.T.cumsum().reshape(-1, threads).T
    each(_move, (source, target), *digit, rows=np.ascontiguousarray(ends - counts))
    return ends[-1].tolist()


@numba.njit(forceinline=True)
def _key(word: Any, order: Ordering) -> Any:
    sign, infinity, flip = order
    bits = np.uint64(word)
    if not infinity:
        return bits ^ sign ^ flip
    if bits & ~sign > infinity:
        return sign | sign - np.uint64(1)  # NaN goes last either way
    return (bits ^ (sign | sign - np.uint64(1)) if bits > sign else bits | sign) ^ flip


@lean_kernel
def _extremes(words: np.ndarray, start: int, stop: int, order: Ordering) -> tuple[Any, Any]:
    low = high = _key(words[start], order)
    for place in range(np.uint64(start), np.uint64(stop)):
        key = _key(words[place], order)
        low, high = min(low, key), max(high, key)
    return low, high


@lean_kernel
def _count(
    words: np.ndarray,
    start: int,
    stop: int,
    order: Ordering,
    low: Any,
    shift: Any,
    counts: np.ndarray,
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        counts[_key(words[place], order) - low >> shift] += 1


@lean_kernel
def _move(
    source: Side,
    target: Side,
    start: int,
    stop: int,
    order: Ordering,
    low: Any,
    shift: Any,
    places: np.ndarray,
) -> None:
    """Each bucket's place moves from its start to its end."""
    (words, positions), (words_out, positions_out) = source, target
    for place in range(np.uint64(start), np.uint64(stop)):
        word = words[place]
        bucket = _key(word, order) - low >> shift
        to = np.uint64(places[bucket])
        places[bucket], words_out[to] = to + np.uint64(1), word
        if len(positions):
            positions_out[to] = positions[place]


@lean_kernel
def _insert(source: Side, front: Side, start: int, stop: int, order: Ordering) -> None:
    """An insertion sort into `front`, which may be the source."""
    (words, positions), (words_out, positions_out) = source, front
    one, first, pairs = np.uint64(1), np.uint64(start), len(positions) > 0
    for place in range(first, np.uint64(stop)):
        word, position, to = words[place], positions[place] if pairs else np.uint32(0), place
        key = _key(word, order)
        while to > first and _key(words_out[to - one], order) > key:
            words_out[to] = words_out[to - one]
            if pairs:
                positions_out[to] = positions_out[to - one]
            to -= one
        words_out[to] = word
        if pairs:
            positions_out[to] = position


def _finish(front: Side, back: Side, order: Ordering, stretches: np.ndarray) -> None:
    """Sort each (start, stop, whether it is in `back`) into `front`."""
    waiting = np.empty((12 << _BITS, 3), np.int64)  # a stack: each spread takes six bits or more
    _finish_each(front, back, order, stretches, waiting, np.empty(1 << _BITS, np.int64))


@lean_kernel
def _finish_each(
    front: Side,
    back: Side,
    order: Ordering,
    stretches: np.ndarray,
    waiting: np.ndarray,
    places: np.ndarray,
) -> None:
    taken = depth = 0
    while depth or taken < len(stretches):
        own = waiting[depth - 1] if depth else stretches[taken]
        start, stop, moved = own[0], own[1], own[2]
        taken, depth = (taken, depth - 1) if depth else (taken + 1, 0)
        source, target = (back, front) if moved else (front, back)
        low = high = np.uint64(0)
        if stop - start > _FEW:
            low, high = _extremes(source[0], start, stop, order)
        if low == high:
            _insert(source, front, start, stop, order)
            continue
        bits = min(_BITS, 65 - leading_zeros(stop - start))
        shift = np.uint64(max(0, 64 - np.int64(leading_zeros(high - low)) - bits))
        buckets = np.int64(high - low >> shift) + 1
        for bucket in range(buckets):
            places[bucket] = 0
        _count(source[0], start, stop, order, low, shift, places)
        total = start
        for bucket in range(buckets):
            places[bucket], total = total, total + places[bucket]
        _move(source, target, start, stop, order, low, shift, places)
        # Small buckets that lie together are finished together: none reaches into another.
        first = begin = start
        for bucket in range(buckets):
            end = places[bucket]
            if end - begin > _FEW and shift:
                _insert(target, front, first, begin, order)
                waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = begin, end, 1 - moved
                first, depth = end, depth + 1
            begin = end
        _insert(target, front, first, stop, order)
