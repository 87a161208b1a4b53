"""One schema for the parts of a table, which may differ only in ways that lose nothing."""

from pathlib import Path

import pyarrow as pa

from ...columns import forget_types, is_text, value_type
from ...errors import InputError

_WIDENED = pa.types.is_signed_integer, pa.types.is_unsigned_integer, pa.types.is_floating


def reconciled(schema: pa.Schema, first: Path, found: pa.Schema, path: Path) -> pa.Schema:
    """A schema that suits both the parts so far and the one at `path`, in the first's order."""
    if found.equals(schema):
        return schema
    if odd := set(schema.names) ^ set(found.names):
        name = next(name for name in (*schema.names, *found.names) if name in odd)
        has, lacks = (first, path) if name in schema.names else (path, first)
        how = "index=False" if name.startswith("__index_level_") else "the same columns"
        raise InputError(
            f"{has} has the column {name!r}, and {lacks} does not. Save the parts with {how}."
        )
    fields, changed = [], []
    for field in schema:
        own = found.field(field.name).type
        if (kind := _wider(field.type, own)) is None:
            raise InputError(
                f"the column {field.name!r} is {own} in {path}, and {field.type} in the parts "
                "before it. Save the parts with one schema."
            )
        nullable = field.nullable or found.field(field.name).nullable
        fields.append(field.with_type(kind).with_nullable(nullable))
        if value_type(kind) != value_type(field.type):
            changed.append(field.name)
    return forget_types(pa.schema(fields, schema.metadata), changed)


def _wider(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType | None:
    if ours == theirs or pa.null() in (ours, theirs):
        return theirs if ours == pa.null() else ours
    if pa.types.is_dictionary(ours) and pa.types.is_dictionary(theirs):
        values = _wider(ours.value_type, theirs.value_type)
        ordered = ours.ordered and theirs.ordered
        return None if values is None else pa.dictionary(pa.int32(), values, ordered)
    if is_text(ours) and is_text(theirs):
        return pa.large_string()
    if any(alike(ours) and alike(theirs) for alike in _WIDENED):
        return max(ours, theirs, key=lambda kind: kind.bit_width)
    return None
