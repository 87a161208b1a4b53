"""What a key of text may stand for: numbers, amounts, dates or times.

A reading turns cells into values that sort rightly, or raises `pa.ArrowInvalid`.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked.columns import computed, matches, replaced
from ....chunked.formats import (
    NUMBER_TYPES,
    checked_digits,
    formatted_times,
    is_figure,
    parse_times,
    parsed,
    whole_numbers,
    with_point,
)
from ._gather import Bytes

_UNIT = r"[A-Z]{0,2}\$|[€£¥₹₩₽₪₺%]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR"
_NUMBER = r"[-+\u2212]?\d[\d.,'\s]*"
_AMOUNT = re.compile(
    rf"[-+(\u2212]?(({_UNIT})\s?\(?{_NUMBER}[kKmMbB]?|{_NUMBER}({_UNIT}))\)?"
    r"|[-+]?\d{1,3}(['\xa0\u202f]\d{3})+(\.\d+)?|\([\d.,]+\)|\u2212[\d.,]+|\d{1,3}(,\d\d)+,\d{3}(\.\d+)?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATE = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d|\d\d?/(19|20)\d\d"
    r"|(19|20)\d\d/\d\d?|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|([A-Za-z]{{3,9}},? )?({_DAY}[-/ ]?{_MONTH}[-/ ]?|{_MONTH}( {_DAY},? |[- ]))\d\d(\d\d)?"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[-+:/\w]{1,20})?(\[[/\w]+\])?"
_CTIME = r"([A-Z][a-z]{2}) ([A-Z][a-z]{2} +\d\d?) (\d\d:[\d:]+(?: [-+\w]+)?) (\d{4})"
_DURATION = r"(?:(?P<days>-?\d+) days?,? ?\+?)?(?:(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?))?"
_TIME = re.compile(
    rf"({_DATE})(,?[ T:]{_CLOCK})?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?|{_CTIME}|{_DURATION}"
)
_BIG_ENDIAN = re.compile(
    r"(?P<digits>\d+$|\d\d:[\d:.]+|\d{4}([-/.])\d\d\2\d\d([ T]\d\d:[\d:.]+)?)"
    r"(?P<zone>( ?(Z|UTC|[-+]\d\d:?\d\d))?)"
)

_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y"),
    *("%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y"),
    *("%m/%Y", "%Y/%m", "%d%b%Y", "%a, %d %b %Y", "%a, %b %d, %Y"),
)
_CLOCKS = "%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"
_RESPELLINGS = (  # into those formats
    (f"^{_CTIME}$", r"\1, \2, \4 \3"),
    (r"(\d)(st|nd|rd|th)\b|\[.*\]$", r"\1"),
    (r"(\d)(T|, )(\d\d?:)", r"\1 \3"),
    (r"(\D\d{4}):", r"\1 "),
    (" ?(UTC|GMT|Z)$", " +0000"),
)
_WIDEST = pa.decimal256(76, 38)
_TOGETHER = 64  # cells that are compared as one row, since NumPy is slow over short ones


class Reading(NamedTuple):
    values: Callable[[pa.Array], pa.Array]
    loses_spelling: bool = True  # whether cells of one value, such as 007 and 7, are still two keys


class CellShape(NamedTuple):
    """Cells of one length, each of whose bytes lies between those of two such cells."""

    least: bytes
    greatest: bytes

    def fits(self, cells: pa.Array) -> bool:
        offsets, data = Bytes.of(cells.drop_null())
        if (np.diff(offsets) != len(self.least)).any():
            return False
        least, greatest = (np.frombuffer(each * _TOGETHER, np.uint8) for each in self)
        data, spread = data[offsets[0] : offsets[-1]], greatest - least
        whole = len(data) // len(least) * len(least)
        rows, rest = data[:whole].reshape(-1, len(least)), data[whole:]
        fits_rest = (rest - least[: len(rest)] <= spread[: len(rest)]).all()
        return bool(fits_rest and ((rows - least).max(axis=0, initial=0) <= spread).all())


def readings_of(head: Sequence[str], decimal: str, settled: bool) -> list[list[Reading]]:
    """The rival meanings of a column that starts so, each as ways to read it, the best first.

    There are none for plain text. `settled` says that the user has named the `decimal` mark.
    """
    if mostly_times(head):
        iso = [Reading(partial(_iso, unit)) for unit in ("us", "ns")]
        dates = [[Reading(partial(_dated, date))] for date in _DATES]
        return [[*iso, *dates[0]], *dates[1:], [Reading(partial(_dated, "")), Reading(_durations)]]
    if 2 * sum(is_figure(cell) or bool(_AMOUNT.fullmatch(cell)) for cell in head) <= len(head):
        return []
    unit = next((found[0] for cell in head if (found := re.search(_UNIT, cell))), "")
    plain = [Reading(partial(whole_numbers, kind=k, decimal=decimal), False) for k in NUMBER_TYPES]
    rivals = [[*plain, *_amounts(unit, decimal)]]
    if not settled and not (unit in ("$", "£", "¥") and decimal == "."):
        rivals.append(_amounts(unit, "," if decimal == "." else "."))
    return rivals


def mostly_times(head: Sequence[str]) -> bool:
    return 2 * sum(bool(cell and _TIME.fullmatch(cell)) for cell in head) > len(head)


def shape_in_order(cell: str) -> CellShape | None:
    """The shape of cells like this one, if their bytes sort as their values do."""
    if not (cell.isascii() and (found := _BIG_ENDIAN.fullmatch(cell))):
        return None
    least, greatest = (re.sub(r"\d", digit, found["digits"]) + found["zone"] for digit in "09")
    return CellShape(least.encode(), greatest.encode())


def _amounts(unit: str, decimal: str) -> list[Reading]:
    def as_floats(cells: pa.Array) -> pa.Array:
        numerals = _numerals(unit, decimal, cells)
        return checked_digits(numerals, parsed(numerals, pa.float64(), "."))

    def exactly(cells: pa.Array) -> pa.Array:
        return _numerals(unit, decimal, cells).cast(_WIDEST)

    return [Reading(as_floats), Reading(exactly)]


def _numerals(unit: str, decimal: str, cells: pa.Array) -> pa.Array:
    """Without their unit and their marks for thousands, and with a point and a plain minus."""
    if unit == "%" and matches(cells, "%|^0$").false_count:
        raise pa.ArrowInvalid("percentages among other numbers")
    cells = replaced(cells, rf"[ \xa0]?{re.escape(unit)}[ \xa0]?", "") if unit else cells
    cells = replaced(replaced(cells, r"^\((.*)\)$", r"-\1"), "^\u2212", "-")
    marks = "[%s' \xa0\u202f]" % ("," if decimal == "." else ".")
    grouped = matches(cells, rf"^[-+]?[1-9]\d?\d?({marks}\d\d\d?)*{marks}\d\d\d([{decimal}]\d*)?$")
    cells = computed("if_else", grouped, replaced(cells, marks, "", None), cells)
    if matches(cells, marks).true_count:
        raise pa.ArrowInvalid("a mark out of place")
    return with_point(cells, decimal)


def _iso(unit: str, cells: pa.Array) -> pa.Array:
    zoned = matches(cells, r":.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$").true_count
    return parse_times(cells, pa.timestamp(unit, "UTC" if zoned else None), None)


def _dated(date: str, cells: pa.Array) -> pa.Array:
    """Dates in this format, each with any time of day. With no format, times of day alone."""
    for pattern, replacement in _RESPELLINGS:
        cells = replaced(cells, pattern, replacement)
    zone = " %z" if matches(cells, r":\d\d.* ?[-+]\d\d:?\d\d$").true_count else ""
    fraction = "%S.%f" if matches(cells, r":\d\d[.,]\d").true_count else "%S"
    times = None
    for clock in ("", *_CLOCKS) if date else _CLOCKS:
        format = f"{date} {clock}".strip().replace("%S", fraction) + zone
        own = formatted_times(cells, format).cast(pa.timestamp("us", "UTC" if zone else None))
        times = own if times is None else computed("coalesce", times, own)
        if times.null_count == cells.null_count:
            return times
    raise pa.ArrowInvalid(f"a cell is not {date}")


def _durations(cells: pa.Array) -> pa.Array:
    """In seconds, from `36:00:00`, or `1 day, 12:00:00` as Python and pandas write it."""
    if matches(cells, f"^{_DURATION}$").false_count:
        raise pa.ArrowInvalid("a cell is no duration")
    fields = computed("extract_regex", cells, options="ExtractRegexOptions", pattern=_DURATION)
    parts = [replaced(field, "^$", "0").cast(pa.float64()) for field in fields.flatten()]
    seconds = parts[0]
    for factor, part in zip((24, 60, 60), parts[1:], strict=True):
        seconds = computed("add", computed("multiply", seconds, pa.scalar(factor)), part)
    return seconds
