"""Cells of text as ids, which must come back exactly as they were written."""

import numpy as np
import pyarrow as pa

from ._arrow import computed
from ._sources import spans


def has_padded_integer(block: bytes | bytearray) -> bool:
    """Whether any field may be one that PyArrow reads as an integer but would not write so."""
    codes = np.frombuffer(block, np.uint8)
    found = [np.flatnonzero(codes[:1] == ord("0"))]
    for start, stop in spans(1, len(codes) - 1, 1 << 18):  # pieces that stay in the cache
        zeros = codes[start:stop] == ord("0")
        zeros &= codes[start - 1 : stop - 1] - np.uint8(ord("0")) > 9  # with no digit before them
        found.append(np.flatnonzero(zeros) + start)
    places = np.concatenate(found)
    places = places[codes[places - 1] != ord(".")]
    before, after = codes[places - 1], codes[places + 1]
    padded = (after - np.uint8(ord("0")) < 10) | (after | 32 == ord("x"))
    return bool((padded | ((before == ord("-")) & (after != ord(".")))).any())


def empty_as_null(cells: pa.Array) -> pa.Array:
    filled = computed("binary_length", cells).cast(pa.bool_())
    return computed("if_else", filled, cells, pa.nulls(len(cells), cells.type))


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """The cells as int64, or None if that would alter any: PyArrow reads `007` and `0x7` as 7."""
    try:
        numbers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    padded = _starts_with(cells, "0")
    suspects = computed("or", padded, _starts_with(cells, "-0"))
    return numbers if cells.filter(suspects).unique().to_pylist() in ([], ["0"]) else None


def matching(cells: pa.Array, pattern: str, wanted: bool = True) -> pa.Array:
    found = computed(
        "match_substring_regex", cells, options="MatchSubstringOptions", pattern=pattern
    )
    return cells.filter(found if wanted else computed("invert", found))


def _starts_with(cells: pa.Array, prefix: str) -> pa.Array:
    return computed("starts_with", cells, options="MatchSubstringOptions", pattern=prefix)
