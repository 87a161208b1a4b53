"""`SortKernels` for the GPU."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...chunked.arrays import ceil_div
from ...clusters.device import Array
from ...clusters.device.cuda import C_TYPES, kernel
from ._key_bits import ordering
from ._plan import RADIX_TILE, radix_blocks, table_bytes

_SOURCE = Path(__file__).with_name("kernels.cu")
_THREADS = 256


def sort_values(values: Array, spare: Array, descending: bool, work: Array) -> Array:
    return _radix_sort((values, values), (spare, spare), descending, work, pairs=False)[0][0]


def order(keys: Sequence[tuple[Array, bool]], work: Array) -> Array:
    rows = len(keys[0][0])
    rest = work[table_bytes(rows) :]
    words = rest[: 8 * rows], rest[8 * rows : 16 * rows]
    positions = rest[16 * rows : 24 * rows].view(np.uint32)
    permutation, spare = positions[:rows], positions[rows:]
    _kernel("number", permutation)(ceil_div(rows, _THREADS), _THREADS, permutation, rows)
    for values, descending in reversed(keys):
        front, back = (each[: values.nbytes].view(values.dtype) for each in words)
        gather(values, permutation, front)
        done, other = _radix_sort((front, permutation), (back, spare), descending, work, pairs=True)
        permutation, spare = done[1], other[1]
    return permutation


def gather(values: Array, positions: Array, out: Array) -> None:
    blocks = ceil_div(len(out), _THREADS)
    _kernel("gather", values)(blocks, _THREADS, values, positions, len(out), out)


def distinct(values: Array, out: Array, work: Array) -> int:
    rows, blocks = len(values), radix_blocks(len(values))
    table = work[256 : table_bytes(rows)].view(np.uint32)
    total, counts, spread = table[:1], table[256:], (values, rows, ceil_div(rows, blocks))
    _kernel("count_distinct", values, False)(blocks, _THREADS, *spread, counts)
    _kernel("scan_counts", values, False)(1, _THREADS, counts, blocks, total)
    keep = _kernel("keep_distinct", values, False)
    keep(blocks, _THREADS, *spread, counts, out)
    return int(total.get()[0])


def _radix_sort(
    front: tuple[Array, Array],
    back: tuple[Array, Array],
    descending: bool,
    work: Array,
    pairs: bool,
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Sort `front`'s (values, positions). Returns the two pairs, the one with the result first."""
    values = front[0]
    rows, bits, blocks = len(values), 8 * values.itemsize, radix_blocks(len(values))
    span = ceil_div(rows, blocks * RADIX_TILE) * RADIX_TILE
    order = ordering(values.dtype, descending)

    varying, table = work[:8].view(np.uint64), work[256 : table_bytes(rows)].view(np.uint32)
    totals, counts = table[:256], table[256:]
    varying.fill(0)
    _kernel("varying_bits", values, pairs)(blocks, _THREADS, values, rows, *order, varying)
    mask = int(varying.get()[0])
    for shift in range(0, bits, 8):
        if mask >> shift & 255:
            digits = rows, span, shift, *order, counts
            _kernel("count_digits", values, pairs)(blocks, _THREADS, front[0], *digits)
            _kernel("scan_counts", values, pairs)(256, _THREADS, counts, blocks, totals)
            _kernel("move", values, pairs)(blocks, _THREADS, *front, *digits, totals, *back)
            front, back = back, front
    return front, back


def _kernel(name: str, values: Array, pairs: bool = True) -> Callable[..., None]:
    return kernel(_SOURCE, name, WORD=C_TYPES[f"uint{8 * values.itemsize}"], PAIRS=str(int(pairs)))
