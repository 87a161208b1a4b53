"""The types that a graph's ids can have, and other values as ids of such a type.

They are int64, uint64, text, binary of any or one length, and UUIDs.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from ....chunked.columns import (
    bytes_of,
    computed,
    is_binary,
    is_text,
    matches,
    null_where,
    pack,
    text_array,
    to_numpy,
    value_type,
)

_INTEGER = r"^(0|-?[1-9]\d{0,19})$"
_HEX = r"^([[:xdigit:]]{2})*$"
_UUID = r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"
_ANY_INTEGER = pa.decimal128(21, 0)


def is_bytes(kind: pa.DataType) -> bool:
    """Whether ids of this type are stored as bytes with offsets."""
    return not pa.types.is_integer(kind)


def stored_type(kind: pa.DataType) -> pa.DataType:
    return pa.large_binary() if is_binary(kind) else kind


def describe_ids(kind: pa.DataType) -> str:
    """For a message."""
    if pa.types.is_integer(kind):
        return f"integers that fit in {kind}"
    if pa.types.is_fixed_size_binary(kind):
        return f"{kind.byte_width} bytes each (hexadecimal, in text)"
    if kind == pa.large_binary():
        return "bytes (hexadecimal, in text)"
    return "UUIDs" if kind == pa.uuid() else "text"


def id_type(kinds: Collection[pa.DataType]) -> pa.DataType | None:
    """The type for ids that come in columns of these types, or None if one cannot hold ids.

    Integers are int64 until one is seen that needs uint64.
    """
    kinds = set(map(value_type, kinds))
    if not all(pa.types.is_integer(each) or is_text(each) or is_binary(each) for each in kinds):
        return None
    if binary := set(filter(is_binary, kinds)):
        if pa.uuid() in binary and binary <= {pa.uuid(), pa.binary(16)}:
            return pa.uuid()
        kind = binary.pop()
        return kind if not binary and pa.types.is_fixed_size_binary(kind) else pa.large_binary()
    return pa.large_string() if any(map(is_text, kinds)) else pa.int64()


def as_ids(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values as ids of this type, with null for any that cannot be one.

    `7` and `"7"` are one id. In text, bytes are hexadecimal. The result has the `stored_type`, but
    its offsets may have 32 bits.
    """
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        values = _whole(values)
    given = values.type
    if is_text(given) and given not in (pa.string(), pa.large_string()):
        values = values.cast(pa.large_string())
    if is_binary(kind) and (is_text(given) or is_binary(given)):
        return _as_binary(values, kind)
    if is_text(kind) and is_text(given):
        return values
    if is_text(kind) and pa.types.is_integer(given):
        return values.cast(kind)
    if pa.types.is_integer(kind) and (is_text(given) or pa.types.is_integer(given)):
        return _as_integers(values, kind)
    return pa.nulls(len(values), stored_type(kind))


def _whole(values: pa.Array) -> pa.Array:
    """Floats as int64, where they cannot have been rounded."""
    numbers = to_numpy(values)
    exact = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    good = (np.abs(numbers) < exact) & (numbers == np.rint(numbers)) & to_numpy(values.is_valid())
    return pa.array(np.where(good, numbers, 0).astype(np.int64), mask=~good)


def _as_integers(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_text(values.type):
        values = _only(values, matches(values, _INTEGER))
    else:
        try:
            return values if values.type == kind else values.cast(kind)
        except pa.ArrowInvalid:
            pass
    numbers, limits = values.cast(_ANY_INTEGER), np.iinfo(str(kind))
    for test, limit in ("greater_equal", limits.min), ("less_equal", limits.max):
        bound = text_array([str(limit)]).cast(_ANY_INTEGER)[0]  # `pa.scalar` imports pandas
        numbers = _only(numbers, computed(test, numbers, bound))
    return numbers.cast(kind)


def _as_binary(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_text(values.type):
        values = _only(values, matches(values, _UUID if kind == pa.uuid() else _HEX))
        values = _from_hex(values)
    elif values.type not in (pa.binary(), pa.large_binary()):
        values = pack(values)
    if kind == pa.large_binary():
        return values
    lengths = computed("binary_length", values)
    width = 16 if kind == pa.uuid() else kind.byte_width
    return _only(values, computed("equal", lengths, pa.scalar(width, lengths.type)))


def _from_hex(cells: pa.Array) -> pa.Array:
    bare = {"options": "ReplaceSubstringOptions", "pattern": "-", "replacement": ""}
    digits = computed("replace_substring", cells.cast(pa.large_string()), **bare)
    ends, text = bytes_of(digits)
    content = bytes.fromhex(text[: ends[-1]].tobytes().decode())
    buffers = [digits.is_valid().buffers()[1], pa.py_buffer(ends // 2), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(digits), buffers)


def _only(values: pa.Array, wanted: pa.Array) -> pa.Array:
    return null_where(values, computed("invert", wanted))
