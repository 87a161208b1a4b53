"""`SortKernels` for the CPU."""

from collections.abc import Sequence

import numba
import numpy as np

from ...chunked.arrays import spans
from ._key_bits import ordering
from ._plan import block_rows
from ._radix_cpu import radix_sort

# NumPy sorts, or orders, so few integers in a few milliseconds, and needs no compiling.
_FEW_TO_SORT, _FEW_TO_ORDER = 1 << 18, 1 << 15


def start_numba() -> None:
    """Load its runtime, which takes 40 MiB, even for a sort so small that NumPy will do it.

    A budget is counted from the same flow on a tiny input, so that must have every fixed cost.
    """
    gather(none := np.empty(0, np.uint64), np.empty(0, np.uint32), none)


def sort_values(
    values: np.ndarray, spare: np.ndarray, descending: bool, work: np.ndarray
) -> np.ndarray:
    if values.dtype.kind in "iu" and not descending and len(values) <= _FEW_TO_SORT:
        values.sort()
        return values
    none = np.empty(0, np.uint32)
    radix_sort((_words(values), none), (_words(spare), none), ordering(values.dtype, descending))
    return values


def order(keys: Sequence[tuple[np.ndarray, bool]], work: np.ndarray) -> np.ndarray:
    rows = len(keys[0][0])
    words = work[: 16 * rows].view(np.uint64).reshape(2, rows)
    permutation, spare = work[16 * rows : 24 * rows].view(np.uint32).reshape(2, rows)
    if rows <= _FEW_TO_ORDER and all(values.dtype.kind in "iu" for values, _ in keys):
        permutation[:] = np.lexsort([~values if down else values for values, down in keys[::-1]])
        return permutation
    for start, stop in spans(0, rows, block_rows(rows)):
        permutation[start:stop] = np.arange(start, stop)
    for values, descending in reversed(keys):
        front, back = (each.view(f"u{values.itemsize}")[:rows] for each in words)
        gather(values, permutation, front)
        radix_sort((front, permutation), (back, spare), ordering(values.dtype, descending))
    return permutation


def gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    _gather(_words(values), positions, _words(out))


@numba.njit(nogil=True, cache=True)
def distinct(values: np.ndarray, out: np.ndarray, work: np.ndarray) -> int:
    kept = 0
    for index in range(len(values)):
        if index == 0 or values[index] != values[index - 1]:
            out[kept] = values[index]
            kept += 1
    return kept


def _words(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


@numba.njit(nogil=True, cache=True)
def _gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = values[positions[index]]
