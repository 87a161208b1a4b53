"""What pandas records beside a table's columns, in the schema's metadata: dtypes and the index."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ._types import describe_type, is_number, is_text

KEY = b"pandas"
UNNAMED_INDEX = "__index_level_0__"
_ENTRY = {"name", "pandas_type", "numpy_type"}
# Other writers' own copies of the schema, which their readers believe over the file's.
_SCHEMA_COPIES = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


class RangeIndex(NamedTuple):
    name: str | None
    labels: range


def notes_of(schema: pa.Schema) -> dict[str, Any]:
    """The schema's pandas metadata. It is empty if there is none that pandas could use."""
    try:
        notes = json.loads((schema.metadata or {}).get(KEY, "{}"))
        index, entries = notes["index_columns"], notes["columns"]
        sound = isinstance(index, list) and isinstance(entries, list)
        sound = sound and all(isinstance(level, str) or level["kind"] for level in index)
        return notes if sound and all(entry.keys() >= _ENTRY for entry in entries) else {}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def with_notes(schema: pa.Schema, notes: dict[str, Any]) -> pa.Schema:
    return schema.with_metadata((schema.metadata or {}) | {KEY: json.dumps(notes)})


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    saved = notes_of(schema).get("index_columns", ())
    return tuple(name for name in saved if isinstance(name, str) and name in schema.names)


def ordered_categories(schema: pa.Schema) -> set[str]:
    entries = notes_of(schema).get("columns", ())
    return {
        str(entry.get("field_name", entry.get("name")))
        for entry in entries
        if isinstance(entry.get("metadata"), dict) and entry["metadata"].get("ordered")
    }


def range_index(schema: pa.Schema, rows: int) -> RangeIndex | None:
    """An index that is saved as no column. As in pandas, one of another length is passed over."""
    try:
        (saved,) = notes_of(schema)["index_columns"]
        labels = range(saved["start"], saved["stop"], saved["step"])
        name = None if saved["name"] is None else str(saved["name"])
    except (ValueError, KeyError, TypeError):
        return None
    fits = max(abs(labels.start), abs(labels.stop)) < 1 << 62 and len(labels) == rows
    return RangeIndex(name, labels) if fits else None


def with_range_from(piece: pa.Table, row: int) -> pa.Table:
    """Some rows of a table, from this one on, with only their share of any range index."""
    notes = notes_of(piece.schema)
    try:
        (saved,) = notes["index_columns"]
        own = range(saved["start"], saved["stop"], saved["step"])[row : row + len(piece)]
    except (ValueError, KeyError, TypeError):
        return piece
    saved.update(start=own.start, stop=own.stop)
    return piece.replace_schema_metadata(with_notes(piece.schema, notes).metadata)


def only_count_rows(indexes: Sequence[RangeIndex]) -> bool:
    """Whether the parts' indexes have no name, and number the rows of each part or of them all."""
    before = 0
    for name, labels in indexes:
        if name is not None or labels.start not in (0, before) or labels.step != 1:
            return False
        before += len(labels)
    return True


def with_index_column(schema: pa.Schema, name: str | None) -> pa.Schema:
    """The schema with a last column for the range index, as pandas saves a reordered one."""
    field_name = UNNAMED_INDEX if name is None or name in schema.names else name
    field, notes = pa.field(field_name, pa.int64()), notes_of(schema)
    notes["index_columns"] = [field_name]
    notes["columns"].append(note_of(field, name, "int64"))
    return with_notes(schema.append(field), notes)


def with_index(schema: pa.Schema, labels: pa.Schema) -> pa.Schema:
    """The schema after some columns of row labels, which pandas will take for its index."""
    fields, entries = [], []
    for field in labels:
        name = None if not field.name or field.name.startswith("__index_level_") else field.name
        while field.name in schema.names:
            field = field.with_name(f"{field.name}_")
        fields.append(field)
        entries.append(note_of(field, name, "object"))
    notes = {"index_columns": [f.name for f in fields], "column_indexes": [], "columns": entries}
    return with_notes(pa.schema([*fields, *schema]), notes)


def note_of(field: pa.Field, name: str | None, dtype: str) -> dict[str, Any]:
    """The entry for a column, or for a level of the index, that had this name and dtype."""
    kind, logical, details = field.type, "object", None
    if pa.types.is_dictionary(kind):
        logical, dtype, details = "categorical", str(kind.index_type), {"ordered": kind.ordered}
    elif pa.types.is_timestamp(kind) and dtype.startswith("datetime64"):
        logical = "datetimetz" if kind.tz else "datetime"
        dtype = f"datetime64[{kind.unit}]"
        details = {"timezone": kind.tz} if kind.tz else None
    elif is_text(kind):
        logical = "unicode"
    elif is_number(kind):
        logical = describe_type(kind)["type"]
    entry = {"name": name, "field_name": field.name, "pandas_type": logical, "numpy_type": dtype}
    return entry | {"metadata": details}


def forget_types(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    """The schema without what its metadata says of these columns' types, which have changed."""
    if not names or not schema.metadata:
        return schema
    kept = {key: value for key, value in schema.metadata.items() if key not in _SCHEMA_COPIES}
    schema = schema.with_metadata(kept)
    if not (notes := notes_of(schema)):
        return schema
    for entry in notes["columns"]:
        if str(entry.get("field_name", entry.get("name"))) in names:
            entry.update(pandas_type="object", numpy_type="object", metadata=None)
    return with_notes(schema, notes)
