"""Arrow's types: their families, how each is stored, and its name in a store."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

_DECIMALS = {32: pa.decimal32, 64: pa.decimal64, 128: pa.decimal128, 256: pa.decimal256}
_TEXT = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())}
_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bBhHiIqQefd"}


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not a dictionary holds them."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_number(kind: pa.DataType) -> bool:
    return value_type(kind).id in _NUMBERS


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind).id in _TEXT


def is_binary(kind: pa.DataType) -> bool:
    """Whether its values are plain bytes, as a UUID's are too."""
    kind = value_type(kind)
    varying = pa.binary(), pa.large_binary(), pa.binary_view()
    return kind in varying or pa.types.is_fixed_size_binary(kind) or kind == pa.uuid()


def leaves_of(kind: pa.DataType) -> list[pa.DataType]:
    """The types that have no members, of a type and all that it nests, in order."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    inner = [leaves_of(kind.field(place).type) for place in range(kind.num_fields)]
    return [leaf for leaves in inner for leaf in leaves] if inner else [kind]


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with each of its leaves changed. Only lists, structs and maps are looked into."""

    def changed(field: pa.Field) -> pa.Field:
        return field.with_type(with_leaves(field.type, change))

    if pa.types.is_struct(kind):
        return pa.struct(map(changed, kind))
    if pa.types.is_map(kind):
        return pa.map_(changed(kind.key_field), changed(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(changed(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(changed(kind.value_field))
    return change(kind)


def without_views(schema: pa.Schema) -> pa.Schema:
    """With plain text and binary in place of Polars' views, which PyArrow cannot gather."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind) and plain(kind.value_type) != kind.value_type:
            return pa.dictionary(pa.int32(), plain(kind.value_type), kind.ordered)
        if isinstance(kind, pa.JsonType):
            return pa.json_(plain(kind.storage_type))
        if isinstance(kind, pa.OpaqueType):
            storage = with_leaves(kind.storage_type, plain)
            return pa.opaque(storage, kind.type_name, kind.vendor_name)
        if pa.types.is_string_view(kind):
            return pa.large_string()
        return pa.large_binary() if pa.types.is_binary_view(kind) else kind

    if all(map(pa.types.is_primitive, schema.types)):  # which is quick for thousands of numbers
        return schema
    fields = (field.with_type(with_leaves(field.type, plain)) for field in schema)
    return pa.schema(fields, schema.metadata)


def nests_numbers(kind: pa.DataType) -> bool:
    """Whether this is a list, a struct, a map or a tensor with numbers somewhere inside."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    leaves = leaves_of(kind) if kind.num_fields else []
    return any(is_number(each) or pa.types.is_decimal(each) for each in leaves)


def describe_declared(kind: pa.DataType) -> dict[str, Any]:
    """Describe, for a store's metadata, a type that a column came as but is not stored as."""
    if pa.types.is_dictionary(kind):
        own = {"indices": str(kind.index_type), "ordered": kind.ordered}
        return {"type": "dictionary", **own, "values": describe_declared(kind.value_type)}
    if storage_of(pa.field("", kind))[0] == pa.large_binary():
        schema = b64encode(pa.schema([("", kind)]).serialize()).decode()
        return {"type": "arrow", "name": str(kind), "schema": schema}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "decimal", **digits, "bits": kind.bit_width}
    return {"type": "string"} if kind == pa.string() else describe_type(kind)


def parse_declared(description: dict[str, Any]) -> pa.DataType:
    if description["type"] == "dictionary":
        indices = pa.type_for_alias(description.get("indices", "int32"))
        values = parse_declared(description.get("values", {"type": "string"}))
        return pa.dictionary(indices, values, description.get("ordered", False))
    if description["type"] == "arrow":
        return pa.ipc.read_schema(pa.py_buffer(b64decode(description["schema"]))).types[0]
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
    if is_text(kind) or pa.types.is_decimal(kind):  # a decimal's digits are exact
        return pa.large_string(), np.dtype("uint8")
    if is_number(kind):
        return kind, np.dtype(describe_type(kind)["type"])
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return kind, np.dtype(f"int{kind.bit_width}")
    return pa.large_binary(), np.dtype("uint8")  # as `pack` makes it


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
