"""The types that a user gives to columns, as `COL=TYPE` or `COL=TYPE:FORMAT`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..columns import is_number, is_text
from ..errors import InputError, listing

_TYPE = r"(\w+(?:\[.*?\]|\(.*?\))?)(?::(.+))?"
_SHORT = {"timestamp": "timestamp[us]", "date": "date32", "text": "string", "int": "int64"}


class GivenType(NamedTuple):
    column: str
    kind: pa.DataType
    format: str | None  # of a time, as `strptime` takes it


def parse_given_types(given: Any) -> tuple[GivenType, ...]:
    """Parse `--types`: a mapping of columns to types, one `COL=TYPE`, or a list of them."""
    if given is None:
        return ()
    if isinstance(given, Mapping):
        return tuple(_parse(str(column), kind) for column, kind in given.items())
    found = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if not (parts := re.fullmatch(f"(.*?)=({_TYPE})", str(each))):
            raise InputError(f"--types {each!r} will not do. Write COL=TYPE, such as zip=string.")
        found.append(_parse(parts[1], parts[2]))
    return tuple(found)


def types_by_name(
    types: Sequence[GivenType], names: Sequence[str], owner: object
) -> dict[str, GivenType]:
    """The given types, keyed by the names of `owner`'s columns, whatever their letter case."""
    found = {}
    for given in types:
        alike = [name for name in names if name.casefold() == given.column.casefold()]
        if given.column not in names and len(alike) != 1:
            raise InputError(
                f"--types: {owner} has no column {given.column!r}. It has {listing(names)}."
            )
        found[given.column if given.column in names else alike[0]] = given
    return found


def _parse(column: str, given: Any) -> GivenType:
    parts = re.fullmatch(_TYPE, given) if isinstance(given, str) else None
    try:
        kind = _arrow_type(parts[1] if parts else given)
    except (ValueError, TypeError, pa.ArrowException):
        kind = pa.binary()
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)
    plain = is_number(kind) or is_text(kind) or pa.types.is_decimal128(kind)
    format = parts[2] if parts else None
    if not is_time and (format or not plain or kind == pa.null()):
        raise InputError(
            f"--types: {given!r} will not do for {column!r}. Give Arrow's name for a type, such as "
            "string, int64, float64, bool, decimal128(18,2), date32:%d/%m/%Y or timestamp[s]."
        )
    return GivenType(column, pa.string() if is_text(kind) else kind, format)


def _arrow_type(given: Any) -> pa.DataType:
    if isinstance(given, pa.DataType):
        return given
    if not isinstance(given, str):
        return pa.from_numpy_dtype(np.dtype(given))
    if found := re.fullmatch(r"decimal(?:128)?\((\d+), ?(\d+)\)", given):
        return pa.decimal128(int(found[1]), int(found[2]))
    if found := re.fullmatch(r"timestamp\[(\w+), ?(?:tz=)?(.+)\]", given):
        return pa.timestamp(found[1], found[2])
    return pa.type_for_alias(_SHORT.get(given, given))
