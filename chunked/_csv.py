"""Writing CSV."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv

from ._arrow import computed
from ._errors import InputError

_FORMULA = r"('*[=+\-@\t\r])"  # what a spreadsheet would run, and what looks escaped already


def write_csv(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], raw_text: bool
) -> bool:
    """UTF-8 with a quoted header. Floats have the fewest digits that read back exactly.

    Returns whether any cell was escaped.
    """
    names, altered = pa.array(schema.names), False
    names = (names if raw_text else _escaped(names)).to_pylist()
    with path.open("wb") as file:
        csv.write_csv(schema.empty_table().rename_columns(names), file)
        for batch in batches:
            for name, column in zip(schema.names, batch.columns, strict=True):
                _check_years(name, column)
            plain = list(map(_printable, batch.columns))
            columns = [c if raw_text or c.type != pa.large_string() else _escaped(c) for c in plain]
            altered |= any(
                a is not b and not a.equals(b) for a, b in zip(plain, columns, strict=True)
            )
            if len(columns) == 1 and columns[0].null_count:  # readers skip an empty line
                columns = [columns[0].cast(pa.string()).fill_null("")]
            csv.write_csv(
                pa.record_batch(columns, names), file, csv.WriteOptions(include_header=False)
            )
    return altered


def _check_years(name: str, column: pa.Array) -> None:
    """PyArrow would write a complaint into the cell."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        kind = pa.timestamp(column.type.unit) if pa.types.is_timestamp(column.type) else column.type
        ends = computed("min_max", column.cast(kind)).values()
        if any(str(end.cast(pa.string())).startswith("<") for end in ends):
            raise InputError(
                f"column {name!r} has a time past the year 32767, which CSV cannot hold. Check its "
                "unit, or use another format."
            )


def _printable(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    text = column.type in (pa.string(), pa.string_view())
    return column.cast(pa.large_string()) if text else column


def _escaped(text: pa.Array) -> pa.Array:
    return _replaced(text, f"^{_FORMULA}", r"'\1")


def unescaped(column: pa.Array) -> pa.Array:
    """A column of our own CSV, as it was before it was written."""
    text = column.type in (pa.string(), pa.large_string())
    return _replaced(column, f"^'{_FORMULA}", r"\1") if text else column


def _replaced(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    settings = {"pattern": pattern, "replacement": replacement, "max_replacements": 1}
    return computed("replace_substring_regex", text, options="ReplaceSubstringOptions", **settings)
