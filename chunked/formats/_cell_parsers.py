"""Columns of text as numbers and times. Each function raises `pa.ArrowInvalid` for a bad cell."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ..arrays import markers_in, numbers_among
from ..columns import (
    bytes_of,
    computed,
    is_number,
    is_text,
    matches,
    null_where,
    replaced,
    storage_of,
    value_type,
)
from ._cells import CODE, any_loses_digits, nulls_of
from ._time_text import parse_times


def converted(
    cells: pa.Array,
    kind: pa.DataType,
    na_values: Sequence[str] | None,
    decimal: str,
    format: str | None,
) -> pa.Array:
    """Text as the type that `--types` names, with null for what `--na-values` lists."""
    if is_text(kind):
        return without(cells, na_values or ()).cast(kind)
    cells = without(computed("ascii_trim_whitespace", cells), nulls_of(na_values))
    return without(as_given(cells, kind, decimal, format), na_values or ())


def without(values: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """The values, with null in place of any that one of these spellings stands for."""
    if not len(missing := values_spelled(spellings, values.type)):
        return values
    alike = values.cast(missing.type)
    return null_where(
        values, computed("is_in", alike, options="SetLookupOptions", value_set=missing)
    )


def values_spelled(spellings: Sequence[str], kind: pa.DataType) -> pa.Array:
    """The values of this type that are written so. A spelling that it has no value for is left."""
    kind = value_type(kind)
    if not spellings or kind == pa.null() or pa.types.is_boolean(kind):
        return pa.nulls(0)
    if is_text(kind):
        return pa.array(spellings, kind if kind == pa.string() else pa.large_string())
    if is_number(kind):
        markers = [each.item() for each in markers_in(storage_of(pa.field("", kind))[1], spellings)]
        return pa.array(markers, pa.float64() if pa.types.is_floating(kind) else kind)
    if pa.types.is_decimal(kind):
        spellings = tuple(map(str, numbers_among(spellings)))
    elif not pa.types.is_timestamp(kind) and not pa.types.is_date(kind):
        return pa.nulls(0)
    found = [pa.nulls(0, kind)]
    for spelling in spellings:
        try:
            found.append(pa.array([spelling]).cast(kind))
        except pa.ArrowInvalid:
            continue
    return pa.concat_arrays(found)


def with_point(cells: pa.Array, decimal: str) -> pa.Array:
    """The cells with any decimal comma replaced by a point."""
    if decimal == ".":
        return cells
    return replaced(cells, r"^([-+]?\d*),(\d+([eE][-+]?\d+)?)$", r"\1.\2")


def as_given(cells: pa.Array, kind: pa.DataType, decimal: str, format: str | None) -> pa.Array:
    """Parse cells as the type that the user has named."""
    if pa.types.is_temporal(kind):
        return parse_times(cells, kind, format)
    if pa.types.is_integer(kind):  # pandas writes 7.0 where integers have gaps; 7.000 is in doubt
        cells = replaced(cells, rf"(\d)[{decimal}]00?$", r"\1")
    return parsed(cells, kind, decimal)


def parsed(cells: pa.Array, kind: pa.DataType, decimal: str) -> pa.Array:
    """Parse cells as `kind`, even if that rounds them."""
    if pa.types.is_time(kind):  # which PyArrow writes, and does not parse
        return parse_times(cells, kind, None)
    if decimal != "." and matches(cells, r"\.").true_count:
        raise pa.ArrowInvalid("a point among decimal commas")
    try:
        return with_point(cells, decimal).cast(kind)
    except pa.ArrowInvalid:  # PyArrow refuses a plus before an integer
        return replaced(with_point(cells, decimal), r"^\+(\d)", r"\1").cast(kind)


def whole_numbers(cells: pa.Array, kind: pa.DataType, decimal: str) -> pa.Array:
    """Parse cells as `kind`, and raise if that would lose a digit of any."""
    numbers = parsed(cells, kind, decimal)
    if _are_short_and_plain(cells):
        return numbers
    if matches(cells, f"^({CODE})$").true_count:
        raise pa.ArrowInvalid("a code")
    return checked_digits(with_point(cells, decimal), numbers)


def _are_short_and_plain(numerals: pa.Array) -> bool:
    """Whether none has a letter, a plus, a leading zero or 16 digits. Patterns are far slower."""
    offsets, data = bytes_of(numerals.cast(pa.large_string()))
    text, lengths = data[offsets[0] : offsets[-1]], np.diff(offsets)
    if not len(text) or text.min() < ord(",") or text.max() > ord("9") or lengths.max() > 15:
        return False
    first = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == ord("-"))
    zeros = first[(data.take(first, mode="clip") == ord("0")) & (first + 1 < offsets[1:])]
    return not (data[zeros + 1] >= ord("0")).any()


def checked_digits(cells: pa.Array, numbers: pa.Array) -> pa.Array:
    """Return the numbers, or raise if they are floats that have rounded their cells."""
    if numbers.type == pa.float64():
        long = matches(cells, r"^.{16}|[eE][-+]?\d{3}")  # a float holds any 15 digits
        cells, printed = cells.filter(long), numbers.filter(long).cast(cells.type)
        if any_loses_digits(cells.filter(computed("not_equal", cells, printed)).to_pylist()):
            raise pa.ArrowInvalid("more digits than a float holds")
    return numbers


def plain_integers(cells: pa.Array) -> pa.Array:
    """Parse cells as int64, and raise unless each would be written back as it is.

    PyArrow alone would read `007` and `0x7` as 7.
    """
    numbers = cells.cast(pa.int64())
    if not numbers.cast(cells.type).equals(cells):
        raise pa.ArrowInvalid("not plainly written")
    return numbers


def first_refused(convert: Callable[[pa.Array], object], cells: pa.Array) -> int:
    """The place of the first cell at which `convert` fails."""

    def fails(last: int) -> bool:
        try:
            convert(cells[: last + 1])
        except pa.ArrowInvalid:
            return True
        return False

    return bisect_left(range(len(cells) - 1), True, key=fails)
