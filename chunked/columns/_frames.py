"""The compiled loops of `_packing`, which is imported without them, and so without Numba.

A frame is a member's length plus one as a varint, and then its bytes. A null's is one zero.
"""

import numba
import numpy as np


@numba.njit(nogil=True, cache=True)
def join_frames(
    offsets: np.ndarray, data: np.ndarray, valid: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of values, each made of the members from one of `ends` to the next."""
    size = offsets[-1] - offsets[0]
    out = np.empty(size + size // 127 + len(valid), np.uint8)
    starts, place = np.zeros(len(ends), np.int64), 0
    for row in range(len(ends) - 1):
        for member in range(ends[row], ends[row + 1]):
            length = offsets[member + 1] - offsets[member] if valid[member] else -1
            rest = length + 1
            while rest >= 128:
                out[place] = 128 | (rest & 127)
                place, rest = place + 1, rest >> 7
            out[place] = rest
            place += 1
            for index in range(offsets[member], offsets[member] + length):
                out[place] = data[index]
                place += 1
        starts[row + 1] = place
    return starts, out[:place]


@numba.njit(nogil=True, cache=True, inline="always")
def _length_at(data: np.ndarray, place: int) -> tuple[int, int]:
    """The length in the frame at `place`, which is -1 for null, and where its bytes start."""
    number = shift = 0
    while data[place] >= 128:
        number |= int(data[place] & 127) << shift
        place, shift = place + 1, shift + 7
    return (number | int(data[place]) << shift) - 1, place + 1


@numba.njit(nogil=True, cache=True)
def split_frames(
    offsets: np.ndarray, data: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The reverse of `join_frames`, whose arguments it returns."""
    ends, count, size = np.zeros(len(offsets), np.int64), 0, 0
    for row in range(len(offsets) - 1):
        place = offsets[row]
        while place < offsets[row + 1]:
            length, place = _length_at(data, place)
            count, size, place = count + 1, size + max(length, 0), place + max(length, 0)
        if place != offsets[row + 1]:
            raise ValueError("a packed value is cut short")
        ends[row + 1] = count
    starts, out = np.zeros(count + 1, np.int64), np.empty(size, np.uint8)
    valid, place, size = np.empty(count, np.bool_), offsets[0], 0
    for member in range(count):
        length, place = _length_at(data, place)
        for _ in range(length):
            out[size] = data[place]
            size, place = size + 1, place + 1
        starts[member + 1], valid[member] = size, length >= 0
    return starts, out, valid, ends
