"""The `gap512` encoding of a partition's edges. `docs/formats.md` gives the layout byte by byte.

An edge is one uint64, `target << 32 | source`, so that sorting edges puts them in CSR order.
Sources are stored as gaps of one to four bytes, and every 512th edge is a restart point.
"""

from typing import Any

import numba
import numpy as np

ENCODING = "gap512"
GROUP = 512  # edges
HEADER_WORDS = 2  # a group's first gap byte, and the rows that start before it
PLANE_WORDS = 48  # 16 words each: the length's low bit, its high bit, "starts a row"
_TAIL = 8  # spare bytes, so that decoders may load whole words


def group_count(edges: int) -> int:
    return -(-edges // GROUP)


def packed_bound(edges: int) -> int:
    """The most bytes that this many edges can take."""
    return group_count(edges) * 4 * (HEADER_WORDS + PLANE_WORDS + 2 * GROUP) + 2 * _TAIL


def sections(
    packed: np.ndarray, edges: int, rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A partition's headers, bit planes, targets and gap bytes, as views."""
    planes = 4 * HEADER_WORDS * group_count(edges)
    targets = planes + 4 * PLANE_WORDS * group_count(edges)
    gaps = targets + 4 * rows
    return (
        packed[:planes].view(np.uint32).reshape(-1, HEADER_WORDS),
        packed[planes:targets].view(np.uint32).reshape(-1, PLANE_WORDS),
        packed[targets:gaps].view(np.uint32),
        packed[gaps:],
    )


def pack(edges: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, int]:
    """Encode sorted edges in `room`. Returns the bytes used and the number of distinct targets."""
    rows = _count_rows(edges.view(np.int64))
    headers, planes, targets, gaps = sections(room, len(edges), rows)
    planes[...] = 0
    start = len(room) - len(gaps)
    used = start + _pack(edges.view(np.int64), headers, planes, targets, gaps)
    size = (used + -len(edges) % GROUP + _TAIL + 7) // 8 * 8  # the last group is filled with zeros
    room[used:size] = 0
    return room[:size], rows


def unpack(packed: np.ndarray, edges: int, rows: int, start: int, stop: int) -> np.ndarray:
    """Edges `start` (a restart point) to `stop` of a partition, as (source, target) rows."""
    out = np.empty((stop - start, 2), np.uint32)
    _unpack(*sections(packed, edges, rows), start, out)
    return out


@numba.njit(inline="always")
def next_gap(gaps: np.ndarray, at: Any, low: Any, high: Any) -> tuple[int, int]:
    """The gap at byte `at`, given the two bits of its length, and the byte after it."""
    word = 0
    for byte in range(4):  # unsigned indices let these become one load
        word |= np.int64(gaps[np.uint64(at) + np.uint64(byte)]) << (8 * byte)
    length = 1 + low + 2 * high
    return int(word & ((1 << (8 * length)) - 1)), at + length


@numba.njit(nogil=True, cache=True)
def _count_rows(edges: np.ndarray) -> int:
    rows = 1
    for index in range(1, len(edges)):
        rows += edges[index] >> 32 != edges[index - 1] >> 32
    return rows


@numba.njit(nogil=True, cache=True)
def _pack(
    edges: np.ndarray,
    headers: np.ndarray,
    planes: np.ndarray,
    targets: np.ndarray,
    gaps: np.ndarray,
) -> int:
    at, rows, last_target, last_source = 0, 0, -1, 0
    for index in range(len(edges)):
        target, source = edges[index] >> 32 & 0xFFFFFFFF, edges[index] & 0xFFFFFFFF
        group, word, bit = index >> 9, index >> 5 & 15, index & 31
        if index & 511 == 0:
            headers[group, 0], headers[group, 1] = at, rows
            last_source = 0
        if target != last_target:
            planes[group, 32 + word] |= 1 << bit
            targets[rows] = target
            rows, last_target, last_source = rows + 1, target, 0
        gap, last_source = source - last_source, source
        extra = int(gap > 0xFF) + int(gap > 0xFFFF) + int(gap > 0xFFFFFF)
        planes[group, word] |= (extra & 1) << bit
        planes[group, 16 + word] |= (extra >> 1) << bit
        for byte in range(4):
            gaps[at + byte] = gap >> (8 * byte) & 0xFF
        at += 1 + extra
    return at


@numba.njit(nogil=True, cache=True)
def _unpack(
    headers: np.ndarray,
    planes: np.ndarray,
    targets: np.ndarray,
    gaps: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    at, row, source = 0, 0, 0
    for index in range(start, start + len(out)):
        group, word, bit = index >> 9, index >> 5 & 15, index & 31
        if index & 511 == 0:
            at, row, source = np.int64(headers[group, 0]), np.int64(headers[group, 1]), 0
        if planes[group, 32 + word] >> bit & 1:
            row, source = row + 1, 0
        low, high = planes[group, word] >> bit & 1, planes[group, 16 + word] >> bit & 1
        gap, at = next_gap(gaps, at, low, high)
        source += gap
        out[index - start, 0], out[index - start, 1] = source, targets[row - 1]
