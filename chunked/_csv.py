"""Writing CSV."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv

from ._columns import computed

_FORMULA = r"^([=+\-@\t\r])"  # what a spreadsheet would run


def write_csv(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], raw_text: bool
) -> None:
    """UTF-8 with a quoted header. Floats have the fewest digits that read back exactly."""
    names = pa.array(schema.names)
    names = (names if raw_text else _escaped(names)).to_pylist()
    with path.open("wb") as file:
        csv.write_csv(schema.empty_table().rename_columns(names), file)
        for batch in batches:
            columns = [_printable(column, raw_text) for column in batch.columns]
            if len(columns) == 1 and columns[0].null_count:  # readers skip an empty line
                columns = [columns[0].cast(pa.string()).fill_null("")]
            csv.write_csv(
                pa.record_batch(columns, names), file, csv.WriteOptions(include_header=False)
            )


def _printable(column: pa.Array, raw_text: bool) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        column = column.cast(pa.large_string())
        return column if raw_text else _escaped(column)
    return column


def _escaped(text: pa.Array) -> pa.Array:
    settings = {"pattern": _FORMULA, "replacement": r"'\1", "max_replacements": 1}
    return computed("replace_substring_regex", text, options="ReplaceSubstringOptions", **settings)
