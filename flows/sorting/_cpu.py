"""`SortKernels` for the CPU."""

from collections.abc import Sequence

import numba
import numpy as np

from ...chunked.arrays import spans
from ._key_bits import ordering
from ._plan import block_rows
from ._radix_cpu import radix_sort
from ._records import Texts, row_count
from ._text_cpu import gather_text, mark_changes, sort_text

__all__ = ["distinct", "gather", "gather_text", "mark_changes", "order", "sort_values"]


def sort_values(
    values: np.ndarray, spare: np.ndarray, descending: bool, work: np.ndarray
) -> np.ndarray:
    none = np.empty(0, np.uint32)
    radix_sort((_words(values), none), (_words(spare), none), ordering(values.dtype, descending))
    return values


def order(keys: Sequence[tuple[np.ndarray | Texts, bool]], work: np.ndarray) -> np.ndarray:
    rows = row_count(keys[0][0])
    words = work[: 16 * rows].view(np.uint64).reshape(2, rows)
    permutation, spare = work[16 * rows : 24 * rows].view(np.uint32).reshape(2, rows)
    for start, stop in spans(0, rows, block_rows(rows)):
        permutation[start:stop] = np.arange(start, stop)
    for values, descending in reversed(keys):
        if not isinstance(values, Texts):
            front, back = (each.view(f"u{values.itemsize}")[:rows] for each in words)
            gather(values, permutation, front)
            radix_sort((front, permutation), (back, spare), ordering(values.dtype, descending))
        elif sort_text(*values, descending, words[0], words[1], permutation, spare):
            permutation, spare = spare, permutation
    return permutation


def gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    _gather(_words(values), positions, _words(out))


@numba.njit(nogil=True, cache=True)
def distinct(values: np.ndarray, out: np.ndarray, starts: np.ndarray, work: np.ndarray) -> int:
    kept = 0
    for index in range(len(values)):
        if index == 0 or values[index] != values[index - 1]:
            out[kept] = values[index]
            if len(starts):
                starts[kept] = index
            kept += 1
    return kept


def _words(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


@numba.njit(nogil=True, cache=True)
def _gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = values[positions[index]]
