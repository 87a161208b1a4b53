"""The `gap512` encoding of a partition's edges. `docs/formats.md` gives the layout byte by byte.

An edge is one uint64, `target << 32 | source`, so that sorting edges puts them in CSR order.
Sources are stored as gaps of one to four bytes, and every 512th edge is a restart point.
"""

import numpy as np

from ._intrinsics import lean_helper, lean_kernel, shuffle_bytes, trailing_zeros, view_helper

ENCODING = "gap512"
GROUP = 512  # edges
HEADER_WORDS = 2  # a group's first gap byte, and the rows that start before it
PLANE_WORDS = 48  # 16 words each: the length's low bit, its high bit, "starts a row"
_TAIL = 16  # spare bytes, so that decoders may load whole vectors

Sections = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def group_count(edges: int) -> int:
    return -(-edges // GROUP)


def packed_bound(edges: int) -> int:
    """The most bytes that this many edges can take."""
    return group_count(edges) * 4 * (HEADER_WORDS + PLANE_WORDS + 2 * GROUP) + 2 * _TAIL


def packed_size(edges: int, rows: int, gap_bytes: int) -> int:
    """The last group is filled out with zero gaps."""
    words = (HEADER_WORDS + PLANE_WORDS) * group_count(edges) + rows
    return (4 * words + gap_bytes + -edges % GROUP + _TAIL + 7) // 8 * 8


def sections(packed: np.ndarray, edges: int, rows: int, mask_bytes: int = 0) -> Sections:
    """A partition's headers, bit planes, targets and gap bytes, and the mask at its end."""
    planes = 4 * HEADER_WORDS * group_count(edges)
    targets = planes + 4 * PLANE_WORDS * group_count(edges)
    gaps = targets + 4 * rows
    return (
        packed[:planes].view(np.uint32).reshape(-1, HEADER_WORDS),
        packed[planes:targets].view(np.uint32).reshape(-1, PLANE_WORDS),
        packed[targets:gaps].view(np.uint32),
        packed[gaps:],
        packed[len(packed) - mask_bytes :],
    )


def pack(edges: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, int]:
    """Encode sorted edges in `room`. Returns the bytes used and the number of distinct targets."""
    rows = _count_rows(edges.view(np.int64))
    headers, planes, targets, gaps, _ = sections(room, len(edges), rows)
    planes[...] = 0
    gap_bytes = _pack(edges.view(np.int64), headers, planes, targets, gaps)
    size = packed_size(len(edges), rows, gap_bytes)
    room[len(room) - len(gaps) + gap_bytes : size] = 0
    return room[:size], rows


def unpack(packed: np.ndarray, edges: int, rows: int, start: int, stop: int) -> np.ndarray:
    """Edges `start` to `stop` of a partition, as (source, target) rows."""
    out = np.empty((stop - start, 2), np.uint32)
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    _unpack(sections(packed, edges, rows), start, out, gaps, bounds)
    return out


def row_span(packed: np.ndarray, edges: int, rows: int, target: int) -> tuple[int, int]:
    """Whole groups of a partition, from one edge up to another, that hold all of a row."""
    headers, _, targets, _, _ = sections(packed, edges, rows)
    row = int(np.searchsorted(targets, np.uint32(target)))
    if row == rows or targets[row] != target:
        return 0, 0
    first, stop = np.searchsorted(headers[:, 1], [row, row + 1], "right").tolist()
    return GROUP * (first - 1), min(edges, GROUP * stop)


def _recipes() -> tuple[np.ndarray, np.ndarray]:
    """For each 4 low and 4 high length bits: the shuffle that widens four gaps, and their bytes."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    lengths = 1 + bits[:, :4] + 2 * bits[:, 4:]
    picks = (lengths.cumsum(axis=1) - lengths)[:, :, None] + np.arange(4)
    masks = 255 * (np.arange(4) < lengths[:, :, None])
    return np.stack([picks, masks], axis=1).astype(np.uint8).ravel(), lengths.sum(axis=1)


_SHUFFLES, _LENGTHS = _recipes()


@lean_kernel
def decode_gaps(parts: Sections, group: int, out: np.ndarray) -> None:
    """Put a group's 512 gaps in the uint32 `out`. A row's sources are their running totals."""
    headers, planes, _, gaps, _ = parts
    at = np.int64(headers[group, 0])
    for word in range(16):
        low, high = np.int64(planes[group, word]), np.int64(planes[group, 16 + word]) << 4
        for bit in range(0, 32, 4):
            code = low >> bit & 0x0F | high >> bit & 0xF0
            shuffle_bytes(gaps, at, _SHUFFLES, 32 * code, out, 32 * word + bit)
            at += _LENGTHS[code]


@view_helper
def decode_rows(parts: Sections, group: int, edges: int, bounds: np.ndarray) -> np.ndarray:
    """The targets of a group's rows. Row `r` is its edges `bounds[r]` to `bounds[r + 1]`."""
    headers, planes, targets, _, _ = parts
    first, count = np.int64(headers[group, 1]), 0
    if not planes[group, 32] & 1:  # a row runs on from the group before
        first, count, bounds[0] = first - 1, 1, 0
    for word in range(16):
        starts = np.int64(planes[group, 32 + word])
        while starts:
            bounds[count] = 32 * word + trailing_zeros(starts)
            count, starts = count + 1, starts & starts - 1
    bounds[count] = min(GROUP, edges - GROUP * group)
    return targets[first : first + count]


@lean_helper
def is_removed(mask: np.ndarray, group: int, edge: int) -> bool:
    place = GROUP * group + np.int64(edge)
    return len(mask) > 0 and mask[place >> 3] >> (place & 7) & 1 == 1


@lean_kernel
def decode_edges(
    parts: Sections, group: int, edges: int, bounds: np.ndarray, ends: np.ndarray
) -> int:
    """Put the sources of a group's remaining edges in `ends[0]`, and their targets in `ends[1]`.

    Returns their number.
    """
    decode_gaps(parts, group, ends[0])
    count = 0
    for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
        source = 0
        for edge in range(bounds[row], bounds[row + 1]):
            source += ends[0, edge]
            ends[0, count], ends[1, count] = source, target
            count += not is_removed(parts[4], group, edge)
    return count


@lean_kernel
def _count_rows(edges: np.ndarray) -> int:
    rows = 1
    for index in range(1, len(edges)):
        rows += edges[index] >> 32 != edges[index - 1] >> 32
    return rows


@lean_kernel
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


@lean_kernel
def _unpack(
    parts: Sections, start: int, out: np.ndarray, gaps: np.ndarray, bounds: np.ndarray
) -> None:
    stop = start + len(out)
    for group in range(start // GROUP, (stop + GROUP - 1) // GROUP):
        decode_gaps(parts, group, gaps)
        first = GROUP * group - start
        for row, target in enumerate(decode_rows(parts, group, stop, bounds)):
            source = 0
            for edge in range(bounds[row], min(bounds[row + 1], len(out) - first)):
                source += gaps[edge]
                if first + edge >= 0:
                    out[first + edge, 0], out[first + edge, 1] = source, target
