"""Arrow's types: which a column can have, how each is stored, and its name in a store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError

_DECIMALS = {32: pa.decimal32, 64: pa.decimal64, 128: pa.decimal128, 256: pa.decimal256}


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not a dictionary holds them."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_number(kind: pa.DataType) -> bool:
    kind = value_type(kind)
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def nests_numbers(kind: pa.DataType) -> bool:
    """Whether this is a list, a struct, a map or a tensor with numbers somewhere inside."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    inner = [kind.field(place).type for place in range(kind.num_fields)]
    return any(
        is_number(each) or pa.types.is_decimal(each) or nests_numbers(each) for each in inner
    )


def describe_declared(kind: pa.DataType) -> dict[str, Any]:
    """Describe, for a store's metadata, a type that a column came as but is not stored as."""
    if pa.types.is_dictionary(kind):
        own = {"indices": str(kind.index_type), "ordered": kind.ordered}
        return {"type": "dictionary", **own, "values": describe_declared(kind.value_type)}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "decimal", **digits, "bits": kind.bit_width}
    return {"type": "string"} if kind == pa.string() else describe_type(kind)


def parse_declared(description: dict[str, Any]) -> pa.DataType:
    if description["type"] == "dictionary":
        indices = pa.type_for_alias(description.get("indices", "int32"))
        values = parse_declared(description.get("values", {"type": "string"}))
        return pa.dictionary(indices, values, description.get("ordered", False))
    if description["type"] == "decimal":
        decimal = _DECIMALS[description.get("bits", 128)]
        return decimal(description["precision"], description["scale"])
    return parse_type(description)


def describe_metadata(metadata: Mapping[bytes, bytes]) -> dict[str, str]:
    """Arrow's metadata as text. A byte that is not UTF-8 becomes a lone surrogate."""
    return {
        key.decode(errors="surrogateescape"): value.decode(errors="surrogateescape")
        for key, value in metadata.items()
    }


def parse_metadata(description: Mapping[str, str]) -> dict[bytes, bytes]:
    return {
        key.encode(errors="surrogateescape"): value.encode(errors="surrogateescape")
        for key, value in description.items()
    }


def storage_of(field: pa.Field) -> tuple[pa.DataType, np.dtype]:
    """The type that a column is stored as, and the dtype of its values."""
    kind = value_type(field.type)
    if extension := (field.metadata or {}).get(b"ARROW:extension:name"):  # one that is not loaded
        kind = pa.opaque(kind, extension.decode(errors="replace"), "")
    if is_text(kind) or pa.types.is_decimal(kind):  # a decimal's digits are exact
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
