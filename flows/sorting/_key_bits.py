"""The order of numbers, as a map from their bits to unsigned keys, for both radix sorts."""

import numpy as np

Ordering = tuple[np.uint64, np.uint64, np.uint64]


def ordering(dtype: np.dtype, descending: bool) -> Ordering:
    """The sign bit, or 0 if unsigned; infinity's bits, or 0 for integers; all ones to descend."""
    bits = 8 * dtype.itemsize
    sign = 1 << bits - 1 if dtype.kind in "if" else 0
    infinity = np.array(np.inf, dtype).view(f"u{dtype.itemsize}").item() if dtype.kind == "f" else 0
    return np.uint64(sign), np.uint64(infinity), np.uint64((1 << bits) - 1 if descending else 0)
