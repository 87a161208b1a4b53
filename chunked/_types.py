"""Arrow's types: which a column can have, how each is stored, and its name in a store."""

from typing import Any

import numpy as np
import pyarrow as pa

from ._errors import InputError

# Narrower indices would do for each part of a table, and not for them all.
_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def declared_type(kind: pa.DataType) -> pa.DataType | None:
    """The type to give back, where a column that is stored as text came as another."""
    if pa.types.is_dictionary(kind) and is_text(kind):
        return _DICTIONARY
    return kind if kind == pa.string() or pa.types.is_decimal128(kind) else None


def describe_declared(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_dictionary(kind):
        return {"type": "dictionary"}
    if pa.types.is_decimal(kind):
        return {"type": "decimal", "precision": kind.precision, "scale": kind.scale}
    return {"type": "string"}


def parse_declared(description: dict[str, Any]) -> pa.DataType:
    if description["type"] == "dictionary":
        return _DICTIONARY
    if description["type"] == "decimal":
        return pa.decimal128(description["precision"], description["scale"])
    return pa.string()


def storage_of(field: pa.Field) -> tuple[pa.DataType, np.dtype]:
    """The type that a column is stored as, and the dtype of its values."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if extension := (field.metadata or {}).get(b"ARROW:extension:name"):  # one that is not loaded
        kind = pa.opaque(kind, extension.decode(errors="replace"), "")
    if is_text(kind) or pa.types.is_decimal128(kind):  # a decimal's digits are exact
        return pa.large_string(), np.dtype("uint8")
    if is_number(kind):
        return kind, np.dtype(describe_type(kind)["type"])
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return kind, np.dtype(f"int{kind.bit_width}")
    raise InputError(
        f"column {field.name!r} holds {kind}. Convert it to numbers, times or text, or drop it."
    )


def describe_type(kind: pa.DataType) -> dict[str, str]:
    if pa.types.is_timestamp(kind) and kind.tz:
        return {"type": f"timestamp[{kind.unit}]", "timezone": kind.tz}
    if pa.types.is_floating(kind):
        return {"type": f"float{kind.bit_width}"}
    return {"type": "text" if kind in (pa.string(), pa.large_string()) else str(kind)}


def parse_type(description: dict[str, str]) -> pa.DataType:
    name = description["type"]
    kind = pa.large_string() if name == "text" else pa.type_for_alias(name)
    return pa.timestamp(kind.unit, description["timezone"]) if "timezone" in description else kind
