"""Columns of text as numbers and times. Each function raises `pa.ArrowInvalid` for a bad cell."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence

import pyarrow as pa

from ..columns import computed, matches, matching, null_where, replaced
from ._cells import CODE, any_loses_digits, is_numeral
from ._time_text import parse_times


def without(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """The cells with null in place of these spellings or, among numbers, of these numbers."""
    if cells.type in (pa.string(), pa.large_string()):
        pattern = f"^({'|'.join(map(re.escape, spellings))})$"
        return null_where(cells, matches(cells, pattern)) if spellings else cells
    numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    for number in (cell for cell in spellings if numeric and is_numeral(cell)):
        number = int(number) if number.lstrip("-").isdecimal() else float(number)
        try:
            cells = null_where(cells, computed("equal", cells, pa.scalar(number).cast(cells.type)))
        except (pa.ArrowException, OverflowError):  # no value of this type can be that number
            continue
    return cells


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
    if decimal != "." and matches(cells, r"\.").true_count:
        raise pa.ArrowInvalid("a point among decimal commas")
    try:
        return with_point(cells, decimal).cast(kind)
    except pa.ArrowInvalid:  # PyArrow refuses a plus before an integer
        return replaced(with_point(cells, decimal), r"^\+(\d)", r"\1").cast(kind)


def whole_numbers(cells: pa.Array, kind: pa.DataType, decimal: str) -> pa.Array:
    """Parse cells as `kind`, and raise if that would lose a digit of any."""
    numbers = parsed(cells, kind, decimal)
    if matches(cells, f"^({CODE})$").true_count:
        raise pa.ArrowInvalid("a code")
    return checked_digits(with_point(cells, decimal), numbers)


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
    if len(matching(cells, "^(0.|-0)")):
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
