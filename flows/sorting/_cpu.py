"""Sorting kernels for the CPU, on NumPy's vectorised sort. `_gpu.py` has the same functions.

The order is stable. NaNs go last in either direction, and the two zeros are equal.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from dask.system import CPU_COUNT

from ...chunked._sources import spans
from ._plan import block_rows
from ._records import Texts, row_count
from ._text_cpu import gather_text, mark_changes, sort_text

__all__ = ["distinct", "gather", "gather_text", "mark_changes", "order", "sort_values"]


def sort_values(
    values: np.ndarray, spare: np.ndarray, descending: bool, work: np.ndarray
) -> np.ndarray:
    """Sort one array, keeping every value's bits. Returns `values` or `spare`, whichever has it."""
    zeros = nans = 0
    keys = values
    if values.dtype.kind == "f":  # as integers: NumPy's vectorised float16 sort can misplace values
        zeros, nans = _set_aside(values, spare, descending)
        keys = _swap_negatives(values.view(f"i{values.itemsize}"))
    if descending:
        np.invert(keys, out=keys)
    _sort(keys)
    first_zero = int(np.searchsorted(keys, keys.dtype.type(-1))) if zeros else 0  # zeros are -1, 0
    if descending:
        np.invert(keys, out=keys)
    if keys is not values:
        _swap_negatives(keys)
    values[first_zero : first_zero + zeros] = spare[:zeros]
    values[len(values) - nans :] = spare[::-1][:nans]
    return values


def order(keys: Sequence[tuple[np.ndarray | Texts, bool]], work: np.ndarray) -> np.ndarray:
    """The uint32 permutation, inside `work`, that sorts by these (values, descending) keys."""
    rows = row_count(keys[0][0])
    packed = work[: 8 * rows].view(np.uint64)
    permutation, spare = work[8 * rows : 16 * rows].view(np.uint32).reshape(2, rows)
    for block in _blocks(rows):
        permutation[block] = np.arange(block.start, block.stop)
    for values, descending in reversed(keys):
        if isinstance(values, Texts):
            words = packed, work[16 * rows : 24 * rows].view(np.uint64)
            if sort_text(*values, descending, *words, permutation, spare):
                permutation, spare = spare, permutation
            continue
        # From the least significant 32 bits up. Each goes above its position, so it is stable.
        for shift in range(0, 8 * values.itemsize, 32):
            for block in _blocks(rows):
                digits = _ordered(values[permutation[block]], descending) >> shift
                packed[block] = digits << 32 | np.arange(block.start, block.stop, dtype=np.uint64)
            if rows and packed.min() >> 32 == packed.max() >> 32:
                continue
            _sort(packed)
            for block in _blocks(rows):
                spare[block] = permutation[packed[block].astype(np.uint32)]
            permutation, spare = spare, permutation
    return permutation


def gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for start, stop in spans(0, len(out), block_rows(len(values))):
        out[start:stop] = values[positions[start:stop]]


@numba.njit(nogil=True, cache=True)
def distinct(values: np.ndarray, out: np.ndarray, starts: np.ndarray, work: np.ndarray) -> int:
    """Put each of the sorted integers once in `out`, and return how many there are.

    Unless the uint32 `starts` is empty, it gets the place where each first appears.
    """
    kept = 0
    for index in range(len(values)):
        if index == 0 or values[index] != values[index - 1]:
            out[kept] = values[index]
            if len(starts):
                starts[kept] = index
            kept += 1
    return kept


def _sort(keys: np.ndarray, threads: int = min(CPU_COUNT, 16)) -> None:
    """NumPy sorts on one core, so the keys are first split at their median."""
    if threads == 1 or len(keys) < 1 << 17 or keys.itemsize < 4:
        keys.sort()
        return
    middle = len(keys) * (threads // 2) // threads
    keys.partition(middle)
    with ThreadPoolExecutor(1) as helper:
        lower = helper.submit(_sort, keys[:middle], threads // 2)
        _sort(keys[middle:], threads - threads // 2)
        lower.result()


def _ordered(values: np.ndarray, descending: bool) -> np.ndarray:
    """Unsigned integers that sort as the values do."""
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    if values.dtype.kind == "f":
        bits = np.where(bits > sign, ~bits, bits | sign)  # -0.0 is `sign`, and so joins 0.0
    elif values.dtype.kind == "i":
        bits = bits ^ sign
    if descending:
        bits = ~bits
    if values.dtype.kind == "f":
        bits[np.isnan(values)] = sign | ~sign
    return bits.astype(np.uint64, copy=False)


def _set_aside(values: np.ndarray, spare: np.ndarray, descending: bool) -> tuple[int, int]:
    """Keep zeros at the start of `spare` and NaNs at its end: a sort shuffles and alters them."""
    zeros = nans = 0
    for block in _blocks(len(values)):
        part = values[block]
        with np.errstate(invalid="ignore"):
            found_zeros, missing = part[part == 0], np.isnan(part)
        spare[zeros : zeros + len(found_zeros)] = found_zeros
        zeros += len(found_zeros)
        found_nans = part[missing]
        spare[::-1][nans : nans + len(found_nans)] = found_nans
        nans += len(found_nans)
        part[missing] = -np.inf if descending else np.inf  # stand-ins that also sort last
    return zeros, nans


def _swap_negatives(bits: np.ndarray) -> np.ndarray:
    """Turn floats' bits into signed integers in the same order, in place; or turn them back."""
    for block in _blocks(len(bits)):
        bits[block] ^= bits[block] >> 8 * bits.itemsize - 1 & np.iinfo(bits.dtype).max
    return bits


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(*span) for span in spans(0, rows, block_rows(rows)))
