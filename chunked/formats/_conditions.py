"""The conditions of `--where`: parsing one, and what it means for a column of each type."""

import math
import pickle
import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation, localcontext
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..columns import is_binary, is_text
from ..errors import InputError
from ._cell_parsers import as_given

_FUNCTIONS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_FINER_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}  # from each unit to nanoseconds
_COLUMN = r"""\s*(?:"(?P<double>[^"]*)"|`(?P<back>[^`]*)`|(?P<bare>[^<>=!\s][^<>=!]*?))"""
_NULLNESS = re.compile(_COLUMN + r"\s+is\s+(?P<not>not\s+)?null\s*", re.I)
_COMPARISON = re.compile(
    _COLUMN + r"\s*(?P<operator>[=!<>]=|<>|[=<>])\s*"
    r"""(?:'(?P<single>(?:[^']|'')*)'|"(?P<text>[^"]*)"|(?P<value>[^'"<>=\s][^<>=]*?))\s*""",
    re.S,
)
_JOINED = re.compile(r"\s(and|or)\s|&&|\|\|", re.I)


class Condition(NamedTuple):
    """One `COL OP VALUE`, or `COL is [not] null`."""

    text: str  # as it was written
    column: str
    function: str  # PyArrow's name for the test
    value: str | None = None
    quoted: bool = False

    @property
    def orders(self) -> bool:
        return self.function.startswith(("less", "greater"))

    @property
    def truth(self) -> str | None:
        """Its value in small letters, if that is a bare `true` or `false`."""
        value = (self.value or "").lower()
        return value if value in ("true", "false") and not self.quoted else None

    def test_for(self, kind: pa.DataType) -> tuple[str, list[pa.Scalar]]:
        """A function and its other arguments, which give the exact answer for values of `kind`.

        Raises `ValueError` if the value is none of that type.
        """
        if self.value is None:
            return self.function, []
        if is_text(kind):
            return self.function, [pa.scalar(self.value, pa.large_string())]
        if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            return _exact_test(self.function, self.value, kind)
        if pa.types.is_duration(kind):
            return self.function, [pa.scalar(int(self.value), kind)]
        if is_binary(kind):
            return self.function, [pa.scalar(bytes.fromhex(self.value.replace("-", "")))]
        try:
            value = as_given(pa.array([self.value]), kind, ".", None)[0]
        except pa.ArrowException:
            if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
                return _finer_time_test(self.function, self.value, kind)
            raise ValueError(self.value) from None
        if pa.types.is_floating(kind) and math.isnan(value.as_py()):
            return _nan_test(self.function, kind)
        return self.function, [value]


def parse_conditions(given: Any) -> tuple[Condition | bytes, ...]:
    """Parse `--where`. A PyArrow expression becomes its pickle, which unlike its text is whole."""
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(_parse, given if several else [given]))


def _parse(given: Any) -> Condition | bytes:
    if type(given).__name__ == "Expression" and type(given).__module__.startswith("pyarrow"):
        return pickle.dumps(given)
    found = isinstance(given, str) and (_COMPARISON.fullmatch(given) or _NULLNESS.fullmatch(given))
    if not found or _JOINED.search(found.groupdict().get("value") or ""):
        raise InputError(
            f'--where {given!r} will not do. Write "COL OP VALUE" with one of = != < <= > >=, or '
            '"COL is [not] null". Repeat --where for rows that meet several conditions, and put '
            "text in quotes if it has such marks or words."
        )
    column = found["bare"] or found["double"] or found["back"] or ""
    if found.re is _NULLNESS:
        return Condition(given, column, "is_valid" if found["not"] else "is_null")
    function = _FUNCTIONS[found["operator"]]
    if found["value"] is None:
        text = found["text"] or (found["single"] or "").replace("''", "'")
        return Condition(given, column, function, text, quoted=True)
    if found["value"].lower() == "null":
        raise InputError(f'--where {given!r}: nothing equals null. Write "{column} is null".')
    return Condition(given, column, function, found["value"])


def _nan_test(function: str, kind: pa.DataType) -> tuple[str, list[pa.Scalar]]:
    """Whoever writes `x != nan` wants the numbers, though to IEEE 754 NaN is not NaN either."""
    if function == "equal":
        return "is_nan", []
    if function == "not_equal":
        return "less_equal", [pa.scalar(math.inf).cast(kind)]
    raise ValueError("NaN has no order")


def _finer_time_test(function: str, value: str, kind: pa.DataType) -> tuple[str, list[pa.Scalar]]:
    """Compare times with one that has more decimals than their unit."""
    finest = pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else pa.time64("ns")
    try:
        nanoseconds = as_given(pa.array([value]), finest, ".", None)[0].value
    except pa.ArrowException:
        raise ValueError(value) from None
    units = f"{nanoseconds}e-{_FINER_DIGITS[kind.unit]}"
    function, (count,) = _exact_test(function, units, pa.type_for_alias(f"int{kind.bit_width}"))
    return function, [pa.scalar(count.as_py(), kind)]


def _exact_test(function: str, value: str, kind: pa.DataType) -> tuple[str, list[pa.Scalar]]:
    """Compare integers or decimals with a number that may fall between them, or beyond them."""
    if pa.types.is_decimal(kind):
        scale, most = kind.scale, 10**kind.precision - 1
        least = -most
    else:
        scale, least, most = 0, int(np.iinfo(str(kind)).min), int(np.iinfo(str(kind)).max)

    def test(function: str, steps: int) -> tuple[str, list[pa.Scalar]]:
        number = Decimal(f"{steps}e{-scale}") if pa.types.is_decimal(kind) else steps
        return function, [pa.scalar(number, kind)]

    try:
        with localcontext(prec=200):
            steps = min(max(Decimal(value).scaleb(scale), least - 1), most + 1)
    except (InvalidOperation, ArithmeticError):
        raise ValueError(value) from None
    if least <= steps <= most and steps == int(steps):
        return test(function, int(steps))
    always, never = test("less_equal", most), test("greater", most)
    if function in ("equal", "not_equal"):
        return never if function == "equal" else always
    if function.startswith("less"):
        return never if steps < least else test("less_equal", min(most, math.floor(steps)))
    return never if steps > most else test("greater_equal", max(least, math.ceil(steps)))
