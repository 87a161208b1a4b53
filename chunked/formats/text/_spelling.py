"""Values of any type as text: as cells of CSV, and as JSON.

A UUID is its usual 36 characters, and other binary is hexadecimal. In JSON, times and decimals are
strings, a map is a list of objects with a `key` and a `value`, and NaN and Infinity are spelled as
Python and DuckDB spell them. In CSV, a nested value is its JSON.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from ...columns import (
    bytes_of,
    computed,
    is_binary,
    is_number,
    is_text,
    null_where,
    pack,
    replaced,
    to_numpy,
    value_type,
)
from ...errors import InputError
from ._joining import joined

TEXT = pa.large_string()
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_UUID = r"^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-"


def json_type(kind: pa.DataType) -> pa.DataType:
    """The type with which `as_json`'s text is parsed."""
    kind = _plain_type(kind)
    if pa.types.is_struct(kind):
        return pa.struct((each.name, json_type(each.type)) for each in kind)
    if kind.num_fields:
        return pa.list_(json_type(kind.field(0).type))
    if pa.types.is_duration(kind):
        return pa.int64()
    if pa.types.is_floating(kind):
        return pa.float64()
    return kind if is_number(kind) else pa.string()


def read_back_as(kind: pa.DataType, is_json: bool) -> pa.DataType:
    """The type that a column has once it has been written as text."""
    plain = _plain_type(kind)
    if plain.num_fields or pa.types.is_struct(plain):
        return json_type(kind) if is_json else TEXT
    if is_binary(plain) or pa.types.is_interval(plain):
        return TEXT
    return kind if pa.types.is_dictionary(kind) else plain


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    return _plain_type(kind.value_type) if pa.types.is_run_end_encoded(kind) else value_type(kind)


def _plain(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _plain(values.dictionary_decode())
    if pa.types.is_run_end_encoded(values.type):
        return _plain(computed("run_end_decode", values))
    if isinstance(values, pa.ExtensionArray) and values.type != pa.uuid():
        return _plain(values.storage)
    return values


def as_cells(name: str, values: pa.Array) -> pa.Array:
    """The values as text, unless they are numbers, times or decimals, which PyArrow spells."""
    values = _plain(values)
    kind = values.type
    if is_binary(kind):
        offsets, data = bytes_of(pack(values))
        digits = 2 * (offsets - offsets[0]), _HEX[data[offsets[0] : offsets[-1]]]
        cells = pa.Array.from_buffers(TEXT, len(values), [None, *map(pa.py_buffer, digits)])
        cells = null_where(cells, values.is_null())
        return replaced(cells, *_UUID) if kind == pa.uuid() else cells
    if kind.num_fields or pa.types.is_struct(kind):
        return null_where(as_json(name, values), values.is_null())
    if pa.types.is_interval(kind):
        raise InputError(f"column {name!r} holds {kind}, which only .arrow and .zarr can hold.")
    _check_years(name, values)
    return values.cast(TEXT) if is_text(kind) else values


def as_json(name: str, values: pa.Array) -> pa.Array:
    """Each value's JSON, which for null is `null`."""
    values = _plain(values)
    kind = values.type
    if pa.types.is_union(kind):
        raise InputError(f"column {name!r} holds a union, which only .arrow and .zarr can hold.")
    if pa.types.is_struct(kind):
        members = [as_json(name, member) for member in values.flatten()]
        spelled = objects([each.name for each in kind], members, len(values))
    elif kind.num_fields:
        lists = values.view(pa.list_(kind.field(0))) if pa.types.is_map(kind) else values
        ends = np.cumsum(np.r_[0, to_numpy(lists.value_lengths().fill_null(0))], dtype=np.int64)
        members = pa.LargeListArray.from_arrays(ends, as_json(name, lists.flatten()))
        spelled = joined("[", computed("binary_join", members, pa.scalar(",", TEXT)), "]")
    elif pa.types.is_floating(kind):
        spelled = _floats(values)
    elif json_type(kind) == pa.string():
        spelled = joined('"', _escaped(as_cells(name, values).cast(TEXT).fill_null("")), '"')
    else:
        spelled = values.cast(TEXT)
    if not values.null_count:
        return spelled
    return null_where(spelled, values.is_null()).fill_null("null")


def objects(names: list[str], members: list[pa.Array], rows: int, end: str = "") -> pa.Array:
    """JSON objects, from the JSON of their members."""
    pieces: list[Any] = []
    for name, member in zip(names, members, strict=True):
        pieces += ("," if pieces else "{") + json.dumps(name, ensure_ascii=False) + ":", member
    return joined(*pieces, "}" + end) if pieces else pa.repeat(pa.scalar("{}" + end, TEXT), rows)


def text_of(cells: pa.Array) -> np.ndarray:
    """The bytes of all the cells."""
    offsets, data = bytes_of(cells)
    return data[offsets[0] : offsets[-1]]


def with_replaced(cells: pa.Array, old: str, new: str) -> pa.Array:
    settings = {"options": "ReplaceSubstringOptions", "pattern": old, "replacement": new}
    return computed("replace_substring", cells, **settings)


def _escaped(cells: pa.Array) -> pa.Array:
    text = text_of(cells)
    found = np.unique(text[(text < 32) | (text == ord('"')) | (text == ord("\\"))])
    for character in map(chr, found[::-1]):  # the backslash first
        cells = with_replaced(cells, character, json.dumps(character)[1:-1])
    return cells


def _floats(values: pa.Array) -> pa.Array:
    """With a point even where they are whole, so that they are read back as floats."""
    spelled, numbers = values.cast(TEXT), to_numpy(values)
    with np.errstate(invalid="ignore"):
        if (numbers == np.floor(numbers)).any():
            spelled = replaced(spelled, r"^(-?\d+)$", r"\1.0")
    if not np.isfinite(numbers).all():
        spelled = with_replaced(with_replaced(spelled, "inf", "Infinity"), "nan", "NaN")
    return spelled


def _check_years(name: str, column: pa.Array) -> None:
    """Raise for a year that PyArrow cannot format: it would write a complaint into the cell."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        kind = pa.timestamp(column.type.unit) if pa.types.is_timestamp(column.type) else column.type
        ends = computed("min_max", column.cast(kind)).values()
        if any(str(end.cast(pa.string())).startswith("<") for end in ends):
            raise InputError(
                f"column {name!r} has a time past the year 32767, which text cannot hold. Check "
                "its unit, or use another format."
            )
