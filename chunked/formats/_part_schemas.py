"""One schema for the parts of a table: columns are joined by name, and types are promoted."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from ..columns import forget_types, is_text, leaves_of, value_type, without_views
from ..errors import InputError
from ._parts import Keys, folder_fields


def reconciled(schema: pa.Schema | None, first: Path, found: pa.Schema, path: Path) -> pa.Schema:
    """A schema that suits both the parts so far and the one at `path`.

    Columns keep the order in which they first came, and are null in a part that lacks them.
    """
    if schema is not None and found.equals(schema):
        return schema
    found = without_views(found)
    theirs = {field.name: field for field in found}
    if len(theirs) < len(found) or not theirs:
        raise InputError(f"{path} needs columns with distinct names. Save it again.")
    if schema is None or found.equals(schema):
        return found if schema is None else schema
    _check_related(schema, first, found, path)
    fields, changed = [], []
    for field in schema:
        other = theirs.pop(field.name, None) or field.with_nullable(True)
        if (kind := wider(field.type, other.type)) is None:
            raise InputError(
                f"the column {field.name!r} is {other.type} in {path}, and {field.type} in the "
                "parts before it. Save the parts with one schema."
            )
        fields.append(field.with_type(kind).with_nullable(field.nullable or other.nullable))
        if value_type(kind) != value_type(field.type) or field.name not in found.names:
            changed.append(field.name)
    fields += (field.with_nullable(True) for field in theirs.values())
    return forget_types(pa.schema(fields, schema.metadata), [*changed, *theirs])


def _check_related(schema: pa.Schema, first: Path, found: pa.Schema, path: Path) -> None:
    ours, theirs = set(schema.names), set(found.names)
    for name in sorted(ours ^ theirs):
        if name.startswith("__index_level_"):
            has, lacks = (first, path) if name in ours else (path, first)
            raise InputError(
                f"{has} has the column {name!r}, and {lacks} does not. Save the parts with "
                "index=False."
            )
    if not ours & theirs:
        raise InputError(
            f"{path} has none of the columns of {first}, so they are not parts of one table. Pick "
            "the parts with a glob."
        )


def drift_notice(lacking: Sequence[str]) -> tuple[str, ...]:
    """What to tell the user if some parts lack these columns."""
    if not lacking:
        return ()
    names = ", ".join(map(repr, lacking[:5])) + (" and more" if len(lacking) > 5 else "")
    return (f"some parts lack {names}. Parts are joined by name, with null for what one lacks.",)


def wider(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType | None:
    """A type for the values of both. Reading checks each value, so nothing is ever rounded."""
    if ours == theirs or pa.null() in (ours, theirs):
        return theirs if ours == pa.null() else ours
    if pa.types.is_dictionary(ours) and pa.types.is_dictionary(theirs):
        values = wider(ours.value_type, theirs.value_type)
        ordered = ours.ordered and theirs.ordered
        return None if values is None else pa.dictionary(pa.int32(), values, ordered)
    ours, theirs = value_type(ours), value_type(theirs)
    if is_text(ours) or is_text(theirs):
        return pa.large_string() if is_text(ours) and is_text(theirs) else None
    if pa.types.is_decimal(ours) or pa.types.is_decimal(theirs):
        ours, theirs = _as_decimal(ours), _as_decimal(theirs)
    try:
        schemas = [pa.schema([("", kind)]) for kind in (ours, theirs)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
    before, after = (sum(map(pa.types.is_decimal, leaves_of(each))) for each in (ours, kind))
    rounds = after < max(before, sum(map(pa.types.is_decimal, leaves_of(theirs))))
    return None if rounds else kind


def _as_decimal(kind: pa.DataType) -> pa.DataType:
    """Left to itself, PyArrow allows an integer one digit too few, and then refuses to cast it."""
    return pa.decimal128(len(str(1 << kind.bit_width))) if pa.types.is_integer(kind) else kind


def with_folder_columns(schema: pa.Schema, keys: Sequence[Keys]) -> pa.Schema:
    """The schema with a column for each name that the parts' folders give, and no file holds."""
    stored = set(schema.names)
    fields = [field for field in folder_fields(keys) if field.name not in stored]
    return forget_types(pa.schema([*schema, *fields], schema.metadata), [f.name for f in fields])
