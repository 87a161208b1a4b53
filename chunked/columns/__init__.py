"""A table's columns: Arrow's types, and how values, nulls and text lie in arrays.

It may use `arrays` and `fs`.
"""

from ._arrow import (
    computed,
    longest_text,
    matches,
    matching,
    null_where,
    places_in,
    recast,
    replaced,
    to_numpy,
)
from ._categories import Categories, whole_type
from ._column import AsFloats, Column, ColumnWriter, Metadata, restored
from ._packing import bytes_of, pack, unpack
from ._pandas_notes import (
    forget_types,
    index_columns,
    note_of,
    notes_of,
    only_count_rows,
    ordered_categories,
    range_index,
    with_index_column,
    with_notes,
    with_range_from,
)
from ._records import array_layout, to_array
from ._types import (
    describe_declared,
    describe_metadata,
    describe_type,
    is_binary,
    is_number,
    is_text,
    leaves_of,
    nests_numbers,
    parse_declared,
    parse_metadata,
    parse_type,
    storage_of,
    value_type,
)

__all__ = [
    "AsFloats",
    "Categories",
    "Column",
    "ColumnWriter",
    "Metadata",
    "array_layout",
    "bytes_of",
    "computed",
    "describe_declared",
    "describe_metadata",
    "describe_type",
    "forget_types",
    "index_columns",
    "is_binary",
    "is_number",
    "is_text",
    "leaves_of",
    "longest_text",
    "matches",
    "matching",
    "nests_numbers",
    "note_of",
    "notes_of",
    "null_where",
    "only_count_rows",
    "ordered_categories",
    "pack",
    "parse_declared",
    "parse_metadata",
    "parse_type",
    "places_in",
    "range_index",
    "recast",
    "replaced",
    "restored",
    "storage_of",
    "to_array",
    "to_numpy",
    "unpack",
    "value_type",
    "whole_type",
    "with_index_column",
    "with_notes",
    "with_range_from",
]
