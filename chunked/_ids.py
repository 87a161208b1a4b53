"""Cells of text as ids, which must come back exactly as they were written."""

import pyarrow as pa

from ._arrow import computed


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
