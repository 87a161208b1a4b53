"""One Parquet file: opening it, and what its footer says that PyArrow's schema leaves out."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import describe_type, is_number, ordered_categories, parse_type
from ...errors import InputError, first_line, is_outage
from ...fs import open_native

_CATEGORY_TYPE = b"outcore.category_type"


@contextmanager
def opened(
    path: Path, metadata: Any = None, dictionaries: Sequence[str] = (), int96_unit: str = "ns"
) -> Iterator[pq.ParquetFile]:
    try:
        with (
            open_native(path) as source,
            pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=dictionaries or None,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            ) as file,
        ):
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if is_outage(error):
            raise
        raise InputError(f"{path} cannot be read as Parquet: {first_line(error)}") from None


def column_chunks(footer: Any, groups: range) -> Iterator[tuple[int, Any]]:
    """Each column of these row groups, with the rows that it has."""
    for group in map(footer.row_group, groups):
        for column in map(group.column, range(group.num_columns)):
            yield group.num_rows, column


def spelled(field: pa.Field) -> pa.Field:
    """The field to write so that its categories keep their order, which only text does."""
    kind = field.type
    if not (pa.types.is_dictionary(kind) and kind.ordered):
        return field
    values = kind.value_type
    if not (is_number(values) or pa.types.is_timestamp(values) or pa.types.is_date(values)):
        return field
    metadata = (field.metadata or {}) | {_CATEGORY_TYPE: json.dumps(describe_type(values))}
    return field.with_type(pa.dictionary(kind.index_type, pa.string(), True)).with_metadata(
        metadata
    )


def schema_of(file: pq.ParquetFile) -> pa.Schema:
    """The file's Arrow schema, with the original type of each field that `spelled` changed."""
    schema = file.schema_arrow
    for place, field in enumerate(schema):
        metadata = field.metadata or {}
        if _CATEGORY_TYPE in metadata and pa.types.is_dictionary(field.type):
            values = parse_type(json.loads(metadata.pop(_CATEGORY_TYPE)))
            kind = pa.dictionary(field.type.index_type, values, True)
            schema = schema.set(place, pa.field(field.name, kind, field.nullable, metadata))
    return schema


def lost_orders(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """The columns that are said to be ordered categories, and have no dictionary to show how."""
    kept = {field.name for field in schema if is_ordered(field.type)}
    lost = ordered_categories(schema) - kept
    for rows, column in column_chunks(file.metadata, range(file.num_row_groups)) if kept else ():
        if rows and column.path_in_schema in kept and not column.has_dictionary_page:
            lost.add(column.path_in_schema)
    return lost


def is_ordered(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and kind.ordered
