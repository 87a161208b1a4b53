"""What a cell of text stands for: nothing, a number, or itself."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice

import pyarrow as pa

NULLS = ("", "NA", "N/A", "#N/A", "#NV", "n/a", "NULL", "null")
NUMBER_TYPES = (pa.int64(), pa.uint64(), pa.float64())
CODE = r"-?0(\d+|[xX].*)|\+\d{5,}|\d+[eE]\d{3,}"  # a zip code, a phone number, a hash

_NUMERAL = re.compile(r"[-+]?((\d++(\.\d*+)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_GROUPED = re.compile(r"[-+]?\d{1,3}((,\d{3})+(\.\d+)?|([. '\xa0\u202f]\d{3})+,\d+)")
_SWAP_MARKS = str.maketrans(".,", ",.")


def nulls_of(na_values: Sequence[str] | None) -> tuple[str, ...]:
    """The spellings that stand for a missing value in a column of numbers."""
    return NULLS if na_values is None else ("", *na_values)


def is_numeral(cell: str, decimal: str = ".") -> bool:
    return bool(_NUMERAL.fullmatch(cell if decimal == "." else cell.translate(_SWAP_MARKS)))


def is_figure(cell: str) -> bool:
    """Whether it is a number as someone writes them, with any marks for decimals or thousands."""
    with_comma = is_numeral(cell, ",") and not cell.endswith(",")
    return is_numeral(cell) or with_comma or bool(_GROUPED.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in NULLS and not is_figure(cell)


def mostly_figures(cells: Iterable[str], nulls: Sequence[str] = NULLS) -> bool:
    filled = list(islice((cell for cell in cells if cell not in nulls), 200))
    return 2 * sum(map(is_figure, filled)) > len(filled)


def any_loses_digits(numerals: Sequence[str]) -> bool:
    """Whether any of these numerals has more digits than a float64 keeps.

    Most writers print all their floats in one format, such as NumPy's `%.18e`, so try that.
    """
    fixed = re.fullmatch(r"-?\d\.(\d{1,40})e.*", numerals[0]) if numerals else None
    format = f"%.{len(fixed[1])}e" if fixed else "%.17g"
    return any(format % float(each) != each and _loses_digits(each) for each in numerals)


def _loses_digits(numeral: str) -> bool:
    """Whether its float, written in as many digits or in the fewest, is another number."""
    if len(numeral) > 400 or re.search(r"[eE][-+]?[1-9]\d{3}", numeral):
        return True
    written, number = Decimal(numeral), float(numeral)
    if written.is_nan() or written == Decimal(f"{number:.{len(written.as_tuple().digits) - 1}e}"):
        return False
    return numeral.lstrip("+-").isdecimal() or written != Decimal(repr(number))


def type_of(cells: Iterable[str], decimal: str, nulls: Sequence[str]) -> pa.DataType:
    """The first type to try for a column with these cells. Reading widens it if need be."""
    values = set(cells).difference(nulls)
    if not all(is_numeral(value, decimal) and not re.fullmatch(CODE, value) for value in values):
        return pa.string()
    if not all(value.lstrip("+-").isdecimal() and len(value) < 22 for value in values):
        return pa.float64()
    return pa.uint64() if any(int(value) >> 63 == 1 for value in values) else pa.int64()
