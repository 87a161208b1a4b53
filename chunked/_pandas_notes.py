"""What pandas records beside a table's columns, in the schema's metadata: dtypes and the index."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

KEY = b"pandas"
UNNAMED_INDEX = "__index_level_0__"
# Other writers' own copies of the schema, which their readers believe over the file's.
_SCHEMA_COPIES = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


class RangeIndex(NamedTuple):
    name: str | None
    labels: range


def notes_of(schema: pa.Schema) -> dict[str, Any]:
    """Empty where there are none, or none that pandas could use."""
    try:
        notes = json.loads((schema.metadata or {}).get(KEY, "{}"))
        lists = notes["index_columns"], notes["columns"]
    except (ValueError, KeyError, TypeError):
        return {}
    sound = all(isinstance(each, list) for each in lists)
    return notes if sound and all(isinstance(each, dict) for each in notes["columns"]) else {}


def with_notes(schema: pa.Schema, notes: dict[str, Any]) -> pa.Schema:
    return schema.with_metadata((schema.metadata or {}) | {KEY: json.dumps(notes)})


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    saved = notes_of(schema).get("index_columns", ())
    return tuple(name for name in saved if isinstance(name, str) and name in schema.names)


def range_index(schema: pa.Schema, rows: int) -> RangeIndex | None:
    """An index that is saved as no column. As in pandas, one of another length is passed over."""
    try:
        (saved,) = notes_of(schema)["index_columns"]
        labels = range(saved["start"], saved["stop"], saved["step"])
        name = None if saved["name"] is None else str(saved["name"])
    except (ValueError, KeyError, TypeError):
        return None
    return RangeIndex(name, labels) if len(labels) == rows else None


def only_count_rows(indexes: Sequence[RangeIndex]) -> bool:
    """Whether the parts' indexes have no name, and number the rows of each part or of them all."""
    before = 0
    for name, labels in indexes:
        if name is not None or labels.start not in (0, before) or labels.step != 1:
            return False
        before += len(labels)
    return True


def with_index_column(schema: pa.Schema, name: str | None) -> pa.Schema:
    """With a last column that holds the range index, as pandas saves it once rows have moved."""
    field_name = UNNAMED_INDEX if name is None or name in schema.names else name
    entry = {"name": name, "field_name": field_name, "pandas_type": "int64", "numpy_type": "int64"}
    notes = notes_of(schema)
    notes["index_columns"] = [field_name]
    notes["columns"].append(entry | {"metadata": None})
    return with_notes(schema.append(pa.field(field_name, pa.int64())), notes)


def forget_types(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    """The schema without what its metadata says of these columns' types, which have changed."""
    if not names or not schema.metadata:
        return schema
    kept = {key: value for key, value in schema.metadata.items() if key not in _SCHEMA_COPIES}
    schema = schema.with_metadata(kept)
    if not (notes := notes_of(schema)):
        return schema
    for entry in notes["columns"]:
        if entry.get("field_name", entry.get("name")) in names:
            entry.update(pandas_type="object", numpy_type="object", metadata=None)
    return with_notes(schema, notes)
